// The way from a rank's rows to the experts that they name, and back.

#ifndef RADDLE_PASSES_PARTITION_TOKENROUTE_H
#define RADDLE_PASSES_PARTITION_TOKENROUTE_H

#include "dialects/dist/Mesh.h"
#include "dialects/graph/Builder.h"
#include "dialects/graph/RoutingOps.h"

namespace raddle {

/// At the experts, rows are sorted by expert. Those past the last end are
/// *unused*, and hold anything. If the mesh has the axis `ep`, its ranks take
/// turns at the experts as they would at a split dimension, and each has room
/// for all the rows of all of them.
class TokenRoute {
public:
  /// `experts` has a number for each row. `mesh` may be null.
  TokenRoute(graph::Builder &b, Value experts, Size expertCount,
             dist::MeshAttr mesh);

  /// How many rows there are at the experts.
  Size capacity() const { return graph::shapeOf(order->rows).front(); }
  /// For each of this rank's experts, where its rows end.
  Value ends() const { return order->ends; }
  /// The number, among all the experts, of each row's own.
  Value experts() const;
  /// This rank's part of a tensor whose first dimension is the experts.
  Value ownExperts(Value tensor) const;

  /// These take and give tensors whose first dimension is the rows.
  Value send(Value tensor) const;
  Value bringBack(Value tensor) const;
  Value zeroUnusedRows(Value tensor) const;

private:
  /// Returns the expert of each row that arrives, counted from `firstExpert`.
  Value planExchange(Value experts, Size expertCount, dist::MeshAttr mesh);
  Value exchange(Value tensor, Value counts) const;

  graph::Builder &b;
  Size firstExpert, ownCount;
  std::optional<graph::ExpertOrder> order;

  // Null without `ep`. Rows travel in a box for each rank, which has `slots`.
  Size ranks, slots;
  /// The row in each slot and the slot of each row, or one past the last.
  Value rowOfSlot, slotOfRow;
  /// How many slots of each box are filled.
  Value sentCounts, receivedCounts;
};

} // namespace raddle

#endif // RADDLE_PASSES_PARTITION_TOKENROUTE_H
