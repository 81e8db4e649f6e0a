// Resize, as a weighted sum of gathers along one dimension at a time.

#include "frontend/common/Layers.h"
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
};

} // namespace

static Value asReal(ModelBuilder &b, Size size) {
  return b.cast(b.sizeValue(size), b.getF32Type());
}

/// Where each new element lies among the old ones.
static Value sourcePositions(ModelBuilder &b, const Resampling &axis,
                             StringRef mode) {
  Value index = b.cast(b.iota(axis.newLength), b.getF32Type());
  if (mode == "asymmetric")
    return b.div(index, axis.scale);
  if (mode == "align_corners")
    return b.div(b.mul(index, asReal(b, axis.length - 1)),
                 asReal(b, maxOf(axis.newLength - 1, 1)));
  Value centered = b.add(b.div(b.add(index, 0.5), axis.scale), -0.5);
  if (mode == "half_pixel")
    return centered;
  if (mode != "pytorch_half_pixel")
    throw UnsupportedUse("its coordinate_transformation_mode is '" + mode +
                         "'");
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
  throw UnsupportedUse("its nearest_mode is '" + mode + "'");
}

static Size scaledLength(ModelBuilder &b, Size length, double scale) {
  if (!(scale > 0 && scale < INT32_MAX))
    throw BuildError("a scale must be positive");
  if (std::optional<int64_t> constant = length.asConstant())
    return b.size(float(*constant) * float(scale));
  constexpr int64_t kDenominator = 1024;
  if (scale * kDenominator != std::trunc(scale * kDenominator))
    throw UnsupportedUse(
        "it rounds a scaled dynamic dimension, which --shape can fix");
  return floorDiv(length * int64_t(scale * kDenominator), kDenominator);
}

/// The dimensions that change.
static SmallVector<Resampling> readResamplings(OnnxNode &node,
                                               ModelBuilder &b) {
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

  SmallVector<Resampling> axes;
  for (auto [i, dim] : llvm::enumerate(dims)) {
    Size length = shapeOf(node.input(0))[dim];
    if (hasSizes ? b.resolve(sizes[i]) == length : scales[i] == 1)
      continue;
    b.requireNonNegative(length - 1);
    Size newLength = hasSizes ? sizes[i] : scaledLength(b, length, scales[i]);
    b.requireNonNegative(newLength);
    axes.push_back({dim, length, newLength,
                    hasSizes ? b.div(asReal(b, newLength), asReal(b, length))
                             : b.splat(scales[i], b.getF32Type())});
  }
  return axes;
}

static Value resize(OnnxNode &node, ModelBuilder &b, StringRef transformation,
                    function_ref<StringRef(const Resampling &)> rounding) {
  StringRef mode = node.text("mode", "nearest");
  std::optional<double> cubicCoefficient = node.real("cubic_coeff_a", -0.75);
  if (mode != "cubic")
    cubicCoefficient.reset();
  node.ignore("extrapolation_value"); // It concerns only tf_crop_and_resize.
  Type type = elementTypeOf(node.input(0));
  if (!llvm::is_contained({"nearest", "linear", "cubic"}, mode))
    throw UnsupportedUse("its mode is '" + mode + "'");
  if (node.flag("antialias") ||
      (node.flag("exclude_outside") && cubicCoefficient) ||
      node.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    throw UnsupportedUse(
        "it sets antialias, exclude_outside or keep_aspect_ratio_policy");
  if (mode != "nearest" && !isa<FloatType>(type))
    throw UnsupportedUse("it interpolates integers");

  Value result = node.input(0);
  for (const Resampling &axis : readResamplings(node, b)) {
    Value positions = sourcePositions(b, axis, transformation);
    result = mode == "nearest"
                 ? sample(b, result, axis.dim,
                          roundPositions(b, positions, rounding(axis)))
                 : interpolate(b, b.widen(result), axis.dim, positions,
                               cubicCoefficient);
  }
  return b.cast(result, type);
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
