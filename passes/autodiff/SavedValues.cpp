// Chooses which forward values are kept for the backward part.

#include "dialects/graph/TrainingOps.h"
#include "passes/autodiff/Activity.h"
#include "passes/autodiff/Recomputation.h"

#include <limits>

namespace raddle {
using namespace graph;

/// Bounds the chain of operations that is fused into a backward kernel.
constexpr int kMostFusedOps = 8;
/// A function of a tensor and its rows' statistics is not worth storing too.
constexpr double kStatisticsAllowance = 1.25;

/// Whether `op` only moves or pads the elements of one tensor.
static bool rearranges(Operation *op) {
  return op->hasTrait<View>() ||
         (isa<ConcatOp>(op) && llvm::count_if(op->getOperands(), [](Value v) {
                                 return !splatValue(v);
                               }) <= 1);
}

static bool isAllGather(Operation *op) {
  auto collective = dyn_cast<plan::CollectiveOp>(op);
  return collective && collective.getKind() == plan::CollectiveKind::AllGather;
}

/// Whether the operand of `op` is as good to keep as its result.
static bool isCopy(Operation *op) { return rearranges(op) || isAllGather(op); }

/// Whether `op` disappears into the kernels that read it.
static bool isFusible(Operation *op) {
  return op->hasTrait<Pointwise>() || isa<NormOp>(op);
}

/// Whether the work of `op` is proportional to its tensors.
static bool isCheap(Operation *op) {
  return isFusible(op) || op->hasTrait<View>() ||
         isa<ConcatOp, CumsumOp, GatherOp, ReduceOp, RotaryOp, ScatterOp,
             SoftmaxOp>(op);
}

/// Whether the user, or one behind views, reads the operand from memory.
static bool readsMemory(OpOperand &use) {
  Operation *user = use.getOwner();
  if (rearranges(user))
    return llvm::any_of(user->getUses(), readsMemory);
  if (auto attention = dyn_cast<AttentionGradientOp>(user))
    return use.getOperandNumber() <
           attention.getBiasMutable().getOperandNumber();
  return !isCheap(user);
}

namespace {
/// The most that a value depends on.
enum class Origin : uint8_t {
  Variables,  ///< And constants.
  Inputs,     ///< Cheaply, and with no gradient: masks and positions.
  Activation, ///< Anything else.
};

class Chooser {
public:
  Chooser(plan::PauseOp pause, Recompute policy,
          const DenseSet<Attribute> &written);
  DenseSet<Value> choose() &&;

private:
  void findOrigins(const DenseSet<Attribute> &written);
  void findLayers();
  void pin(Value tensor);
  Origin originOf(Value tensor) const {
    return origins.lookup_or(tensor.getDefiningOp(), Origin::Inputs);
  }
  bool isBackward(OpOperand &use) const {
    return !origins.contains(use.getOwner());
  }
  double bytesOf(Value tensor) const;
  bool isStoredAnyway(Value tensor) const;
  double costToFuse(Value tensor, int depth) const;
  bool isWorthRecomputing(Value tensor, bool inMemory) const;
  void require(Value tensor, bool inMemory);

  func::FuncOp function;
  llvm::iterator_range<Block::iterator> forward;
  Recompute policy;
  DenseMap<Operation *, Origin> origins;
  DenseSet<Operation *> inLayers;
  /// Values that are saved if they are needed at all.
  DenseSet<Value> pinned;
  DenseSet<Value> saved, recomputed;
};
} // namespace

Chooser::Chooser(plan::PauseOp pause, Recompute policy,
                 const DenseSet<Attribute> &written)
    : function(pause->getParentOfType<func::FuncOp>()),
      forward(function.front().begin(), pause->getIterator()), policy(policy) {
  findOrigins(written);
  findLayers();
}

void Chooser::findOrigins(const DenseSet<Attribute> &written) {
  DenseSet<Value> active = findActiveValues(function);
  for (Operation &op : forward) {
    Origin origin = Origin::Variables;
    for (Value operand : op.getOperands())
      origin = std::max(origin, originOf(operand));
    auto read = dyn_cast<plan::ReadOp>(op);
    if (read ? written.contains(read.getVariableAttr()) : !isPure(&op)) {
      origin = Origin::Activation;
      pinned.insert_range(op.getResults());
    } else if (origin == Origin::Inputs &&
               (!isCheap(&op) || active.contains(op.getResult(0)))) {
      origin = Origin::Activation;
    }
    origins[&op] = origin;
  }
}

void Chooser::findLayers() {
  DenseMap<Operation *, size_t> marksBefore;
  size_t marks = 0;
  for (Operation &op : forward) {
    marks += isa<plan::LayerOp>(op);
    marksBefore[&op] = marks;
    for (Value operand : op.getOperands())
      if (marksBefore.lookup(operand.getDefiningOp()) != marks)
        pin(operand);
  }
  // A pipeline is cut between layers, which may leave one without its mark.
  bool startsInLayer = llvm::any_of(forward, llvm::IsaPred<plan::ReceiveOp>);
  bool endsInLayer = llvm::none_of(forward, llvm::IsaPred<plan::LossOp>);
  for (auto [op, count] : marksBefore)
    if ((count > 0 || startsInLayer) && (count < marks || endsInLayer))
      inLayers.insert(op);
}

void Chooser::pin(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (originOf(tensor) != Origin::Activation)
    return;
  if (!isCopy(op)) {
    pinned.insert(tensor);
    return;
  }
  for (Value operand : op->getOperands())
    pin(operand);
}

double Chooser::bytesOf(Value tensor) const {
  graph::TensorType type = typeOf(tensor);
  return static_cast<double>(type.getElementBytes()) *
         static_cast<double>(evaluateExample(type.getNumElements(), function));
}

/// Whether the forward part puts `tensor` in memory even if it is not saved.
bool Chooser::isStoredAnyway(Value tensor) const {
  Operation *onlyUser = nullptr;
  for (OpOperand &use : tensor.getUses()) {
    if (isBackward(use))
      continue;
    if (readsMemory(use) || (onlyUser && onlyUser != use.getOwner()))
      return true;
    onlyUser = use.getOwner();
  }
  return onlyUser && rearranges(onlyUser) &&
         isStoredAnyway(onlyUser->getResult(0));
}

/// The bytes that must yet be saved to compute `tensor` within its readers.
/// Those that would not be stored otherwise count twice.
double Chooser::costToFuse(Value tensor, int depth) const {
  Operation *op = tensor.getDefiningOp();
  if (pinned.contains(tensor) ||
      (!rearranges(op) && (!isFusible(op) || depth++ == kMostFusedOps)))
    return std::numeric_limits<double>::infinity();
  double total = 0;
  for (Value operand :
       llvm::SmallSetVector<Value, 4>(llvm::from_range, op->getOperands())) {
    if (originOf(operand) != Origin::Activation || saved.contains(operand))
      continue;
    double cost = costToFuse(operand, depth);
    if (!recomputed.contains(operand) && !rearranges(operand.getDefiningOp()))
      cost =
          std::min(cost, bytesOf(operand) * (isStoredAnyway(operand) ? 1 : 2));
    total += cost;
  }
  return total;
}

bool Chooser::isWorthRecomputing(Value tensor, bool inMemory) const {
  Operation *op = tensor.getDefiningOp();
  if (pinned.contains(tensor))
    return false;
  if (policy == Recompute::Full && inLayers.contains(op))
    return true;
  if (policy == Recompute::Selective)
    return isCheap(op);
  return !inMemory &&
         costToFuse(tensor, 0) <= kStatisticsAllowance * bytesOf(tensor);
}

void Chooser::require(Value tensor, bool inMemory) {
  Origin origin = originOf(tensor);
  if (origin == Origin::Variables || saved.contains(tensor) ||
      recomputed.contains(tensor))
    return;
  // An argument costs nothing to save. Coming from the pause, it keeps the
  // masks that are made again from being merged with the first ones, and so
  // kept.
  Operation *op = tensor.getDefiningOp();
  if (!op || (origin == Origin::Activation && !isCopy(op) &&
              !isWorthRecomputing(tensor, inMemory))) {
    saved.insert(tensor);
    return;
  }
  recomputed.insert(tensor);
  for (Value operand : op->getOperands())
    require(operand, isAllGather(op) || (rearranges(op) && inMemory));
}

DenseSet<Value> Chooser::choose() && {
  for (BlockArgument argument : function.getArguments())
    for (OpOperand &use : argument.getUses())
      if (isBackward(use))
        saved.insert(argument);
  // What must be in memory comes first, since the rest may follow from it.
  for (bool inMemory : {true, false})
    for (Operation &op : forward)
      for (OpOperand &use : op.getUses())
        if (isBackward(use) && readsMemory(use) == inMemory)
          require(use.get(), inMemory);
  return std::move(saved);
}

DenseSet<Value> chooseSavedValues(plan::PauseOp pause, Recompute policy,
                                  const DenseSet<Attribute> &written) {
  return Chooser(pause, policy, written).choose();
}

} // namespace raddle
