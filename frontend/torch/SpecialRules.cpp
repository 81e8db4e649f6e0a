// Trigonometric and special functions. Those that the C library lacks are
// computed in f64.

#include "dialects/graph/ForeignOps.h"
#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

#include <cmath>
#include <numbers>

namespace raddle::frontend::pt2 {
using namespace graph;
using enum Predicate;
using std::numbers::inv_sqrtpi, std::numbers::pi, std::numbers::sqrt2;

namespace {
/// A tensor with arithmetic operators, so that a formula reads as one.
struct Term {
  Term operator()(Value other) const { return {b, other}; }
  Term operator()(double number) const {
    return {b, b->splatLike(value, number)};
  }
  Term apply(UnaryKind kind) const { return {b, b->unary(kind, value)}; }
  Term apply(LibmKind kind) const { return {b, libm(*b, kind, value)}; }
  Value is(Predicate predicate, double number) const {
    return b->compare(predicate, value, (*this)(number).value);
  }

  ModelBuilder *b;
  Value value;
};

#define RADDLE_OPERATOR(symbol, method)                                        \
  Term operator symbol(Term x, Term y) {                                       \
    return x(x.b->method(x.value, y.value));                                   \
  }                                                                            \
  Term operator symbol(Term x, double y) { return x symbol x(y); }             \
  Term operator symbol(double x, Term y) { return y(x) symbol y; }
RADDLE_OPERATOR(+, add)
RADDLE_OPERATOR(-, sub)
RADDLE_OPERATOR(*, mul)
RADDLE_OPERATOR(/, div)
#undef RADDLE_OPERATOR
Term operator-(Term x) { return x.apply(UnaryKind::Neg); }
} // namespace

static Term abs(Term x) { return x.apply(UnaryKind::Abs); }
static Term exp(Term x) { return x.apply(UnaryKind::Exp); }
static Term log(Term x) { return x.apply(UnaryKind::Log); }
static Term log1p(Term x) { return x.apply(UnaryKind::Log1p); }
static Term sqrt(Term x) { return x.apply(UnaryKind::Sqrt); }
static Term erfc(Term x) { return x.apply(LibmKind::Erfc); }
static Term pow(Term x, Term y) {
  return x(x.b->binary(BinaryKind::Pow, x.value, y.value));
}
static Term where(Value condition, Term onTrue, Term onFalse) {
  return onTrue(onTrue.b->select(condition, onTrue.value, onFalse.value));
}
static Term copySign(Term x, Term y) {
  return x(libm(*x.b, LibmKind::Copysign, {x.value, y.value}));
}
static Value isWhole(Term x) {
  return (x - x.apply(UnaryKind::Floor)).is(Eq, 0);
}
static Value bothOf(Term x, Value first, Value second) {
  return x.b->binary(BinaryKind::And, first, second);
}

/// The coefficients come from the highest power down.
static Term polynomial(Term x, ArrayRef<double> coefficients) {
  Term sum = x(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum * x + coefficient;
  return sum;
}

/// The mean of `integrand` at evenly spaced midpoints of [0, 1]. It gets those
/// along a new last dimension, and `x` with one too.
static Term integrate(Term x, int64_t points,
                      function_ref<Term(Term x, Term t)> integrand) {
  ModelBuilder &b = *x.b;
  Term t = (x(b.cast(b.iota(b.size(points)), b.getF64Type())) + 0.5) /
           double(points);
  return x(b.squeeze(
      b.mean(integrand(x(b.unsqueeze(x.value, -1)), t).value, -1), -1));
}

//===----------------------------------------------------------------------===//
// The normal distribution
//===----------------------------------------------------------------------===//

static Term scaledErfc(Term x) {
  Term far = polynomial(0.5 / (x * x), {105, -15, 3, -1, 1}) * inv_sqrtpi / x;
  return where(x.is(Gt, 25), far, exp(x * x) * erfc(x));
}

/// For `q` from 0 to 1: Newton's method on the logarithm, from Winitzki's
/// guess.
static Term inverseErfc(Term q) {
  Term l = log(q * (2 - q)), c = 2 / (pi * 0.147) + l / 2;
  Term x = q(q.b->detach(sqrt(abs(sqrt(c * c - l / 0.147) - c)).value));
  for (int step = 0; step < 3; ++step)
    x = x + log(erfc(x) / q) * scaledErfc(x) / (2 * inv_sqrtpi);
  return where(q.is(Eq, 0), q(INFINITY), x);
}

static Term inverseErf(Term y) {
  Term near = y / (2 * inv_sqrtpi) * (1 + pi / 12 * y * y);
  return where(abs(y).is(Lt, 1e-4), near, copySign(inverseErfc(1 - abs(y)), y));
}

static Term normalCdf(Term x) { return erfc(-x / sqrt2) / 2; }

static Term normalQuantile(Term p) {
  Term tail = where(p.is(Lt, 0.5), p, 1 - p);
  return copySign(sqrt2 * inverseErfc(2 * tail), p - 0.5);
}

static Term logNormalCdf(Term x) {
  Term t = x / sqrt2;
  return where(x.is(Lt, -1), log(scaledErfc(-t) / 2) - t * t,
               log1p(-erfc(t) / 2));
}

//===----------------------------------------------------------------------===//
// The gamma function and its kin
//===----------------------------------------------------------------------===//

/// The asymptotic series below are good to f64 from here up.
constexpr int kLarge = 12;

static Term digamma(Term x) {
  Term z = where(x.is(Lt, 0), 1 - x, x), sum = x(0);
  for (int step = 0; step < kLarge; ++step)
    sum = sum - 1 / (z + step);
  z = z + kLarge;
  sum = sum + log(z) - 0.5 / z -
        polynomial(1 / (z * z), {-691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  Term turn = (x - x.apply(UnaryKind::Round)) * pi;
  Term reflected =
      where(isWhole(x), x(NAN), sum - pi / turn.apply(LibmKind::Tan));
  return where(x.is(Lt, 0), reflected, sum);
}

/// The regularised incomplete gamma function: by its series below the mode, and
/// above it by Lentz's method on the continued fraction of its complement.
template <bool isUpper> static Term incompleteGamma(Term shape, Term limit) {
  ModelBuilder &b = *shape.b;
  Value isPlain = bothOf(shape, abs(log(shape)).is(Lt, INFINITY),
                         abs(log(limit)).is(Lt, INFINITY));
  Term a = where(isPlain, shape, shape(1)), x = where(isPlain, limit, a(1));
  Value isLow = (x - a).is(Lt, 1);
  Term low = where(isLow, x, a(0)), gap = where(isLow, a(1e9), x - a) + 1;
  enum : uint8_t { Step, Addend, Sum, C, D, Fraction };
  Values state = repeatWhile(
      b,
      {a(1).value, a(1).value, a(1).value, a(1e300).value, (1 / gap).value,
       (1 / gap).value},
      [&](ValueRange now) {
        Term change =
            a(now[Addend]) / a(now[Sum]) + abs(a(now[C]) * a(now[D]) - 1);
        return anyOf(b, flatten(b, change.is(Gt, 1e-14)), 0);
      },
      [&](ValueRange now) -> Values {
        Term n = a(now[Step]), addend = a(now[Addend]) * low / (a + n);
        Term above = n * (a - n), below = gap + 2 * n;
        Term c = below + above / a(now[C]), d = 1 / (below + above * a(now[D]));
        return {(n + 1).value, addend.value, (a(now[Sum]) + addend).value,
                c.value,       d.value,      (a(now[Fraction]) * c * d).value};
      });
  Term tail = exp(a * log(x) - x - a.apply(LibmKind::Lgamma)) *
              where(isLow, a(state[Sum]) / a, a(state[Fraction]));
  // Where either is 0 or infinite, it is a step function of their ratio.
  Term ratio = log(limit) - log(shape);
  Term step = where(ratio.is(Gt, 0), a(!isUpper),
                    where(ratio.is(Lt, 0), a(isUpper), a(NAN)));
  return where(isPlain,
               isUpper ? where(isLow, 1 - tail, tail)
                       : where(isLow, tail, 1 - tail),
               step);
}

/// Hurwitz's: the first terms one by one, and the rest by Euler and Maclaurin.
static Term zeta(Term s, Term q) {
  ModelBuilder &b = *s.b;
  Value isPole = bothOf(q, q.is(Le, 0), isWhole(q));
  auto isEarly = [&](Value z) {
    return bothOf(q, q(z).is(Lt, kLarge), q(z).is(Gt, -1e6));
  };
  Values state = repeatWhile(
      b, {s(0).value, q.value},
      [&](ValueRange now) { return anyOf(b, flatten(b, isEarly(now[1])), 0); },
      [&](ValueRange now) -> Values {
        Term sum = q(now[0]), z = q(now[1]);
        return {where(isEarly(z.value), sum + pow(z, -s), sum).value,
                where(isEarly(z.value), z + 1, z).value};
      });
  Term z = q(state[1]), term = pow(z, -s);
  Term sum = q(state[0]) + term * (z / (s - 1) + 0.5);
  term = term * s / z;
  double factorial = 2, order = 2;
  for (double bernoulli : {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66,
                           -691.0 / 2730, 7.0 / 6, -3617.0 / 510}) {
    sum = sum + term * (bernoulli / factorial);
    term = term * (s + (order - 1)) * (s + order) / (z * z);
    factorial *= (order + 1) * (order + 2);
    order += 2;
  }
  sum = where(isPole, s(INFINITY), where(z.is(Lt, 0), s(NAN), sum));
  return where(s.is(Eq, 1), s(INFINITY), where(s.is(Lt, 1), s(NAN), sum));
}

//===----------------------------------------------------------------------===//
// Bessel's functions
//===----------------------------------------------------------------------===//

template <int order> static Term scaledBesselI(Term x) {
  Term size = abs(x);
  Term near = integrate(size, 64, [](Term z, Term t) {
    Term cosine = (t * pi).apply(UnaryKind::Cos),
         weight = exp(z * (cosine - 1));
    return order == 0 ? weight : weight * cosine;
  });
  Term series =
      order == 0 ? polynomial(1 / (8 * size), {459.375, 37.5, 4.5, 1, 1})
                 : polynomial(1 / (8 * size), {-590.625, -52.5, -7.5, -3, 1});
  Term result = where(size.is(Gt, 200), series / sqrt(2 * pi * size), near);
  if (order == 0)
    return result;
  // Near 0 the integral cancels to nothing.
  return where(size.is(Lt, 1e-5), x / 2 * exp(-size),
               where(x.is(Lt, 0), -result, result));
}

template <int order> static Term besselI(Term x) {
  return scaledBesselI<order>(x) * exp(abs(x));
}

template <int order> static Term scaledBesselK(Term x) {
  auto reach = [](Term z) { return (1 + 40 / z).apply(LibmKind::Acosh); };
  Term result =
      reach(x) * integrate(x, 128, [&](Term z, Term t) {
        Term half = (t * reach(z) / 2).apply(LibmKind::Sinh),
             rise = 2 * half * half;
        return order == 0 ? exp(-z * rise) : exp(-z * rise) * (1 + rise);
      });
  return where(x.is(Eq, 0), x(INFINITY), where(x.is(Lt, 0), x(NAN), result));
}

template <int order> static Term besselK(Term x) {
  return scaledBesselK<order>(x) * exp(-x);
}

static Term sphericalBessel(Term x) {
  return where(x.is(Eq, 0), x(1), x.apply(UnaryKind::Sin) / x);
}

//===----------------------------------------------------------------------===//
// Orthogonal polynomials
//===----------------------------------------------------------------------===//

/// Number `n` of the sequence that starts with 1 and `first`, and in which
/// `next` gives number k + 1. It is 0 for a negative `n`.
static Term recur(Term n, Term first,
                  function_ref<Term(Term k, Term last, Term before)> next) {
  ModelBuilder &b = *n.b;
  n = n(truncate(b, n.value));
  auto isBelow = [&](Value k) { return (n - n(k)).is(Gt, 0); };
  Term last = n(repeatWhile(
      b, {first.value, n(1).value, b.splat(1.0, b.getF64Type())},
      [&](ValueRange now) { return anyOf(b, flatten(b, isBelow(now[2])), 0); },
      [&](ValueRange now) -> Values {
        Term following = next(n(now[2]), n(now[0]), n(now[1]));
        return {b.select(isBelow(now[2]), following.value, now[0]), now[0],
                b.add(now[2], 1)};
      })[0]);
  return where(n.is(Lt, 0), n(0), where(n.is(Eq, 0), n(1), last));
}

/// The four kinds differ in their first polynomial, `slope * x + offset`.
template <int slope, int offset, bool isShifted>
static Term chebyshev(Term x, Term n) {
  x = isShifted ? 2 * x - 1 : x;
  return recur(n, slope * x + offset, [&](Term, Term last, Term before) {
    return 2 * x * last - before;
  });
}

template <int scale> static Term hermite(Term x, Term n) {
  return recur(n, scale * x, [&](Term k, Term last, Term before) {
    return scale * (x * last - k * before);
  });
}

static Term laguerre(Term x, Term n) {
  return recur(n, 1 - x, [&](Term k, Term last, Term before) {
    return ((2 * k + 1 - x) * last - k * before) / (k + 1);
  });
}

static Term legendre(Term x, Term n) {
  return recur(n, x, [&](Term k, Term last, Term before) {
    return ((2 * k + 1) * x * last - k * before) / (k + 1);
  });
}

//===----------------------------------------------------------------------===//
// Short formulas
//===----------------------------------------------------------------------===//

static Term sinc(Term x) { return sphericalBessel(x * pi); }
static Term entropy(Term x) {
  return where(x.is(Lt, 0), x(-INFINITY),
               where(x.is(Eq, 0), x(0), -x * log(x)));
}
static Term toDegrees(Term x) { return x * (180 / pi); }
static Term toRadians(Term x) { return x * (pi / 180); }
static Term angleOfReal(Term x) {
  return where(x.is(Lt, 0), x(pi), where(x.is(Ge, 0), x(0), x));
}

template <UnaryKind logarithm> static Term timesLog(Term x, Term y) {
  Value isNumber = y.b->compare(Eq, y.value, y.value);
  return where(bothOf(x, x.is(Eq, 0), isNumber), x(0), x * y.apply(logarithm));
}

template <int base> static Term logAddExp(Term x, Term y) {
  double unit = base == 2 ? std::numbers::ln2 : 1;
  Term gap = where(x.b->compare(Eq, x.value, y.value), x(0), abs(x - y));
  return x(x.b->binary(BinaryKind::Max, x.value, y.value)) +
         log1p(exp(-gap * unit)) / unit;
}

static Term timesPowerOfTwo(Term x, Term y) { return x * pow(x(2), y); }

//===----------------------------------------------------------------------===//
// Rules
//===----------------------------------------------------------------------===//

/// A formula gives its value, but the slopes of its pieces need not be its own.
static Term readTerm(Node &node, ModelBuilder &b, StringRef name,
                     bool isSmooth) {
  Value x = node.operand(name, b.getF64Type());
  if (!isSmooth && b.hasGradient(x))
    throw Unsupported("it has no gradient rule; detach its input");
  return {&b, x};
}

template <Term (*formula)(Term), bool isSmooth = false>
static Results importUnary(Node &node, ModelBuilder &b) {
  return b.cast(
      formula(readTerm(node, b, node.firstArgument(), isSmooth)).value,
      node.resultType());
}

template <Term (*formula)(Term, Term), bool isSmooth = false>
static Results importBinary(Node &node, ModelBuilder &b) {
  Value sides[] = {readTerm(node, b, node.argumentName(0), isSmooth).value,
                   readTerm(node, b, node.argumentName(1), isSmooth).value};
  b.broadcastTogether(sides);
  return b.cast(formula({&b, sides[0]}, {&b, sides[1]}).value,
                node.resultType());
}

template <LibmKind kind>
static Results importLibm(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  if (kind == LibmKind::Nextafter && type.getIntOrFloatBitWidth() < 32)
    throw Unsupported("it steps through half-precision floats");
  Values operands{node.operand(node.argumentName(0), type)};
  if (kind >= LibmKind::Atan2)
    operands.push_back(node.operand(node.argumentName(1), type));
  return libm(b, kind, operands);
}

static Results importPolygamma(Node &node, ModelBuilder &b) {
  auto n = static_cast<double>(node.integer("n"));
  Term x = readTerm(node, b, "self", /*isSmooth=*/false);
  Term result =
      n == 0 ? digamma(x)
             : zeta(x(n + 1), x) * (std::pow(-1, n + 1) * std::tgamma(n + 1));
  return b.cast(result.value, node.resultType());
}

static Results importMultivariateGamma(Node &node, ModelBuilder &b) {
  Term x = readTerm(node, b, "self", /*isSmooth=*/true);
  Size count = node.size("p");
  Term steps = x(b.cast(b.iota(count), b.getF64Type()));
  Term terms =
      (x(b.unsqueeze(x.value, -1)) - steps / 2).apply(LibmKind::Lgamma) +
      steps * (std::log(pi) / 2);
  return b.cast(b.squeeze(b.reduce(ReduceKind::Sum, terms.value, -1), -1),
                node.resultType());
}

static Results importLogit(Node &node, ModelBuilder &b) {
  Term x{&b, b.widen(node.operand("self", node.resultType()))};
  if (double margin = node.number("eps", -1); margin >= 0)
    x = where(x.is(Lt, margin), x(margin),
              where(x.is(Gt, 1 - margin), x(1 - margin), x));
  return b.cast(log(x / (1 - x)).value, node.resultType());
}

static Results importSignBit(Node &node, ModelBuilder &b) {
  Term x{&b, node.operand("self", b.getF64Type())};
  return copySign(x(1), x).is(Lt, 0);
}

static Results importFrexp(Node &node, ModelBuilder &b) {
  Term x = readTerm(node, b, "self", /*isSmooth=*/false);
  Term power = (log(abs(x)) / std::numbers::ln2).apply(UnaryKind::Round);
  Value isPlain = abs(power).is(Lt, INFINITY);
  power = where(isPlain, power, x(0));
  // In two steps, since the whole power of two may not be a double.
  Term half = (power / 2).apply(UnaryKind::Floor);
  Term mantissa = x * pow(x(2), -half) * pow(x(2), half - power);
  Value isHigh = bothOf(x, isPlain, abs(mantissa).is(Ge, 1));
  return {
      b.cast(where(isHigh, mantissa / 2, mantissa).value, node.resultType()),
      b.cast(where(isHigh, power + 1, power).value, b.getI32Type())};
}

constexpr Rule kRules[] = {
    {"tan", importLibm<LibmKind::Tan>},
    {"asin arcsin", importLibm<LibmKind::Asin>},
    {"acos arccos", importLibm<LibmKind::Acos>},
    {"atan arctan", importLibm<LibmKind::Atan>},
    {"sinh", importLibm<LibmKind::Sinh>},
    {"cosh", importLibm<LibmKind::Cosh>},
    {"asinh arcsinh", importLibm<LibmKind::Asinh>},
    {"acosh arccosh", importLibm<LibmKind::Acosh>},
    {"atanh arctanh", importLibm<LibmKind::Atanh>},
    {"erfc special_erfc", importLibm<LibmKind::Erfc>},
    {"lgamma special_gammaln", importLibm<LibmKind::Lgamma>},
    {"special_bessel_j0", importLibm<LibmKind::J0>},
    {"special_bessel_j1", importLibm<LibmKind::J1>},
    {"special_bessel_y0", importLibm<LibmKind::Y0>},
    {"special_bessel_y1", importLibm<LibmKind::Y1>},
    {"atan2 arctan2", importLibm<LibmKind::Atan2>},
    {"hypot", importLibm<LibmKind::Hypot>},
    {"copysign", importLibm<LibmKind::Copysign>},
    {"nextafter", importLibm<LibmKind::Nextafter>},

    {"special_erfcx", importUnary<scaledErfc>},
    {"erfinv special_erfinv", importUnary<inverseErf>},
    {"special_ndtr", importUnary<normalCdf, true>},
    {"special_ndtri", importUnary<normalQuantile>},
    {"special_log_ndtr", importUnary<logNormalCdf>},
    {"digamma special_digamma special_psi", importUnary<digamma>},
    {"polygamma special_polygamma", importPolygamma},
    {"special_zeta", importBinary<zeta>},
    {"mvlgamma special_multigammaln", importMultivariateGamma},

    {"i0 special_i0 special_modified_bessel_i0", importUnary<besselI<0>>},
    {"special_i1 special_modified_bessel_i1", importUnary<besselI<1>>},
    {"special_i0e", importUnary<scaledBesselI<0>>},
    {"special_i1e", importUnary<scaledBesselI<1>>},
    {"special_modified_bessel_k0", importUnary<besselK<0>>},
    {"special_modified_bessel_k1", importUnary<besselK<1>>},
    {"special_scaled_modified_bessel_k0", importUnary<scaledBesselK<0>>},
    {"special_scaled_modified_bessel_k1", importUnary<scaledBesselK<1>>},
    {"special_spherical_bessel_j0", importUnary<sphericalBessel>},

    {"special_chebyshev_polynomial_t", importBinary<chebyshev<1, 0, false>>},
    {"special_chebyshev_polynomial_u", importBinary<chebyshev<2, 0, false>>},
    {"special_chebyshev_polynomial_v", importBinary<chebyshev<2, -1, false>>},
    {"special_chebyshev_polynomial_w", importBinary<chebyshev<2, 1, false>>},
    {"special_shifted_chebyshev_polynomial_t",
     importBinary<chebyshev<1, 0, true>>},
    {"special_shifted_chebyshev_polynomial_u",
     importBinary<chebyshev<2, 0, true>>},
    {"special_shifted_chebyshev_polynomial_v",
     importBinary<chebyshev<2, -1, true>>},
    {"special_shifted_chebyshev_polynomial_w",
     importBinary<chebyshev<2, 1, true>>},
    {"special_hermite_polynomial_h", importBinary<hermite<2>>},
    {"special_hermite_polynomial_he", importBinary<hermite<1>>},
    {"special_laguerre_polynomial_l", importBinary<laguerre>},
    {"special_legendre_polynomial_p", importBinary<legendre>},

    {"igamma special_gammainc", importBinary<incompleteGamma<false>>},
    {"igammac special_gammaincc", importBinary<incompleteGamma<true>>},
    {"sinc special_sinc", importUnary<sinc>},
    {"special_entr", importUnary<entropy>},
    {"rad2deg", importUnary<toDegrees, true>},
    {"deg2rad", importUnary<toRadians, true>},
    {"angle", importUnary<angleOfReal, true>},
    {"xlogy special_xlogy", importBinary<timesLog<UnaryKind::Log>>},
    {"special_xlog1py", importBinary<timesLog<UnaryKind::Log1p>>},
    {"logaddexp", importBinary<logAddExp<0>, true>},
    {"logaddexp2", importBinary<logAddExp<2>, true>},
    {"ldexp", importBinary<timesPowerOfTwo, true>},
    {"logit special_logit", importLogit},
    {"signbit", importSignBit},
    {"frexp", importFrexp},
};

ArrayRef<Rule> specialRules() { return kRules; }

} // namespace raddle::frontend::pt2
