// Factorisations, solutions and matrix norms, all computed in f64.
//
// Eigenvectors and singular vectors are unique only up to their signs, and
// LAPACK's choice cannot be told from the matrix. So they are refused.

#include "frontend/common/Layers.h"
#include "frontend/common/LinearAlgebra.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;
using enum Predicate;

static Value operandAt(Node &node, ModelBuilder &b, size_t position) {
  return node.operand(node.argumentName(position), b.getF64Type());
}

static Value matrixAt(Node &node, ModelBuilder &b, size_t position) {
  Value x = operandAt(node, b, position);
  b.normalizeDim(-2, typeOf(x).getRank());
  return x;
}

/// Gives each result the type that PyTorch does.
template <Results (*import)(Node &, ModelBuilder &)>
static Results narrowed(Node &node, ModelBuilder &b) {
  Results results = import(node, b);
  results.truncate(std::min(results.size(), node.countResults()));
  for (auto [index, result] : llvm::enumerate(results))
    if (result && node.hasTensorResult(index))
      result = b.cast(result, node.resultType(index));
  return results;
}

static Value transposed(ModelBuilder &b, Value x, bool transposes = true) {
  return transposes ? b.swapDims(x, -2, -1) : x;
}
static Size rowsOf(Value x) { return extentOf(x, -2); }
static Size columnsOf(Value x) { return extentOf(x, -1); }
static Value identityFor(ModelBuilder &b, Value x) {
  return identityLike(b, x, rowsOf(x), rowsOf(x));
}
static Value triangleOf(ModelBuilder &b, Value x, int64_t diagonal,
                        bool isUpper) {
  return triangle(b, x, b.splatInteger(diagonal, b.getI64Type()), isUpper);
}
static Value over(ModelBuilder &b, ReduceKind kind, Value x, int64_t dim = -1) {
  return b.squeeze(b.reduce(kind, x, dim), dim);
}

/// LAPACK's `info`: 0, or the first place, from 1, at which `diagonal` does not
/// compare to zero as `good`. An operator that does not return it fails
/// instead.
static Value firstFailure(Node &node, ModelBuilder &b, Value diagonal,
                          Predicate good, StringRef problem) {
  Value isGood = b.compare(good, diagonal, b.splatLike(diagonal, 0));
  Value places = b.add(b.iota(shapeOf(diagonal), -1), 1);
  Value none = b.sizeValue(shapeOf(diagonal).back() + 1);
  Value first = over(b, ReduceKind::Min, b.select(isGood, none, places));
  if (node.flag("check_errors", !node.name().ends_with("_ex")))
    requireAll(b, isGood, "a matrix " + problem);
  return b.select(b.compare(Ge, first, none), b.splatLike(first, 0), first);
}

static Value checkRegular(Node &node, ModelBuilder &b,
                          const LuFactors &factors) {
  return firstFailure(node, b, diagonalOf(b, factors.packed), Ne,
                      "is singular");
}

static Results importInverse(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0);
  LuFactors factors = factorLu(b, x);
  return {solveLu(b, factors, identityFor(b, x)),
          checkRegular(node, b, factors)};
}

/// `X A = B` is `A' X' = B'`.
static Value solveOnSide(Node &node, ModelBuilder &b, const LuFactors &factors,
                         Value sides, bool transposes) {
  bool isRight = !node.flag("left", true);
  return transposed(
      b,
      solveLu(b, factors, transposed(b, sides, isRight), transposes != isRight),
      isRight);
}

static Results importSolve(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0), sides = operandAt(node, b, 1);
  bool areVectors =
      shapeOf(sides).size() == 1 || shapeOf(sides) == shapeOf(x).drop_back();
  LuFactors factors = factorLu(b, x);
  Value solved = solveOnSide(
      node, b, factors, areVectors ? b.unsqueeze(sides, -1) : sides, false);
  solved = areVectors ? b.squeeze(solved, -1) : solved;
  Value info = checkRegular(node, b, factors);
  if (node.countResults() == 4)
    return {solved, factors.packed, b.add(factors.pivots, 1), info};
  return {solved, info};
}

static Results importLuFactor(Node &node, ModelBuilder &b) {
  if (!node.flag("pivot", true))
    throw Unsupported("it does not pivot");
  LuFactors factors = factorLu(b, matrixAt(node, b, 0));
  return {factors.packed, b.add(factors.pivots, 1),
          checkRegular(node, b, factors)};
}

static LuFactors givenFactors(Node &node, ModelBuilder &b, size_t position) {
  Value packed = matrixAt(node, b, position);
  return {
      packed,
      b.add(node.operand(node.argumentName(position + 1), b.getI64Type()), -1)};
}

static Results importLuSolve(Node &node, ModelBuilder &b) {
  bool areSidesFirst = node.has("self");
  LuFactors factors = givenFactors(node, b, areSidesFirst ? 1 : 0);
  return solveOnSide(node, b, factors, matrixAt(node, b, areSidesFirst ? 0 : 2),
                     node.flag("adjoint"));
}

static Results unpack(ModelBuilder &b, const LuFactors &factors) {
  Value x = factors.packed;
  Size rows = rowsOf(x), count = extentOf(factors.pivots, -1);
  Value order = b.unsqueeze(rowOrderOf(b, factors.pivots, rows), -2);
  Value lower = triangleOf(b, b.slice(x, -1, b.size(0), count), -1, false);
  return {b.compare(Eq, b.iota({rows, rows}, 0), order),
          b.add(lower, identityLike(b, x, rows, count)),
          triangleOf(b, b.slice(x, -2, b.size(0), count), 0, true)};
}

static Results importLu(Node &node, ModelBuilder &b) {
  if (!node.flag("pivot", true))
    throw Unsupported("it does not pivot");
  return unpack(b, factorLu(b, matrixAt(node, b, 0)));
}

static Results importLuUnpack(Node &node, ModelBuilder &b) {
  Results parts = unpack(b, givenFactors(node, b, 0));
  Value nothing = b.splat(0.0, b.getF64Type(), b.size(0));
  if (!node.flag("unpack_pivots", true))
    parts[0] = nothing;
  if (!node.flag("unpack_data", true))
    parts[1] = parts[2] = nothing;
  return parts;
}

static Results importDeterminant(Node &node, ModelBuilder &b) {
  auto [swaps, diagonal] = determinantOf(b, matrixAt(node, b, 0));
  return b.mul(swaps, over(b, ReduceKind::Prod, diagonal));
}

template <bool hasSign>
static Results importLogDeterminant(Node &node, ModelBuilder &b) {
  auto [swaps, diagonal] = determinantOf(b, matrixAt(node, b, 0));
  Value direction = b.mul(swaps, over(b, ReduceKind::Prod, sign(b, diagonal)));
  Value size = over(b, ReduceKind::Sum,
                    b.unary(UnaryKind::Log, b.unary(UnaryKind::Abs, diagonal)));
  if (hasSign)
    return {direction, size};
  return b.add(size, b.unary(UnaryKind::Log, direction));
}

static Results importSolveTriangular(Node &node, ModelBuilder &b) {
  bool isRight = !node.flag("left", true);
  Value x = transposed(b, matrixAt(node, b, 0), isRight);
  Value sides = transposed(b, matrixAt(node, b, 1), isRight);
  return transposed(b,
                    solveTriangular(b, x, sides, node.flag("upper") != isRight,
                                    node.flag("unitriangular")),
                    isRight);
}

static Results importTriangularSolve(Node &node, ModelBuilder &b) {
  bool transposes = node.flag("transpose");
  Value sides = matrixAt(node, b, 0), x = matrixAt(node, b, 1);
  Value solved = solveTriangular(b, transposed(b, x, transposes), sides,
                                 node.flag("upper", true) != transposes,
                                 node.flag("unitriangular"));
  return {solved, b.broadcast(x, shapeOf(identityFor(b, solved)))};
}

static Results importCholesky(Node &node, ModelBuilder &b) {
  bool isUpper = node.flag("upper");
  Value lower = factorCholesky(b, transposed(b, matrixAt(node, b, 0), isUpper));
  return {transposed(b, lower, isUpper),
          firstFailure(node, b, diagonalOf(b, lower), Gt,
                       "is not positive definite")};
}

static Results importCholeskySolve(Node &node, ModelBuilder &b) {
  bool inverts = !node.has("input2");
  Value lower =
      transposed(b, matrixAt(node, b, inverts ? 0 : 1), node.flag("upper"));
  Value sides = inverts ? identityFor(b, lower) : matrixAt(node, b, 0);
  Value halfway = solveTriangular(b, lower, sides, false);
  return solveTriangular(b, transposed(b, lower), halfway, true);
}

static Results importReflectors(Node &node, ModelBuilder &b) {
  Reflectors reflectors = factorQr(b, matrixAt(node, b, 0));
  return {reflectors.packed, reflectors.scales};
}

static Results importQr(Node &node, ModelBuilder &b) {
  StringRef mode =
      node.text("mode", node.flag("some", true) ? "reduced" : "complete");
  Value x = matrixAt(node, b, 0);
  Reflectors reflectors = factorQr(b, x);
  Size count =
      mode == "complete" ? rowsOf(x) : shapeOf(reflectors.scales).back();
  Value q = mode == "r" ? b.splat(0.0, b.getF64Type(), b.size(0))
                        : applyReflectors(b, reflectors,
                                          identityLike(b, x, rowsOf(x), count));
  return {q, triangleOf(b, b.slice(reflectors.packed, -2, b.size(0), count), 0,
                        true)};
}

static Results importApplyReflectors(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0);
  Reflectors reflectors{x, operandAt(node, b, 1)};
  if (!node.has("input3"))
    return applyReflectors(b, reflectors,
                           identityLike(b, x, rowsOf(x), columnsOf(x)));
  bool isRight = !node.flag("left", true);
  return transposed(
      b,
      applyReflectors(b, reflectors,
                      transposed(b, matrixAt(node, b, 2), isRight),
                      node.flag("transpose") != isRight),
      isRight);
}

static Results importSingularValues(Node &node, ModelBuilder &b) {
  node.ignore({"driver", "full_matrices", "compute_uv", "some"});
  Value values = singularValues(b, matrixAt(node, b, 0));
  return node.countResults() == 1 ? Results(values) : Results{Value(), values};
}

static Value symmetricFrom(ModelBuilder &b, Value x, bool isUpper) {
  return b.add(triangleOf(b, x, 0, isUpper),
               transposed(b, triangleOf(b, x, isUpper ? 1 : -1, isUpper)));
}

/// Shifted until none is negative, they are the singular values.
static Results importEigenvalues(Node &node, ModelBuilder &b) {
  node.ignore({"compute_v"});
  Value x = symmetricFrom(b, matrixAt(node, b, 0),
                          node.text("UPLO", "L").equals_insensitive("U"));
  Value shift = b.unary(UnaryKind::Sqrt,
                        b.reduce(ReduceKind::Sum, b.mul(x, x), {-2, -1}));
  Value values = singularValues(b, b.add(x, b.mul(identityFor(b, x), shift)));
  return b.sub(clampedSlice(b, values, -1, {}, {}, -1), b.squeeze(shift, -1));
}

/// Whether each of the singular `values` of `x` counts as more than zero.
static Value areSignificant(Node &node, ModelBuilder &b, Value x,
                            Value values) {
  Type type = b.getF64Type();
  auto tolerance = [&](StringRef name, StringRef older) -> Value {
    Value given = node.optionalOperand(node.has(name) ? name : older, type);
    return given ? b.unsqueeze(given, -1) : Value();
  };
  Value absolute = tolerance("atol", "tol"),
        relative = tolerance("rtol", "rcond");
  Value zero = b.splat(0.0, type);
  if (!relative) {
    auto own =
        cast<FloatType>(elementTypeOf(node.tensor(node.firstArgument())));
    relative = b.mul(toTensor(b, maxOf(rowsOf(x), columnsOf(x)), type),
                     std::ldexp(2, -int(own.getFPMantissaWidth())));
    if (node.name() == "pinverse")
      relative = b.splat(1e-15, type);
    else if (absolute)
      relative = b.select(b.compare(Gt, absolute, zero), zero, relative);
  }
  Value least = b.mul(b.reduce(ReduceKind::Max, values, -1), relative);
  return b.compare(
      Gt, values, b.binary(BinaryKind::Max, least, absolute ? absolute : zero));
}

static Value perhapsSymmetric(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0);
  return node.flag("hermitian") ? symmetricFrom(b, x, false) : x;
}

static Results importRank(Node &node, ModelBuilder &b) {
  Value x = perhapsSymmetric(node, b);
  return over(
      b, ReduceKind::Sum,
      b.cast(areSignificant(node, b, x, singularValues(b, x)), b.getI64Type()));
}

static Results importPseudoinverse(Node &node, ModelBuilder &b) {
  Value x = perhapsSymmetric(node, b);
  bool isWide = provablyAtMost(rowsOf(x) + 1, columnsOf(x));
  if (typeOf(x).getNumElements().is(0)) {
    node.ignore({"atol", "rtol", "rcond"});
    return transposed(b, x);
  }
  auto [scaled, right] = orthogonalize(b, transposed(b, x, isWide));
  Value squares = over(b, ReduceKind::Sum, b.mul(scaled, scaled), -2);
  Value counts = areSignificant(node, b, x, b.unary(UnaryKind::Sqrt, squares));
  Value weights = b.select(counts, b.div(b.splatLike(squares, 1), squares),
                           b.splatLike(squares, 0));
  return transposed(
      b,
      b.matmul(b.mul(right, b.unsqueeze(weights, -2)), transposed(b, scaled)),
      isWide);
}

/// The order is "fro", "nuc", or a number.
static Value matrixNorm(Node &node, ModelBuilder &b, Value x, StringRef name,
                        double fallback) {
  bool isNamed = node.holds(name, Argument::Text);
  if (node.name() == "nuclear_norm" || (isNamed && node.text(name) == "nuc"))
    return over(b, ReduceKind::Sum, singularValues(b, x));
  double order = isNamed ? 0 : node.number(name, fallback);
  if (order == 0)
    return b.unary(UnaryKind::Sqrt,
                   detachZeros(b, over(b, ReduceKind::Sum,
                                       over(b, ReduceKind::Sum, b.mul(x, x)))));
  Value candidates = std::abs(order) == 2
                         ? singularValues(b, x)
                         : over(b, ReduceKind::Sum, b.unary(UnaryKind::Abs, x),
                                std::isinf(order) ? -1 : -2);
  Value extreme =
      over(b, order > 0 ? ReduceKind::Max : ReduceKind::Min, candidates);
  return order > 0 ? relu(b, extreme) : extreme;
}

Results importMatrixNorm(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0);
  int64_t rank = typeOf(x).getRank();
  SmallVector<int64_t> dims = node.integers("dim");
  if (dims.size() != 2)
    dims = {-2, -1};
  Shape kept(shapeOf(x));
  auto order = llvm::to_vector(llvm::seq(rank));
  for (int64_t dim : dims) {
    dim = b.normalizeDim(dim, rank);
    llvm::erase(order, dim);
    order.push_back(dim);
    kept[dim] = b.size(1);
  }
  Value norm = matrixNorm(node, b, b.transpose(x, order), "ord", 0);
  return b.cast(node.flag("keepdim") ? b.reshape(norm, kept) : norm,
                node.resultType());
}

static Results importCondition(Node &node, ModelBuilder &b) {
  Value x = matrixAt(node, b, 0);
  if (!node.holds("p", Argument::Text) && std::abs(node.number("p", 2)) == 2) {
    Value values = singularValues(b, x);
    Value most = over(b, ReduceKind::Max, values),
          least = over(b, ReduceKind::Min, values);
    return node.number("p", 2) > 0 ? b.div(most, least) : b.div(least, most);
  }
  Value norm = matrixNorm(node, b, x, "p", 2);
  Value inverse = solveLu(b, factorLu(b, x), identityFor(b, x));
  Value product = b.mul(norm, matrixNorm(node, b, inverse, "p", 2));
  return b.select(isNan(b, product), b.splatLike(product, INFINITY), product);
}

static Results importPower(Node &node, ModelBuilder &b) {
  int64_t power = node.integer("n");
  Value base = power < 0 ? importInverse(node, b).front() : node.tensor("self");
  Value result = identityFor(b, base);
  for (bool isFirst = true; power != 0; power /= 2) {
    if (power % 2 != 0)
      result = std::exchange(isFirst, false) ? base : b.matmul(result, base);
    base = b.matmul(base, base);
  }
  return result;
}

static Results importExponential(Node &node, ModelBuilder &b) {
  return matrixExponential(b, matrixAt(node, b, 0));
}

static Results importCheck(Node &node, ModelBuilder &b) {
  node.ignore({"is_matrix"});
  Value info = node.tensor("info");
  requireAll(b, b.compare(Eq, info, b.splatLike(info, 0)),
             node.text("api_name") + " could not factor a matrix");
  return {};
}

constexpr Rule kRules[] = {
    {"inverse linalg_inv linalg_inv_ex", narrowed<importInverse>},
    {"linalg_solve linalg_solve_ex _linalg_solve_ex", narrowed<importSolve>},
    {"linalg_lu_factor linalg_lu_factor_ex _lu_with_info",
     narrowed<importLuFactor>},
    {"lu_solve linalg_lu_solve", narrowed<importLuSolve>},
    {"linalg_lu", narrowed<importLu>},
    {"lu_unpack", narrowed<importLuUnpack>},
    {"det linalg_det _linalg_det", narrowed<importDeterminant>},
    {"slogdet linalg_slogdet _linalg_slogdet",
     narrowed<importLogDeterminant<true>>},
    {"logdet", narrowed<importLogDeterminant<false>>},
    {"linalg_solve_triangular", narrowed<importSolveTriangular>},
    {"triangular_solve", narrowed<importTriangularSolve>},
    {"cholesky linalg_cholesky linalg_cholesky_ex", narrowed<importCholesky>},
    {"cholesky_solve cholesky_inverse", narrowed<importCholeskySolve>},
    {"geqrf", narrowed<importReflectors>},
    {"qr linalg_qr", narrowed<importQr>},
    {"orgqr ormqr linalg_householder_product", narrowed<importApplyReflectors>},
    {"linalg_svdvals svd linalg_svd _linalg_svd",
     narrowed<importSingularValues>},
    {"linalg_eigvalsh linalg_eigh _linalg_eigh", narrowed<importEigenvalues>},
    {"linalg_matrix_rank", narrowed<importRank>},
    {"pinverse linalg_pinv", narrowed<importPseudoinverse>},
    {"linalg_matrix_norm nuclear_norm", importMatrixNorm},
    {"linalg_cond", narrowed<importCondition>},
    {"matrix_power linalg_matrix_power", narrowed<importPower>},
    {"matrix_exp linalg_matrix_exp", narrowed<importExponential>},
    {"_linalg_check_errors", importCheck},
};

ArrayRef<Rule> linearAlgebraRules() { return kRules; }

} // namespace raddle::frontend::pt2
