// Orders launches, collectives and transfers.

#include "dialects/graph/ControlOps.h"
#include "dialects/plan/Routines.h"
#include "passes/schedule/Footprint.h"
#include "passes/schedule/Passes.h"

#include "llvm/Support/SaveAndRestore.h"

#include <set>

namespace raddle {
#define GEN_PASS_DEF_ORDERSTEPSPASS
#include "passes/schedule/Passes.h.inc"

/// A bucket is large enough to hide a link's latency, yet there are enough of
/// them that most of the traffic overlaps with other work.
constexpr int64_t kMostBucketBytes = 32 << 20;
constexpr int64_t kFewestBuckets = 8;

static bool isTransfer(Operation *op) {
  return isa<plan::SendOp, plan::ReceiveOp>(op);
}

/// Whether all that follows from `op` is a write, after at most `launches`.
static bool endsInWrites(Operation *op, int launches) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    if (isa<plan::LaunchOp>(user))
      return launches > 0 && endsInWrites(user, launches - 1);
    return isa<plan::WriteOp>(user) ||
           (isa<plan::CollectiveOp>(user) && endsInWrites(user, launches));
  });
}

namespace {
/// Moves the steps of one part of a function, one by one, to its end.
class StepOrder {
public:
  StepOrder(ArrayRef<Operation *> ops, Operation *end) : end(end) {
    for (Operation *op : ops)
      addStep(op);
    formBuckets(Timing::Ahead, aheadBuckets);
    formBuckets(Timing::Behind, behindBuckets);
  }

  void apply() {
    for (Step &step : steps) {
      if (step.timing == Timing::InTurn)
        placeWithConsequences(step);
      else if (step.timing == Timing::Behind &&
               &step == behindBuckets[step.bucket].back())
        startBehind(step.bucket);
    }
    for (Step &step : steps)
      placeWithConsequences(step);
  }

private:
  enum class Timing : uint8_t {
    InTurn,     ///< In the model's order, or sooner if it is urgent.
    WhenNeeded, ///< No other step's work leads to it.
    Ahead,      ///< A collective of weights, started one bucket early.
    Behind,     ///< A collective, such as a gradient's, that nothing waits for.
    Trailing,   ///< It follows one of those, and runs one bucket later.
  };

  struct Step {
    Operation *op;
    /// The operands that other steps make.
    llvm::SmallSetVector<Value, 4> reads;
    Timing timing = Timing::InTurn;
    /// It follows from weights and variables alone.
    bool isOnWeights = true;
    size_t bucket = 0;
    bool isPlaced = false;
  };
  using Bucket = SmallVector<Step *>;

  void addStep(Operation *op) {
    Step step = {op};
    bool isTrailing = false;
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!positions.contains(source)) {
        step.isOnWeights &=
            isa_and_present<plan::WeightOp, plan::ReadOp>(source);
        continue;
      }
      if (step.reads.insert(operand))
        ++readersLeft[operand];
      step.isOnWeights &= producerOf(operand).isOnWeights;
      isTrailing |= producerOf(operand).timing >= Timing::Behind;
    }
    step.isOnWeights &= !isTransfer(op);
    bool isCollective = isa<plan::CollectiveOp>(op);
    if (isTrailing)
      step.timing = Timing::Trailing;
    else if (isCollective && endsInWrites(op, /*launches=*/1))
      step.timing = Timing::Behind;
    else if (isCollective && step.isOnWeights)
      step.timing = Timing::Ahead;
    else if (step.isOnWeights || (step.reads.empty() && !isTransfer(op)))
      step.timing = Timing::WhenNeeded;
    positions[op] = steps.size();
    steps.push_back(std::move(step));
  }

  Step &producerOf(Value tensor) {
    return steps[positions.at(tensor.getDefiningOp())];
  }

  /// The position of the first step in turn that `step` leads to.
  size_t firstNeed(const Step &step) {
    size_t first = steps.size();
    for (Operation *user : step.op->getUsers())
      if (auto found = positions.find(user); found != positions.end())
        first = std::min(first, steps[found->second].isOnWeights
                                    ? firstNeed(steps[found->second])
                                    : found->second);
    return first;
  }

  void formBuckets(Timing timing, std::vector<Bucket> &buckets) {
    auto bytesOf = [](Step *step) {
      return std::max(schedule::exampleBytes(step->op->getOperand(0)),
                      schedule::exampleBytes(step->op->getResult(0)));
    };
    Bucket members;
    int64_t totalBytes = 0;
    for (Step &step : steps)
      if (step.timing == timing)
        totalBytes += bytesOf(members.emplace_back(&step));
    if (timing == Timing::Ahead)
      std::ranges::stable_sort(members, {},
                               [&](Step *step) { return firstNeed(*step); });

    int64_t roomBytes = 0;
    for (Step *step : members) {
      if (roomBytes <= 0) {
        buckets.emplace_back();
        roomBytes = std::clamp<int64_t>(totalBytes / kFewestBuckets, 1,
                                        kMostBucketBytes);
      }
      roomBytes -= bytesOf(step);
      step->bucket = buckets.size() - 1;
      buckets.back().push_back(step);
    }
  }

  /// The collectives of a bucket start side by side.
  void start(const Bucket &bucket) {
    for (Step *step : bucket)
      placeProducers(*step);
    for (Step *step : bucket)
      place(*step);
  }

  void startBehind(size_t bucket) {
    for (Step *step : std::exchange(trailing, {}))
      place(*step);
    start(behindBuckets[bucket]);
  }

  void placeProducers(Step &step) {
    for (Value tensor : step.reads) {
      Step &producer = producerOf(tensor);
      if (producer.timing == Timing::Ahead && !isStartingAhead)
        startAhead(producer.bucket + 1);
      place(producer);
    }
  }

  void startAhead(size_t lastBucket) {
    llvm::SaveAndRestore starting(isStartingAhead, true);
    while (nextAhead <= lastBucket && nextAhead < aheadBuckets.size())
      start(aheadBuckets[nextAhead++]);
  }

  void placeWithConsequences(Step &step) {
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
    placeProducers(step);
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
    for (Operation *user : tensor.getUsers()) {
      auto found = positions.find(user);
      if (found == positions.end())
        continue;
      Step &reader = steps[found->second];
      if (reader.timing == Timing::InTurn && !isTransfer(user))
        candidates.insert(found->second);
      else if (reader.timing == Timing::Trailing &&
               producerOf(tensor).timing >= Timing::Behind)
        trailing.push_back(&reader);
    }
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

  /// What lies in an output or a variable takes none of the arena.
  static int64_t arenaBytes(Value tensor) {
    bool lasts = llvm::any_of(tensor.getUsers(), [&](Operation *user) {
      return isa<func::ReturnOp, plan::WriteOp>(user);
    });
    return lasts ? 0 : schedule::exampleBytes(tensor);
  }

  Operation *end;
  std::vector<Step> steps;
  DenseMap<Operation *, size_t> positions;
  DenseMap<Value, int64_t> readersLeft;
  /// Results of collectives that no step has read yet.
  DenseSet<Value> underWay;
  /// The positions of the steps that may have become urgent.
  std::set<size_t> candidates;
  std::vector<Bucket> aheadBuckets, behindBuckets;
  size_t nextAhead = 0;
  bool isStartingAhead = false;
  /// What follows from the last bucket that was started behind.
  Bucket trailing;
};

struct OrderSteps : impl::OrderStepsPassBase<OrderSteps> {
  void runOnOperation() override {
    for (Block &block : getOperation()) {
      SmallVector<Operation *> steps, writes;
      for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
        if (isa<plan::LaunchOp, plan::CollectiveOp, graph::IfOp, graph::LoopOp>(
                op) ||
            isTransfer(op))
          steps.push_back(op);
        else if (isa<plan::WriteOp>(op))
          writes.push_back(op);
        if (!isa<plan::PauseOp, graph::BindOp, func::ReturnOp>(op))
          continue;
        StepOrder(std::exchange(steps, {}), op).apply();
        for (Operation *write : std::exchange(writes, {}))
          write->moveBefore(op);
      }
    }
  }
};
} // namespace
} // namespace raddle
