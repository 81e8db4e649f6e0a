// Discrete Fourier transforms of any length, fixed or dynamic. None is scaled.

#ifndef RADDLE_FRONTEND_COMMON_FOURIER_H
#define RADDLE_FRONTEND_COMMON_FOURIER_H

#include "frontend/common/Complex.h"

namespace raddle::frontend {

/// Cuts `dim` to `length`, or pads it with zeros.
Complex withLength(ModelBuilder &b, Complex x, int64_t dim, Size length);

Complex fourier(ModelBuilder &b, Complex x, int64_t dim, bool isInverse);

/// The first `length / 2 + 1` terms along `dim`, which determine the spectrum
/// of a real signal.
Complex firstHalf(ModelBuilder &b, Complex spectrum, int64_t dim);
/// The spectrum of `length` terms that starts with `half`.
Complex wholeSpectrum(ModelBuilder &b, Complex half, int64_t dim, Size length);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_FOURIER_H
