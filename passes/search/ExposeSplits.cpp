// Rewrites that let a split of the weights reach through attention's heads.

#include "passes/search/ExposeSplits.h"
#include "dialects/graph/Builder.h"
#include "dialects/graph/Generation.h"
#include "dialects/graph/RoutingOps.h"
#include "passes/Rebuild.h"
#include "passes/search/Ways.h"

#include <numeric>

namespace raddle {

/// How many operations may lie between a projection and what uses it.
constexpr unsigned kMaxDistance = 16;

/// The operands' layouts under which `tensor` is computed in `part`s.
static std::optional<dist::OpLayout> computeInParts(Value tensor,
                                                    dist::Layout part) {
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || !dist::LayoutRules::appliesTo(op))
    return std::nullopt;
  dist::LayoutRules rules(op);
  std::optional<unsigned> factor = rules.factorOfResult(part.dim);
  return factor ? rules.split(*factor, part.units, /*ranks=*/1) : std::nullopt;
}

/// Whether the parts of `tensor` follow from parts of weights, by operations
/// whose whole results nothing else needs.
static bool followsFromWeightParts(Value tensor, dist::Layout part,
                                   const Roles &roles, unsigned distance = 0) {
  std::optional<dist::OpLayout> way = computeInParts(tensor, part);
  if (!way || roles.of(tensor) != Role::Computed || distance == kMaxDistance)
    return false;
  bool reachesWeights = false;
  for (auto [operand, layout] :
       llvm::zip(tensor.getDefiningOp()->getOperands(), way->operands)) {
    if (!layout.isSplit() || roles.of(operand) == Role::Cheap)
      continue;
    if (roles.of(operand) == Role::Computed &&
        !(operand.hasOneUse() &&
          followsFromWeightParts(operand, layout, roles, distance + 1)))
      return false;
    reachesWeights = true;
  }
  return reachesWeights;
}

/// Computes `count` of the parts of `tensor`, from the part `first` on.
static Value buildParts(graph::Builder &b, Value tensor, dist::Layout part,
                        int64_t first, int64_t count, unsigned distance = 0) {
  if (!part.isSplit())
    return tensor;
  Shape shape(graph::shapeOf(tensor));
  Size each = *graph::exactDiv(shape[part.dim], part.units);
  shape[part.dim] = each * count;
  std::optional<dist::OpLayout> way = computeInParts(tensor, part);
  if (!way || distance > kMaxDistance)
    return b.slice(tensor, part.dim, each * first, each * count);

  Operation *whole = tensor.getDefiningOp();
  SmallVector<Value> operands;
  for (auto [operand, layout] : llvm::zip(whole->getOperands(), way->operands))
    operands.push_back(
        buildParts(b, operand, layout, first, count, distance + 1));
  return rebuild(b, whole, operands, shape);
}

/// The largest equal parts of `tensor` that its users take whole, if they are
/// several slices of one dimension that take no more than all of it.
static std::optional<dist::Layout> partsTakenByUsers(Value tensor) {
  if (!tensor.hasNUsesOrMore(2))
    return std::nullopt;
  std::optional<int64_t> dim;
  int64_t each = 0, taken = 0;
  for (Operation *user : tensor.getUsers()) {
    auto slice = dyn_cast<graph::SliceOp>(user);
    if (!slice || slice.getStep() != 1 ||
        (dim && *dim != static_cast<int64_t>(slice.getDim())))
      return std::nullopt;
    dim = slice.getDim();
    auto start = slice.getStart().asConstant();
    auto extent = slice.getType().getDim(*dim).asConstant();
    if (!start || extent <= 0)
      return std::nullopt;
    each = std::gcd(each, std::gcd(*start, *extent));
    taken += *extent;
  }
  std::optional<int64_t> whole = graph::shapeOf(tensor)[*dim].asConstant();
  if (whole < taken)
    return std::nullopt;
  return dist::Layout{dist::Layout::Split, *dim,
                      graph::constantSize(tensor.getContext(),
                                          *whole / std::gcd(each, *whole))};
}

void separateFusedProjections(func::FuncOp function) {
  Roles roles(function);
  SmallVector<std::pair<Value, dist::Layout>> fused;
  for (Operation &op : function.getOps())
    for (Value result : op.getResults())
      if (auto part = partsTakenByUsers(result))
        if (followsFromWeightParts(result, *part, roles))
          fused.emplace_back(result, *part);

  for (auto [tensor, part] : fused) {
    int64_t each = *graph::shapeOf(tensor)[part.dim].asConstant() /
                   *part.units.asConstant();
    for (Operation *user : llvm::to_vector(tensor.getUsers())) {
      auto slice = cast<graph::SliceOp>(user);
      graph::Builder b(slice.getLoc(), slice);
      slice.replaceAllUsesWith(
          buildParts(b, tensor, part, *slice.getStart().asConstant() / each,
                     *slice.getType().getDim(part.dim).asConstant() / each));
    }
  }
}

/// Marks the contractions from which `tensor` follows most directly.
static void letProjectionsReplicate(Value tensor, const Roles &roles) {
  SetVector<Value> seen;
  seen.insert(tensor);
  for (size_t next = 0; next < seen.size() && next < kMaxDistance; ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (isContraction(op))
      op->setAttr(kMayReplicateAttr, UnitAttr::get(op->getContext()));
    else
      for (Value operand : op->getOperands())
        if (roles.of(operand) == Role::Computed)
          seen.insert(operand);
  }
}

void letRoutersReplicate(func::FuncOp function) {
  Roles roles(function);
  for (auto product : function.getOps<graph::RoutedMatmulOp>())
    if (roles.of(product.getExperts()) == Role::Computed)
      letProjectionsReplicate(product.getExperts(), roles);
}

/// How often to repeat each of `groups` key-value heads so that the busiest
/// rank has the fewest query heads.
static int64_t bestRepetition(int64_t groups, int64_t groupSize,
                              int64_t ranks) {
  auto busiest = [&](int64_t times) {
    return llvm::divideCeilSigned(groups * times, ranks) * (groupSize / times);
  };
  int64_t best = 1;
  for (int64_t times = 2; times <= groupSize; ++times)
    if (groupSize % times == 0 && busiest(times) < busiest(best))
      best = times;
  return best;
}

void repeatScarceHeads(func::FuncOp function, int64_t ranks) {
  constexpr int64_t kHeadDim = -2;
  Roles roles(function);
  for (Operation &attention : function.getOps()) {
    if (!isa<graph::AttentionOp, graph::CachedAttentionOp>(attention))
      continue;
    MutableArrayRef<OpOperand> keysAndValues =
        attention.getOpOperands().slice(1, 2);
    auto headsOf = [](Value tensor) {
      return graph::typeOf(tensor).getDim(kHeadDim).asConstant();
    };
    auto heads = headsOf(attention.getOperand(0));
    auto groups = headsOf(keysAndValues.front().get());
    if (!heads || groups <= 0 || *groups >= std::min(ranks, *heads))
      continue;
    // A single group has no factor to split, so the heads in it come first.
    int64_t times =
        *groups == 1 ? 1 : bestRepetition(*groups, *heads / *groups, ranks);
    graph::Builder b(attention.getLoc(), &attention);
    for (OpOperand &operand : keysAndValues) {
      if (roles.of(operand.get()) == Role::Computed)
        letProjectionsReplicate(operand.get(), roles);
      if (times == 1)
        continue;
      // A gather, since a reshape would tie the new heads to the few groups.
      Value head = b.iota(b.size(*groups * times));
      Value group = b.div(head, b.splatLike(head, static_cast<double>(times)));
      int64_t dim = graph::typeOf(operand.get()).getRank() + kHeadDim;
      operand.set(b.gather(operand.get(), group, dim, /*wraps=*/false));
    }
  }
}

} // namespace raddle
