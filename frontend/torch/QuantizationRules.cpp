// Quantising and dequantising, as PyTorch's own flow leaves them in a graph.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {
/// A scale and a zero point for the whole tensor, or for each index of an axis.
struct Grid {
  Grid(Node &node, ModelBuilder &b)
      : b(b), x(node.operand(node.firstArgument(), b.getF32Type())) {
    node.ignore({"out_dtype"});
    auto read = [&](StringRef one, StringRef many) {
      Value value =
          node.optionalOperand(node.has(many) ? many : one, b.getF32Type());
      if (!value || !node.has("axis"))
        return value ? b.reshape(value, {}) : b.splat(0.0, b.getF32Type());
      Shape shape(typeOf(x).getRank() -
                      b.normalizeDim(node.integer("axis"), typeOf(x).getRank()),
                  b.size(1));
      shape.front() = typeOf(value).getNumElements();
      return b.reshape(value, shape);
    };
    scale = read("scale", "scales");
    zero = read("zero_point", "zero_points");
    least = node.operand("quant_min", b.getF32Type());
    most = node.operand("quant_max", b.getF32Type());
  }

  Value unclamped() const {
    Value steps = b.mul(x, b.div(b.splatLike(scale, 1), scale));
    return b.add(b.unary(UnaryKind::Round, steps), zero);
  }
  Value restore(Value levels) const {
    return b.mul(b.sub(levels, zero), scale);
  }

  ModelBuilder &b;
  Value x, scale, zero, least, most;
};
} // namespace

static Results importQuantize(Node &node, ModelBuilder &b) {
  Grid grid(node, b);
  return b.cast(clip(b, grid.unclamped(), grid.least, grid.most),
                node.resultType());
}

static Results importDequantize(Node &node, ModelBuilder &b) {
  Grid grid(node, b);
  return b.cast(grid.restore(grid.x), node.resultType());
}

/// The gradient passes straight through, wherever nothing is clamped.
static Results importRoundTrip(Node &node, ModelBuilder &b) {
  Grid grid(node, b);
  Value levels = grid.unclamped(),
        clamped = clip(b, levels, grid.least, grid.most);
  Value isInside = b.compare(Predicate::Eq, levels, clamped);
  Value result = b.detach(grid.restore(clamped));
  if (b.hasGradient(grid.x))
    result = b.select(isInside, b.add(result, b.sub(grid.x, b.detach(grid.x))),
                      result);
  return {b.cast(result, node.resultType()), isInside};
}

constexpr Rule kRules[] = {
    {"quantized_decomposed.quantize_per_tensor "
     "quantized_decomposed.quantize_per_channel",
     importQuantize},
    {"quantized_decomposed.dequantize_per_tensor "
     "quantized_decomposed.dequantize_per_channel",
     importDequantize},
    {"fake_quantize_per_tensor_affine fake_quantize_per_channel_affine "
     "fake_quantize_per_tensor_affine_cachemask "
     "fake_quantize_per_channel_affine_cachemask",
     importRoundTrip},
};

ArrayRef<Rule> quantizationRules() { return kRules; }

} // namespace raddle::frontend::pt2
