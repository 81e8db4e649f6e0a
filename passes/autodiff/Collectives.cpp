// The gradients of collectives, for a loss that is the sum of all the ranks'.

#include "dialects/graph/gradients/Rules.h"
#include "dialects/plan/Ops.h"
#include "passes/autodiff/Passes.h"

namespace raddle {
using namespace graph;
using plan::CollectiveKind, plan::CollectiveOp;

/// Another collective among the ranks of `op`.
static CollectiveOp exchange(graph::Builder &b, CollectiveOp op,
                             CollectiveKind kind, Value input,
                             ArrayRef<Size> shape, Value counts = {}) {
  auto type = graph::TensorType::get(shape, elementTypeOf(input));
  auto other =
      CollectiveOp::create(b, type, kind, input, counts, op.getAxis(),
                           /*isMax=*/false, /*lastOnly=*/false,
                           /*dim=*/IntegerAttr(), /*partExtent=*/Size());
  if (kind == CollectiveKind::AllGather ||
      kind == CollectiveKind::ReduceScatter) {
    other.setDimAttr(op.getDimAttr());
    other.setPartExtentAttr(op.getPartExtentAttr());
  }
  return other;
}

/// The rows that came go back, and those that never left get zeros.
static Value returnRows(graph::Builder &b, CollectiveOp op, Value gradient) {
  ArrayRef<Size> shape = shapeOf(op);
  Shape column(shape.size(), b.size(1));
  column.front() = shape.front();
  Value sent = b.reshape(op.getCounts(), column);
  Value received = exchange(b, op, op.getKind(), sent, column);
  Value returned = exchange(b, op, op.getKind(), gradient, shape,
                            b.reshape(received, shapeOf(op.getCounts())));
  return zeroUnless(b, b.compare(Predicate::Lt, b.iota(shape, 1), sent),
                    returned);
}

static CollectiveKind transposeOf(CollectiveKind kind) {
  using enum CollectiveKind;
  return kind == AllGather       ? ReduceScatter
         : kind == ReduceScatter ? AllGather
                                 : kind;
}

static void pullBack(CollectiveOp op, Value gradient, Adjoints &adjoints) {
  graph::Builder &b = adjoints.b;
  Value input = op.getInput();
  auto transposed = [&](Value tensor) -> Value {
    return exchange(b, op, transposeOf(op.getKind()), tensor, shapeOf(input));
  };
  adjoints.add(input, [&] {
    if (op.getCounts())
      return returnRows(b, op, gradient);
    Value term = transposed(gradient);
    if (!op.getIsMax())
      return term;
    // The ranks that hold the maximum share its gradient.
    Value maxima = op.getKind() == CollectiveKind::AllReduce ? op.getResult()
                                                             : transposed(op);
    Value wins = b.compare(Predicate::Eq, input, maxima);
    term = b.widen(term);
    Value winners = exchange(b, op, CollectiveKind::AllReduce,
                             b.cast(wins, elementTypeOf(term)), shapeOf(input));
    return zeroUnless(b, wins, b.div(term, winners));
  });
}

void registerCollectiveGradients(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, plan::PlanDialect *) {
    attachGradient<CollectiveOp, pullBack>(*context);
  });
}

} // namespace raddle
