// Orders launches and collectives.

#include "passes/schedule/Footprint.h"
#include "passes/schedule/Passes.h"

#include <set>

namespace raddle {
#define GEN_PASS_DEF_ORDERSTEPSPASS
#include "passes/schedule/Passes.h.inc"

namespace {
/// Moves the steps of a block, one by one, to its end.
class StepOrder {
public:
  explicit StepOrder(Block &block) : end(block.getTerminator()) {
    for (Operation &op : block)
      if (isa<plan::LaunchOp, plan::CollectiveOp>(op))
        addStep(&op);
  }

  void apply() {
    for (Step &step : steps)
      if (!step.reads.empty())
        placeWithConsequences(step);
    for (Step &step : steps)
      placeWithConsequences(step);
  }

private:
  struct Step {
    Operation *op;
    /// The operands that other steps make.
    llvm::SmallSetVector<Value, 4> reads;
    bool isPlaced = false;
  };

  void addStep(Operation *op) {
    Step step = {op};
    for (Value operand : op->getOperands())
      if (positions.contains(operand.getDefiningOp()) &&
          step.reads.insert(operand))
        ++readersLeft[operand];
    positions[op] = steps.size();
    steps.push_back(std::move(step));
  }

  Step &producerOf(Value tensor) {
    return steps[positions.at(tensor.getDefiningOp())];
  }

  void placeWithConsequences(Step &step) {
    for (Value tensor : step.reads)
      place(producerOf(tensor));
    place(step);
    while (!candidates.empty()) {
      Step &candidate = steps[candidates.extract(candidates.begin()).value()];
      if (!candidate.isPlaced && isUrgent(candidate))
        place(candidate);
    }
  }

  void place(Step &step) {
    if (std::exchange(step.isPlaced, true))
      return;
    step.op->moveBefore(end);
    for (Value tensor : step.reads) {
      underWay.erase(tensor);
      if (--readersLeft[tensor] == 1)
        considerReadersOf(tensor);
    }
    for (Value tensor : step.op->getResults()) {
      if (isa<plan::CollectiveOp>(step.op))
        underWay.insert(tensor);
      considerReadersOf(tensor);
    }
  }

  void considerReadersOf(Value tensor) {
    for (Operation *user : tensor.getUsers())
      if (user != end)
        candidates.insert(positions.at(user));
  }

  /// Whether `step` can run now without waiting, and is better not put off.
  bool isUrgent(const Step &step) {
    int64_t growthBytes = 0;
    for (Value tensor : step.reads) {
      if (!producerOf(tensor).isPlaced || underWay.contains(tensor))
        return false;
      if (readersLeft[tensor] == 1)
        growthBytes -= arenaBytes(tensor);
    }
    for (Value tensor : step.op->getResults())
      growthBytes += arenaBytes(tensor);
    return isa<plan::CollectiveOp>(step.op) || growthBytes <= 0;
  }

  int64_t arenaBytes(Value tensor) {
    return outputs.contains(tensor) ? 0 : schedule::exampleBytes(tensor);
  }

  Operation *end;
  DenseSet<Value> outputs{end->operand_begin(), end->operand_end()};
  std::vector<Step> steps;
  DenseMap<Operation *, size_t> positions;
  DenseMap<Value, int64_t> readersLeft;
  /// Results of collectives that no step has read yet.
  DenseSet<Value> underWay;
  /// The positions of the steps that may have become urgent.
  std::set<size_t> candidates;
};

struct OrderSteps : impl::OrderStepsPassBase<OrderSteps> {
  void runOnOperation() override {
    for (Block &block : getOperation())
      StepOrder(block).apply();
  }
};
} // namespace
} // namespace raddle
