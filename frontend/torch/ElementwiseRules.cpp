// Arithmetic, comparisons and logic, element by element.

#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

#include <cmath>
#include <numbers>

namespace raddle::frontend::pt2 {
using namespace graph;

/// The type to compute in: the result's, or f32 where rounding an operand to
/// half precision first would lose bits that PyTorch keeps.
static Type workingType(Node &node, ModelBuilder &b,
                        std::initializer_list<StringRef> names) {
  Type type = node.resultType();
  if (!type.isF16() && !type.isBF16())
    return type;
  auto losesBits = [&](StringRef name) {
    if (node.holds(name, Argument::Tensor)) {
      Type own = elementTypeOf(node.tensor(name));
      return isa<FloatType>(own) && own != type;
    }
    std::optional<double> number =
        node.has(name) ? toConstant(b, node.scalar(name)) : 0.0;
    return !number ||
           b.getFloatAttr(type, *number).getValueAsDouble() != *number;
  };
  return llvm::any_of(names, losesBits) ? b.getF32Type() : type;
}

template <UnaryKind kind> static Value unary(ModelBuilder &b, Value x) {
  return b.unary(kind, x);
}

template <UnaryKind kind> static Value rounding(ModelBuilder &b, Value x) {
  return isa<FloatType>(elementTypeOf(x)) ? b.unary(kind, x) : x;
}

template <BinaryKind kind>
static Value binary(ModelBuilder &b, Value x, Value y) {
  bool isBoolean = elementTypeOf(x).isInteger(1);
  if (isBoolean && (kind == BinaryKind::Add || kind == BinaryKind::Max))
    return b.binary(BinaryKind::Or, x, y);
  if (isBoolean && (kind == BinaryKind::Mul || kind == BinaryKind::Min))
    return b.binary(BinaryKind::And, x, y);
  return b.binary(kind, x, y);
}

static Value reciprocal(ModelBuilder &b, Value x) {
  return b.div(b.splatLike(x, 1), x);
}
static Value square(ModelBuilder &b, Value x) { return b.mul(x, x); }

static Value fraction(ModelBuilder &b, Value x) {
  return b.sub(x, truncate(b, x));
}

/// The extreme of those that are numbers.
template <BinaryKind kind>
static Value skippingNan(ModelBuilder &b, Value x, Value y) {
  Value own = b.select(isNan(b, y), x, binary<kind>(b, x, y));
  return b.select(isNan(b, x), y, own);
}

static Value heaviside(ModelBuilder &b, Value x, Value atZero) {
  Value zero = b.splatLike(x, 0);
  Value step = b.cast(b.compare(Predicate::Gt, x, zero), elementTypeOf(x));
  return b.select(b.compare(Predicate::Eq, x, zero), atZero, step);
}

template <bool isLeft> static Value shift(ModelBuilder &b, Value x, Value y) {
  return shiftBits(b, x, y, isLeft);
}

static Value greatestDivisor(ModelBuilder &b, Value x, Value y) {
  Value pair[] = {b.unary(UnaryKind::Abs, x), b.unary(UnaryKind::Abs, y)};
  b.broadcastTogether(pair);
  return repeatWhile(
      b, ArrayRef(pair),
      [&](ValueRange now) { return anyOf(b, flatten(b, now[1]), 0); },
      [&](ValueRange now) -> Values {
        Value goesOn = b.cast(now[1], b.getI1Type());
        Value divisor = b.select(goesOn, now[1], b.splatLike(now[1], 1));
        return {b.select(goesOn, now[1], now[0]),
                b.binary(BinaryKind::Rem, now[0], divisor)};
      })[0];
}

static Value leastMultiple(ModelBuilder &b, Value x, Value y) {
  Value divisor = clip(b, greatestDivisor(b, x, y), b.splatLike(x, 1), {});
  return b.unary(UnaryKind::Abs, b.mul(b.div(x, divisor), y));
}

// These round more than once, so they take operands that were widened.

static Value exp2(ModelBuilder &b, Value x) {
  return b.binary(BinaryKind::Pow, b.splatLike(x, 2), x);
}
static Value log2(ModelBuilder &b, Value x) {
  return b.mul(b.unary(UnaryKind::Log, x), std::numbers::log2e);
}
static Value log10(ModelBuilder &b, Value x) {
  return b.mul(b.unary(UnaryKind::Log, x), std::numbers::log10e);
}

template <Value (*function)(ModelBuilder &, Value), bool widens = false>
static Results importUnary(Node &node, ModelBuilder &b) {
  Value x = node.operand("self", node.resultType());
  return b.cast(function(b, widens ? b.widen(x) : x), node.resultType());
}

template <Value (*function)(ModelBuilder &, Value, Value)>
static Results importBinary(Node &node, ModelBuilder &b) {
  StringRef other = node.argumentName(1);
  Type type = workingType(node, b, {"self", other});
  Value x = node.operand("self", type);
  return b.cast(function(b, x, node.operand(other, type)), node.resultType());
}

/// `first + alpha * second`, or their difference.
template <BinaryKind kind, bool swaps = false>
static Results importSum(Node &node, ModelBuilder &b) {
  Type type = workingType(node, b, {"self", "other", "alpha"});
  Value first = node.operand(swaps ? "other" : "self", type);
  Value second = node.operand(swaps ? "self" : "other", type);
  if (node.has("alpha") && toConstant(b, node.scalar("alpha")) != 1)
    second = binary<BinaryKind::Mul>(b, second, node.operand("alpha", type));
  return b.cast(binary<kind>(b, first, second), node.resultType());
}

static Value truncatedQuotient(ModelBuilder &b, Value x, Value y) {
  return truncate(b, b.div(x, y));
}

static Results importDiv(Node &node, ModelBuilder &b) {
  StringRef mode = node.text("rounding_mode");
  if (mode == "floor")
    return importBinary<floorDivide>(node, b);
  if (mode == "trunc")
    return importBinary<truncatedQuotient>(node, b);
  return importBinary<binary<BinaryKind::Div>>(node, b);
}

/// `self + value * (tensor1 * tensor2)`, or with their quotient.
template <BinaryKind kind>
static Results importAddTerm(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.operand("self", node.resultType()));
  Type type = elementTypeOf(x);
  Value term = node.operand("tensor1", type);
  if (node.has("value"))
    term = b.mul(term, node.operand("value", type));
  return b.cast(b.add(x, b.binary(kind, term, node.operand("tensor2", type))),
                node.resultType());
}

static Results importRoundToDecimals(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.tensor("self"));
  double decimals = node.number("decimals");
  Value scale = b.splatLike(x, std::pow(10, std::abs(decimals)));
  Value whole = b.unary(UnaryKind::Round,
                        decimals < 0 ? b.div(x, scale) : b.mul(x, scale));
  return b.cast(decimals < 0 ? b.mul(whole, scale) : b.div(whole, scale),
                node.resultType());
}

static Results importLerp(Node &node, ModelBuilder &b) {
  Value start = b.widen(node.operand("self", node.resultType()));
  Type type = elementTypeOf(start);
  Value distance = b.sub(node.operand("end", type), start);
  return b.cast(b.add(start, b.mul(distance, node.operand("weight", type))),
                node.resultType());
}

static Results importClamp(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  Value x = node.operand("self", type), low = node.optionalOperand("min", type);
  return clip(b, x, low, node.optionalOperand("max", type));
}

static Results importNanToNum(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  node.ignore({"nan", "posinf", "neginf"});
  auto type = dyn_cast<FloatType>(elementTypeOf(x));
  if (!type)
    return x;
  double largest =
      APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
  Value isAbove = b.compare(Predicate::Gt, x, b.splatLike(x, 0));
  Value above = b.splat(node.number("posinf", largest), type);
  Value bound =
      b.select(isAbove, above, b.splat(node.number("neginf", -largest), type));
  Value result = b.select(isInfinite(b, x), bound, x);
  Value replacement = b.splat(node.number("nan", 0), type);
  return b.select(isNan(b, x), replacement, result);
}

template <Predicate predicate>
static Results importCompare(Node &node, ModelBuilder &b) {
  Type type = node.commonType({"self", "other"});
  Value x = node.operand("self", type);
  return b.compare(predicate, x, node.operand("other", type));
}

template <Value (*test)(ModelBuilder &, Value)>
static Results importTest(Node &node, ModelBuilder &b) {
  return test(b, node.tensor("self"));
}

static Value isFinite(ModelBuilder &b, Value x) {
  Value nan = isNan(b, x);
  return b.unary(UnaryKind::Not,
                 b.binary(BinaryKind::Or, nan, isInfinite(b, x)));
}

template <int direction> static Value isInfinity(ModelBuilder &b, Value x) {
  return b.binary(BinaryKind::And, isInfinite(b, x),
                  b.compare(direction > 0 ? Predicate::Gt : Predicate::Lt, x,
                            b.splatLike(x, 0)));
}

static Value isReal(ModelBuilder &b, Value x) {
  return b.splatInteger(1, b.getI1Type(), shapeOf(x));
}

static Results importIsClose(Node &node, ModelBuilder &b) {
  Type type = node.commonType({"self", "other"});
  type = isa<FloatType>(type) ? type : b.getF32Type();
  Value x = node.operand("self", type), y = node.operand("other", type);
  Value error = b.unary(UnaryKind::Abs, b.sub(x, y));
  Value allowed =
      b.add(b.mul(b.unary(UnaryKind::Abs, y), node.number("rtol", 1e-5)),
            node.number("atol", 1e-8));
  Value isNear = b.compare(Predicate::Le, error, allowed);
  isNear = b.binary(BinaryKind::And, isNear, isFinite(b, error));
  isNear = b.binary(BinaryKind::Or, isNear, b.compare(Predicate::Eq, x, y));
  if (!node.flag("equal_nan"))
    return isNear;
  Value isFirstNan = isNan(b, x);
  return b.binary(BinaryKind::Or, isNear,
                  b.binary(BinaryKind::And, isFirstNan, isNan(b, y)));
}

static Value isZero(ModelBuilder &b, Value x) {
  return b.unary(UnaryKind::Not, b.cast(x, b.getI1Type()));
}

template <BinaryKind kind>
static Results importLogical(Node &node, ModelBuilder &b) {
  Value x = node.operand("self", b.getI1Type());
  return b.binary(kind, x, node.operand("other", b.getI1Type()));
}

static Results importWhere(Node &node, ModelBuilder &b) {
  Value condition = node.operand("condition", b.getI1Type());
  Value onTrue = node.operand("self", node.resultType());
  return b.select(condition, onTrue, node.operand("other", node.resultType()));
}

static Results importMaskedFill(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), mask = node.operand("mask", b.getI1Type());
  return b.select(mask, node.operand("value", elementTypeOf(x)), x);
}

constexpr Rule kRules[] = {
    {"neg negative", importUnary<unary<UnaryKind::Neg>>},
    {"abs absolute", importUnary<unary<UnaryKind::Abs>>},
    {"bitwise_not", importUnary<unary<UnaryKind::Not>>},
    {"exp", importUnary<unary<UnaryKind::Exp>>},
    {"expm1 special_expm1", importUnary<unary<UnaryKind::Expm1>>},
    {"log", importUnary<unary<UnaryKind::Log>>},
    {"log1p special_log1p", importUnary<unary<UnaryKind::Log1p>>},
    {"sqrt", importUnary<unary<UnaryKind::Sqrt>>},
    {"rsqrt", importUnary<unary<UnaryKind::Rsqrt>>},
    {"tanh", importUnary<unary<UnaryKind::Tanh>>},
    {"sigmoid special_expit", importUnary<unary<UnaryKind::Sigmoid>>},
    {"erf special_erf", importUnary<unary<UnaryKind::Erf>>},
    {"sin", importUnary<unary<UnaryKind::Sin>>},
    {"cos", importUnary<unary<UnaryKind::Cos>>},
    {"floor", importUnary<roundDown>},
    {"ceil", importUnary<rounding<UnaryKind::Ceil>>},
    {"round", importUnary<rounding<UnaryKind::Round>>},
    {"trunc fix", importUnary<truncate>},
    {"sign sgn", importUnary<sign>},
    {"reciprocal", importUnary<reciprocal>},
    {"square", importUnary<square>},
    {"exp2 special_exp2", importUnary<exp2>},
    {"log2", importUnary<log2, true>},
    {"log10", importUnary<log10, true>},
    {"frac", importUnary<fraction>},
    {"round.decimals", importRoundToDecimals},

    {"add", importSum<BinaryKind::Add>},
    {"sub subtract", importSum<BinaryKind::Sub>},
    {"rsub", importSum<BinaryKind::Sub, true>},
    {"mul multiply", importBinary<binary<BinaryKind::Mul>>},
    {"div divide true_divide", importDiv},
    {"floor_divide", importBinary<floorDivide>},
    {"remainder", importBinary<floorRemainder>},
    {"fmod", importBinary<binary<BinaryKind::Rem>>},
    {"fmin", importBinary<skippingNan<BinaryKind::Min>>},
    {"fmax", importBinary<skippingNan<BinaryKind::Max>>},
    {"heaviside", importBinary<heaviside>},
    {"gcd", importBinary<greatestDivisor>},
    {"lcm", importBinary<leastMultiple>},
    {"bitwise_left_shift __lshift__", importBinary<shift<true>>},
    {"bitwise_right_shift __rshift__", importBinary<shift<false>>},
    {"pow float_power", importBinary<binary<BinaryKind::Pow>>},
    {"minimum min.other", importBinary<binary<BinaryKind::Min>>},
    {"maximum max.other", importBinary<binary<BinaryKind::Max>>},
    {"bitwise_and __and__", importBinary<binary<BinaryKind::And>>},
    {"bitwise_or __or__", importBinary<binary<BinaryKind::Or>>},
    {"bitwise_xor __xor__", importBinary<binary<BinaryKind::Xor>>},
    {"addcmul", importAddTerm<BinaryKind::Mul>},
    {"addcdiv", importAddTerm<BinaryKind::Div>},
    {"lerp", importLerp},
    {"clamp clip clamp_min clamp_max", importClamp},
    {"nan_to_num", importNanToNum},

    {"eq", importCompare<Predicate::Eq>},
    {"ne not_equal", importCompare<Predicate::Ne>},
    {"lt less", importCompare<Predicate::Lt>},
    {"le less_equal", importCompare<Predicate::Le>},
    {"gt greater", importCompare<Predicate::Gt>},
    {"ge greater_equal", importCompare<Predicate::Ge>},
    {"isnan", importTest<isNan>},
    {"isinf", importTest<isInfinite>},
    {"isfinite", importTest<isFinite>},
    {"isposinf", importTest<isInfinity<1>>},
    {"isneginf", importTest<isInfinity<-1>>},
    {"isreal", importTest<isReal>},
    {"isclose", importIsClose},
    {"logical_not", importTest<isZero>},
    {"logical_and", importLogical<BinaryKind::And>},
    {"logical_or", importLogical<BinaryKind::Or>},
    {"logical_xor", importLogical<BinaryKind::Xor>},
    {"where", importWhere},
    {"masked_fill", importMaskedFill},
};

ArrayRef<Rule> elementwiseRules() { return kRules; }

} // namespace raddle::frontend::pt2
