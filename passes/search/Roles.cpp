// Tells a model's real work from its weights and from what is cheap to derive.

#include "passes/search/Roles.h"

namespace raddle {

bool isContraction(Operation *op) {
  auto factored = dyn_cast<graph::FactoredOpInterface>(op);
  if (!factored || op->getNumOperands() < 2 || op->hasTrait<graph::Pointwise>())
    return false;
  graph::Signature signature = factored.getSignature();
  auto isSharedAndLost = [&](unsigned factor) {
    auto has = [&](const graph::Signature::Dims &dims) {
      return llvm::any_of(
          dims, [&](auto &dim) { return llvm::is_contained(dim, factor); });
    };
    graph::Factor info = signature.factors[factor];
    return !info.extent.is(1) && !has(signature.result) &&
           (info.kind == graph::FactorKind::Summed ||
            llvm::count_if(signature.operands, has) > 1);
  };
  return signature.flopsPerPoint > 0 &&
         llvm::any_of(llvm::seq<unsigned>(signature.factors.size()),
                      isSharedAndLost);
}

static bool isWeightMatrix(Operation *op) {
  if (!isa<graph::WeightOp, graph::ConstantOp>(op))
    return false;
  graph::TensorType type = graph::typeOf(op->getResult(0));
  // Booleans and indices are a model's masks and positions.
  Type element = type.getElementType();
  return !element.isInteger(1) && !element.isInteger(64) &&
         llvm::count_if(type.getShape(), [](Size s) { return !s.is(1); }) > 1;
}

static bool keepsElementCount(Operation *op) {
  return op->hasTrait<graph::Pointwise>() ||
         isa<graph::ConcatOp, dist::ReshardOp>(op) ||
         (op->hasTrait<graph::View>() && !isa<graph::BroadcastOp>(op));
}

Role Roles::classify(Operation *op, bool readsInput) const {
  if (isWeightMatrix(op))
    return Role::Stored;
  Role highest = Role::Cheap;
  for (Value operand : op->getOperands())
    highest = std::max(highest, of(operand));
  if (highest == Role::Cheap && !isContraction(op))
    return Role::Cheap;
  if (highest == Role::Stored && !readsInput && keepsElementCount(op))
    return Role::Stored;
  return Role::Computed;
}

/// With nothing heavier to do, the work is what the inputs and the weights lead
/// to, or without weights the inputs alone.
void Roles::promoteLightWork(func::FuncOp function) {
  DenseSet<Value> fromWeights;
  SmallVector<Value> ofInputs, ofBoth;
  for (Operation &op : function.getOps()) {
    if (!dist::LayoutRules::appliesTo(&op))
      continue;
    Value result = op.getResult(0);
    if (isa<graph::WeightOp>(op) ||
        llvm::any_of(op.getOperands(),
                     [&](Value v) { return fromWeights.contains(v); }))
      fromWeights.insert(result);
    if (followsFromInputs(result))
      (fromWeights.contains(result) ? ofBoth : ofInputs).push_back(result);
  }
  for (Value tensor : ofBoth.empty() ? ofInputs : ofBoth)
    roles[tensor] = Role::Computed;
}

Roles::Roles(func::FuncOp function)
    : fromInputs(llvm::from_range, function.getArguments()) {
  bool hasWork = false;
  for (Operation &op : function.getOps()) {
    bool readsInput = llvm::any_of(
        op.getOperands(), [&](Value v) { return followsFromInputs(v); });
    if (readsInput)
      fromInputs.insert_range(op.getResults());
    // Every rank runs the whole of a branch or a loop, so its results are as
    // the inputs are.
    if (!dist::LayoutRules::appliesTo(&op))
      continue;
    Role role = classify(&op, readsInput);
    roles[op.getResult(0)] = role;
    hasWork |= role == Role::Computed;
  }
  if (!hasWork)
    promoteLightWork(function);
}

} // namespace raddle
