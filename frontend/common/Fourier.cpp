// A transform of length n1 * n2 is one of length n1, a pointwise product and
// one of length n2. With short factors as matrix products, it needs no kernel
// of its own, and it has a gradient. Other lengths become a convolution of such
// a length (Bluestein, 1970).

#include "frontend/common/Fourier.h"

#include "frontend/common/Slicing.h"

#include <numbers>

namespace raddle::frontend {
using namespace graph;

constexpr int64_t kMostRadix = 64;
/// Two of the three factors for a dynamic length.
constexpr int64_t kFixedRadix = 32;
/// Up to here, one product costs less than Bluestein's three transforms.
constexpr int64_t kMostPrimeFactor = 512;

namespace {
class Transform {
public:
  Transform(ModelBuilder &b, Type type) : b(b), type(type) {}

  /// Along the last dimension, whose extent is the product of `factors`.
  Complex byFactors(Complex x, ArrayRef<Size> factors, double sign) {
    Size first = factors.front();
    if (factors.size() == 1)
      return byProduct(x, twiddles(first, first, first, sign));
    Size rest = product(b.getContext(), factors.drop_front());
    Shape flat(shapeOf(x.real)), grid(ArrayRef(flat).drop_back());
    grid.append({first, rest});
    auto swap = [&](Value part) { return b.swapDims(part, -2, -1); };
    x = x.map([&](Value part) { return swap(b.reshape(part, grid)); });
    x = multiply(b, byFactors(x, first, sign),
                 twiddles(rest, first, first * rest, sign));
    return byFactors(x.map(swap), factors.drop_front(), sign)
        .map([&](Value part) { return b.reshape(swap(part), flat); });
  }

  /// The product of `factors` is at least twice the length, less one.
  Complex byConvolution(Complex x, ArrayRef<Size> factors, double sign) {
    Size length = shapeOf(x.real).back();
    Size padded = product(b.getContext(), factors);
    auto chirpAt = [&](Value positions, double direction) {
      return roots(b.mul(positions, positions), length * 2, direction);
    };
    Complex chirp = chirpAt(b.iota(length), sign);
    Value zero = b.splat(0.0, type);
    Complex signal = multiply(b, x, chirp).map([&](Value part) {
      return b.pad(part, -1, b.size(0), padded - length, zero);
    });
    Value all = b.iota(padded);
    Value distance =
        b.binary(BinaryKind::Min, all, b.sub(b.sizeValue(padded), all));
    Value scale = b.cast(b.sizeValue(padded), type);
    Complex filter = chirpAt(distance, -sign).map([&](Value part) {
      return b.div(part, scale);
    });
    Complex spectrum = byFactors(signal, factors, -1);
    spectrum = multiply(b, spectrum, byFactors(filter, factors, -1));
    Complex convolved = byFactors(spectrum, factors, 1).map([&](Value part) {
      return b.slice(part, -1, b.size(0), length);
    });
    return multiply(b, convolved, chirp);
  }

private:
  /// One real product, in which the two parts lie side by side.
  Complex byProduct(Complex x, Complex matrix) {
    Value rows = x.real, columns = b.concat({matrix.real, matrix.imaginary}, 1);
    if (splatValue(x.imaginary) != 0) {
      rows = b.concat({x.real, x.imaginary}, -1);
      columns = b.concat(
          {columns, b.concat({b.mul(matrix.imaginary, -1), matrix.real}, 1)},
          0);
    }
    Value both = b.matmul(rows, columns);
    Size length = shapeOf(x.real).back();
    return {b.slice(both, -1, b.size(0), length),
            b.slice(both, -1, length, length)};
  }

  /// `exp(sign * 2 pi i * exponent / period)`
  Complex roots(Value exponents, Size period, double sign) {
    Type wide = b.getF64Type();
    Value whole = b.sizeValue(period);
    Value part = b.cast(b.binary(BinaryKind::Rem, exponents, whole), wide);
    Value angle =
        b.mul(b.div(part, b.cast(whole, wide)), sign * 2 * std::numbers::pi);
    return {b.cast(b.unary(UnaryKind::Cos, angle), type),
            b.cast(b.unary(UnaryKind::Sin, angle), type)};
  }

  Complex twiddles(Size rows, Size columns, Size period, double sign) {
    Value row = b.iota({rows, columns}, 0);
    return roots(b.mul(row, b.iota({rows, columns}, 1)), period, sign);
  }

  ModelBuilder &b;
  Type type;
};
} // namespace

/// As few factors as may be, and of like size. Empty if one would be too large.
static Shape factorsOf(ModelBuilder &b, int64_t length) {
  SmallVector<int64_t> primes;
  for (int64_t prime = 2; prime <= kMostPrimeFactor; ++prime)
    for (; length % prime == 0; length /= prime)
      primes.push_back(prime);
  if (length != 1)
    return {};
  for (size_t count = 1;; ++count) {
    SmallVector<int64_t> factors(count, 1);
    for (int64_t prime : llvm::reverse(primes))
      *llvm::min_element(factors) *= prime;
    if (count >= primes.size() ||
        *llvm::max_element(factors) <= std::max(kMostRadix, primes.back()))
      return constantShape(b.getContext(), factors);
  }
}

Complex fourier(ModelBuilder &b, Complex x, int64_t dim, bool isInverse) {
  Type type = elementTypeOf(x.real);
  x = x.map([&](Value part) { return b.moveDim(b.widen(part), dim, -1); });
  b.requireNonNegative(shapeOf(x.real).back() - 1,
                       "a Fourier transform needs at least one point");
  Size length = shapeOf(x.real).back(), least = length * 2 - 1;
  double sign = isInverse ? 1 : -1;
  Transform transform(b, elementTypeOf(x.real));
  if (!length.asConstant())
    x = transform.byConvolution(
        x,
        {b.size(kFixedRadix),
         b.resolve(ceilDiv(least, kFixedRadix * kFixedRadix)),
         b.size(kFixedRadix)},
        sign);
  else if (Shape factors = factorsOf(b, length.getValue()); !factors.empty())
    x = transform.byFactors(x, factors, sign);
  else
    x = transform.byConvolution(
        x, factorsOf(b, int64_t(llvm::PowerOf2Ceil(least.getValue()))), sign);
  return x.map(
      [&](Value part) { return b.cast(b.moveDim(part, -1, dim), type); });
}

Complex withLength(ModelBuilder &b, Complex x, int64_t dim, Size length) {
  dim = b.normalizeDim(dim, typeOf(x.real).getRank());
  Shape shape(shapeOf(x.real));
  Size missing = length - std::exchange(shape[dim], length);
  return x.map([&](Value part) {
    if (splatValue(part) == 0)
      return b.splat(0.0, elementTypeOf(part), shape);
    Value padded = b.pad(part, dim, b.size(0), b.resolve(maxOf(missing, 0)),
                         b.splat(0.0, elementTypeOf(part)));
    return b.slice(padded, dim, b.size(0), length);
  });
}

Complex firstHalf(ModelBuilder &b, Complex spectrum, int64_t dim) {
  Size length = extentOf(spectrum.real, dim);
  return spectrum.map([&](Value part) {
    return b.slice(part, dim, b.size(0), floorDiv(length, 2) + 1);
  });
}

Complex wholeSpectrum(ModelBuilder &b, Complex half, int64_t dim, Size length) {
  dim = b.normalizeDim(dim, typeOf(half.real).getRank());
  Size given = floorDiv(length, 2) + 1, mirrored = length - given;
  half = withLength(b, half, dim, given);
  Complex tail = conjugate(b, half).map(
      [&](Value part) { return b.slice(part, dim, mirrored, mirrored, -1); });
  return {b.concat({half.real, tail.real}, dim),
          b.concat({half.imaginary, tail.imaginary}, dim)};
}

} // namespace raddle::frontend
