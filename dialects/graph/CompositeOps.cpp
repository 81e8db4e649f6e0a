// The definitions of the composites, convolution apart.

#include "dialects/graph/Builder.h"

#include <limits>
#include <numbers>

namespace raddle::graph {

static Value silu(Builder &b, Value x) {
  return b.mul(x, b.unary(UnaryKind::Sigmoid, x));
}

Value ActivationOp::decompose(Builder &b) {
  Value x = b.widen(getInput());
  Value result;
  switch (getKind()) {
  case ActivationKind::Silu:
    result = silu(b, x);
    break;
  case ActivationKind::Gelu:
    result = b.unary(UnaryKind::Erf, b.mul(x, std::numbers::sqrt2 / 2));
    result = b.mul(b.mul(x, 0.5), b.add(result, 1.0));
    break;
  case ActivationKind::GeluTanh: {
    // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
    double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    Value slope = b.add(b.mul(b.mul(x, x), 0.044715 * scale), scale);
    result = b.mul(x, b.unary(UnaryKind::Sigmoid, b.mul(x, slope)));
    break;
  }
  }
  return b.cast(result, elementTypeOf(*this));
}

Value SwigluOp::decompose(Builder &b) {
  Value result = b.mul(silu(b, b.widen(getGate())), b.widen(getUp()));
  return b.cast(result, elementTypeOf(*this));
}

Value SoftmaxOp::decompose(Builder &b) {
  Value x = b.widen(getInput());
  Value powers =
      b.unary(UnaryKind::Exp, b.sub(x, b.reduce(ReduceKind::Max, x, -1)));
  Value result = b.div(powers, b.reduce(ReduceKind::Sum, powers, -1));
  return b.cast(result, elementTypeOf(*this));
}

Value NormOp::decompose(Builder &b) {
  Value x = b.widen(getInput());
  if (getCentered())
    x = b.sub(x, b.mean(x, -1));
  Value power = b.add(b.mean(b.mul(x, x), -1), getEpsilon().convertToDouble());
  return b.cast(b.mul(x, b.unary(UnaryKind::Rsqrt, power)),
                elementTypeOf(*this));
}

Value RotaryOp::decompose(Builder &b) {
  Value x = getInput();
  Size width = typeOf(x).getDim(-1), half = floorDiv(width, 2);
  Value low = b.slice(x, -1, b.size(0), half);
  Value high = b.slice(x, -1, half, width - half);
  Value rotated = b.concat({b.unary(UnaryKind::Neg, high), low}, -1);
  return b.add(b.mul(x, getCos()), b.mul(rotated, getSin()));
}

/// From (batch, position, head, feature) to (batch, head, position, feature),
/// with each head repeated until there are `heads`.
static Value spreadHeads(Builder &b, Value tensor, Size heads) {
  tensor = b.widen(b.swapDims(tensor, 1, 2));
  Shape shape(shapeOf(tensor));
  if (shape[1] == heads)
    return tensor;
  tensor = b.broadcast(
      b.unsqueeze(tensor, 2),
      {shape[0], shape[1], *exactDiv(heads, shape[1]), shape[2], shape[3]});
  shape[1] = heads;
  return b.reshape(tensor, shape);
}

Value AttentionOp::decompose(Builder &b) {
  Size heads = typeOf(getQuery()).getDim(2);
  Value scores = b.matmul(spreadHeads(b, getQuery(), heads),
                          b.swapDims(spreadHeads(b, getKey(), heads), 2, 3));
  scores =
      b.add(b.mul(scores, getScale().convertToDouble()), b.widen(getBias()));
  Value weights;
  if (getZeroesMaskedRows()) {
    Value top = b.reduce(ReduceKind::Max, scores, -1);
    Value isMasked =
        b.compare(Predicate::Eq, top,
                  b.splatLike(top, -std::numeric_limits<double>::infinity()));
    // A NaN would come back in the gradient, even if it were dropped here.
    Value zeros = b.splatLike(scores, 0);
    weights = b.softmax(b.select(isMasked, zeros, scores), -1);
    weights = b.select(isMasked, zeros, weights);
  } else {
    weights = b.softmax(scores, -1);
  }
  if (getKeep())
    weights = b.mul(weights, b.widen(getKeep()));
  Value result = b.matmul(weights, spreadHeads(b, getValue(), heads));
  return b.cast(b.swapDims(result, 1, 2), elementTypeOf(*this));
}

} // namespace raddle::graph
