// Resize, as a weighted sum of gathers along one dimension at a time.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {
namespace {

/// One dimension. The values are f32, in which ONNX Runtime finds positions
/// too.
struct Resampling {
  int64_t dim;
  Size length, newLength;
  /// From the `scales` input, or else the ratio of the lengths.
  Value scale;
  /// Among the axes that the node names.
  int64_t index, count;
};

} // namespace

static Value asReal(ModelBuilder &b, Size size) {
  return b.cast(b.sizeValue(size), b.getF32Type());
}

/// Where each new element lies among the old ones.
static Value sourcePositions(OnnxNode &node, ModelBuilder &b,
                             const Resampling &axis, StringRef mode) {
  Value index = b.cast(b.iota(axis.newLength), b.getF32Type());
  if (mode == "asymmetric")
    return b.div(index, axis.scale);
  if (mode == "align_corners")
    return b.div(b.mul(index, asReal(b, axis.length - 1)),
                 asReal(b, maxOf(axis.newLength - 1, 1)));
  if (mode == "tf_crop_and_resize") {
    if (!node.input(1))
      throw BuildError("tf_crop_and_resize needs a roi");
    auto edge = [&](int64_t place) {
      Value share = selectIndex(b, flatten(b, node.input(1)), 0, b.size(place));
      return b.mul(b.cast(share, b.getF32Type()), asReal(b, axis.length - 1));
    };
    Value start = edge(axis.index),
          span = b.sub(edge(axis.count + axis.index), start);
    Value steps = asReal(b, axis.newLength - 1);
    Value isSingle = b.compare(Predicate::Eq, steps, b.splatLike(steps, 0));
    return b.add(start, b.select(isSingle, b.mul(span, 0.5),
                                 b.div(b.mul(index, span), steps)));
  }
  Value centered = b.add(b.div(b.add(index, 0.5), axis.scale), -0.5);
  if (mode == "half_pixel")
    return centered;
  if (mode == "half_pixel_symmetric") {
    Value covered = b.div(asReal(b, axis.newLength), axis.scale);
    return b.add(centered, b.mul(b.sub(asReal(b, axis.length), covered), 0.5));
  }
  if (mode != "pytorch_half_pixel")
    throw Unsupported("its coordinate_transformation_mode is '" + mode + "'");
  Value newLength = asReal(b, axis.newLength);
  return b.select(
      b.compare(Predicate::Gt, newLength, b.splatLike(newLength, 1)), centered,
      b.splatLike(centered, 0));
}

static Value roundPositions(ModelBuilder &b, Value positions, StringRef mode) {
  if (mode == "floor")
    return b.unary(UnaryKind::Floor, positions);
  if (mode == "ceil")
    return b.unary(UnaryKind::Ceil, positions);
  if (mode == "round_prefer_floor")
    return b.unary(UnaryKind::Ceil, b.add(positions, -0.5));
  if (mode == "round_prefer_ceil")
    return b.unary(UnaryKind::Floor, b.add(positions, 0.5));
  throw Unsupported("its nearest_mode is '" + mode + "'");
}

static Size scaledLength(ModelBuilder &b, Size length, double scale) {
  if (!(scale > 0 && scale < INT32_MAX))
    throw BuildError("a scale must be positive");
  if (std::optional<int64_t> constant = length.asConstant())
    return b.size(float(*constant) * float(scale));
  constexpr int64_t kDenominator = 1024;
  if (scale * kDenominator != std::trunc(scale * kDenominator))
    throw Unsupported(
        "it rounds a scaled dynamic dimension, which --shape can fix");
  return floorDiv(length * int64_t(scale * kDenominator), kDenominator);
}

/// The one scale by which the input fits within, or covers, `sizes`. It makes
/// those what that scale gives.
static double keepAspect(OnnxNode &node, ModelBuilder &b,
                         ArrayRef<int64_t> dims, Shape &sizes) {
  StringRef policy = node.text("keep_aspect_ratio_policy");
  SmallVector<double> lengths, scales;
  for (auto [dim, size] : llvm::zip_equal(dims, sizes)) {
    Size length = shapeOf(node.input(0))[dim];
    if (!length.asConstant() || !size.asConstant() || length.is(0))
      throw Unsupported("it keeps the aspect ratio of a dynamic shape; fix "
                        "that with --shape");
    lengths.push_back(double(length.getValue()));
    scales.push_back(double(size.getValue()) / lengths.back());
  }
  double scale = policy == "not_larger" ? *llvm::min_element(scales)
                                        : *llvm::max_element(scales);
  for (auto [size, length] : llvm::zip_equal(sizes, lengths))
    size = b.size(std::llround(scale * length));
  return scale;
}

static bool isWhole(double length) {
  return std::abs(length - std::round(length)) < 1e-5 * length;
}

/// The dimensions that change.
static SmallVector<Resampling> readResamplings(OnnxNode &node, ModelBuilder &b,
                                               bool crops) {
  SmallVector<int64_t> dims = normalizeDims(
      node.integers("axes", llvm::to_vector(llvm::seq(node.rank()))),
      node.rank());
  bool hasSizes =
      node.input(3) && !typeOf(node.input(3)).getNumElements().is(0);
  Shape sizes = hasSizes ? node.sizes(3) : Shape();
  SmallVector<double> scales;
  if (!hasSizes && node.input(2))
    scales = node.realConstants(2);
  if (sizes.size() + scales.size() != dims.size())
    throw BuildError("it needs a scale or a size for each of " +
                     Twine(dims.size()) + " axes");

  if (node.text("keep_aspect_ratio_policy", "stretch") != "stretch" && hasSizes)
    scales.assign(dims.size(), keepAspect(node, b, dims, sizes));

  SmallVector<Resampling> axes;
  for (auto [i, dim] : llvm::enumerate(dims)) {
    Size length = shapeOf(node.input(0))[dim];
    if (!crops &&
        (scales.empty() ? b.resolve(sizes[i]) == length : scales[i] == 1))
      continue;
    b.requireNonNegative(length - 1);
    Size newLength = hasSizes ? sizes[i] : scaledLength(b, length, scales[i]);
    b.requireNonNegative(newLength);
    if (!hasSizes &&
        node.text("coordinate_transformation_mode") == "align_corners" &&
        !isWhole(scales[i] * double(length.asConstant().value_or(1))))
      throw Unsupported("ONNX's reference and its runtime align the corners "
                        "differently when a scale gives a "
                        "fraction; give sizes in place of scales");
    axes.push_back({dim, length, newLength,
                    scales.empty()
                        ? b.div(asReal(b, newLength), asReal(b, length))
                        : b.splat(scales[i], b.getF32Type()),
                    int64_t(i), std::ssize(dims)});
  }
  return axes;
}

static Value resize(OnnxNode &node, ModelBuilder &b, StringRef transformation,
                    function_ref<StringRef(const Resampling &)> rounding) {
  StringRef mode = node.text("mode", "nearest");
  std::optional<double> cubicCoefficient = node.real("cubic_coeff_a", -0.75);
  if (mode != "cubic")
    cubicCoefficient.reset();
  double outside = node.real("extrapolation_value");
  bool crops = transformation == "tf_crop_and_resize";
  Type type = elementTypeOf(node.input(0));
  if (!llvm::is_contained({"nearest", "linear", "cubic"}, mode))
    throw Unsupported("its mode is '" + mode + "'");
  bool smooths = node.flag("antialias"),
       excludes = node.flag("exclude_outside");
  if (mode != "nearest" && !isa<FloatType>(type))
    throw Unsupported("it interpolates integers");

  Value result = node.input(0);
  Value isInside = b.splatInteger(1, b.getI1Type());
  for (const Resampling &axis : readResamplings(node, b, crops)) {
    Value positions = sourcePositions(node, b, axis, transformation);
    Value one = b.splatLike(axis.scale, 1);
    if (mode == "nearest")
      result = sample(b, result, axis.dim,
                      roundPositions(b, positions, rounding(axis)));
    else if (smooths || (excludes && cubicCoefficient))
      result = resampleSmoothly(
          b, b.widen(result), axis.dim, positions,
          smooths ? clip(b, b.div(one, axis.scale), one, {}) : one,
          cubicCoefficient, /*readsEdges=*/!excludes);
    else
      result = interpolate(b, b.widen(result), axis.dim, positions,
                           cubicCoefficient);
    Shape column(node.rank() - axis.dim, b.size(1));
    column.front() = axis.newLength;
    Value confined =
        clip(b, positions, b.splatLike(one, 0), asReal(b, axis.length - 1));
    isInside = b.binary(
        BinaryKind::And, isInside,
        b.reshape(b.compare(Predicate::Eq, positions, confined), column));
  }
  return b.cast(crops ? b.select(isInside, result, b.splatLike(result, outside))
                      : result,
                type);
}

static Value importResize(OnnxNode &node, ModelBuilder &b) {
  StringRef rounding = node.text("nearest_mode", "round_prefer_floor");
  return resize(node, b,
                node.text("coordinate_transformation_mode", "half_pixel"),
                [&](const Resampling &) { return rounding; });
}

/// Also what the converter makes of Upsample.
static Value importAsymmetricResize(OnnxNode &node, ModelBuilder &b) {
  return resize(node, b, "asymmetric", [](const Resampling &axis) {
    return splatValue(axis.scale) < 1 ? "ceil" : "floor";
  });
}

constexpr OnnxRule kRules[] = {
    {"Resize", importAsymmetricResize},
    {"Resize", importResize, /*sinceOpset=*/11},
};

ArrayRef<OnnxRule> onnxResizeRules() { return kRules; }

} // namespace raddle::frontend
