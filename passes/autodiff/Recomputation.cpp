// Cuts every direct use of a forward value out of the backward part.

#include "passes/autodiff/Recomputation.h"

#include "mlir/IR/IRMapping.h"

namespace raddle {

void separateParts(plan::PauseOp pause, const DenseSet<Value> &saved) {
  Block &block = *pause->getBlock();
  DenseMap<Operation *, size_t> places;
  SmallVector<Value> kept;
  for (Value argument : block.getArguments())
    if (saved.contains(argument))
      kept.push_back(argument);
  for (Operation &op : llvm::make_range(block.begin(), pause->getIterator())) {
    places.try_emplace(&op, places.size());
    for (Value result : op.getResults())
      if (saved.contains(result))
        kept.push_back(result);
  }
  OpBuilder b(pause);
  auto carrier =
      plan::PauseOp::create(b, pause.getLoc(), TypeRange(kept), kept);
  pause.erase();
  IRMapping restored, copies;
  restored.map(kept, carrier.getRestored());

  auto redirect = [&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(
          copies.lookupOrDefault(restored.lookupOrDefault(operand.get())));
  };
  for (Operation &op :
       llvm::make_range(std::next(carrier->getIterator()), block.end())) {
    if (isa<plan::LayerOp>(op))
      copies.clear();
    llvm::SmallSetVector<Operation *, 8> missing;
    auto findMissing = [&](Operation *user) {
      for (Value operand : user->getOperands())
        if (places.contains(operand.getDefiningOp()) &&
            !saved.contains(operand) && !copies.contains(operand))
          missing.insert(operand.getDefiningOp());
    };
    findMissing(&op);
    for (size_t i = 0; i < missing.size(); ++i)
      findMissing(missing[i]);

    SmallVector<Operation *, 8> originals = missing.takeVector();
    llvm::sort(originals, [&](Operation *lhs, Operation *rhs) {
      return places.at(lhs) < places.at(rhs);
    });
    b.setInsertionPoint(&op);
    for (Operation *original : originals) {
      Operation *copy = b.clone(*original);
      redirect(copy);
      copies.map(original->getResults(), copy->getResults());
    }
    redirect(&op);
  }
}

} // namespace raddle
