// Reads and writes that take one index for each element.

#include "frontend/common/Indexing.h"

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

/// One index tensor for each dimension: `indices` at `dim`, and elsewhere the
/// element's own position.
static SmallVector<Value> coordinates(ModelBuilder &b, Value source,
                                      Value indices, int64_t dim) {
  int64_t rank = typeOf(source).getRank();
  if (typeOf(indices).getRank() != rank)
    throw BuildError("indices of shape " + formatShape(shapeOf(indices)) +
                     " need the rank of " + formatShape(shapeOf(source)));
  dim = b.normalizeDim(dim, rank);
  SmallVector<Value> all;
  for (int64_t i = 0; i < rank; ++i)
    all.push_back(i == dim ? indices : b.iota(shapeOf(indices), i));
  return all;
}

/// The dimensions that were flattened into the first one of `tensor`, if any.
static Shape flattenedDims(Value tensor) {
  constexpr size_t kMaxAncestors = 64;
  ArrayRef<Size> rows = shapeOf(tensor).take_front();
  llvm::SmallSetVector<Value, 16> ancestors;
  ancestors.insert(tensor);
  for (size_t i = 0; i < std::min(ancestors.size(), kMaxAncestors); ++i) {
    Operation *op = ancestors[i].getDefiningOp();
    if (!op || !(op->hasTrait<Pointwise>() || isa<ReshapeOp>(op)))
      continue;
    for (Value operand : op->getOperands()) {
      ArrayRef<Size> shape = shapeOf(operand);
      if (shape.take_front() == rows)
        ancestors.insert(operand);
      for (size_t count = 2; isa<ReshapeOp>(op) && count <= shape.size();
           ++count)
        if (!shape[count - 1].is(1) && !rows.empty() &&
            product(op->getContext(), shape.take_front(count)) == rows.front())
          return Shape(shape.take_front(count));
    }
  }
  return {};
}

/// An export knows only that flattened logits and labels have equally many
/// rows. To be split alike, they need the same batch size and the same length.
static void unifyFlattenedRows(ModelBuilder &b, Value source, Value indices) {
  Shape own = flattenedDims(source), other = flattenedDims(indices);
  auto mayBeEqual = [&](Size lhs, Size rhs) {
    return b.example(lhs) == b.example(rhs) ||
           lhs.asConstant().has_value() != rhs.asConstant().has_value();
  };
  if (std::ranges::equal(own, other, mayBeEqual))
    for (auto [lhs, rhs] : llvm::zip_equal(own, other))
      b.requireEqual(lhs, rhs);
}

/// Whether `indices` take one element from every row along `dim`.
static bool takesOneOfEachRow(Value source, Value indices, int64_t dim) {
  Shape rows(shapeOf(source));
  rows[dim] = constantSize(source.getContext(), 1);
  return shapeOf(indices) == ArrayRef(rows);
}

/// The element of each row at `indices`, which are in range. What is subtracted
/// from a whole row, as a log-softmax does, is subtracted after the choice.
static Value pickFromRows(ModelBuilder &b, Value rows, Value indices,
                          int64_t dim) {
  auto op = rows.getDefiningOp<BinaryOp>();
  auto spread = op ? op.getRhs().getDefiningOp<BroadcastOp>() : nullptr;
  if (spread && op.getKind() == BinaryKind::Sub &&
      shapeOf(spread.getInput()) == shapeOf(indices))
    return b.sub(pickFromRows(b, op.getLhs(), indices, dim), spread.getInput());
  return elementAt(b, rows, b.iota(shapeOf(rows), dim), indices, {dim});
}

Value gatherElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                     bool wraps) {
  if (shapeOf(source).empty() || shapeOf(indices).empty())
    return b.reshape(b.gather(flatten(b, source), indices, 0, wraps),
                     shapeOf(indices));
  dim = b.normalizeDim(dim, typeOf(source).getRank());
  if (b.hasGradient(source) && dim > 0)
    unifyFlattenedRows(b, source, indices);
  // The gradient of a sum needs no scatter, and its rows may be split. Looking
  // the indices up among the positions checks their range.
  if (b.hasGradient(source) && takesOneOfEachRow(source, indices, dim))
    return pickFromRows(
        b, source, b.gather(b.iota(shapeOf(source)[dim]), {indices}, 0, wraps),
        dim);
  return b.gather(source, coordinates(b, source, indices, dim), 0, wraps);
}

Value scatterElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                      Value updates, bool accumulates) {
  updates = b.broadcast(updates, shapeOf(indices));
  if (shapeOf(source).empty() || shapeOf(indices).empty())
    return b.reshape(
        b.scatter(flatten(b, source), indices, 0, updates, accumulates),
        shapeOf(source));
  return b.scatter(source, coordinates(b, source, indices, dim), 0, updates,
                   accumulates);
}

Value positionsIn(ModelBuilder &b, ArrayRef<Size> shape) {
  return b.reshape(b.iota(product(b.getContext(), shape)), shape);
}

Value replaceSlice(ModelBuilder &b, Value source, Value update, int64_t dim,
                   Size start, int64_t step) {
  dim = b.normalizeDim(dim, typeOf(source).getRank());
  if (typeOf(update).getRank() != typeOf(source).getRank())
    throw BuildError(formatShape(shapeOf(update)) + " is not a slice of " +
                     formatShape(shapeOf(source)));
  start = b.resolve(start);
  Size end = start + shapeOf(update)[dim] * step;
  if (step != 1)
    return b.scatter(source, {arange(b, start, end, step, b.getI64Type())}, dim,
                     update, false);
  Size rest = shapeOf(source)[dim] - end;
  SmallVector<Value> pieces;
  if (!start.is(0))
    pieces.push_back(b.slice(source, dim, b.size(0), start));
  pieces.push_back(update);
  if (!rest.is(0))
    pieces.push_back(b.slice(source, dim, end, rest));
  return b.concat(pieces, dim);
}

} // namespace raddle::frontend
