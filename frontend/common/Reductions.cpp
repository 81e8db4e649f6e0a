// Reductions that are built from sums and extremes.

#include "frontend/common/Layers.h"

#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

Value argExtreme(ModelBuilder &b, ReduceKind kind, Value input, int64_t dim,
                 bool takesLast) {
  dim = b.normalizeDim(dim, typeOf(input).getRank());
  if (elementTypeOf(input).isInteger(1))
    input = b.cast(input, b.getI8Type());
  Size extent = shapeOf(input)[dim];
  b.requireNonNegative(extent - 1, "an empty dimension has no extreme");
  Value hits = b.compare(Predicate::Eq, input, b.reduce(kind, input, {dim}));
  if (isa<FloatType>(elementTypeOf(input)))
    hits = b.binary(BinaryKind::Or, hits, isNan(b, input));
  Value miss = b.sizeValue(takesLast ? b.size(0) : extent);
  return b.reduce(takesLast ? ReduceKind::Max : ReduceKind::Min,
                  b.select(hits, b.iota(shapeOf(input), dim), miss), {dim});
}

Value elementAt(ModelBuilder &b, Value input, Value positions, Value wanted,
                ArrayRef<int64_t> dims) {
  Value isWanted = b.compare(Predicate::Eq, positions, wanted);
  return b.reduce(ReduceKind::Sum,
                  b.select(isWanted, input, b.splatLike(input, 0)), dims);
}

Value firstExtreme(ModelBuilder &b, ReduceKind kind, Value input,
                   ArrayRef<int64_t> dims) {
  Value extreme = b.reduce(kind, input, dims);
  if (!b.hasGradient(input))
    return extreme;
  Value positions = b.splatInteger(0, b.getI64Type());
  Size count = b.size(1);
  for (int64_t dim : dims) {
    Size extent = extentOf(input, dim);
    positions = b.add(b.mul(positions, b.sizeValue(extent)),
                      b.iota(shapeOf(input), dim));
    count = count * extent;
  }
  Value hits =
      b.binary(BinaryKind::Or, b.compare(Predicate::Eq, input, extreme),
               isNan(b, input));
  Value first = b.reduce(ReduceKind::Min,
                         b.select(hits, positions, b.sizeValue(count)), dims);
  return elementAt(b, input, positions, first, dims);
}

Value variance(ModelBuilder &b, Value input, ArrayRef<int64_t> dims,
               double correction) {
  Value x = b.widen(input);
  Value deviation = b.sub(x, b.mean(x, dims));
  Value squares = b.mul(deviation, deviation);
  if (correction == 0)
    return b.cast(b.mean(squares, dims), elementTypeOf(input));
  Size count = b.size(1);
  for (int64_t dim : dims)
    count = count * extentOf(x, dim);
  Value freedom =
      b.add(b.cast(b.sizeValue(count), elementTypeOf(x)), -correction);
  Value sum = b.reduce(ReduceKind::Sum, squares, dims);
  return b.cast(b.div(sum, relu(b, freedom)), elementTypeOf(input));
}

static Value logOfSummedExp(ModelBuilder &b, Value input,
                            ArrayRef<int64_t> dims) {
  Value sum = b.reduce(ReduceKind::Sum, b.unary(UnaryKind::Exp, input), dims);
  return b.unary(UnaryKind::Log, sum);
}

Value logSoftmax(ModelBuilder &b, Value input, int64_t dim) {
  Value x = b.widen(input);
  Value shifted = b.sub(x, b.detach(b.reduce(ReduceKind::Max, x, {dim})));
  return b.cast(b.sub(shifted, logOfSummedExp(b, shifted, {dim})),
                elementTypeOf(input));
}

Value logSumExp(ModelBuilder &b, Value input, ArrayRef<int64_t> dims) {
  Value x = b.widen(input);
  Value largest = b.detach(b.reduce(ReduceKind::Max, x, dims));
  // Subtracting an infinity from itself would give NaN.
  Value zero = b.splatLike(largest, 0);
  Value shift = b.select(isInfinite(b, largest), zero, largest);
  return b.cast(b.add(logOfSummedExp(b, b.sub(x, shift), dims), shift),
                elementTypeOf(input));
}

Value anyOf(ModelBuilder &b, Value input, ArrayRef<int64_t> dims) {
  Value truths = b.cast(b.cast(input, b.getI1Type()), b.getI32Type());
  Value largest = b.reduce(ReduceKind::Max, truths, dims);
  return b.compare(Predicate::Gt, largest, b.splatLike(largest, 0));
}

Value allOf(ModelBuilder &b, Value input, ArrayRef<int64_t> dims) {
  Value isZero = b.unary(UnaryKind::Not, b.cast(input, b.getI1Type()));
  return b.unary(UnaryKind::Not, anyOf(b, isZero, dims));
}

Value dropDims(ModelBuilder &b, Value input, ArrayRef<int64_t> dims) {
  Shape shape(shapeOf(input));
  for (int64_t dim : dims)
    shape[b.normalizeDim(dim, typeOf(input).getRank())] = {};
  llvm::erase(shape, Size());
  return b.reshape(input, shape);
}

} // namespace raddle::frontend
