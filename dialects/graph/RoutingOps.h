// The graph operations that sort, and that multiply rows by their experts.

#ifndef RADDLE_DIALECTS_GRAPH_ROUTINGOPS_H
#define RADDLE_DIALECTS_GRAPH_ROUTINGOPS_H

#include "dialects/graph/Ops.h"

#define GET_OP_CLASSES
#include "dialects/graph/RoutingOps.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerRoutingOps(GraphDialect &dialect);

/// An order of rows in which those of each expert are neighbours. Rows that
/// name no expert come last.
struct ExpertOrder {
  /// `experts` has any shape, and its rows are numbered in row-major order.
  ExpertOrder(Builder &b, Value experts, Size expertCount);

  /// For each row, its expert, or `expertCount` if it has none.
  Value keys;
  /// The row at each place, and the place of each row.
  Value rows, places;
  /// For each expert, the place after its last row.
  Value ends;
};

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_ROUTINGOPS_H
