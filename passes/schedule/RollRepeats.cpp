// Finds repeated layers in the sequence of steps, and rolls them up.

#include "dialects/plan/Steps.h"
#include "passes/schedule/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_ROLLREPEATSPASS
#include "passes/schedule/Passes.h.inc"

namespace {
/// `count` consecutive runs of `period` steps.
struct Repetition {
  size_t period = 1;
  size_t count = 1;

  size_t length() const { return period * count; }
  /// A repeat is a step too.
  int64_t stepsSaved() const { return int64_t(length() - period) - 1; }
};

class StepSequence {
public:
  explicit StepSequence(ArrayRef<Operation *> steps)
      : steps(steps), nextOfKind(steps.size(), steps.size()) {
    using Description = std::tuple<OperationName, DictionaryAttr, Type>;
    DenseMap<Description, size_t> lastOfKind;
    for (auto [position, step] : llvm::enumerate(steps)) {
      auto types = llvm::to_vector(step->getOperandTypes());
      auto [last, isFirst] =
          lastOfKind.try_emplace({step->getName(), step->getAttrDictionary(),
                                  TupleType::get(step->getContext(), types)},
                                 position);
      auto start = dyn_cast<plan::StartOp>(step);
      joinsNext.push_back(start && start.getJoinsNext());
      kinds.push_back(isFirst ? position : kinds[last->second]);
      if (!isFirst)
        nextOfKind[std::exchange(last->second, position)] = position;
    }
  }

  /// The repetition from `first` on that saves the most steps. The steps before
  /// `first` may have been erased.
  Repetition bestAt(size_t first) const {
    // How often a layer may use the kernel that it is recognized by.
    constexpr int kMaxUsesInLayer = 32;
    Repetition best;
    size_t second = nextOfKind[first];
    for (int use = 0; use < kMaxUsesInLayer && second < steps.size();
         ++use, second = nextOfKind[second]) {
      size_t period = second - first;
      auto later = ArrayRef(kinds).drop_front(second);
      size_t matched =
          std::mismatch(later.begin(), later.end(), &kinds[first]).first -
          later.begin();
      Repetition found = {period, 1 + matched / period};
      if (found.stepsSaved() > std::max<int64_t>(best.stepsSaved(), 0) &&
          isBalanced(steps.slice(first, period)) &&
          !(first > 0 && joinsNext[first - 1]) && !joinsNext[second - 1])
        best = found;
    }
    return best;
  }

private:
  static bool isBalanced(ArrayRef<Operation *> body) {
    int underWay = 0;
    for (Operation *step : body)
      underWay += plan::collectivesStartedBy(step);
    return underWay == 0;
  }

  ArrayRef<Operation *> steps;
  /// Steps that differ only in their buffers are of one kind.
  std::vector<size_t> kinds;
  std::vector<size_t> nextOfKind;
  std::vector<bool> joinsNext;
};
} // namespace

/// Replaces `steps` by a repeat of the first `period` of them.
static void roll(ArrayRef<Operation *> steps, size_t period) {
  size_t count = steps.size() / period;
  OpBuilder builder(steps.back());
  auto repeat = plan::RepeatOp::create(builder, steps.front()->getLoc(), count,
                                       ValueRange());
  Block &body = repeat.getRegion().emplaceBlock();

  DenseMap<SmallVector<Value>, Value> arguments;
  SmallVector<Value> operands;
  for (auto [position, step] : llvm::enumerate(steps.take_front(period))) {
    step->moveBefore(&body, body.end());
    for (OpOperand &operand : step->getOpOperands()) {
      SmallVector<Value> buffers;
      for (size_t i = position; i < steps.size(); i += period)
        buffers.push_back(steps[i]->getOperand(operand.getOperandNumber()));
      if (llvm::all_equal(buffers))
        continue;
      Value &argument = arguments[buffers];
      if (!argument) {
        argument = body.addArgument(operand.get().getType(), step->getLoc());
        operands.append(buffers);
      }
      operand.set(argument);
    }
  }
  repeat->setOperands(operands);
  for (Operation *step : steps.drop_front(period))
    step->erase();
}

namespace {
struct RollRepeats : impl::RollRepeatsPassBase<RollRepeats> {
  void runOnOperation() override {
    SmallVector<Operation *> steps;
    for (Operation &op : getOperation().getOps()) {
      if (isa<plan::RepeatOp>(op))
        return markAllAnalysesPreserved();
      if (plan::isStep(&op))
        steps.push_back(&op);
    }

    StepSequence sequence(steps);
    for (size_t first = 0; first < steps.size();) {
      Repetition repetition = sequence.bestAt(first);
      if (repetition.count > 1)
        roll(ArrayRef(steps).slice(first, repetition.length()),
             repetition.period);
      first += repetition.length();
    }
  }
};
} // namespace
} // namespace raddle
