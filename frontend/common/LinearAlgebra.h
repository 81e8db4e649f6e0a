// Factorisations of batches of small matrices, which are the last two
// dimensions.
//
// Each is a loop over columns, so none has a gradient. Compute them in f64.

#ifndef RADDLE_FRONTEND_COMMON_LINEARALGEBRA_H
#define RADDLE_FRONTEND_COMMON_LINEARALGEBRA_H

#include "frontend/common/ControlFlow.h"

namespace raddle::frontend {

/// A stack of `rows` x `columns` identities, for the batch of `like`.
Value identityLike(ModelBuilder &b, Value like, Size rows, Size columns);
Value diagonalOf(ModelBuilder &b, Value matrices);

struct LuFactors {
  /// L below the diagonal, with ones implied on it, and U from there up.
  Value packed;
  /// The row that step `k` swapped with row `k`, from 0.
  Value pivots;
};
/// With partial pivoting, as LAPACK's `getrf`.
LuFactors factorLu(ModelBuilder &b, Value matrices);
/// Which of the `rows` rows stands in each place after the swaps.
Value rowOrderOf(ModelBuilder &b, Value pivots, Size rows);
/// Solves `A X = sides`, or with `transposes` that of A's transpose.
Value solveLu(ModelBuilder &b, const LuFactors &factors, Value sides,
              bool transposes = false);
/// The determinant is `sign` times the product of `diagonal`.
struct Determinant {
  Value sign, diagonal;
};
Determinant determinantOf(ModelBuilder &b, Value matrices);

/// Solves `T X = sides`, and reads only one triangle of T.
Value solveTriangular(ModelBuilder &b, Value triangles, Value sides,
                      bool isUpper, bool hasUnitDiagonal = false);

/// The lower factor, from the lower triangle. Its diagonal is not positive from
/// the first minor on that is not positive definite.
Value factorCholesky(ModelBuilder &b, Value matrices);

struct Reflectors {
  /// R on and above the diagonal, and the reflectors below it.
  Value packed;
  Value scales;
};
/// By Householder reflections, as LAPACK's `geqrf`.
Reflectors factorQr(ModelBuilder &b, Value matrices);
/// `Q sides`, or with `transposes` Q's transpose times them.
Value applyReflectors(ModelBuilder &b, const Reflectors &reflectors,
                      Value sides, bool transposes = false);

/// `matrices * right` is `scaled`, whose columns are orthogonal. Their lengths
/// are the singular values, in no order and with zeros to spare.
struct Orthogonalized {
  Value scaled, right;
};
/// By one-sided Jacobi rotations.
Orthogonalized orthogonalize(ModelBuilder &b, Value matrices);
/// From the greatest.
Value singularValues(ModelBuilder &b, Value matrices);

Value matrixExponential(ModelBuilder &b, Value matrices);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_LINEARALGEBRA_H
