// Evaluates Python's functions of numbers on symbolic sizes.

#include "frontend/torch/Scalar.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

static bool isReal(const Scalar &scalar) {
  return std::holds_alternative<Real>(scalar);
}

Scalar boolScalar(ModelBuilder &b, bool truth) {
  return Condition{b.size(truth ? 0 : -1)};
}

Scalar floatScalar(ModelBuilder &b, double number) {
  Real real{.constant = number};
  // Arithmetic on sizes and short binary fractions such as 1.5 is exact.
  constexpr int64_t kDenominator = 1024;
  double scaled = number * kDenominator;
  if (std::abs(scaled) < 0x1p32 && scaled == std::floor(scaled)) {
    real.numerator = b.size(static_cast<int64_t>(scaled));
    real.denominator = b.size(kDenominator);
  }
  return real;
}

Size toSize(ModelBuilder &b, const Scalar &scalar) {
  if (isReal(scalar))
    throw Unsupported("it has a float where an integer is needed");
  if (const auto *truth = std::get_if<Condition>(&scalar))
    return b.resolve(minOf(maxOf(truth->slack + 1, 0), 1));
  return b.resolve(std::get<Size>(scalar));
}

std::optional<double> toConstant(ModelBuilder &b, const Scalar &scalar) {
  if (const auto *real = std::get_if<Real>(&scalar))
    return real->value ? std::nullopt : std::optional(real->constant);
  return toSize(b, scalar).asConstant();
}

Value toTensor(ModelBuilder &b, const Scalar &scalar, Type elementType) {
  if (const auto *real = std::get_if<Real>(&scalar))
    return real->value ? b.cast(real->value, elementType)
                       : b.splat(real->constant, elementType);
  Size size = toSize(b, scalar);
  if (std::optional<int64_t> constant = size.asConstant())
    return b.splatInteger(*constant, elementType);
  return b.cast(b.sizeValue(size), elementType);
}

Value toTensor(ModelBuilder &b, const Scalar &scalar) {
  const Type types[] = {b.getI1Type(), b.getI64Type(), b.getF32Type()};
  return toTensor(b, scalar, types[scalar.index()]);
}

static Real toReal(ModelBuilder &b, const Scalar &scalar) {
  if (isReal(scalar))
    return std::get<Real>(scalar);
  std::optional<double> constant = toConstant(b, scalar);
  return {constant ? Value() : toTensor(b, scalar, b.getF64Type()),
          constant.value_or(0), toSize(b, scalar), b.size(1)};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Whether a float holds the quotient with no rounding.
static bool isExact(const Real &real) {
  return real.denominator &&
         llvm::isPowerOf2_64(real.denominator.asConstant().value_or(0));
}

static Scalar realArithmetic(ModelBuilder &b, BinaryKind kind, const Real &x,
                             const Real &y) {
  if (!x.value && !y.value) {
    double p = x.constant, q = y.constant;
    switch (kind) {
    case BinaryKind::Add:
      return floatScalar(b, p + q);
    case BinaryKind::Sub:
      return floatScalar(b, p - q);
    case BinaryKind::Mul:
      return floatScalar(b, p * q);
    case BinaryKind::Div:
      return floatScalar(b, p / q);
    case BinaryKind::Min:
      return floatScalar(b, std::min(p, q));
    case BinaryKind::Max:
      return floatScalar(b, std::max(p, q));
    default:
      return floatScalar(b, std::pow(p, q));
    }
  }
  Value lhs = toTensor(b, x, b.getF64Type());
  Real result{b.binary(kind, lhs, toTensor(b, y, b.getF64Type()))};
  if (!isExact(x) || !isExact(y))
    return result;
  Size left = x.numerator * y.denominator, right = y.numerator * x.denominator;
  Size numerator, denominator = x.denominator * y.denominator;
  if (kind == BinaryKind::Add || kind == BinaryKind::Sub)
    numerator = kind == BinaryKind::Add ? left + right : left - right;
  else if (kind == BinaryKind::Mul)
    numerator = x.numerator * y.numerator;
  else if (kind == BinaryKind::Div && provablyNonNegative(right) &&
           !right.is(0))
    std::tie(numerator, denominator) = std::pair(left, right);
  if (numerator) {
    Size shared = commonDivisor(numerator, denominator);
    result.numerator = exactDiv(numerator, shared).value_or(Size());
    result.denominator = exactDiv(denominator, shared).value_or(Size());
  }
  return result;
}

template <BinaryKind kind>
static Scalar arithmetic(ModelBuilder &b, const Scalar &lhs,
                         const Scalar &rhs) {
  bool isInteger = !isReal(lhs) && !isReal(rhs) && kind != BinaryKind::Div;
  if (isInteger && kind == BinaryKind::Pow) {
    int64_t exponent = toSize(b, rhs).asConstant().value_or(-1);
    if (exponent >= 0 && exponent < 64)
      return product(b.getContext(), Shape(exponent, toSize(b, lhs)));
  } else if (isInteger) {
    Size x = toSize(b, lhs), y = toSize(b, rhs);
    switch (kind) {
    case BinaryKind::Add:
      return x + y;
    case BinaryKind::Sub:
      return x - y;
    case BinaryKind::Mul:
      return x * y;
    case BinaryKind::Min:
      return minOf(x, y);
    default:
      return maxOf(x, y);
    }
  }
  Real x = toReal(b, lhs);
  return realArithmetic(b, kind, x, toReal(b, rhs));
}

static Scalar negate(ModelBuilder &b, const Scalar &x) {
  return arithmetic<BinaryKind::Mul>(b, x, b.size(-1));
}

static Scalar absolute(ModelBuilder &b, const Scalar &x) {
  return arithmetic<BinaryKind::Max>(b, x, negate(b, x));
}

static Scalar squareRoot(ModelBuilder &b, const Scalar &x) {
  return arithmetic<BinaryKind::Pow>(b, x, floatScalar(b, 0.5));
}

static Scalar floorQuotient(ModelBuilder &b, const Scalar &lhs,
                            const Scalar &rhs) {
  Size x = toSize(b, lhs), y = toSize(b, rhs);
  if (y.is(0))
    throw BuildError("a size is divided by zero");
  if (b.example(y) < 0)
    std::tie(x, y) = std::pair(-x, -y);
  b.requireNonNegative(y - 1);
  return floorDiv(x, y);
}

static Scalar remainder(ModelBuilder &b, const Scalar &lhs, const Scalar &rhs) {
  Size quotient = std::get<Size>(floorQuotient(b, lhs, rhs));
  return toSize(b, lhs) - quotient * toSize(b, rhs);
}

static Scalar powerOfTwo(ModelBuilder &b, const Scalar &exponent) {
  return toSize(b, arithmetic<BinaryKind::Pow>(b, b.size(2), exponent));
}

static Scalar roundDown(ModelBuilder &b, const Scalar &x) {
  Real real = toReal(b, x);
  if (real.numerator && real.denominator)
    return floorDiv(real.numerator, real.denominator);
  if (real.value || !(std::abs(real.constant) < 0x1p62))
    throw Unsupported("it rounds an inexact function of a dynamic size; fix "
                      "that size with --shape");
  return b.size(static_cast<int64_t>(std::floor(real.constant)));
}

static Scalar roundUp(ModelBuilder &b, const Scalar &x) {
  Real real = toReal(b, x);
  if (real.numerator && real.denominator)
    return ceilDiv(real.numerator, real.denominator);
  return negate(b, roundDown(b, negate(b, x)));
}

static Scalar roundTowardZero(ModelBuilder &b, const Scalar &x) {
  Size down = toSize(b, roundDown(b, x));
  return maxOf(down, 0) + minOf(toSize(b, roundUp(b, x)), 0);
}

//===----------------------------------------------------------------------===//
// Logic
//===----------------------------------------------------------------------===//

static Condition logicalNot(const Condition &x) { return {-x.slack - 1}; }

template <Predicate predicate>
static Scalar compare(ModelBuilder &b, const Scalar &lhs, const Scalar &rhs) {
  Size x, y;
  if (!isReal(lhs) && !isReal(rhs)) {
    x = toSize(b, lhs);
    y = toSize(b, rhs);
  } else if (Real p = toReal(b, lhs), q = toReal(b, rhs);
             p.numerator && q.numerator) {
    x = p.numerator * q.denominator;
    y = q.numerator * p.denominator;
  } else if (!p.value && !q.value) {
    x = b.size(p.constant > q.constant);
    y = b.size(p.constant < q.constant);
  } else {
    throw Unsupported("it compares an inexact function of a dynamic size; fix "
                      "that size with --shape");
  }
  Condition equal{minOf(x - y, y - x), x, y};
  switch (predicate) {
  case Predicate::Eq:
    return equal;
  case Predicate::Ne:
    return logicalNot(equal);
  case Predicate::Lt:
    return Condition{y - x - 1};
  case Predicate::Le:
    return Condition{y - x};
  case Predicate::Gt:
    return Condition{x - y - 1};
  case Predicate::Ge:
    return Condition{x - y};
  }
}

static Condition toCondition(ModelBuilder &b, const Scalar &x) {
  return std::get<Condition>(std::holds_alternative<Condition>(x)
                                 ? x
                                 : compare<Predicate::Ne>(b, x, b.size(0)));
}

template <bool isAnd>
static Scalar connect(ModelBuilder &, const Scalar &lhs, const Scalar &rhs) {
  const auto *x = std::get_if<Condition>(&lhs),
             *y = std::get_if<Condition>(&rhs);
  if (!x || !y)
    throw Unsupported("it works on the bits of a dynamic size");
  return Condition{isAnd ? minOf(x->slack, y->slack)
                         : maxOf(x->slack, y->slack)};
}

static Scalar choose(ModelBuilder &b, const Scalar &condition,
                     const Scalar &onTrue, const Scalar &onFalse) {
  Size otherwise = toSize(b, onFalse);
  return otherwise +
         toSize(b, toCondition(b, condition)) * (toSize(b, onTrue) - otherwise);
}

void require(ModelBuilder &b, const Scalar &truth, const Twine &message) {
  Condition condition = toCondition(b, truth);
  if (condition.lhs) {
    try {
      return b.requireEqual(condition.lhs, condition.rhs);
    } catch (const BuildError &) {
      // An equation that cannot be solved can still be checked.
    }
  }
  b.requireNonNegative(condition.slack, message);
}

//===----------------------------------------------------------------------===//
// Functions by name
//===----------------------------------------------------------------------===//

namespace {
struct Function {
  /// Its spellings, separated by spaces.
  StringLiteral names;
  /// Folds over any number of arguments, from the left.
  Scalar (*binary)(ModelBuilder &, const Scalar &, const Scalar &) = nullptr;
  Scalar (*unary)(ModelBuilder &, const Scalar &) = nullptr;
  Scalar (*ternary)(ModelBuilder &, const Scalar &, const Scalar &,
                    const Scalar &) = nullptr;
};
} // namespace

constexpr Function kFunctions[] = {
    {"add Add", arithmetic<BinaryKind::Add>},
    {"sub", arithmetic<BinaryKind::Sub>},
    {"mul Mul", arithmetic<BinaryKind::Mul>},
    {"truediv Rational IntTrueDiv FloatTrueDiv", arithmetic<BinaryKind::Div>},
    {"pow Pow PowByNatural FloatPow", arithmetic<BinaryKind::Pow>},
    {"min sym_min Min", arithmetic<BinaryKind::Min>},
    {"max sym_max Max", arithmetic<BinaryKind::Max>},
    {"floordiv FloorDiv CleanDiv", floorQuotient},
    {"mod Mod PythonMod", remainder},
    {"lshift",
     [](ModelBuilder &b, const Scalar &x, const Scalar &y) {
       return arithmetic<BinaryKind::Mul>(b, x, powerOfTwo(b, y));
     }},
    {"rshift",
     [](ModelBuilder &b, const Scalar &x, const Scalar &y) {
       return floorQuotient(b, x, powerOfTwo(b, y));
     }},
    {"eq", compare<Predicate::Eq>},
    {"ne", compare<Predicate::Ne>},
    {"lt", compare<Predicate::Lt>},
    {"le", compare<Predicate::Le>},
    {"gt", compare<Predicate::Gt>},
    {"ge", compare<Predicate::Ge>},
    {"and_", connect<true>},
    {"or_", connect<false>},
    {.names = "neg", .unary = negate},
    {.names = "abs Abs", .unary = absolute},
    {.names = "sqrt sym_sqrt _sym_sqrt", .unary = squareRoot},
    {.names = "floor FloorToInt", .unary = roundDown},
    {.names = "ceil ceiling CeilToInt", .unary = roundUp},
    {.names = "trunc int sym_int TruncToInt", .unary = roundTowardZero},
    {.names = "pos Integer",
     .unary = [](ModelBuilder &, const Scalar &x) { return x; }},
    {.names = "float sym_float ToFloat",
     .unary = [](ModelBuilder &b, const Scalar &x) -> Scalar {
       return toReal(b, x);
     }},
    {.names = "sym_not",
     .unary = [](ModelBuilder &b, const Scalar &x) -> Scalar {
       return logicalNot(toCondition(b, x));
     }},
    {.names = "sym_ite", .ternary = choose},
};

static const Function *findFunction(StringRef name) {
  for (const Function &function : kFunctions)
    if (llvm::is_contained(llvm::split(function.names, ' '), name))
      return &function;
  return nullptr;
}

bool isScalarFunction(StringRef name) { return findFunction(name); }

Scalar call(ModelBuilder &b, StringRef name, ArrayRef<Scalar> arguments) {
  const Function *function = findFunction(name);
  if (function && function->unary && arguments.size() == 1)
    return function->unary(b, arguments[0]);
  if (function && function->ternary && arguments.size() == 3)
    return function->ternary(b, arguments[0], arguments[1], arguments[2]);
  if (!function || !function->binary || arguments.size() < 2)
    throw Unsupported("it calls " + name + " on sizes");
  Scalar result = arguments.front();
  for (const Scalar &argument : arguments.drop_front())
    result = function->binary(b, result, argument);
  return result;
}

} // namespace raddle::frontend::pt2
