// Sorts rows by expert, and exchanges them among the ranks along `ep`.

#include "passes/partition/TokenRoute.h"

#include "dialects/graph/Rows.h"
#include "dialects/plan/Ops.h"

namespace raddle {
using namespace graph;

static Value take(graph::Builder &b, Value tensor, Value rows) {
  return b.gather(tensor, rows, 0, /*wraps=*/false);
}

/// The row after the last is zeros.
static Value takeOrZero(graph::Builder &b, Value tensor, Value rows) {
  Value zero = b.splat(0.0, elementTypeOf(tensor));
  return take(b, b.pad(tensor, 0, b.size(0), b.size(1), zero), rows);
}

TokenRoute::TokenRoute(graph::Builder &b, Value experts, Size expertCount,
                       dist::MeshAttr mesh)
    : b(b), firstExpert(b.size(0)), ownCount(expertCount) {
  if (mesh && mesh.getExtent(dist::kExpertAxis) > 1)
    experts = planExchange(experts, expertCount, mesh);
  order.emplace(b, experts, ownCount);
}

Value TokenRoute::planExchange(Value experts, Size expertCount,
                               dist::MeshAttr mesh) {
  MLIRContext *context = b.getContext();
  StringAttr axis = b.getStringAttr(dist::kExpertAxis);
  auto dealt =
      graph::TensorType::get(context, expertCount, b.getI64Type(),
                             SplitAttr::get(context, 0, axis, expertCount), {});
  dist::Shard share = dist::shardOf(mesh, dealt, axis);
  firstExpert = share.start;
  ownCount = share.extent;
  ranks = b.size(mesh.getExtent(axis));

  // No rank has more rows than the first, and all may go to one expert.
  Size rows = typeOf(experts).getNumElements();
  Size coordinate = dist::coordinate(mesh, axis);
  slots = substitute(
      rows, [&](Size atom) { return atom == coordinate ? b.size(0) : Size(); });

  // In the order of their experts, the rows for each rank are neighbours.
  ExpertOrder leaving(b, experts, expertCount);
  Value bounds = b.pad(leaving.ends, 0, b.size(1), b.size(0),
                       b.splatInteger(0, b.getI64Type()));
  auto rowsBefore = [&](Value expert) {
    return take(b, bounds,
                b.binary(BinaryKind::Min, expert, b.sizeValue(expertCount)));
  };
  Value stride = b.sizeValue(share.stride);
  Value firsts = b.mul(b.iota({ranks, b.size(1)}, 0), stride);
  Value starts = rowsBefore(firsts);
  Value endsInBox =
      b.sub(rowsBefore(b.add(firsts, b.add(b.iota(share.stride), 1))), starts);
  auto lastOf = [&](Value ends) {
    return b.slice(ends, 1, share.stride - 1, b.size(1));
  };
  sentCounts = b.squeeze(lastOf(endsInBox), 1);

  Value slot = b.iota({ranks, slots}, 1), noRow = b.sizeValue(rows);
  Value isFilled = b.compare(Predicate::Lt, slot, lastOf(endsInBox));
  Value sorted = b.concat({leaving.rows, b.reshape(noRow, b.size(1))}, 0);
  rowOfSlot = take(b, sorted, b.select(isFilled, b.add(starts, slot), noRow));

  Value box = b.div(leaving.keys, stride);
  Value placeInBox = b.sub(leaving.places, rowsBefore(b.mul(box, stride)));
  slotOfRow =
      b.select(b.compare(Predicate::Lt, leaving.keys, b.sizeValue(expertCount)),
               b.add(b.mul(box, b.sizeValue(slots)), placeInBox),
               b.sizeValue(ranks * slots));

  // The ends in a box tell the receiver the expert of each slot.
  Value arrivedEnds = exchange(b.unsqueeze(endsInBox, 1), /*counts=*/{});
  receivedCounts = b.reshape(lastOf(b.squeeze(arrivedEnds, 1)), ranks);
  Value isPast = b.compare(Predicate::Ge, b.unsqueeze(slot, 2), arrivedEnds);
  return b.reduce(ReduceKind::Sum, b.cast(isPast, b.getI64Type()), 2);
}

Value TokenRoute::exchange(Value tensor, Value counts) const {
  return plan::CollectiveOp::create(
      b, tensor.getType(), plan::CollectiveKind::AllToAll, tensor, counts,
      dist::kExpertAxis, /*isMax=*/false, /*lastOnly=*/false,
      /*dim=*/IntegerAttr(), /*partExtent=*/Size());
}

Value TokenRoute::experts() const {
  return b.add(take(b, order->keys, order->rows), b.sizeValue(firstExpert));
}

Value TokenRoute::ownExperts(Value tensor) const {
  return b.slice(tensor, 0, firstExpert, ownCount);
}

Value TokenRoute::send(Value tensor) const {
  if (ranks)
    tensor = b.reshape(exchange(takeOrZero(b, tensor, rowOfSlot), sentCounts),
                       shapeWithRows(tensor, 1, capacity()));
  return take(b, tensor, order->rows);
}

Value TokenRoute::bringBack(Value tensor) const {
  Value rows = take(b, tensor, order->places);
  if (!ranks)
    return rows;
  Value boxes = b.reshape(rows, shapeWithRows(rows, 1, {ranks, slots}));
  return takeOrZero(
      b, b.reshape(exchange(boxes, receivedCounts), shapeOf(rows)), slotOfRow);
}

Value TokenRoute::zeroUnusedRows(Value tensor) const {
  Shape column(shapeOf(tensor).size(), b.size(1));
  column.front() = capacity();
  Value isUsed = b.compare(Predicate::Lt, take(b, order->keys, order->rows),
                           b.sizeValue(ownCount));
  return b.select(b.reshape(isUsed, column), tensor, b.splatLike(tensor, 0));
}

} // namespace raddle
