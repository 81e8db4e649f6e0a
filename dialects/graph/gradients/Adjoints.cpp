// Applies each operation's gradient rule.

#include "dialects/graph/gradients/Adjoints.h"

#include "dialects/graph/TrainingOps.h"
#include "dialects/graph/gradients/Rules.h"

#include "dialects/graph/gradients/Interface.cpp.inc"

namespace raddle::graph {

void registerGradients(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, GraphDialect *) {
    attachCompositeGradients(*context);
    attachElementwiseGradients(*context);
    attachForeignGradients(*context);
    attachIndexingGradients(*context);
    attachReductionGradients(*context);
    attachViewGradients(*context);
  });
}

static bool stopsGradient(Operation *op) {
  using enum UnaryKind;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({Floor, Ceil, Round}, unary.getKind());
  return isa<DetachOp>(op);
}

void spreadActivity(Operation *op, DenseSet<Value> &active) {
  if (stopsGradient(op) || llvm::none_of(op->getOperands(), [&](Value operand) {
        return active.contains(operand);
      }))
    return;
  for (Value result : op->getResults())
    if (isa<FloatType>(elementTypeOf(result)))
      active.insert(result);
}

void Adjoints::add(Value tensor, function_ref<Value()> buildTerm) {
  if (!wants(tensor))
    return;
  Value term = convertGradient(b, buildTerm(), elementTypeOf(tensor));
  if (term.getType() != tensor.getType())
    throw BuildError("a tensor of shape " + formatShape(shapeOf(tensor)) +
                     " got a gradient of shape " + formatShape(shapeOf(term)));
  sums[ownerOf(tensor)].add(b, term);
}

void Adjoints::add(Value tensor, GradientSum::Slab term) {
  if (wants(tensor))
    sums[ownerOf(tensor)].add(term);
}

void Adjoints::add(Value tensor, GradientSum::Scattered term) {
  if (wants(tensor))
    sums[ownerOf(tensor)].add(std::move(term));
}

Value Adjoints::take(Value tensor) {
  auto entry = sums.find(ownerOf(tensor));
  if (entry == sums.end())
    return {};
  Value gradient = std::move(entry->second).finish(b, typeOf(tensor));
  sums.erase(entry);
  return gradient;
}

void Adjoints::pullBack(Operation *op) {
  auto hasGradient = [&](Value result) { return sums.contains(result); };
  if (llvm::none_of(op->getResults(), hasGradient))
    return;
  auto rule = dyn_cast<GradientOpInterface>(op);
  auto composite = dyn_cast<CompositeOpInterface>(op);
  if ((!rule && !composite) ||
      llvm::any_of(op->getResults().drop_front(), hasGradient))
    throw BuildError("it has no gradient rule; detach its result, or freeze "
                     "the weights that it depends on");
  Value gradient = take(op->getResult(0));
  if (rule)
    rule.pullBack(gradient, *this);
  else
    pullBackDecomposition(composite, gradient);
}

void Adjoints::pullBackDecomposition(CompositeOpInterface op, Value gradient) {
  // The gradient stands before the insertion point, so something does.
  Block::iterator previous = std::prev(b.getInsertionPoint());
  Value result = op.decompose(b);
  SmallVector<Operation *> parts;
  for (Operation &part :
       llvm::make_range(std::next(previous), b.getInsertionPoint())) {
    spreadActivity(&part, active);
    parts.push_back(&part);
  }
  add(result, [&] { return gradient; });
  for (Operation *part : llvm::reverse(parts))
    pullBack(part);
}

} // namespace raddle::graph
