// Pooling, as reductions over sliding windows.

#include "frontend/common/Layers.h"

#include "frontend/common/Indexing.h"
#include "frontend/common/Slicing.h"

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

/// The same windows without `ceilMode`: rounding up is padding by less than a
/// stride, and no window starts in padding that is shorter than a window.
static PoolOptions withoutCeilMode(PoolOptions options) {
  if (std::exchange(options.ceilMode, false))
    for (auto [i, high] : llvm::enumerate(options.padHigh))
      high = std::max(
          high, std::min(high + options.strides[i] - 1, options.span(i) - 1));
  return options;
}

namespace {
/// Each pooled dimension has become two: the windows, and the taps of each.
struct Windows {
  Value elements;
  SmallVector<int64_t> tapDims;
};
} // namespace

static Windows windowsOf(ModelBuilder &b, Value input,
                         const PoolOptions &options, Value fill) {
  int64_t rank = options.kernel.size();
  int64_t firstDim = typeOf(input).getRank() - rank;
  for (int64_t i = 0; i < rank; ++i)
    input = b.pad(input, firstDim + i, b.size(options.padLow[i]),
                  b.size(options.padHigh[i]), fill);
  SmallVector<int64_t> tapDims;
  for (int64_t i = 0; i < rank; ++i) {
    input = b.windows(input, firstDim + 2 * i, b.size(options.kernel[i]),
                      options.strides[i], options.dilations[i]);
    tapDims.push_back(firstDim + 2 * i + 1);
  }
  return {input, tapDims};
}

static Value reduceWindows(ModelBuilder &b, ReduceKind kind, Value input,
                           const PoolOptions &options, Value fill) {
  auto [elements, tapDims] = windowsOf(b, input, options, fill);
  return dropDims(b,
                  kind == ReduceKind::Max
                      ? firstExtreme(b, kind, elements, tapDims)
                      : b.reduce(kind, elements, tapDims),
                  tapDims);
}

static Value lowestLike(ModelBuilder &b, Value input) {
  Type type = elementTypeOf(input);
  if (isa<FloatType>(type))
    return b.splat(-std::numeric_limits<double>::infinity(), type);
  return b.splatInteger(type.isUnsignedInteger()
                            ? 0
                            : llvm::minIntN(type.getIntOrFloatBitWidth()),
                        type);
}

static Value noPosition(ModelBuilder &b) {
  return b.splatInteger(std::numeric_limits<int64_t>::max(), b.getI64Type());
}

/// The least of the `positions` along `dims` at which `elements` are greatest.
static Value firstPosition(ModelBuilder &b, Value elements, Value positions,
                           ArrayRef<int64_t> dims) {
  Value hits = b.compare(Predicate::Eq, elements,
                         b.reduce(ReduceKind::Max, elements, dims));
  hits = b.binary(BinaryKind::Or, hits, isNan(b, elements));
  return dropDims(
      b,
      b.reduce(ReduceKind::Min, b.select(hits, positions, noPosition(b)), dims),
      dims);
}

Value maxPool(ModelBuilder &b, Value input, const PoolOptions &options) {
  checkOptions(input, options);
  return reduceWindows(b, ReduceKind::Max, input, withoutCeilMode(options),
                       lowestLike(b, input));
}

Value maxPoolIndices(ModelBuilder &b, Value input, const PoolOptions &options) {
  checkOptions(input, options);
  PoolOptions plain = withoutCeilMode(options);
  Windows values = windowsOf(b, input, plain, lowestLike(b, input));
  Value positions =
      positionsIn(b, shapeOf(input).take_back(options.kernel.size()));
  return firstPosition(b, values.elements,
                       windowsOf(b, positions, plain, noPosition(b)).elements,
                       values.tapDims);
}

Value sumPool(ModelBuilder &b, Value input, const PoolOptions &options) {
  checkOptions(input, options);
  return reduceWindows(b, ReduceKind::Sum, input, withoutCeilMode(options),
                       b.splat(0.0, elementTypeOf(input)));
}

Value unpool(ModelBuilder &b, Value values, Value indices,
             ArrayRef<Size> extents, bool accumulates) {
  b.normalizeDim(-std::ssize(extents), typeOf(values).getRank());
  Shape batch(shapeOf(values).drop_back(extents.size())), given(batch),
      wanted(batch);
  given.push_back(
      product(b.getContext(), shapeOf(values).take_back(extents.size())));
  wanted.push_back(product(b.getContext(), extents));
  llvm::append_range(batch, extents);
  Value zeros = b.splat(0.0, elementTypeOf(values), wanted);
  Value places = b.reshape(indices, given);
  return b.reshape(scatterElements(b, zeros, places, -1,
                                   b.reshape(values, given), accumulates),
                   batch);
}

Value toColumns(ModelBuilder &b, Value image, const PoolOptions &options,
                double fill) {
  checkOptions(image, options);
  auto [elements, tapDims] =
      windowsOf(b, image, options, b.splat(fill, elementTypeOf(image)));
  int64_t channelDim =
      b.normalizeDim(-std::ssize(tapDims) - 1, typeOf(image).getRank());
  auto order = llvm::to_vector(llvm::seq(channelDim + 1));
  order.append(tapDims);
  for (int64_t dim : tapDims)
    order.push_back(dim - 1);
  elements = b.transpose(elements, order);
  ArrayRef<Size> parts = shapeOf(elements);
  Shape shape(parts.take_front(channelDim));
  shape.push_back(
      product(b.getContext(), parts.slice(channelDim, tapDims.size() + 1)));
  shape.push_back(product(b.getContext(), parts.take_back(tapDims.size())));
  return b.reshape(elements, shape);
}

Value fromColumns(ModelBuilder &b, Value columns, ArrayRef<Size> extents,
                  const PoolOptions &options) {
  // What falls in the padding goes to a spare last element.
  Value places =
      toColumns(b, b.unsqueeze(positionsIn(b, extents), 0), options, -1);
  b.normalizeDim(-2, typeOf(columns).getRank());
  Shape image(shapeOf(columns).drop_back(2));
  image.push_back(floorDiv(extentOf(columns, -2), shapeOf(places)[0]));
  Shape taps(image), sums(image);
  llvm::append_range(taps, shapeOf(places));
  Size pixels = product(b.getContext(), extents);
  sums.push_back(pixels + 1);
  Value wide = b.widen(b.reshape(columns, taps));
  wide = b.scatter(b.splat(0.0, elementTypeOf(wide), sums), places, -1, wide,
                   /*accumulates=*/true);
  llvm::append_range(image, extents);
  return b.cast(b.reshape(b.slice(wide, -1, b.size(0), pixels), image),
                elementTypeOf(columns));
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
static Value unevenWindows(ModelBuilder &b, Size length, Size extent) {
  Value window = b.mul(b.iota({extent, length}, 0), b.sizeValue(length));
  Value element = b.mul(b.iota({extent, length}, 1), b.sizeValue(extent));
  return b.binary(
      BinaryKind::And,
      b.compare(Predicate::Gt, b.add(element, b.sizeValue(extent)), window),
      b.compare(Predicate::Lt, element, b.add(window, b.sizeValue(length))));
}

Maxima adaptiveMaxPool(ModelBuilder &b, Value input, ArrayRef<Size> extents) {
  int64_t dim = typeOf(input).getRank();
  if (dim < std::ssize(extents))
    throw BuildError("cannot pool " + formatShape(shapeOf(input)) + " to " +
                     formatShape(extents));
  Maxima result{
      input,
      b.broadcast(positionsIn(b, shapeOf(input).take_back(extents.size())),
                  shapeOf(input))};
  // From the last dimension, so that the first of equal maxima is PyTorch's.
  for (Size extent : llvm::reverse(extents)) {
    Shape shape(shapeOf(result.values));
    Size length = shape[--dim];
    std::optional<Size> width = exactDiv(length, extent);
    shape[dim] = width.value_or(length);
    shape.insert(shape.begin() + dim, extent);
    auto windows = [&](Value x, Value fill) {
      if (width)
        return b.reshape(x, shape);
      Shape mask{extent, length};
      mask.resize(shape.size() - dim, b.size(1));
      return b.select(b.reshape(unevenWindows(b, length, extent), mask),
                      b.unsqueeze(x, dim), fill);
    };
    Value values = windows(result.values, lowestLike(b, input));
    result = {
        b.squeeze(firstExtreme(b, ReduceKind::Max, values, dim + 1), dim + 1),
        firstPosition(b, values, windows(result.indices, noPosition(b)),
                      dim + 1)};
  }
  return result;
}

static Value averageUnevenly(ModelBuilder &b, Value input, int64_t dim,
                             Size extent) {
  Value inside = unevenWindows(b, shapeOf(input)[dim], extent);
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
