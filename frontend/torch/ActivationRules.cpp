// Activation functions and softmax.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

#include <limits>

namespace raddle::frontend::pt2 {
using namespace graph;

template <Value (*function)(ModelBuilder &, Value)>
static Results importPlain(Node &node, ModelBuilder &b) {
  return function(b, node.tensor("self"));
}

static Value silu(ModelBuilder &b, Value x) {
  return b.activation(ActivationKind::Silu, x);
}

static Value relu6(ModelBuilder &b, Value x) {
  Value positive = relu(b, x);
  return saturate(b, positive, {}, b.splatLike(x, 6));
}

static Value hardSigmoid(ModelBuilder &b, Value x) {
  return frontend::hardSigmoid(b, x, 1.0 / 6, 0.5);
}

static Value selu(ModelBuilder &b, Value x) {
  return elu(b, x, 1.6732632423543772, 1.0507009873554805);
}

static Value logSigmoid(ModelBuilder &b, Value x) {
  return b.unary(UnaryKind::Neg, softplus(b, b.unary(UnaryKind::Neg, x)));
}

static Results importGelu(Node &node, ModelBuilder &b) {
  bool usesTanh = node.text("approximate") == "tanh";
  return b.activation(usesTanh ? ActivationKind::GeluTanh
                               : ActivationKind::Gelu,
                      node.tensor("self"));
}

static Results importLeakyRelu(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.tensor("self"));
  Value slope = b.splat(node.number("negative_slope", 0.01), elementTypeOf(x));
  return b.cast(leakyRelu(b, x, slope), node.resultType());
}

static Results importPrelu(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), slopes = node.tensor("weight");
  Shape shape(std::max<int64_t>(typeOf(x).getRank() - 1, 0), b.size(1));
  if (!shape.empty())
    shape.front() = typeOf(slopes).getNumElements();
  return leakyRelu(b, x, b.reshape(slopes, shape));
}

static Results importElu(Node &node, ModelBuilder &b) {
  return elu(b, node.tensor("self"), node.number("alpha", 1),
             node.number("scale", 1), node.number("input_scale", 1));
}

static Results importCelu(Node &node, ModelBuilder &b) {
  double alpha = node.number("alpha", 1);
  return elu(b, node.tensor("self"), alpha, 1, 1 / alpha);
}

static Results importSoftplus(Node &node, ModelBuilder &b) {
  double beta = node.number("beta", 1);
  Value x = b.widen(node.tensor("self")), scaled = b.mul(x, beta);
  Value isLinear = b.compare(Predicate::Gt, scaled,
                             b.splatLike(x, node.number("threshold", 20)));
  return b.cast(b.select(isLinear, x, b.mul(softplus(b, scaled), 1 / beta)),
                node.resultType());
}

static Results importHardTanh(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"),
        low = b.splatLike(x, node.number("min_val", -1));
  return saturate(b, x, low, b.splatLike(x, node.number("max_val", 1)));
}

static Results importThreshold(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Value isBelow =
      b.compare(Predicate::Le, x, node.operand("threshold", elementTypeOf(x)));
  return b.select(isBelow, node.operand("value", elementTypeOf(x)), x);
}

template <bool isSoft>
static Results importShrink(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"),
        width = b.splatLike(x, node.number("lambd", 0.5));
  Value isSmall = b.compare(Predicate::Le, b.unary(UnaryKind::Abs, x), width);
  return b.select(isSmall, b.splatLike(x, 0),
                  isSoft ? b.sub(x, b.mul(sign(b, x), width)) : x);
}

static Results importRandomLeakyRelu(Node &node, ModelBuilder &b) {
  if (node.flag("training"))
    throw Unsupported("it is in training mode; use leaky_relu");
  node.ignore({"noise"});
  Value x = node.tensor("self");
  double slope =
      (node.number("lower", 1.0 / 8) + node.number("upper", 1.0 / 3)) / 2;
  return leakyRelu(b, x, b.splatLike(x, slope));
}

static Results importGlu(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.tensor("self"));
  int64_t dim = b.normalizeDim(node.integer("dim", -1), typeOf(x).getRank());
  Size half = floorDiv(shapeOf(x)[dim], 2);
  b.requireEqual(half * 2, shapeOf(x)[dim]);
  Value gate = b.unary(UnaryKind::Sigmoid, b.slice(x, dim, half, half));
  return b.cast(b.mul(b.slice(x, dim, b.size(0), half), gate),
                node.resultType());
}

static Value softmax(ModelBuilder &b, Value x, int64_t dim) {
  return b.softmax(x, dim);
}

/// Gives zeros for a row that is wholly masked.
static Value safeSoftmax(ModelBuilder &b, Value x, int64_t dim) {
  Value masked = b.splatLike(x, -std::numeric_limits<double>::infinity());
  Value attends = anyOf(b, b.compare(Predicate::Ne, x, masked), {dim});
  Value weights = b.softmax(x, dim);
  return b.select(attends, weights, b.splatLike(x, 0));
}

template <Value (*function)(ModelBuilder &, Value, int64_t)>
static Results importSoftmax(Node &node, ModelBuilder &b) {
  node.ignore({"half_to_float"});
  Value x = node.operand("self", node.resultType());
  int64_t dim = node.integer("dim");
  return shapeOf(x).empty() ? b.reshape(function(b, b.unsqueeze(x, 0), dim), {})
                            : function(b, x, dim);
}

constexpr Rule kRules[] = {
    {"relu", importPlain<relu>},
    {"relu6", importPlain<relu6>},
    {"silu", importPlain<silu>},
    {"mish", importPlain<mish>},
    {"selu", importPlain<selu>},
    {"hardsigmoid", importPlain<hardSigmoid>},
    {"hardswish", importPlain<hardSwish>},
    {"log_sigmoid log_sigmoid_forward", importPlain<logSigmoid>},
    {"gelu", importGelu},
    {"leaky_relu", importLeakyRelu},
    {"prelu", importPrelu},
    {"elu", importElu},
    {"celu", importCelu},
    {"softplus", importSoftplus},
    {"hardtanh", importHardTanh},
    {"threshold", importThreshold},
    {"hardshrink", importShrink<false>},
    {"softshrink", importShrink<true>},
    {"rrelu rrelu_with_noise", importRandomLeakyRelu},
    {"glu", importGlu},
    {"softmax _softmax special_softmax", importSoftmax<softmax>},
    {"_safe_softmax", importSoftmax<safeSoftmax>},
    {"log_softmax _log_softmax special_log_softmax", importSoftmax<logSoftmax>},
};

ArrayRef<Rule> activationRules() { return kRules; }

} // namespace raddle::frontend::pt2
