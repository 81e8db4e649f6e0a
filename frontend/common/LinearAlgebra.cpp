// Each step of a factorisation updates the whole matrix under a mask, so that
// the shapes in its loop never change.

#include "frontend/common/LinearAlgebra.h"

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"

namespace raddle::frontend {
using namespace graph;
using enum Predicate;

static Size rowsOf(Value matrices) { return extentOf(matrices, -2); }
static Size columnsOf(Value matrices) { return extentOf(matrices, -1); }

static void checkMatrices(ModelBuilder &b, Value matrices) {
  if (shapeOf(matrices).size() < 2)
    throw BuildError("it needs matrices, but a shape is " +
                     formatShape(shapeOf(matrices)));
  if (b.isTraining())
    throw Unsupported("it factors a matrix, which is only for inference");
}

static Shape withMatrix(Value like, ArrayRef<Size> last) {
  Shape shape(shapeOf(like).drop_back(2));
  llvm::append_range(shape, last);
  return shape;
}

namespace {
/// Step `k` of a loop over a matrix. Rows and columns keep their two
/// dimensions.
struct Step {
  Value line(Value x, int64_t dim) const {
    return b.gather(x, b.unsqueeze(k, 0), dim, /*wraps=*/false);
  }
  Value row(Value x) const { return line(x, -2); }
  Value column(Value x) const { return line(x, -1); }
  /// How each element's index along `dim` compares to `k`.
  Value is(Predicate predicate, Value x, int64_t dim) const {
    return b.compare(predicate, b.iota(shapeOf(x), dim), k);
  }
  Value only(Predicate predicate, Value x, int64_t dim) const {
    return b.select(is(predicate, x, dim), x, b.splatLike(x, 0));
  }

  ModelBuilder &b;
  Value k;
};
} // namespace

static Value unlessZero(ModelBuilder &b, Value tested, Value result,
                        double otherwise) {
  Value isZero = b.compare(Eq, tested, b.splatLike(tested, 0));
  return b.select(isZero, b.splatLike(result, otherwise), result);
}

static Value sumOfSquares(ModelBuilder &b, Value x, int64_t dim) {
  return b.reduce(ReduceKind::Sum, b.mul(x, x), dim);
}

/// Gives two stacks of matrices one batch.
static void alignBatches(ModelBuilder &b, Value &first, Value &second) {
  Value batches[] = {b.splat(0.0, b.getI1Type(), withMatrix(first, {})),
                     b.splat(0.0, b.getI1Type(), withMatrix(second, {}))};
  b.broadcastTogether(batches);
  for (Value *matrices : {&first, &second}) {
    Shape shape(shapeOf(batches[0]));
    llvm::append_range(shape, shapeOf(*matrices).take_back(2));
    *matrices = b.broadcast(*matrices, shape);
  }
}

Value identityLike(ModelBuilder &b, Value like, Size rows, Size columns) {
  Shape shape = withMatrix(like, {rows, columns});
  Value row = b.iota(shape, -2);
  return b.cast(b.compare(Eq, row, b.iota(shape, -1)), elementTypeOf(like));
}

Value diagonalOf(ModelBuilder &b, Value matrices) {
  b.normalizeDim(-2, typeOf(matrices).getRank());
  Value along = b.iota(b.resolve(minOf(rowsOf(matrices), columnsOf(matrices))));
  return b.gather(matrices, {along, along}, -2, /*wraps=*/false);
}

/// Swaps row `k` of each matrix with its row `other`.
static Value swapRows(Step step, Value matrices, Value other) {
  ModelBuilder &b = step.b;
  Value rows = b.iota(shapeOf(matrices), -2);
  Value rest = b.select(b.compare(Eq, rows, other), step.k, rows);
  return gatherElements(b, matrices,
                        b.select(step.is(Eq, matrices, -2), other, rest), -2,
                        /*wraps=*/false);
}

LuFactors factorLu(ModelBuilder &b, Value matrices) {
  checkMatrices(b, matrices);
  Size steps = b.resolve(minOf(rowsOf(matrices), columnsOf(matrices)));
  Value none = b.splatInteger(0, b.getI64Type(), withMatrix(matrices, steps));
  if (steps.is(0))
    return {matrices, none};
  Values results = repeat(
      b, steps, {matrices, none}, [&](Value k, ValueRange state) -> Values {
        Step step{b, k};
        Value sizes = b.unary(UnaryKind::Abs, step.column(state[0]));
        sizes = b.select(step.is(Ge, sizes, -2), sizes, b.splatLike(sizes, -1));
        Value chosen = argExtreme(b, ReduceKind::Max, sizes, -2);
        Value x = swapRows(step, state[0], chosen);
        Value column = step.column(x), pivot = step.row(column);
        Value factors = b.div(column, unlessZero(b, pivot, pivot, 1));
        Value rest = b.sub(x, b.mul(factors, step.only(Gt, step.row(x), -1)));
        rest = b.select(step.is(Eq, x, -1), factors, rest);
        return {b.select(step.is(Gt, x, -2), rest, x),
                b.select(step.is(Eq, state[1], -1), b.squeeze(chosen, -1),
                         state[1])};
      });
  return {results[0], results[1]};
}

Value rowOrderOf(ModelBuilder &b, Value pivots, Size rows) {
  pivots = b.unsqueeze(pivots, -1);
  Value order = b.iota(withMatrix(pivots, {rows, b.size(1)}), -2);
  order = repeat(b, rowsOf(pivots), order, [&](Value k, ValueRange state) {
    Step step{b, k};
    return Values{swapRows(step, state[0], step.row(pivots))};
  })[0];
  return b.squeeze(order, -1);
}

Value solveTriangular(ModelBuilder &b, Value triangles, Value sides,
                      bool isUpper, bool hasUnitDiagonal) {
  checkMatrices(b, triangles);
  checkMatrices(b, sides);
  b.requireEqual(rowsOf(triangles), rowsOf(sides));
  alignBatches(b, triangles, sides);
  Size count = rowsOf(triangles);
  return repeat(b, count, sides, [&](Value i, ValueRange state) -> Values {
    Step step{b, isUpper ? b.sub(b.sizeValue(count - 1), i) : i};
    Value x = state[0], column = step.column(triangles), solved = step.row(x);
    if (!hasUnitDiagonal)
      solved = b.div(solved, step.row(column));
    Value rest = b.sub(x, b.mul(column, solved));
    x = b.select(step.is(isUpper ? Lt : Gt, x, -2), rest, x);
    return {b.select(step.is(Eq, x, -2), solved, x)};
  })[0];
}

Value solveLu(ModelBuilder &b, const LuFactors &factors, Value sides,
              bool transposes) {
  Value packed = factors.packed;
  Value order = rowOrderOf(b, factors.pivots, rowsOf(packed));
  auto permute = [&](Value x, Value rows) {
    rows = b.unsqueeze(rows, -1);
    alignBatches(b, x, rows);
    return gatherElements(b, x, b.broadcast(rows, shapeOf(x)), -2, false);
  };
  if (!transposes) {
    Value lower =
        solveTriangular(b, packed, permute(sides, order), false, true);
    return solveTriangular(b, packed, lower, true);
  }
  packed = b.swapDims(packed, -2, -1);
  Value upper = solveTriangular(b, packed, sides, false);
  upper = solveTriangular(b, packed, upper, true, true);
  return permute(upper, sort(b, order, -1, false).indices);
}

Determinant determinantOf(ModelBuilder &b, Value matrices) {
  LuFactors factors = factorLu(b, matrices);
  Value swaps =
      b.compare(Ne, factors.pivots, b.iota(shapeOf(factors.pivots), -1));
  Value signs = b.add(b.mul(b.cast(swaps, elementTypeOf(matrices)), -2), 1);
  return {b.squeeze(b.reduce(ReduceKind::Prod, signs, -1), -1),
          diagonalOf(b, factors.packed)};
}

Value factorCholesky(ModelBuilder &b, Value matrices) {
  checkMatrices(b, matrices);
  Value packed =
      repeat(b, rowsOf(matrices), matrices, [&](Value k, ValueRange state) {
        Step step{b, k};
        Value x = state[0], column = step.only(Ge, step.column(x), -2);
        column = b.div(column, b.unary(UnaryKind::Sqrt, step.row(column)));
        Value rest = b.sub(x, b.mul(column, b.swapDims(column, -2, -1)));
        x = b.select(step.is(Gt, x, -1), rest, x);
        return Values{b.select(step.is(Eq, x, -1), column, x)};
      })[0];
  return triangle(b, packed, b.splatInteger(0, b.getI64Type()), false);
}

/// The reflector of this step: zeros, a one, and what lies below the diagonal.
static Value reflectorIn(Step step, Value column) {
  return step.b.select(step.is(Eq, column, -2), step.b.splatLike(column, 1),
                       step.only(Gt, column, -2));
}

static Value reflect(ModelBuilder &b, Value x, Value reflector, Value scale) {
  Value along = b.reduce(ReduceKind::Sum, b.mul(reflector, x), -2);
  return b.sub(x, b.mul(reflector, b.mul(along, scale)));
}

Reflectors factorQr(ModelBuilder &b, Value matrices) {
  checkMatrices(b, matrices);
  Size steps = b.resolve(minOf(rowsOf(matrices), columnsOf(matrices)));
  Value none =
      b.splat(0.0, elementTypeOf(matrices), withMatrix(matrices, steps));
  Values results = repeat(
      b, steps, {matrices, none}, [&](Value k, ValueRange state) -> Values {
        Step step{b, k};
        Value x = state[0], column = step.column(x), head = step.row(column);
        Value tail = sumOfSquares(b, step.only(Gt, column, -2), -2);
        Value length = b.unary(UnaryKind::Sqrt, b.add(tail, b.mul(head, head)));
        Value isNegative = b.compare(Lt, head, b.splatLike(head, 0));
        Value top =
            b.select(isNegative, length, b.unary(UnaryKind::Neg, length));
        // A column with nothing below the diagonal is left as it is.
        Value scale = unlessZero(b, tail, b.div(b.sub(top, head), top), 0);
        Value below = unlessZero(b, tail, b.div(column, b.sub(head, top)), 0);
        x = reflect(b, x, reflectorIn(step, below), scale);
        x = b.select(step.is(Ge, x, -1), x, state[0]);
        Value isBelow = step.is(Gt, x, -2);
        return {b.select(b.binary(BinaryKind::And, isBelow, step.is(Eq, x, -1)),
                         below, x),
                b.select(step.is(Eq, state[1], -1), b.squeeze(scale, -1),
                         state[1])};
      });
  return {results[0], results[1]};
}

Value applyReflectors(ModelBuilder &b, const Reflectors &reflectors,
                      Value sides, bool transposes) {
  checkMatrices(b, reflectors.packed);
  Value scales = b.unsqueeze(reflectors.scales, -2);
  Size count = columnsOf(scales);
  return repeat(b, count, sides, [&](Value i, ValueRange state) -> Values {
    Step step{b, transposes ? i : b.sub(b.sizeValue(count - 1), i)};
    Value reflector = reflectorIn(step, step.column(reflectors.packed));
    return {reflect(b, state[0], reflector, step.column(scales))};
  })[0];
}

/// Makes each column in the first half orthogonal to its like in the second, as
/// their first `rows` rows say, and then seats the columns for the next round
/// of a tournament. Also gives the largest cosine that it found.
static Values rotatePairs(ModelBuilder &b, Value x, Size rows, Value floor) {
  Size half = floorDiv(columnsOf(x), 2);
  Value p = b.slice(x, -1, b.size(0), half), q = b.slice(x, -1, half, half);
  auto dot = [&](Value lhs, Value rhs) {
    return b.reduce(ReduceKind::Sum,
                    b.slice(b.mul(lhs, rhs), -2, b.size(0), rows), -2);
  };
  auto root = [&](Value value) { return b.unary(UnaryKind::Sqrt, value); };
  Value pp = dot(p, p), qq = dot(q, q), pq = dot(p, q);
  Value ratio = b.div(b.sub(qq, pp), b.mul(pq, 2));
  Value size = b.unary(UnaryKind::Abs, ratio), one = b.splatLike(ratio, 1);
  Value tangent = b.div(one, b.add(size, root(b.add(b.mul(size, size), one))));
  tangent = b.select(b.compare(Lt, ratio, b.splatLike(ratio, 0)),
                     b.unary(UnaryKind::Neg, tangent), tangent);
  tangent = unlessZero(b, pq, tangent, 0);
  Value cosine = b.div(one, root(b.add(b.mul(tangent, tangent), one)));
  Value sine = b.mul(cosine, tangent);
  Value cp = b.mul(cosine, p), cq = b.mul(cosine, q);
  x = b.concat({b.sub(cp, b.mul(sine, q)), b.add(cq, b.mul(sine, p))}, -1);

  // The first column stays. The rest of its half moves right, and the other
  // half left.
  Value seat = b.iota(half * 2), middle = b.sizeValue(half);
  Value from =
      b.select(b.compare(Lt, seat, middle), b.add(seat, -1), b.add(seat, 1));
  auto seatTakes = [&](Size place, Size source) {
    Value isThere = b.compare(Eq, seat, b.sizeValue(place));
    from = b.select(isThere, b.sizeValue(source), from);
  };
  seatTakes(half * 2 - 1, half - 1);
  seatTakes(b.size(1), half);
  seatTakes(b.size(0), b.size(0));
  Value lean =
      b.div(b.unary(UnaryKind::Abs, pq), b.add(root(b.mul(pp, qq)), floor));
  return {b.gather(x, from, -1, /*wraps=*/false),
          b.reduce(ReduceKind::Max, flatten(b, unlessZero(b, pq, lean, 0)), 0)};
}

Orthogonalized orthogonalize(ModelBuilder &b, Value matrices) {
  constexpr double kOrthogonalCosine = 1e-13;
  constexpr int64_t kMostSweeps = 60;
  checkMatrices(b, matrices);
  Size rows = rowsOf(matrices), columns = columnsOf(matrices);
  Type type = elementTypeOf(matrices);
  // The rotations are applied to an identity too, below the matrix.
  Value both =
      b.concat({matrices, identityLike(b, matrices, columns, columns)}, -2);
  Size even = ceilDiv(columns, 2) * 2;
  both = b.pad(both, -1, b.size(0), even - columns, b.splat(0.0, type));
  // Columns that are no more than rounding errors need not become orthogonal.
  Value floor = b.mul(
      b.reduce(ReduceKind::Sum, b.mul(matrices, matrices), {-2, -1}), 1e-18);
  Value none = b.splat(0.0, type, b.size(1));
  both = repeatWhile(
      b, {both, b.splatLike(none, 1), b.splatInteger(0, b.getI64Type())},
      [&](ValueRange state) {
        Value leans =
            b.compare(Gt, state[1], b.splatLike(state[1], kOrthogonalCosine));
        return b.binary(
            BinaryKind::And, leans,
            b.compare(Lt, state[2], b.splatLike(state[2], kMostSweeps)));
      },
      [&](ValueRange state) {
        Values swept = repeat(
            b, maxOf(even - 1, 0), {state[0], none}, [&](Value, ValueRange x) {
              Values next = rotatePairs(b, x[0], rows, floor);
              next[1] = b.binary(BinaryKind::Max, next[1], x[1]);
              return next;
            });
        swept.push_back(b.add(state[2], 1));
        return swept;
      })[0];
  return {b.slice(both, -2, b.size(0), rows), b.slice(both, -2, rows, columns)};
}

Value singularValues(ModelBuilder &b, Value matrices) {
  checkMatrices(b, matrices);
  Size count = b.resolve(minOf(rowsOf(matrices), columnsOf(matrices)));
  if (typeOf(matrices).getNumElements().is(0))
    return b.splat(0.0, elementTypeOf(matrices), withMatrix(matrices, count));
  if (count != columnsOf(matrices))
    matrices = b.swapDims(matrices, -2, -1);
  Value squares = sumOfSquares(b, orthogonalize(b, matrices).scaled, -2);
  Value lengths = b.unary(UnaryKind::Sqrt, b.squeeze(squares, -2));
  return b.slice(sort(b, lengths, -1, /*descending=*/true).values, -1,
                 b.size(0), count);
}

/// Taylor's series of the matrix halved until it is small, squared as often.
Value matrixExponential(ModelBuilder &b, Value matrices) {
  constexpr int kTerms = 16;
  checkMatrices(b, matrices);
  Value norm =
      b.reduce(ReduceKind::Sum, b.unary(UnaryKind::Abs, matrices), {-2, -1});
  Value halvings = b.unary(
      UnaryKind::Ceil, b.mul(b.unary(UnaryKind::Log, b.mul(norm, 2)), M_LOG2E));
  Value zero = b.splatLike(norm, 0);
  halvings = b.select(isInfinite(b, halvings), zero, relu(b, halvings));
  Value small = b.div(
      matrices, b.binary(BinaryKind::Pow, b.splatLike(norm, 2), halvings));
  Value identity =
      identityLike(b, matrices, rowsOf(matrices), rowsOf(matrices));
  Value sum = identity;
  for (int term = kTerms; term > 0; --term)
    sum = b.add(identity, b.mul(b.matmul(small, sum), 1.0 / term));
  return repeatWhile(
      b, {sum, halvings},
      [&](ValueRange state) {
        return anyOf(b, flatten(b, b.compare(Gt, state[1], zero)), 0);
      },
      [&](ValueRange state) -> Values {
        Value squared = b.matmul(state[0], state[0]);
        return {b.select(b.compare(Gt, state[1], zero), squared, state[0]),
                b.add(state[1], -1)};
      })[0];
}

} // namespace raddle::frontend
