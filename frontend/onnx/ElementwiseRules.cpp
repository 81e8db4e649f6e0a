// Arithmetic, logic, comparisons and conversions.

#include "dialects/graph/ForeignOps.h"
#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"

#include <limits>

using namespace raddle::graph;

namespace raddle::frontend {

template <UnaryKind Kind>
static Value importUnary(OnnxNode &node, ModelBuilder &b) {
  return b.unary(Kind, node.input(0));
}

/// Folds any number of inputs.
template <BinaryKind Kind>
static Value importBinary(OnnxNode &node, ModelBuilder &b) {
  Value result = node.input(0);
  for (Value input : node.inputs().drop_front())
    result = b.binary(Kind, result, input);
  return result;
}

template <Predicate Test>
static Value importCompare(OnnxNode &node, ModelBuilder &b) {
  return b.compare(Test, node.input(0), node.input(1));
}

static Value importReciprocal(OnnxNode &node, ModelBuilder &b) {
  return b.div(b.splatLike(node.input(0), 1), node.input(0));
}

template <LibmKind Kind>
static Value importLibm(OnnxNode &node, ModelBuilder &b) {
  return libm(b, Kind, node.input(0));
}

static Value importBitShift(OnnxNode &node, ModelBuilder &b) {
  return shiftBits(b, node.input(0), node.input(1),
                   node.text("direction") == "LEFT");
}

static Value importSign(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  return isa<FloatType>(elementTypeOf(x)) ? b.select(isNan(b, x), x, sign(b, x))
                                          : sign(b, x);
}

static Value importMean(OnnxNode &node, ModelBuilder &b) {
  Value sum = importBinary<BinaryKind::Add>(node, b);
  return b.div(sum, b.splatLike(sum, node.inputs().size()));
}

/// The exponent may have another type than the base.
static Value importPow(OnnxNode &node, ModelBuilder &b) {
  Value base = node.input(0), exponent = node.input(1);
  Type type = elementTypeOf(base);
  if (elementTypeOf(exponent) != type)
    base = isa<IntegerType>(type) && isa<FloatType>(elementTypeOf(exponent))
               ? b.cast(base, b.getF64Type())
               : b.widen(base);
  return b.cast(
      b.binary(BinaryKind::Pow, base, b.cast(exponent, elementTypeOf(base))),
      type);
}

static Value importMod(OnnxNode &node, ModelBuilder &b) {
  // Both remainders agree where nothing is negative, and this one stays simple
  // enough to use in a shape.
  auto isNonNegative = [&](size_t i) {
    std::optional<Shape> sizes = node.knownSizes(i);
    return sizes && llvm::all_of(*sizes, provablyNonNegative);
  };
  if (node.flag("fmod") || (isNonNegative(0) && isNonNegative(1)))
    return importBinary<BinaryKind::Rem>(node, b);
  return floorRemainder(b, node.input(0), node.input(1));
}

static Value importWhere(OnnxNode &node, ModelBuilder &b) {
  return b.select(node.input(0), node.input(1), node.input(2));
}

static Value importClip(OnnxNode &node, ModelBuilder &b) {
  return clip(b, node.input(0), node.input(1), node.input(2));
}

static Value importIsNan(OnnxNode &node, ModelBuilder &b) {
  return isNan(b, node.input(0));
}

static Value importIsInf(OnnxNode &node, ModelBuilder &b) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value x = node.input(0);
  Value result = b.splat(0.0, b.getI1Type(), shapeOf(x));
  for (auto [name, infinity] : {std::pair("detect_negative", -kInfinity),
                                std::pair("detect_positive", kInfinity)})
    if (node.flag(name, true))
      result = b.binary(BinaryKind::Or, result,
                        b.compare(Predicate::Eq, x, b.splatLike(x, infinity)));
  return result;
}

static Value importCast(OnnxNode &node, ModelBuilder &b) {
  // These concern only floats of 8 bits.
  node.ignore("saturate");
  node.ignore("round_mode");
  return b.cast(node.input(0), node.input(1) ? elementTypeOf(node.input(1))
                                             : node.elementType("to"));
}

static Value importBitCast(OnnxNode &node, ModelBuilder &b) {
  Type from = elementTypeOf(node.input(0)), to = node.elementType("to");
  if (from == to || (isa<IntegerType>(from) && to.isInteger(8) &&
                     from.getIntOrFloatBitWidth() <= 8))
    return b.cast(node.input(0), to);
  if (from.getIntOrFloatBitWidth() != to.getIntOrFloatBitWidth() ||
      to.getIntOrFloatBitWidth() < 32)
    throw Unsupported("its types are not both of 8, 32 or 64 bits");
  return BitcastOp::create(
      b, graph::TensorType::get(shapeOf(node.input(0)), to), node.input(0));
}

static Value importIdentity(OnnxNode &node, ModelBuilder &) {
  return node.input(0);
}

static Value importDropout(OnnxNode &node, ModelBuilder &b) {
  node.ignore("seed");
  Value x = node.input(0);
  std::optional<Shape> mode =
      node.input(2) ? node.knownSizes(2) : Shape{b.size(0)};
  bool isOn = mode != Shape{b.size(0)};
  if (isOn && node.input(1) && node.knownSizes(1) == Shape{b.size(0)}) {
    isOn = false;
    mode.emplace();
  }
  if (isOn && !b.isTraining())
    throw Unsupported("it is in training mode; call eval() before "
                      "exporting, or pass --mode train");
  if (!mode)
    throw Unsupported("its training_mode is not a constant");
  double rate = !isOn ? 0 : node.input(1) ? node.realConstant(1) : 0.5;
  if (rate == 0) {
    node.bind(1, b.splat(1.0, b.getI1Type(), shapeOf(x)));
    return x;
  }
  Value factor = dropoutFactor(b, shapeOf(x), rate, elementTypeOf(x));
  node.bind(1, b.cast(factor, b.getI1Type()));
  return b.mul(x, factor);
}

constexpr OnnxRule kRules[] = {
    {"Abs", importUnary<UnaryKind::Abs>},
    {"Neg", importUnary<UnaryKind::Neg>},
    {"Not", importUnary<UnaryKind::Not>},
    {"BitwiseNot", importUnary<UnaryKind::Not>},
    {"Exp", importUnary<UnaryKind::Exp>},
    {"Log", importUnary<UnaryKind::Log>},
    {"Sqrt", importUnary<UnaryKind::Sqrt>},
    {"Tanh", importUnary<UnaryKind::Tanh>},
    {"Sigmoid", importUnary<UnaryKind::Sigmoid>},
    {"Erf", importUnary<UnaryKind::Erf>},
    {"Sin", importUnary<UnaryKind::Sin>},
    {"Cos", importUnary<UnaryKind::Cos>},
    {"Floor", importUnary<UnaryKind::Floor>},
    {"Ceil", importUnary<UnaryKind::Ceil>},
    {"Round", importUnary<UnaryKind::Round>},
    {"Reciprocal", importReciprocal},
    {"Tan", importLibm<LibmKind::Tan>},
    {"Asin", importLibm<LibmKind::Asin>},
    {"Acos", importLibm<LibmKind::Acos>},
    {"Atan", importLibm<LibmKind::Atan>},
    {"Sinh", importLibm<LibmKind::Sinh>},
    {"Cosh", importLibm<LibmKind::Cosh>},
    {"Asinh", importLibm<LibmKind::Asinh>},
    {"Acosh", importLibm<LibmKind::Acosh>},
    {"Atanh", importLibm<LibmKind::Atanh>},
    {"Sign", importSign},

    {"Add", importBinary<BinaryKind::Add>},
    {"Sum", importBinary<BinaryKind::Add>},
    {"Sub", importBinary<BinaryKind::Sub>},
    {"Mul", importBinary<BinaryKind::Mul>},
    {"Div", importBinary<BinaryKind::Div>},
    {"Min", importBinary<BinaryKind::Min>},
    {"Max", importBinary<BinaryKind::Max>},
    {"And", importBinary<BinaryKind::And>},
    {"Or", importBinary<BinaryKind::Or>},
    {"Xor", importBinary<BinaryKind::Xor>},
    {"BitwiseAnd", importBinary<BinaryKind::And>},
    {"BitwiseOr", importBinary<BinaryKind::Or>},
    {"BitwiseXor", importBinary<BinaryKind::Xor>},
    {"BitShift", importBitShift},
    {"Mean", importMean},
    {"Pow", importPow},
    {"Mod", importMod},

    {"Equal", importCompare<Predicate::Eq>},
    {"Less", importCompare<Predicate::Lt>},
    {"LessOrEqual", importCompare<Predicate::Le>},
    {"Greater", importCompare<Predicate::Gt>},
    {"GreaterOrEqual", importCompare<Predicate::Ge>},
    {"IsNaN", importIsNan},
    {"IsInf", importIsInf},
    {"Where", importWhere},
    {"Clip", importClip},

    {"BitCast", importBitCast},
    {"Cast", importCast},
    {"CastLike", importCast},
    {"Identity", importIdentity},
    {"Dropout", importDropout},
};

ArrayRef<OnnxRule> onnxElementwiseRules() { return kRules; }

} // namespace raddle::frontend
