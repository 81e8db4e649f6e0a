// The graph operations that only a model in training has.

#ifndef RADDLE_DIALECTS_GRAPH_TRAININGOPS_H
#define RADDLE_DIALECTS_GRAPH_TRAININGOPS_H

#include "dialects/graph/Ops.h"

#define GET_OP_CLASSES
#include "dialects/graph/TrainingOps.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerTrainingOps(GraphDialect &dialect);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_TRAININGOPS_H
