// Convolution and pooling.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// An attribute with `perDim` values, from `least` up, for each spatial
/// dimension.
static SmallVector<int64_t> spatialAttribute(OnnxNode &node, StringRef name,
                                             int64_t least,
                                             int64_t perDim = 1) {
  if (node.rank() < 3)
    throw BuildError(
        "the input must be (batch, channel, space...), but has the shape " +
        formatShape(shapeOf(node.input(0))));
  size_t count = (node.rank() - 2) * perDim;
  SmallVector<int64_t> values =
      node.integers(name, SmallVector<int64_t>(count, least));
  if (values.size() != count || llvm::any_of(values, [&](int64_t v) {
        return v < least || v > INT32_MAX;
      }))
    throw BuildError(name + " must be " + Twine(count) + " numbers from " +
                     Twine(least) + " up");
  return values;
}

/// The windows with their explicit padding. A filter gives the kernel's shape.
static PoolOptions readWindows(OnnxNode &node, Value filter = {}) {
  PoolOptions windows{.kernel = spatialAttribute(node, "kernel_shape", 1),
                      .strides = spatialAttribute(node, "strides", 1),
                      .dilations = spatialAttribute(node, "dilations", 1),
                      .ceilMode = node.flag("ceil_mode")};
  if (filter) {
    std::optional<SmallVector<int64_t>> shape = typeOf(filter).getStaticShape();
    if (!shape || std::ssize(*shape) != node.rank())
      throw BuildError(
          "the filter must have a fixed shape and the input's rank, but is " +
          formatShape(shapeOf(filter)));
    windows.kernel.assign(shape->begin() + 2, shape->end());
  }
  SmallVector<int64_t> pads = spatialAttribute(node, "pads", 0, /*perDim=*/2);
  windows.padLow.assign(pads.begin(), pads.begin() + pads.size() / 2);
  windows.padHigh.assign(pads.begin() + pads.size() / 2, pads.end());
  return windows;
}

static bool padsToSame(OnnxNode &node) {
  StringRef mode = node.text("auto_pad", "NOTSET");
  if (!llvm::is_contained({"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""},
                          mode))
    throw Unsupported("its auto_pad is '" + mode + "'");
  return mode.starts_with("SAME");
}

/// Pads both ends of dimension `i` by `total` together; an odd element goes to
/// the end that `auto_pad` names.
static void sharePadding(OnnxNode &node, PoolOptions &windows, size_t i,
                         Size total) {
  std::optional<int64_t> amount = total.asConstant();
  if (!amount)
    throw Unsupported(
        "its padding depends on a dynamic dimension, which --shape can fix");
  int64_t half = llvm::divideFloorSigned(*amount, 2);
  windows.padLow[i] =
      node.text("auto_pad") == "SAME_UPPER" ? half : *amount - half;
  windows.padHigh[i] = *amount - windows.padLow[i];
}

static PoolOptions readPaddedWindows(OnnxNode &node, Value filter = {}) {
  PoolOptions windows = readWindows(node, filter);
  if (!padsToSame(node))
    return windows;
  for (auto [i, stride] : llvm::enumerate(windows.strides)) {
    Size length = shapeOf(node.input(0))[2 + i];
    Size covered = (ceilDiv(length, stride) - 1) * stride + windows.span(i);
    sharePadding(node, windows, i, maxOf(covered - length, 0));
  }
  windows.ceilMode = false;
  return windows;
}

Value convolve(OnnxNode &node, ModelBuilder &b, Value image, Value filter) {
  PoolOptions windows = readPaddedWindows(node, filter);
  return b.conv(image, filter,
                {windows.strides, windows.dilations, windows.padLow,
                 windows.padHigh, node.integer("group", 1)});
}

static Value importConv(OnnxNode &node, ModelBuilder &b) {
  return addChannelBias(b, convolve(node, b, node.input(0), node.input(1)),
                        node.input(2));
}

static Value importConvTranspose(OnnxNode &node, ModelBuilder &b) {
  PoolOptions windows = readWindows(node, node.input(1));
  SmallVector<int64_t> extra = spatialAttribute(node, "output_padding", 0);
  SmallVector<int64_t> wanted = spatialAttribute(node, "output_shape", 1);
  bool isSame = padsToSame(node);
  Value image = node.input(0);
  for (auto [i, stride] : llvm::enumerate(windows.strides)) {
    int64_t dim = 2 + i, reach = windows.span(i) - 1;
    Size length = shapeOf(image)[dim];
    Size full = (length - 1) * stride + extra[i] + reach + 1;
    if (node.has("output_shape") || isSame)
      sharePadding(node, windows, i,
                   full - (node.has("output_shape") ? b.size(wanted[i])
                                                    : length * stride));
    // An output that is larger than the filter reaches grows at its end.
    int64_t shortfall = std::min<int64_t>(windows.padLow[i], 0);
    windows.padLow[i] -= shortfall;
    windows.padHigh[i] += shortfall - extra[i];
  }
  Value result =
      convTranspose(b, image, node.input(1),
                    {windows.strides, windows.dilations, windows.padLow,
                     windows.padHigh, node.integer("group", 1)});
  return addChannelBias(b, result, node.input(2));
}

static Value importMaxPool(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  PoolOptions windows = readPaddedWindows(node);
  bool isColumnMajor = node.flag("storage_order");
  if (node.wantsOutput(1)) {
    // They count through the whole tensor, and not through one image.
    Shape images(shapeOf(x).take_front(2)), space(shapeOf(x).drop_front(2));
    Value indices = maxPoolIndices(b, x, windows);
    if (isColumnMajor) {
      auto reversed =
          llvm::to_vector(llvm::reverse(llvm::seq(std::ssize(space))));
      Value places =
          b.transpose(positionsIn(b, Shape(llvm::reverse(space))), reversed);
      indices = b.gather(flatten(b, places), indices, 0, /*wraps=*/false);
    }
    images.resize(node.rank(), b.size(1));
    node.bind(
        1, b.add(indices, b.mul(positionsIn(b, images),
                                b.sizeValue(product(b.getContext(), space)))));
  }
  return maxPool(b, x, windows);
}

static Value importMaxUnpool(OnnxNode &node, ModelBuilder &b) {
  PoolOptions windows = readWindows(node);
  Shape shape(shapeOf(node.input(0)));
  for (auto [i, extent] : llvm::enumerate(llvm::drop_begin(shape, 2)))
    extent = (extent - 1) * windows.strides[i] + windows.kernel[i] -
             windows.padLow[i] - windows.padHigh[i];
  Value result =
      unpool(b, node.input(0), node.input(1), shape, /*accumulates=*/false);
  Value zero = b.splat(0.0, elementTypeOf(result));
  Shape extents = node.input(2) ? node.sizes(2) : shape;
  if (extents.size() != shape.size())
    throw BuildError("output_shape must have the rank of the input");
  for (auto [dim, own, wanted] : llvm::enumerate(shape, extents))
    result = padDim(b, result, int64_t(dim), b.size(0), wanted - own,
                    PadMode::Constant, zero);
  return result;
}

template <bool isGlobal>
static Value importLpPool(OnnxNode &node, ModelBuilder &b) {
  auto order = static_cast<double>(node.integer("p", 2));
  auto power = [&](Value x, double exponent) {
    return b.binary(BinaryKind::Pow, detachZeros(b, x),
                    b.splatLike(x, exponent));
  };
  Value terms = power(b.unary(UnaryKind::Abs, b.widen(node.input(0))), order);
  Value sums = isGlobal ? b.reduce(ReduceKind::Sum, terms,
                                   llvm::to_vector(llvm::seq<int64_t>(
                                       2, std::max<int64_t>(node.rank(), 2))))
                        : sumPool(b, terms, readPaddedWindows(node));
  return b.cast(power(sums, 1 / order), elementTypeOf(node.input(0)));
}

static Value importCol2Im(OnnxNode &node, ModelBuilder &b) {
  SmallVector<int64_t> kernel = node.constants(2), ones(kernel.size(), 1);
  SmallVector<int64_t> pads =
      node.integers("pads", SmallVector<int64_t>(2 * kernel.size(), 0));
  ArrayRef<int64_t> low = ArrayRef(pads).take_front(pads.size() / 2);
  return fromColumns(
      b, node.input(0), node.sizes(1),
      {.kernel = kernel,
       .strides = node.integers("strides", ones),
       .dilations = node.integers("dilations", ones),
       .padLow = llvm::to_vector(low),
       .padHigh = llvm::to_vector(llvm::drop_begin(pads, low.size()))});
}

static Value importAveragePool(OnnxNode &node, ModelBuilder &b) {
  return averagePool(b, node.input(0), readPaddedWindows(node),
                     node.flag("count_include_pad"));
}

constexpr OnnxRule kRules[] = {
    {"Conv", importConv},
    {"ConvTranspose", importConvTranspose},
    {"MaxPool", importMaxPool},
    {"MaxUnpool", importMaxUnpool},
    {"LpPool", importLpPool<false>},
    {"GlobalLpPool", importLpPool<true>},
    {"Col2Im", importCol2Im},
    {"AveragePool", importAveragePool},
};

ArrayRef<OnnxRule> onnxWindowRules() { return kRules; }

} // namespace raddle::frontend
