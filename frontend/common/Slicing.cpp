// Turns bounds that count from the end or overshoot into slices that are in
// range.

#include "frontend/common/Slicing.h"

#include "llvm/Support/FormatVariadic.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// Exporters write an open bound as the largest integer of 32 or 64 bits.
constexpr int64_t kOpenBound = INT32_MAX;
constexpr int64_t kUnreachableBound = int64_t(1) << 48;

Size extentOf(Value input, int64_t dim) {
  return shapeOf(
      input)[graph::Builder::normalizeDim(dim, typeOf(input).getRank())];
}

/// Adds `length` to a negative `position`.
static Size fromStart(ModelBuilder &b, Size length, Size position) {
  std::optional<bool> isNonNegative = b.decideNonNegative(position);
  if (!isNonNegative) {
    isNonNegative = b.example(position) >= 0;
    b.requireNonNegative(*isNonNegative ? position : -position - 1);
  }
  return b.resolve(*isNonNegative ? position : position + length);
}

/// A bound as a position in [first, last].
static Size clampBound(ModelBuilder &b, Size length, Size bound, Size first,
                       Size last) {
  if (std::optional<int64_t> value = bound.asConstant()) {
    if (*value >= kUnreachableBound || *value <= -kUnreachableBound)
      return *value > 0 ? last : first;
    if (std::abs(*value) >= kOpenBound && !length.asConstant()) {
      b.requireNonNegative(-length + (kOpenBound - 1));
      return *value > 0 ? last : first;
    }
  }
  Size position = b.resolve(maxOf(fromStart(b, length, bound), first));
  return b.resolve(minOf(position, last));
}

Value clampedSlice(ModelBuilder &b, Value input, int64_t dim, Size start,
                   Size end, int64_t step) {
  Size length = extentOf(input, dim);
  if (step == 0)
    throw BuildError("the step of a slice must not be 0");
  bool ascends = step > 0;
  Size first = b.size(ascends ? 0 : -1), last = ascends ? length : length - 1;
  start = start     ? clampBound(b, length, start, first, last)
          : ascends ? first
                    : last;
  end = end ? clampBound(b, length, end, first, last) : ascends ? last : first;
  Size span =
      b.resolve(maxOf(b.resolve(ascends ? end - start : start - end), 0));
  bool takesOne = step >= kUnreachableBound || step <= -kUnreachableBound;
  Size extent =
      b.resolve(takesOne ? minOf(span, 1) : ceilDiv(span, std::abs(step)));
  start = extent.is(0) ? extent : b.resolve(start);
  bool hasSteps = !provablyAtMost(extent, b.size(1));
  return b.slice(input, dim, start, extent, hasSteps ? step : 1);
}

Value selectIndex(ModelBuilder &b, Value input, int64_t dim, Size index) {
  Size length = extentOf(input, dim);
  Size position = fromStart(b, length, index);
  std::string message =
      llvm::formatv("the index {0} must lie within the extent {1}",
                    b.describe(index), b.describe(length));
  b.requireNonNegative(position, message);
  b.requireNonNegative(length - position - 1, message);
  position = b.resolve(position);
  return b.squeeze(b.slice(input, dim, position, b.size(1)), dim);
}

/// `mask.view(batch, -1)` relies on the mask having that batch, though the
/// exporter gives it a symbol of its own. Unifies such extents with the input's
/// at the same distance from the nearer end.
static void unifyForeignExtents(ModelBuilder &b, Value input,
                                ArrayRef<Size> shape, int64_t inferred) {
  int64_t rank = typeOf(input).getRank();
  for (int64_t dim : llvm::seq(std::ssize(shape))) {
    int64_t source = dim < inferred ? dim : dim + rank - std::ssize(shape);
    if (source < 0 || source >= rank || shapeOf(input)[source].asConstant())
      continue;
    Size extent = b.resolve(shape[dim]), count = typeOf(input).getNumElements();
    if (llvm::any_of(symbolsOf(extent),
                     [&](Size symbol) { return !mentions(count, symbol); }))
      b.requireEqual(shapeOf(input)[source], extent);
  }
}

Value flatten(ModelBuilder &b, Value input) {
  return b.reshape(input, typeOf(input).getNumElements());
}

Value flattenFrom(ModelBuilder &b, Value input, size_t firstDim) {
  Shape shape(shapeOf(input).take_front(firstDim));
  shape.push_back(product(b.getContext(), shapeOf(input).drop_front(firstDim)));
  return b.reshape(input, shape);
}

Value reshapeInferring(ModelBuilder &b, Value input, ArrayRef<Size> shape) {
  Shape extents;
  std::optional<int64_t> inferred;
  for (Size extent : shape) {
    extent = b.resolve(extent);
    if (extent.is(-1) && !inferred) {
      inferred = extents.size();
      extent = b.size(1);
    }
    if (extent.asConstant().value_or(0) < 0)
      throw BuildError("cannot reshape to " + formatShape(shape) +
                       ": only one extent may be negative, and it must be -1");
    b.requireNonNegative(extent);
    extents.push_back(extent);
  }
  if (inferred) {
    unifyForeignExtents(b, input, extents, *inferred);
    Size known = b.resolve(product(b.getContext(), extents));
    if (known.is(0))
      throw BuildError("cannot infer the -1 in " + formatShape(shape) +
                       ", which has no elements");
    Size count = typeOf(input).getNumElements();
    Size shared = commonDivisor(count, known);
    extents[*inferred] =
        floorDiv(*exactDiv(count, shared), *exactDiv(known, shared));
  }
  return b.reshape(input, extents);
}

/// The `amount` elements that go before (`isLow`) or after `input`.
static Value border(ModelBuilder &b, Value input, int64_t dim, Size amount,
                    bool isLow, PadMode mode) {
  Size length = extentOf(input, dim);
  Size needed = mode == PadMode::Edge      ? b.size(1)
                : mode == PadMode::Reflect ? amount + 1
                                           : amount;
  b.requireNonNegative(length - needed,
                       "padding by " + b.describe(amount) +
                           " needs the extent " + b.describe(length) +
                           " to be at least " + b.describe(needed));
  if (mode == PadMode::Reflect)
    return b.slice(input, dim, isLow ? amount : length - 2, amount, -1);
  if (mode == PadMode::Wrap)
    return b.slice(input, dim, isLow ? length - amount : b.size(0), amount);
  Value edge = b.slice(input, dim, isLow ? b.size(0) : length - 1, b.size(1));
  Shape shape(shapeOf(edge));
  shape[dim] = amount;
  return b.broadcast(edge, shape);
}

Value padDim(ModelBuilder &b, Value input, int64_t dim, Size low, Size high,
             PadMode mode, Value fill) {
  dim = graph::Builder::normalizeDim(dim, typeOf(input).getRank());
  auto positivePart = [&](Size amount) { return b.resolve(maxOf(amount, 0)); };
  Size cropLow = positivePart(-low), cropHigh = positivePart(-high);
  low = positivePart(low);
  high = positivePart(high);
  auto crop = [&](Value tensor) {
    Size extent = extentOf(tensor, dim) - cropLow - cropHigh;
    b.requireNonNegative(extent);
    return b.slice(tensor, dim, cropLow, extent);
  };
  // A crop may reach into the padding at the other end.
  if (mode == PadMode::Constant)
    return crop(b.pad(input, dim, low, high, fill));

  input = crop(input);
  SmallVector<Value> parts;
  if (!low.is(0))
    parts.push_back(border(b, input, dim, low, /*isLow=*/true, mode));
  parts.push_back(input);
  if (!high.is(0))
    parts.push_back(border(b, input, dim, high, /*isLow=*/false, mode));
  return b.concat(parts, dim);
}

} // namespace raddle::frontend
