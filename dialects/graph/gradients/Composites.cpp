// The gradients of those composites that can do better than their
// decompositions. Each fits one kernel, and computes in f32 at least.

#include "dialects/graph/TrainingOps.h"
#include "dialects/graph/gradients/Rules.h"

#include <numbers>

namespace raddle::graph {

/// The derivative of `x * sigmoid(u)`, given `u` and `x` times its derivative.
static Value gatedSlope(Builder &b, Value u, Value growth) {
  Value gate = b.unary(UnaryKind::Sigmoid, u);
  Value rest = b.sub(b.splatLike(gate, 1), gate);
  return b.mul(gate, b.add(b.mul(rest, growth), 1.0));
}

static Value slopeOf(Builder &b, ActivationKind kind, Value x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (kind == ActivationKind::Silu)
    return gatedSlope(b, x, x);
  Value square = b.mul(x, x);
  if (kind == ActivationKind::Gelu) {
    Value erf = b.unary(UnaryKind::Erf, b.mul(x, sqrt2 / 2));
    Value below = b.mul(b.add(erf, 1.0), 0.5);
    Value bell = b.unary(UnaryKind::Exp, b.mul(square, -0.5));
    return b.add(below, b.mul(b.mul(x, inv_sqrtpi / sqrt2), bell));
  }
  double linear = 2 * sqrt2 * inv_sqrtpi, cubic = 0.044715 * linear;
  Value u = b.mul(x, b.add(b.mul(square, cubic), linear));
  return gatedSlope(b, u, b.mul(x, b.add(b.mul(square, 3 * cubic), linear)));
}

static void pullBack(ActivationOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  adjoints.add(op.getInput(), [&] {
    Value slope = slopeOf(b, op.getKind(), b.widen(op.getInput()));
    return b.mul(b.widen(gradient), slope);
  });
}

static void pullBack(SwigluOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  Value g = b.widen(gradient), gate = b.widen(op.getGate());
  adjoints.add(op.getGate(), [&] {
    Value slope = slopeOf(b, ActivationKind::Silu, gate);
    return b.mul(b.mul(g, b.widen(op.getUp())), slope);
  });
  adjoints.add(op.getUp(), [&] {
    return b.mul(g, b.mul(gate, b.unary(UnaryKind::Sigmoid, gate)));
  });
}

static void pullBack(SoftmaxOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  adjoints.add(op.getInput(), [&] {
    Value g = b.widen(gradient), y = b.widen(op);
    return b.mul(y, b.sub(g, b.reduce(ReduceKind::Sum, b.mul(g, y), -1)));
  });
}

static void pullBack(NormOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  adjoints.add(op.getInput(), [&] {
    Value g = b.widen(gradient), x = b.widen(op.getInput());
    if (op.getCentered())
      x = b.sub(x, b.mean(x, -1));
    Value scale =
        b.unary(UnaryKind::Rsqrt, b.add(b.mean(b.mul(x, x), -1),
                                        op.getEpsilon().convertToDouble()));
    Value normal = b.mul(x, scale);
    Value across = b.sub(g, b.mul(normal, b.mean(b.mul(g, normal), -1)));
    if (op.getCentered())
      across = b.sub(across, b.mean(g, -1));
    return b.mul(across, scale);
  });
}

static void pullBack(RotaryOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  if (adjoints.wants(op.getCos()) || adjoints.wants(op.getSin()))
    return adjoints.pullBackDecomposition(op, gradient);
  adjoints.add(op.getInput(), [&] {
    auto weigh = [&](Value table, Size start, Size extent) {
      Value g = b.widen(b.slice(gradient, -1, start, extent));
      return b.mul(g, b.widen(b.slice(table, -1, start, extent)));
    };
    Size width = op.getType().getDim(-1), half = floorDiv(width, 2);
    Value rotated = b.concat(
        {weigh(op.getSin(), width - half, half),
         b.unary(UnaryKind::Neg, weigh(op.getSin(), b.size(0), width - half))},
        -1);
    return b.add(weigh(op.getCos(), b.size(0), width), rotated);
  });
}

static void pullBack(AttentionOp op, Value gradient, Adjoints &adjoints) {
  if (elementTypeOf(op).isF64() || adjoints.wants(op.getBias()) ||
      (op.getKeep() && adjoints.wants(op.getKeep())))
    return adjoints.pullBackDecomposition(op, gradient);
  auto inputs = op->getOperands().take_front(3);
  auto gradients = AttentionGradientOp::create(
      adjoints.b, TypeRange(inputs), op.getQuery(), op.getKey(), op.getValue(),
      op, gradient, op.getBias(), op.getKeep(), op.getScaleAttr(),
      op.getZeroesMaskedRowsAttr());
  for (auto [input, term] : llvm::zip_equal(inputs, gradients.getResults()))
    adjoints.add(input, [&]() -> Value { return term; });
}

void attachCompositeGradients(MLIRContext &context) {
  attachGradient<ActivationOp, pullBack>(context);
  attachGradient<SwigluOp, pullBack>(context);
  attachGradient<SoftmaxOp, pullBack>(context);
  attachGradient<NormOp, pullBack>(context);
  attachGradient<RotaryOp, pullBack>(context);
  attachGradient<AttentionOp, pullBack>(context);
}

} // namespace raddle::graph
