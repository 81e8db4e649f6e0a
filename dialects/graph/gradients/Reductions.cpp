// The gradients of reductions, running sums and matrix products.

#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/gradients/Rules.h"

namespace raddle::graph {

/// The product of the others, for each element. Zeros are counted apart, since
/// nothing can be divided by them.
static Value productOfOthers(Builder &b, Value x, ArrayRef<int64_t> dims) {
  Value isZero = b.compare(Predicate::Eq, x, b.splatLike(x, 0));
  Value factors = b.select(isZero, b.splatLike(x, 1), x);
  Value others = b.div(b.reduce(ReduceKind::Prod, factors, dims), factors);
  Value zeros = b.cast(isZero, elementTypeOf(x));
  Value hasNoOtherZero =
      b.compare(Predicate::Eq, b.reduce(ReduceKind::Sum, zeros, dims), zeros);
  return zeroUnless(b, hasNoOtherZero, others);
}

static void pullBack(ReduceOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  Value x = op.getInput();
  adjoints.add(x, [&] {
    if (op.getKind() == ReduceKind::Sum)
      return b.broadcast(gradient, shapeOf(x));
    Value g = b.widen(gradient);
    if (op.getKind() == ReduceKind::Prod)
      return b.mul(g, productOfOthers(b, b.widen(x), op.getDims()));
    Value wins = b.compare(Predicate::Eq, x, op);
    Value winners =
        b.reduce(ReduceKind::Sum, b.cast(wins, elementTypeOf(g)), op.getDims());
    return zeroUnless(b, wins, b.div(g, winners));
  });
}

static void pullBack(CumsumOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  adjoints.add(op.getInput(), [&] {
    return reverse(b, b.cumsum(reverse(b, gradient, -1), -1), -1);
  });
}

static Value transposeMatrices(Builder &b, Value tensor) {
  return b.swapDims(tensor, -1, -2);
}

static Value flattenRows(Builder &b, Value tensor) {
  ArrayRef<Size> shape = shapeOf(tensor);
  return b.reshape(tensor,
                   {product(b.getContext(), shape.drop_back()), shape.back()});
}

/// Whether the rows of `matrix` are the columns of what is in memory.
static bool isStoredTransposed(Value matrix) {
  while (isa_and_present<CastOp, SliceOp>(matrix.getDefiningOp()))
    matrix = matrix.getDefiningOp()->getOperand(0);
  auto transpose = matrix.getDefiningOp<TransposeOp>();
  return transpose &&
         transpose.getPermutation().back() + 1 != typeOf(matrix).getRank();
}

static void pullBack(MatmulOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  Value lhs = op.getLhs(), rhs = op.getRhs();
  adjoints.add(lhs,
               [&] { return b.matmul(gradient, transposeMatrices(b, rhs)); });
  adjoints.add(rhs, [&] {
    Value x = lhs, g = gradient;
    if (typeOf(rhs).getRank() == 2) {
      x = flattenRows(b, x);
      g = flattenRows(b, g);
    }
    // This transpose cancels the operand's, so a weight's gradient comes out of
    // the product as the weight lies.
    if (isStoredTransposed(rhs))
      return transposeMatrices(b, b.matmul(transposeMatrices(b, g), x));
    return b.matmul(transposeMatrices(b, x), g);
  });
}

static void pullBack(GroupedMatmulOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  Value lhs = op.getLhs(), rhs = op.getRhs(), ends = op.getEnds();
  adjoints.add(lhs, [&]() -> Value {
    return GroupedMatmulOp::create(b, gradient, transposeMatrices(b, rhs),
                                   ends);
  });
  auto outer = [&](Value left, Value right) -> Value {
    return GroupedOuterOp::create(b, transposeMatrices(b, left), right, ends);
  };
  adjoints.add(rhs, [&] {
    return isStoredTransposed(rhs) ? transposeMatrices(b, outer(gradient, lhs))
                                   : outer(lhs, gradient);
  });
}

static void pullBack(GroupedOuterOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  auto multiply = [&](Value rows, Value matrices) -> Value {
    return GroupedMatmulOp::create(b, rows, matrices, op.getEnds());
  };
  adjoints.add(op.getLhs(), [&] {
    return transposeMatrices(
        b, multiply(op.getRhs(), transposeMatrices(b, gradient)));
  });
  adjoints.add(op.getRhs(), [&] {
    return multiply(transposeMatrices(b, op.getLhs()), gradient);
  });
}

void attachReductionGradients(MLIRContext &context) {
  attachGradient<ReduceOp, pullBack>(context);
  attachGradient<CumsumOp, pullBack>(context);
  attachGradient<MatmulOp, pullBack>(context);
  attachGradient<GroupedMatmulOp, pullBack>(context);
  attachGradient<GroupedOuterOp, pullBack>(context);
}

} // namespace raddle::graph
