// Walks a block backwards, so that each operation knows how every kernel would
// read its result before it chooses between joining them and being stored.

#include "passes/fuse/Grouping.h"

#include "dialects/graph/CacheOps.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/QuantizedOps.h"
#include "passes/fuse/LibraryCalls.h"

#include <set>

namespace raddle {
using namespace graph;

/// Bounds the time that LLVM spends on one kernel.
constexpr size_t kMostOpsInKernel = 256;
/// Bounds the work that a mask may repeat for each element that reads it.
constexpr unsigned kMostOpsInMask = 32;

namespace {
/// How the reads of a value relate to the elements of the kernel's result.
enum class Access : uint8_t {
  Same,       ///< At the same index.
  Sweep,      ///< Along the same row, by a reduction.
  Row,        ///< One element for each row, which the schedule computes once.
  Once,       ///< Elsewhere, but no element twice.
  Repeated,   ///< Many times for each element.
  Multiplied, ///< By a matrix product, which can pad and convert as it packs.
  InPlace,    ///< By attention or a library, which need it in memory.
};

struct Read {
  unsigned kernel;
  Access access;
  /// Reads with one path are at one index, and so share the computation.
  unsigned path = 0;

  bool operator==(const Read &) const = default;
};

struct Kernel : Group {
  /// It has an operation that brings its own schedule.
  bool hasAnchor = false;
  bool hasReduction = false;
};

class Grouper {
public:
  Grouper(Block &block, bool callsLibraries);
  std::vector<Group> run();

private:
  void findMasks();
  void findEpilogue(Operation *anchor);
  void reserve(const library::Call &call);
  bool joinsReaders(Operation *op, ArrayRef<Read> reads);
  bool storeInFirstReader(Operation *op, SmallVector<Read> &reads);
  Access accessTo(OpOperand &operand, Access access);
  void add(Operation *op, const Read &read);

  Block &block;
  std::vector<Kernel> kernels;
  DenseMap<Operation *, SmallVector<Read>> readsOf;
  unsigned pathCount = 0;
  /// Values that a few cheap operations make from positions and broadcasts.
  DenseMap<Value, unsigned> maskCosts;
  /// Operations that, with those since an anchor, hide the anchor's result.
  DenseSet<Operation *> epilogueEnds;
  /// The operations of library calls, and whether each is its call's last.
  DenseMap<Operation *, bool> libraryOps;
  /// Operands that a library cannot read where they are.
  DenseSet<Value> copiedOperands;
};
} // namespace

/// Whether `op` goes in a kernel.
static bool isComputed(Operation *op) {
  return isa<FactoredOpInterface, AttentionGradientOp>(op);
}

static bool isProduct(Operation *op) {
  return isa<MatmulOp, GroupedMatmulOp, GroupedOuterOp,
             plan::QuantizedMatmulOp>(op);
}

/// Whether `op` has a schedule that stores its result and nothing else.
static bool endsKernel(Operation *op) {
  return isa<ArgsortOp, AttentionGradientOp, AttentionPartsOp, CacheWriteOp,
             ScatterOp>(op);
}

bool isAnchor(Operation *op) {
  return isProduct(op) || endsKernel(op) ||
         isa<AttentionOp, CumsumOp, MergePartsOp, plan::RoundRowsOp>(op);
}

static bool isFree(Operation *op) {
  return op->hasTrait<View>() || isa<SplatOp, IotaOp, SizeOp>(op);
}

static bool isCheap(Operation *op) {
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({UnaryKind::Neg, UnaryKind::Abs, UnaryKind::Not},
                              unary.getKind());
  if (auto binary = dyn_cast<BinaryOp>(op))
    return !llvm::is_contained(
        {BinaryKind::Div, BinaryKind::Rem, BinaryKind::Pow}, binary.getKind());
  // A random number costs about as much as to store it and load it again.
  return isa<CompareOp, SelectOp, CastOp, RandomOp>(op);
}

static bool isPadding(Operation *op) {
  return isa<ConcatOp>(op) &&
         llvm::count_if(op->getOperands(),
                        [](Value piece) { return !splatValue(piece); }) <= 1;
}

/// Whether reading `op` would divide by a symbol in every lane. As a kernel's
/// result, it needs no division.
static bool mergesSymbolicLanes(Operation *op) {
  if (!isa<ReshapeOp>(op) || !op->getOperand(0).getDefiningOp<TransposeOp>())
    return false;
  ArrayRef<Size> from = shapeOf(op->getOperand(0)),
                 to = shapeOf(op->getResult(0));
  return from.size() > to.size() && !to.empty() && !from.back().asConstant() &&
         from.back() != to.back();
}

static bool convertsWeight(Operation *op) {
  if (isa<plan::DequantizeOp>(op))
    return true;
  if (!isa<CastOp>(op))
    return false;
  do
    op = op->getOperand(0).getDefiningOp();
  while (op && op->hasTrait<View>());
  return isa_and_nonnull<plan::WeightOp>(op);
}

Grouper::Grouper(Block &block, bool callsLibraries) : block(block) {
  findMasks();
  for (Operation &op : block) {
    std::optional<library::Call> call =
        callsLibraries ? library::match(&op) : std::nullopt;
    if (call)
      reserve(*call);
    else if (isProduct(&op))
      findEpilogue(&op);
  }
}

void Grouper::reserve(const library::Call &call) {
  // The sum of two products goes to the first.
  auto ops = ArrayRef(call.ops).take_until(
      [&](Operation *op) { return libraryOps.contains(op); });
  for (Operation *op : ops)
    libraryOps[op] = op == ops.back();
  copiedOperands.insert_range(call.unreadable);
}

void Grouper::findMasks() {
  for (Operation &op : block) {
    if (!isFree(&op) && !isCheap(&op))
      continue;
    unsigned cost = isFree(&op) ? 0 : 1;
    for (Value operand : op.getOperands()) {
      auto known = maskCosts.find(operand);
      if (known != maskCosts.end())
        cost += known->second;
      else if (!isa<BroadcastOp>(op))
        cost += kMostOpsInMask + 1;
    }
    if (cost <= kMostOpsInMask)
      maskCosts[op.getResult(0)] = cost;
  }
}

void Grouper::findEpilogue(Operation *anchor) {
  auto isEarlier = [](Operation *lhs, Operation *rhs) {
    return lhs->isBeforeInBlock(rhs);
  };
  std::set<Operation *, decltype(isEarlier)> waiting(anchor->user_begin(),
                                                     anchor->user_end());
  for (size_t count = 0; !waiting.empty() && count < kMostOpsInKernel;
       ++count) {
    Operation *next = waiting.extract(waiting.begin()).value();
    if (!next->hasTrait<Pointwise>())
      return;
    if (waiting.empty())
      epilogueEnds.insert(next);
    waiting.insert(next->user_begin(), next->user_end());
  }
}

bool Grouper::joinsReaders(Operation *op, ArrayRef<Read> reads) {
  auto allAre = [&](std::initializer_list<Access> allowed) {
    return llvm::all_of(reads, [&](const Read &read) {
      return llvm::is_contained(allowed, read.access);
    });
  };
  using enum Access;
  if (copiedOperands.contains(op->getResult(0)))
    return false;
  if (auto entry = libraryOps.find(op); entry != libraryOps.end())
    return !entry->second || (reads.size() == 1 && allAre({Same}) &&
                              llvm::all_of(kernels[reads.front().kernel].ops,
                                           llvm::IsaPred<ReshapeOp>));
  if (isFree(op))
    return !mergesSymbolicLanes(op);
  if (maskCosts.contains(op->getResult(0)))
    return allAre({Same, Sweep, Row, Once, Repeated});
  // A library cannot convert its operands.
  if (convertsWeight(op))
    return allAre({Same, Sweep, Row, Once, Repeated}) ||
           (libraryOps.empty() &&
            allAre({Same, Sweep, Row, Once, Repeated, Multiplied}));

  const Kernel &kernel = kernels[reads.front().kernel];
  if (kernel.ops.size() >= kMostOpsInKernel ||
      llvm::any_of(reads, [&](const Read &read) {
        return read.kernel != reads.front().kernel ||
               read.path != reads.front().path;
      }))
    return false;
  if (isPadding(op))
    return !allAre({InPlace});
  if (isAnchor(op) || epilogueEnds.contains(op))
    return !endsKernel(op) && allAre({Same}) && !kernel.hasAnchor &&
           !kernel.hasReduction;
  // Inside another reduction, it would have as few tasks as that one.
  if (isa<ReduceOp>(op))
    return !kernel.hasAnchor &&
           (allAre({Same, Row}) || (allAre({Once}) && !kernel.hasReduction));
  return allAre({Same, Sweep, Once}) || (allAre({Row}) && !kernel.hasAnchor);
}

/// A value that must be stored can be a further result of the first kernel that
/// reads it, as a residual sum is of the norm that follows it, or a product of
/// its activation.
bool Grouper::storeInFirstReader(Operation *op, SmallVector<Read> &reads) {
  if (reads.empty() || !(op->hasTrait<Pointwise>() || isProduct(op)) ||
      libraryOps.contains(op))
    return false;
  unsigned first = std::ranges::max(reads, {}, &Read::kernel).kernel;
  auto own = llvm::filter_to_vector(
      reads, [&](const Read &read) { return read.kernel == first; });
  Operation *launch = kernels[first].ops.front();
  if (!llvm::is_contained(own, Read{first, Access::Same}) ||
      !joinsReaders(op, own) ||
      llvm::any_of(op->getUsers(), [&](Operation *user) {
        return !isComputed(user) && user->isBeforeInBlock(launch);
      }))
    return false;
  kernels[first].results.push_back(op->getResult(0));
  reads = own;
  return true;
}

/// The bias and what follows it are evaluated a tile at a time.
template <typename Op>
static Access accessByAttention(Op op, OpOperand &operand) {
  return operand.getOperandNumber() >= op.getBiasMutable().getOperandNumber()
             ? Access::Once
             : Access::InPlace;
}

/// The tokens' own rows are computed as they are read, and so is a bias. The
/// caches and the indices into them are in memory.
static Access accessWithCache(OpOperand &operand) {
  if (auto write = dyn_cast<CacheWriteOp>(operand.getOwner()))
    return &operand == &write.getRowsMutable() ? Access::Once : Access::InPlace;
  auto parts = cast<AttentionPartsOp>(operand.getOwner());
  return &operand == &parts.getQueryMutable() ||
                 &operand == &parts.getBiasMutable()
             ? Access::Once
             : Access::InPlace;
}

Access Grouper::accessTo(OpOperand &operand, Access access) {
  using enum Access;
  Operation *op = operand.getOwner();
  if (isProduct(op))
    return Multiplied;
  if (isa<ArgsortOp, MergePartsOp>(op))
    return InPlace;
  if (isa<AttentionPartsOp, CacheWriteOp>(op))
    return accessWithCache(operand);
  if (isa<plan::RoundRowsOp>(op))
    return Once;
  if (libraryOps.contains(op)) {
    auto producer = libraryOps.find(operand.get().getDefiningOp());
    if (producer != libraryOps.end() && !producer->second)
      return Same;
    if (!library::isImplied(operand))
      return InPlace;
  }
  if (auto attention = dyn_cast<AttentionOp>(op))
    return accessByAttention(attention, operand);
  if (auto gradient = dyn_cast<AttentionGradientOp>(op))
    return accessByAttention(gradient, operand);
  if (op->hasTrait<Pointwise>() || access >= Repeated)
    return access;

  ArrayRef<Size> from = shapeOf(operand.get()), to = shapeOf(op->getResult(0));
  bool changesOnlyLast = from.size() == to.size() && !to.empty() &&
                         from.drop_back() == to.drop_back();
  if (isa<ReduceOp>(op))
    return changesOnlyLast && access != Once ? Sweep : Once;
  if (isa<BroadcastOp>(op))
    return changesOnlyLast && access <= Sweep ? Row : Repeated;
  return isa<WindowsOp, GatherOp, ScatterOp>(op) ? Repeated : Once;
}

void Grouper::add(Operation *op, const Read &read) {
  Kernel &kernel = kernels[read.kernel];
  // A result in another shape is stored at the same addresses.
  bool isFinalReshape = isa<ReshapeOp>(op) && read.access == Access::Same &&
                        llvm::all_of(kernel.ops, llvm::IsaPred<ReshapeOp>);
  if (kernel.ops.empty() || kernel.ops.back() != op)
    kernel.ops.push_back(op);
  kernel.hasAnchor |= isAnchor(op);
  kernel.hasReduction |= isa<ReduceOp>(op);

  for (OpOperand &operand : op->getOpOperands()) {
    Operation *producer = operand.get().getDefiningOp();
    if (!producer)
      continue;
    Read next{read.kernel,
              isFinalReshape ? Access::Same : accessTo(operand, read.access)};
    if (next.access >= Access::Once)
      next.path = op->hasTrait<Pointwise>() ? read.path : ++pathCount;
    if (!llvm::is_contained(readsOf[producer], next))
      readsOf[producer].push_back(next);
  }
}

std::vector<Group> Grouper::run() {
  for (Operation &op : llvm::reverse(block)) {
    if (!isComputed(&op))
      continue;
    SmallVector<Read> reads = readsOf.lookup(&op);
    bool mustBeStored = !llvm::all_of(op.getUsers(), isComputed);
    mustBeStored |= !reads.empty() && !joinsReaders(&op, reads);
    if (mustBeStored && !storeInFirstReader(&op, reads)) {
      reads = {Read{static_cast<unsigned>(kernels.size()), Access::Same}};
      llvm::append_range(kernels.emplace_back().results, op.getResults());
    }
    for (const Read &read : reads)
      add(&op, read);
  }
  std::vector<Group> groups;
  for (const Kernel &kernel : llvm::reverse(kernels))
    groups.push_back(
        {llvm::to_vector(llvm::reverse(kernel.ops)), kernel.results});
  return groups;
}

std::vector<Group> formGroups(Block &block, bool callsLibraries) {
  return Grouper(block, callsLibraries).run();
}

} // namespace raddle
