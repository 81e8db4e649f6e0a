// The ways to run an operation along one axis, and which of them it demands.

#include "passes/search/Ways.h"

#include "dialects/graph/TrainingOps.h"

namespace raddle {

/// It outweighs moving a weight, and an exchange between microbatches.
constexpr int64_t kUnsplitPenalty = 4;

/// What splitting `strand` along `axis` would divide, if the axis may.
static Divides classify(const LayoutGraph::Strand &strand, const Axis &axis) {
  if (!strand.units || strand.units.is(1))
    return Divides::Nothing;
  Divides divides = Divides::Nothing;
  if (strand.isBatch)
    divides = Divides::Batch;
  else if (strand.isInWeights)
    divides = Divides::Features;
  else if (strand.isSequence)
    divides = Divides::Sequence;

  if (divides == Divides::Sequence && axis.alsoSplitsSequence)
    return divides;
  if (divides != axis.purpose)
    return Divides::Nothing;
  return divides == Divides::Features && strand.isIndexedByInputs
             ? Divides::Vocabulary
             : divides;
}

bool splitsWeights(Operation *op, const Way &way, const Roles &roles) {
  for (auto [operand, layout] :
       llvm::zip(op->getOperands(), way.layout.operands))
    if (layout.isSplit() && roles.of(operand) == Role::Stored)
      return way.divides != Divides::Sequence && isContraction(op);
  return false;
}

/// Whether `op` works on each position's features, as norms, residuals and
/// dropout do. What has one number for a position is not worth a collective.
static bool isPositionwise(Operation *op) {
  if (!op->hasTrait<graph::Pointwise>() && !isa<graph::NormOp>(op))
    return false;
  ArrayRef<Size> shape = graph::shapeOf(op->getResult(0));
  return shape.size() > 2 && !shape.back().is(1);
}

/// Penalises the ways that fall short of the first demand which any way meets.
static void addPenalties(MutableArrayRef<Way> ways, Operation *op,
                         const Axis &axis, const Roles &roles) {
  auto demand = [&](auto isMet) {
    if (llvm::none_of(ways, isMet))
      return false;
    for (Way &way : ways)
      way.penalty = isMet(way) ? 0 : kUnsplitPenalty;
    return true;
  };
  if (axis.purpose == Divides::Features) {
    if (op->hasAttr(kMayReplicateAttr) ||
        demand([](Way &way) { return way.divides == Divides::Vocabulary; }) ||
        demand([&](Way &way) { return splitsWeights(op, way, roles); }) ||
        !axis.alsoSplitsSequence || !isPositionwise(op))
      return;
  }
  demand([](Way &way) { return way.divides != Divides::Nothing; });
}

/// Microbatches are joined as a run's outputs are written, after all else.
static bool joinsMicrobatches(Operation *op) {
  auto reshard = dyn_cast<dist::ReshardOp>(op);
  return reshard && reshard.getAxis() == dist::kMicrobatchAxis &&
         dist::layoutOf(reshard.getInput().getType(), reshard.getAxisAttr())
             .isSplit();
}

static bool stopsGradient(Operation *user) {
  if (user->hasTrait<graph::View>() || isa<dist::ReshardOp>(user))
    return llvm::all_of(user->getUsers(), stopsGradient);
  return isa<graph::DetachOp, graph::CompareOp>(user);
}

SmallVector<Way> listWays(const Axis &axis, const LayoutGraph &model,
                          unsigned node, const Roles &roles, bool isTraining) {
  Operation *op = model.getNodes()[node].op;
  const dist::LayoutRules &rules = model.getNodes()[node].rules;
  SmallVector<Way> ways = {{rules.replicate()}};
  if (joinsMicrobatches(op))
    return ways;

  bool isStored = roles.of(op) == Role::Stored;
  for (auto [factor, info] : llvm::enumerate(rules.getSignature().factors)) {
    const LayoutGraph::Strand &strand = model.strandOfFactor(node, factor);
    Divides divides = classify(strand, axis);
    // A table of positions stays whole, and each rank reads its rows of it.
    bool dividesRows =
        divides == Divides::Batch || divides == Divides::Sequence;
    // A look-up needs every rank to hold something.
    bool mayBeEmpty =
        !axis.hasEqualShares && info.kind == graph::FactorKind::Indexed;
    // Ranks cannot tell how many elements of the others tie for a maximum, and
    // so what share of its gradient is theirs.
    bool sharesTies = isTraining && info.kind == graph::FactorKind::Maxed &&
                      !llvm::all_of(op->getUsers(), stopsGradient);
    if (divides == Divides::Nothing || (isStored && dividesRows) ||
        mayBeEmpty || sharesTies)
      continue;
    std::optional<dist::OpLayout> layout =
        rules.split(factor, strand.units, axis.ranks);
    if (layout && rules.fitsInsideOtherAxes(*layout))
      ways.push_back({*layout, divides});
  }
  if (isStored)
    return ways;
  for (const dist::OpLayout &layout : rules.passPartialSums())
    ways.push_back({layout});
  addPenalties(ways, op, axis, roles);
  return ways;
}

} // namespace raddle
