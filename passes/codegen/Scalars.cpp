// The arithmetic of single elements, or of vectors of them.

#include "passes/codegen/Scalars.h"

#include "passes/codegen/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::Predicate;
using graph::UnaryKind;

static bool isUnsigned(Type elementType) {
  return elementType.isUnsignedInteger() || elementType.isInteger(1);
}

Type registerType(Type elementType) {
  MLIRContext *context = elementType.getContext();
  if (isa<IntegerType>(elementType))
    return IntegerType::get(context, elementType.getIntOrFloatBitWidth());
  return elementType.isF64() ? elementType : Float32Type::get(context);
}

Type shapedLike(Value model, Type elementType) {
  if (auto vector = dyn_cast<VectorType>(model.getType()))
    return vector.clone(elementType);
  return elementType;
}

Value toVector(ImplicitLocOpBuilder &b, Value value, int64_t laneCount) {
  if (isa<VectorType>(value.getType()))
    return value;
  return vector::BroadcastOp::create(
      b, VectorType::get(laneCount, value.getType()), value);
}

void matchLanes(ImplicitLocOpBuilder &b, MutableArrayRef<Value> values) {
  for (Value model : values)
    if (auto vector = dyn_cast<VectorType>(model.getType()))
      for (Value &value : values)
        value = toVector(b, value, vector.getNumElements());
}

Value number(ImplicitLocOpBuilder &b, Type type, double value) {
  Type scalar = getElementTypeOrSelf(type);
  TypedAttr constant;
  if (isa<FloatType>(scalar))
    constant = b.getFloatAttr(scalar, value);
  else
    constant = b.getIntegerAttr(
        scalar, APInt(64, static_cast<int64_t>(value), /*isSigned=*/true)
                    .trunc(scalar.getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<VectorType>(type))
    constant = DenseElementsAttr::get(vector, constant);
  return arith::ConstantOp::create(b, constant);
}

Value emitUnary(ImplicitLocOpBuilder &b, UnaryKind kind, Value x,
                Type elementType) {
  bool isFloat = isa<FloatType>(elementType);
  bool usesLibm = elementType.isF64() || isOnGpu(b);
  auto constant = [&](double value) { return number(b, x.getType(), value); };
  switch (kind) {
  case UnaryKind::Neg:
    if (isFloat)
      return arith::NegFOp::create(b, x);
    return arith::SubIOp::create(b, constant(0), x);
  case UnaryKind::Abs:
    if (isFloat)
      return math::AbsFOp::create(b, x);
    return isUnsigned(elementType) ? x : math::AbsIOp::create(b, x);
  case UnaryKind::Not:
    return arith::XOrIOp::create(b, x, constant(-1));
  case UnaryKind::Exp:
    return emitExp(b, x);
  case UnaryKind::Expm1:
    return callLibm(b, "expm1", x);
  case UnaryKind::Log:
    return callLibm(b, "log", x);
  case UnaryKind::Log1p:
    return callLibm(b, "log1p", x);
  case UnaryKind::Sqrt:
    return math::SqrtOp::create(b, x);
  case UnaryKind::Rsqrt:
    return arith::DivFOp::create(b, constant(1), math::SqrtOp::create(b, x));
  case UnaryKind::Sigmoid: {
    Value one = constant(1), power = emitExp(b, arith::NegFOp::create(b, x));
    return arith::DivFOp::create(b, one, arith::AddFOp::create(b, one, power));
  }
  // Lowering turns it into a rational approximation.
  case UnaryKind::Tanh:
    return usesLibm ? callLibm(b, "tanh", x) : math::TanhOp::create(b, x);
  case UnaryKind::Erf:
    return emitErf(b, x);
  case UnaryKind::Sin:
    return callLibm(b, "sin", x);
  case UnaryKind::Cos:
    return callLibm(b, "cos", x);
  case UnaryKind::Floor:
    return math::FloorOp::create(b, x);
  case UnaryKind::Ceil:
    return math::CeilOp::create(b, x);
  case UnaryKind::Round:
    return math::RoundEvenOp::create(b, x);
  }
  llvm_unreachable("every kind is handled");
}

static Value emitFloatBinary(ImplicitLocOpBuilder &b, BinaryKind kind, Value x,
                             Value y) {
  // `arith.maximumf` also orders the two zeros, at twice the cost.
  auto keepIf = [&](arith::CmpFPredicate wins) -> Value {
    Value best =
        arith::SelectOp::create(b, arith::CmpFOp::create(b, wins, x, y), x, y);
    Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x);
    return arith::SelectOp::create(b, isNan, x, best);
  };
  switch (kind) {
  case BinaryKind::Add:
    return arith::AddFOp::create(b, x, y);
  case BinaryKind::Sub:
    return arith::SubFOp::create(b, x, y);
  case BinaryKind::Mul:
    return arith::MulFOp::create(b, x, y);
  case BinaryKind::Div:
    return arith::DivFOp::create(b, x, y);
  case BinaryKind::Rem:
    return callLibm(b, "fmod", {x, y});
  case BinaryKind::Pow:
    return callLibm(b, "pow", {x, y});
  case BinaryKind::Min:
    return keepIf(arith::CmpFPredicate::OLT);
  case BinaryKind::Max:
    return keepIf(arith::CmpFPredicate::OGT);
  default:
    llvm_unreachable("the verifier allows no logic on floats");
  }
}

/// The smallest integer divided by -1 traps, so -1 is handled apart.
static Value emitSignedDivision(ImplicitLocOpBuilder &b, BinaryKind kind,
                                Value x, Value y) {
  Type type = x.getType();
  Value isMinusOne = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, y,
                                           number(b, type, -1));
  Value divisor = arith::SelectOp::create(b, isMinusOne, number(b, type, 1), y);
  if (kind == BinaryKind::Rem)
    return arith::RemSIOp::create(b, x, divisor);
  Value negated = arith::SubIOp::create(b, number(b, type, 0), x);
  return arith::SelectOp::create(b, isMinusOne, negated,
                                 arith::DivSIOp::create(b, x, divisor));
}

/// By repeated squaring. A negative power truncates to 0, but for 1 and -1.
static Value emitIntegerPower(ImplicitLocOpBuilder &b, Value base,
                              Value exponent, Type elementType) {
  Type type = base.getType(), counter = b.getI32Type();
  Value zero = number(b, type, 0), one = number(b, type, 1);
  Value first = number(b, counter, 0), step = number(b, counter, 1);
  auto loop = scf::ForOp::create(
      b, first, number(b, counter, elementType.getIntOrFloatBitWidth()), step,
      ValueRange{one, base, exponent},
      [&](OpBuilder &, Location, Value, ValueRange carried) {
        Value result = carried[0], square = carried[1], bits = carried[2];
        Value isOdd =
            arith::TruncIOp::create(b, shapedLike(bits, b.getI1Type()), bits);
        result = arith::MulIOp::create(
            b, result, arith::SelectOp::create(b, isOdd, square, one));
        square = arith::MulIOp::create(b, square, square);
        bits = arith::ShRUIOp::create(b, bits, one);
        scf::YieldOp::create(b, ValueRange{result, square, bits});
      });
  Value isNegative = emitCompare(b, Predicate::Lt, exponent, zero, elementType);
  Value isLarge = emitCompare(b, Predicate::Ne,
                              emitUnary(b, UnaryKind::Abs, base, elementType),
                              one, elementType);
  return arith::SelectOp::create(b,
                                 arith::AndIOp::create(b, isNegative, isLarge),
                                 zero, loop.getResult(0));
}

Value emitBinary(ImplicitLocOpBuilder &b, BinaryKind kind, Value lhs, Value rhs,
                 Type elementType) {
  Value operands[] = {lhs, rhs};
  matchLanes(b, operands);
  auto [x, y] = operands;
  if (isa<FloatType>(elementType))
    return emitFloatBinary(b, kind, x, y);
  switch (kind) {
  case BinaryKind::Add:
    return arith::AddIOp::create(b, x, y);
  case BinaryKind::Sub:
    return arith::SubIOp::create(b, x, y);
  case BinaryKind::Mul:
    return arith::MulIOp::create(b, x, y);
  case BinaryKind::Div:
    return isUnsigned(elementType) ? arith::DivUIOp::create(b, x, y)
                                   : emitSignedDivision(b, kind, x, y);
  case BinaryKind::Rem:
    return isUnsigned(elementType) ? arith::RemUIOp::create(b, x, y)
                                   : emitSignedDivision(b, kind, x, y);
  case BinaryKind::Pow:
    return emitIntegerPower(b, x, y, elementType);
  case BinaryKind::Min:
    return emitSelect(b, emitCompare(b, Predicate::Lt, x, y, elementType), x,
                      y);
  case BinaryKind::Max:
    return emitSelect(b, emitCompare(b, Predicate::Gt, x, y, elementType), x,
                      y);
  case BinaryKind::And:
    return arith::AndIOp::create(b, x, y);
  case BinaryKind::Or:
    return arith::OrIOp::create(b, x, y);
  case BinaryKind::Xor:
    return arith::XOrIOp::create(b, x, y);
  }
  llvm_unreachable("every kind is handled");
}

Value emitCompare(ImplicitLocOpBuilder &b, Predicate predicate, Value lhs,
                  Value rhs, Type elementType) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  // In the order of `Predicate`.
  constexpr F kFloat[] = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
  constexpr I kSigned[] = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  constexpr I kUnsigned[] = {I::eq, I::ne, I::ult, I::ule, I::ugt, I::uge};
  Value operands[] = {lhs, rhs};
  matchLanes(b, operands);
  auto which = static_cast<size_t>(predicate);
  if (isa<FloatType>(elementType))
    return arith::CmpFOp::create(b, kFloat[which], operands[0], operands[1]);
  return arith::CmpIOp::create(
      b, (isUnsigned(elementType) ? kUnsigned : kSigned)[which], operands[0],
      operands[1]);
}

Value emitSelect(ImplicitLocOpBuilder &b, Value condition, Value onTrue,
                 Value onFalse) {
  Value operands[] = {condition, onTrue, onFalse};
  matchLanes(b, operands);
  return arith::SelectOp::create(b, operands[0], operands[1], operands[2]);
}

static Value resizeInteger(ImplicitLocOpBuilder &b, Value x, Type type,
                           bool isUnsigned) {
  if (x.getType() == type)
    return x;
  if (getElementTypeOrSelf(x).getIntOrFloatBitWidth() >
      getElementTypeOrSelf(type).getIntOrFloatBitWidth())
    return arith::TruncIOp::create(b, type, x);
  if (isUnsigned)
    return arith::ExtUIOp::create(b, type, x);
  return arith::ExtSIOp::create(b, type, x);
}

Value emitCast(ImplicitLocOpBuilder &b, Value x, Type from, Type to) {
  Type type = shapedLike(x, registerType(to));
  if (from == to)
    return x;
  if (to.isInteger(1))
    return emitCompare(b, Predicate::Ne, x, number(b, x.getType(), 0), from);
  if (isa<IntegerType>(to)) {
    if (isa<FloatType>(from)) {
      // A float out of range gives poison, which must not reach a bounds check.
      x = LLVM::FreezeOp::create(
          b,
          arith::FPToSIOp::create(
              b, to.isInteger(32) ? type : shapedLike(x, b.getI64Type()), x));
    }
    return resizeInteger(b, x, type, isUnsigned(from));
  }
  if (isUnsigned(from))
    x = arith::UIToFPOp::create(b, type, x);
  else if (isa<IntegerType>(from))
    x = arith::SIToFPOp::create(b, type, x);
  else if (from.isF64())
    x = arith::TruncFOp::create(b, type, x);
  else if (to.isF64())
    x = arith::ExtFOp::create(b, type, x);
  return roundTo(b, x, to);
}

Value reduceLanes(ImplicitLocOpBuilder &b, BinaryKind kind, Value vector,
                  Type elementType) {
  for (int64_t half = cast<VectorType>(vector.getType()).getNumElements() / 2;
       half > 0; half /= 2) {
    auto lanesFrom = [&](int64_t first) -> Value {
      return vector::ShuffleOp::create(
          b, vector, vector, llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = lanesFrom(0), high = lanesFrom(half);
    vector = emitBinary(b, kind, low, high, elementType);
  }
  return vector::ExtractOp::create(b, vector, 0);
}

Value anyLane(ImplicitLocOpBuilder &b, Value condition) {
  if (!isa<VectorType>(condition.getType()))
    return condition;
  return vector::ReductionOp::create(b, vector::CombiningKind::OR, condition);
}

} // namespace raddle::codegen
