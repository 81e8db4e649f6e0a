// Convolution, pooling and interpolation.

#include "frontend/common/GridSampling.h"
#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

Value convolve(Node &node, ModelBuilder &b, Value x, Value filter,
               bool transposes) {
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

  SmallVector<int64_t> extra = node.integers("output_padding", rank, 0);
  if (!node.flag("transposed", transposes))
    return b.conv(x, filter, options);
  for (auto [high, more] : llvm::zip_equal(options.padHigh, extra))
    high -= more;
  return convTranspose(b, x, filter, options);
}

template <bool transposes = false>
static Results importConvolution(Node &node, ModelBuilder &b) {
  node.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  Value x = node.tensor("input"), filter = node.tensor("weight");
  bool hasBatch = typeOf(x).getRank() == typeOf(filter).getRank();
  Value result =
      convolve(node, b, hasBatch ? x : b.unsqueeze(x, 0), filter, transposes);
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
  Value x = node.tensor("self");
  PoolOptions options = readPoolOptions(node, rank);
  Results results = maxPool(b, x, options);
  if (node.countResults() > 1)
    results.push_back(maxPoolIndices(b, x, options));
  return results;
}

static Results importUnpool(Node &node, ModelBuilder &b) {
  node.ignore({"stride", "padding"});
  Value x = node.tensor("self"), indices = node.tensor("indices");
  return unpool(b, x, indices, node.sizes("output_size"),
                /*accumulates=*/false);
}

Value averageWindows(Node &node, ModelBuilder &b, Value x, size_t rank) {
  PoolOptions options = readPoolOptions(node, rank);
  bool countsPadding = node.flag("count_include_pad", true);
  if (!node.has("divisor_override"))
    return averagePool(b, x, options, countsPadding);
  Value sums = sumPool(b, b.widen(x), options);
  return b.cast(
      b.div(sums, node.operand("divisor_override", elementTypeOf(sums))),
      elementTypeOf(x));
}

template <size_t rank>
static Results importAveragePool(Node &node, ModelBuilder &b) {
  return averageWindows(node, b, node.tensor("self"), rank);
}

static Results importToColumns(Node &node, ModelBuilder &b) {
  return toColumns(b, node.tensor("self"), readPoolOptions(node, 2));
}

static Results importFromColumns(Node &node, ModelBuilder &b) {
  return fromColumns(b, node.tensor("self"), node.sizes("output_size"),
                     readPoolOptions(node, 2));
}

static Results importGridSampler(Node &node, ModelBuilder &b) {
  int64_t mode = node.integer("interpolation_mode"),
          padding = node.integer("padding_mode");
  if (std::min(mode, padding) < 0 || std::max(mode, padding) > 2)
    throw Unsupported("its mode is unknown");
  Value x = node.tensor("input");
  return sampleGrid(b, x, node.tensor("grid"), GridMode(mode),
                    GridPadding(padding), node.flag("align_corners"));
}

static Results importAffineGrid(Node &node, ModelBuilder &b) {
  Value theta = node.tensor("theta");
  Type type = elementTypeOf(theta);
  Shape size = node.sizes("size");
  b.normalizeDim(2, std::ssize(size));
  Shape points(llvm::drop_begin(size, 2));
  int64_t axes = std::ssize(points);
  points.push_back(b.size(1));
  SmallVector<Value> columns;
  for (int64_t axis : llvm::reverse(llvm::seq(axes))) {
    Size last = points[axis] - 1;
    Value twice = b.sub(b.mul(b.iota(points, axis), 2), b.sizeValue(last));
    Size span = node.flag("align_corners") ? maxOf(last, 1) : last + 1;
    columns.push_back(b.div(b.cast(twice, type), toTensor(b, span, type)));
  }
  columns.push_back(b.splat(1.0, type, points));
  Value base = b.reshape(b.concat(columns, -1),
                         {product(b.getContext(), points), b.size(axes + 1)});
  points.back() = b.size(axes);
  points.insert(points.begin(), size[0]);
  return b.reshape(b.matmul(base, b.swapDims(theta, -2, -1)), points);
}

static Results importAdaptiveAveragePool(Node &node, ModelBuilder &b) {
  return adaptiveAveragePool(b, node.tensor("self"), node.sizes("output_size"));
}

static Results importAdaptiveMaxPool(Node &node, ModelBuilder &b) {
  Maxima maxima =
      adaptiveMaxPool(b, node.tensor("self"), node.sizes("output_size"));
  return {maxima.values, maxima.indices};
}

namespace {
enum class Interpolation : uint8_t { Nearest, NearestExact, Linear, Cubic };
} // namespace

static Value sourceStep(ModelBuilder &b, Size length, Size newLength,
                        std::optional<double> scale, bool alignsCorners,
                        Type type) {
  auto ratio = [&](Size numerator, Size denominator) {
    Value top = toTensor(b, numerator, type);
    return b.div(top, toTensor(b, denominator, type));
  };
  return alignsCorners ? ratio(length - 1, maxOf(newLength - 1, 1))
         : scale       ? b.splat(1 / *scale, type)
                       : ratio(length, newLength);
}

/// Where each of `newLength` elements lies among `length` old ones. It is
/// rounded as PyTorch's is, so that the nearest element is the same.
static Value sourcePositions(ModelBuilder &b, Size length, Size newLength,
                             std::optional<double> scale, bool alignsCorners,
                             Interpolation mode, Type type) {
  Value step = sourceStep(b, length, newLength, scale, alignsCorners, type);
  Value index = b.cast(b.iota(newLength), type);
  if (alignsCorners || mode == Interpolation::Nearest)
    return b.mul(index, step);
  Value centres = b.mul(b.add(index, 0.5), step);
  return mode == Interpolation::NearestExact ? centres : b.add(centres, -0.5);
}

template <Interpolation mode, bool smooths = false>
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
    // The operators of one rank take a size, and perhaps its scale too.
    if (std::string own =
            rank == 1 ? "scales"
                      : "scales_" + std::string(1, "whd"[(rank - 1 - i) % 3]);
        node.has(own))
      scale = node.number(own);
    if (mode == Interpolation::Linear && newLength == length)
      continue;
    Value positions =
        sourcePositions(b, length, newLength, scale, alignsCorners, mode, type);
    if (smooths) {
      Value step = sourceStep(b, length, newLength, scale, alignsCorners, type);
      Value centres = b.mul(b.add(b.cast(b.iota(newLength), type), 0.5), step);
      x = resampleSmoothly(b, b.widen(x), 2 + i, b.add(centres, -0.5),
                           clip(b, step, b.splatLike(step, 1), {}),
                           mode == Interpolation::Cubic ? std::optional(-0.5)
                                                        : std::nullopt,
                           /*readsEdges=*/false);
    } else if (mode == Interpolation::Linear || mode == Interpolation::Cubic)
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
    {"convolution _convolution conv1d conv2d conv3d", importConvolution<>},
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
    {"_upsample_bilinear2d_aa", importUpsample<Interpolation::Linear, true>},
    {"_upsample_bicubic2d_aa", importUpsample<Interpolation::Cubic, true>},
    {"max_unpool2d max_unpool3d", importUnpool},
    {"im2col", importToColumns},
    {"col2im", importFromColumns},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", importGridSampler},
    {"affine_grid_generator", importAffineGrid},
};

ArrayRef<Rule> windowRules() { return kRules; }

} // namespace raddle::frontend::pt2
