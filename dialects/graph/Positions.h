// Integer tensors that are arithmetic on positions.

#ifndef RADDLE_DIALECTS_GRAPH_POSITIONS_H
#define RADDLE_DIALECTS_GRAPH_POSITIONS_H

#include "dialects/graph/ViewIndex.h"

namespace raddle::graph {

/// The `i64` element at `index`, if a few operations make it from its position
/// and from sizes, or else null.
Size integerAt(Value tensor, Index index);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_POSITIONS_H
