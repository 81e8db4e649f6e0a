// Convolution, pooling and interpolation.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

template <bool transposes = false>
static Results importConvolution(Node &node, ModelBuilder &b) {
  Value x = node.tensor("input"), filter = node.tensor("weight");
  int64_t rank = typeOf(filter).getRank() - 2;
  if (rank < 1)
    throw BuildError("the filter " + formatShape(shapeOf(filter)) +
                     " has no spatial dimension");
  ConvOptions options{.strides = node.integers("stride", rank, 1),
                      .dilations = node.integers("dilation", rank, 1),
                      .groups = node.integer("groups", 1)};
  if (node.holds("padding", Argument::Text)) {
    bool keepsExtent = node.text("padding") == "same";
    for (auto [width, dilation] :
         llvm::zip(shapeOf(filter).drop_front(2), options.dilations)) {
      std::optional<int64_t> total =
          keepsExtent ? ((width - 1) * dilation).asConstant() : 0;
      if (!total)
        throw Unsupported("its padding depends on a dynamic size");
      options.padLow.push_back(*total / 2);
      options.padHigh.push_back(*total - *total / 2);
    }
  } else {
    options.padLow = options.padHigh = node.integers("padding", rank, 0);
  }

  bool hasBatch = typeOf(x).getRank() == rank + 2;
  x = hasBatch ? x : b.unsqueeze(x, 0);
  SmallVector<int64_t> extra = node.integers("output_padding", rank, 0);
  Value result;
  if (node.flag("transposed", transposes)) {
    for (auto [high, more] : llvm::zip_equal(options.padHigh, extra))
      high -= more;
    result = convTranspose(b, x, filter, options);
  } else {
    result = b.conv(x, filter, options);
  }
  result = addChannelBias(b, result, node.optionalTensor("bias"));
  return hasBatch ? result : b.squeeze(result, 0);
}

static PoolOptions readPoolOptions(Node &node, size_t rank) {
  PoolOptions options{.kernel = node.integers("kernel_size", rank, 0),
                      .dilations = node.integers("dilation", rank, 1),
                      .ceilMode = node.flag("ceil_mode")};
  options.strides = node.integers("stride").empty()
                        ? options.kernel
                        : node.integers("stride", rank, 1);
  options.padLow = options.padHigh = node.integers("padding", rank, 0);
  return options;
}

template <size_t rank>
static Results importMaxPool(Node &node, ModelBuilder &b) {
  return maxPool(b, node.tensor("self"), readPoolOptions(node, rank));
}

template <size_t rank>
static Results importAveragePool(Node &node, ModelBuilder &b) {
  return averagePool(b, node.tensor("self"), readPoolOptions(node, rank),
                     node.flag("count_include_pad", true));
}

static Results importAdaptiveAveragePool(Node &node, ModelBuilder &b) {
  return adaptiveAveragePool(b, node.tensor("self"), node.sizes("output_size"));
}

static Results importAdaptiveMaxPool(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Shape extents = node.sizes("output_size");
  int64_t dim = 0;
  // From the last dimension, so that the first of equal maxima is PyTorch's.
  for (Size extent : llvm::reverse(extents)) {
    int64_t pooled = b.normalizeDim(--dim, typeOf(x).getRank());
    std::optional<Size> width = exactDiv(shapeOf(x)[pooled], extent);
    if (!width)
      throw Unsupported("its output size does not divide its input's");
    Shape shape(shapeOf(x));
    shape[pooled] = *width;
    shape.insert(shape.begin() + pooled, extent);
    x = b.squeeze(
        firstExtreme(b, ReduceKind::Max, b.reshape(x, shape), {pooled + 1}),
        pooled + 1);
  }
  return x;
}

namespace {
enum class Interpolation : uint8_t { Nearest, NearestExact, Linear, Cubic };
} // namespace

/// Where each of `newLength` elements lies among `length` old ones. It is
/// rounded as PyTorch's is, so that the nearest element is the same.
static Value sourcePositions(ModelBuilder &b, Size length, Size newLength,
                             std::optional<double> scale, bool alignsCorners,
                             Interpolation mode, Type type) {
  auto ratio = [&](Size numerator, Size denominator) {
    Value top = toTensor(b, numerator, type);
    return b.div(top, toTensor(b, denominator, type));
  };
  Value step = alignsCorners ? ratio(length - 1, maxOf(newLength - 1, 1))
               : scale       ? b.splat(1 / *scale, type)
                             : ratio(length, newLength);
  Value index = b.cast(b.iota(newLength), type);
  if (alignsCorners || mode == Interpolation::Nearest)
    return b.mul(index, step);
  Value centres = b.mul(b.add(index, 0.5), step);
  return mode == Interpolation::NearestExact ? centres : b.add(centres, -0.5);
}

template <Interpolation mode>
static Results importUpsample(Node &node, ModelBuilder &b) {
  Value x = node.tensor(node.firstArgument());
  int64_t rank = typeOf(x).getRank() - 2;
  SmallVector<Scalar> scales;
  Shape newLengths =
      node.has("output_size") ? node.sizes("output_size") : Shape();
  if (node.has("scale_factors"))
    scales = node.scalars("scale_factors");
  if (std::ssize(newLengths) + std::ssize(scales) != rank)
    throw BuildError("it needs a size or a scale for each spatial dimension");
  bool alignsCorners = node.flag("align_corners");
  Type type = elementTypeOf(x).isF64() ? b.getF64Type() : b.getF32Type();
  for (int64_t i = 0; i < rank; ++i) {
    Size length = shapeOf(x)[2 + i];
    Size newLength =
        scales.empty()
            ? newLengths[i]
            : toSize(b, call(b, "floor", call(b, "mul", {length, scales[i]})));
    std::optional<double> scale =
        scales.empty() ? std::nullopt : toConstant(b, scales[i]);
    if (mode == Interpolation::Linear && newLength == length)
      continue;
    Value positions =
        sourcePositions(b, length, newLength, scale, alignsCorners, mode, type);
    if (mode == Interpolation::Linear || mode == Interpolation::Cubic)
      x = interpolate(b, b.widen(x), 2 + i, positions,
                      mode == Interpolation::Cubic ? std::optional(-0.75)
                                                   : std::nullopt);
    else
      x = sample(b, x, 2 + i, positions);
  }
  if (mode >= Interpolation::Linear && !isa<FloatType>(node.resultType()))
    throw Unsupported("it interpolates integers");
  return b.cast(x, node.resultType());
}

constexpr Rule kRules[] = {
    {"convolution conv1d conv2d conv3d", importConvolution<>},
    {"conv_transpose1d conv_transpose2d conv_transpose3d",
     importConvolution<true>},
    {"max_pool1d max_pool1d_with_indices", importMaxPool<1>},
    {"max_pool2d max_pool2d_with_indices", importMaxPool<2>},
    {"max_pool3d max_pool3d_with_indices", importMaxPool<3>},
    {"avg_pool1d", importAveragePool<1>},
    {"avg_pool2d", importAveragePool<2>},
    {"avg_pool3d", importAveragePool<3>},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
     "_adaptive_avg_pool2d "
     "_adaptive_avg_pool3d",
     importAdaptiveAveragePool},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
     importAdaptiveMaxPool},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d",
     importUpsample<Interpolation::Nearest>},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d "
     "_upsample_nearest_exact3d",
     importUpsample<Interpolation::NearestExact>},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
     importUpsample<Interpolation::Linear>},
    {"upsample_bicubic2d", importUpsample<Interpolation::Cubic>},
};

ArrayRef<Rule> windowRules() { return kRules; }

} // namespace raddle::frontend::pt2
