// Pooling, as reductions over sliding windows.

#include "frontend/common/Layers.h"

#include <limits>

namespace raddle::frontend {
using namespace graph;

static void checkOptions(Value input, const PoolOptions &options) {
  size_t rank = options.kernel.size();
  if (rank > shapeOf(input).size())
    throw BuildError("cannot pool " + Twine(rank) + " dimensions of shape " +
                     formatShape(shapeOf(input)));
  auto check = [&](ArrayRef<int64_t> values, StringRef name, int64_t least) {
    if (values.size() != rank)
      throw BuildError("pooling over " + Twine(rank) + " dimensions has " +
                       Twine(values.size()) + " values for its " + name);
    for (int64_t value : values)
      if (value < least || value > std::numeric_limits<int32_t>::max())
        throw BuildError("a pooling " + name + " cannot be " + Twine(value));
  };
  check(options.kernel, "kernel", 1);
  check(options.strides, "stride", 1);
  check(options.dilations, "dilation", 1);
  check(options.padLow, "padding", 0);
  check(options.padHigh, "padding", 0);
}

static int64_t windowSpan(const PoolOptions &options, size_t i) {
  return (options.kernel[i] - 1) * options.dilations[i] + 1;
}

/// The same windows without `ceilMode`: rounding up is padding by less than a
/// stride, and no window starts in padding that is shorter than a window.
static PoolOptions withoutCeilMode(PoolOptions options) {
  if (std::exchange(options.ceilMode, false))
    for (auto [i, high] : llvm::enumerate(options.padHigh))
      high = std::max(high, std::min(high + options.strides[i] - 1,
                                     windowSpan(options, i) - 1));
  return options;
}

static Value reduceWindows(ModelBuilder &b, ReduceKind kind, Value input,
                           const PoolOptions &options, Value fill) {
  int64_t rank = options.kernel.size();
  int64_t firstDim = typeOf(input).getRank() - rank;
  for (int64_t i = 0; i < rank; ++i)
    input = b.pad(input, firstDim + i, b.size(options.padLow[i]),
                  b.size(options.padHigh[i]), fill);
  SmallVector<int64_t> windowDims;
  for (int64_t i = 0; i < rank; ++i) {
    input = b.windows(input, firstDim + 2 * i, b.size(options.kernel[i]),
                      options.strides[i], options.dilations[i]);
    windowDims.push_back(firstDim + 2 * i + 1);
  }
  return dropDims(b,
                  kind == ReduceKind::Max
                      ? firstExtreme(b, kind, input, windowDims)
                      : b.reduce(kind, input, windowDims),
                  windowDims);
}

Value maxPool(ModelBuilder &b, Value input, const PoolOptions &options) {
  checkOptions(input, options);
  Type type = elementTypeOf(input);
  Value lowest;
  if (isa<FloatType>(type))
    lowest = b.splat(-std::numeric_limits<double>::infinity(), type);
  else
    lowest = b.splatInteger(type.isUnsignedInteger()
                                ? 0
                                : llvm::minIntN(type.getIntOrFloatBitWidth()),
                            type);
  return reduceWindows(b, ReduceKind::Max, input, withoutCeilMode(options),
                       lowest);
}

Value averagePool(ModelBuilder &b, Value input, const PoolOptions &options,
                  bool countsPadding) {
  checkOptions(input, options);
  PoolOptions windows = withoutCeilMode(options);
  Value wide = b.widen(input);
  Type type = elementTypeOf(wide);
  Value zero = b.splat(0.0, type);
  Value sums = reduceWindows(b, ReduceKind::Sum, wide, windows, zero);

  // The divisor is the same pooling of ones, laid wherever an element counts.
  Shape counted(shapeOf(input).take_back(options.kernel.size()));
  bool windowsAreFull = true;
  double windowSize = 1;
  for (auto [i, extent] : llvm::enumerate(counted)) {
    if (countsPadding) {
      extent = extent + options.padLow[i] + options.padHigh[i];
      windows.padLow[i] = 0;
      windows.padHigh[i] -= options.padHigh[i];
    }
    windowsAreFull &= windows.padLow[i] == 0 && windows.padHigh[i] == 0;
    windowSize *= static_cast<double>(options.kernel[i]);
  }
  Value counts = windowsAreFull ? b.splat(windowSize, type)
                                : reduceWindows(b, ReduceKind::Sum,
                                                b.splat(1.0, type, counted),
                                                windows, zero);
  return b.cast(b.div(sums, counts), elementTypeOf(input));
}

/// Window `o` is from `floor(o * length / extent)` up to
/// `ceil((o + 1) * length / extent)`, so neighbours may overlap.
static Value averageUnevenly(ModelBuilder &b, Value input, int64_t dim,
                             Size extent) {
  Size length = shapeOf(input)[dim];
  Value window = b.mul(b.iota({extent, length}, 0), b.sizeValue(length));
  Value element = b.mul(b.iota({extent, length}, 1), b.sizeValue(extent));
  Value inside = b.binary(
      BinaryKind::And,
      b.compare(Predicate::Gt, b.add(element, b.sizeValue(extent)), window),
      b.compare(Predicate::Lt, element, b.add(window, b.sizeValue(length))));
  Type type = elementTypeOf(input);
  int64_t last = typeOf(input).getRank();
  Value rows = b.unsqueeze(b.moveDim(input, dim, -1), last - 1);
  Value sums = b.reduce(ReduceKind::Sum,
                        b.select(inside, rows, b.splat(0.0, type)), {last});
  Value counts = b.reduce(ReduceKind::Sum, b.cast(inside, type), {1});
  return b.moveDim(b.squeeze(b.div(sums, counts), last), -1, dim);
}

Value adaptiveAveragePool(ModelBuilder &b, Value input,
                          ArrayRef<Size> extents) {
  int64_t rank = typeOf(input).getRank();
  int64_t firstDim = rank - static_cast<int64_t>(extents.size());
  if (firstDim < 0)
    throw BuildError("cannot pool " + formatShape(shapeOf(input)) + " to " +
                     formatShape(extents));
  Value result = b.widen(input);
  SmallVector<int64_t> wholeDims;
  for (int64_t dim = firstDim; dim < rank; ++dim) {
    Shape shape(shapeOf(result));
    Size extent = b.resolve(extents[dim - firstDim]);
    if (extent == shape[dim])
      continue;
    if (extent.is(1)) {
      wholeDims.push_back(dim);
    } else if (std::optional<Size> width = exactDiv(shape[dim], extent)) {
      shape[dim] = *width;
      shape.insert(shape.begin() + dim, extent);
      result = b.squeeze(b.mean(b.reshape(result, shape), {dim + 1}), dim + 1);
    } else {
      result = averageUnevenly(b, result, dim, extent);
    }
  }
  if (!wholeDims.empty())
    result = b.mean(result, wholeDims);
  return b.cast(result, elementTypeOf(input));
}

} // namespace raddle::frontend
