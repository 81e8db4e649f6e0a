// Walks the graph backwards, so that all the demands on a tensor are known by
// the time its operation is reached.

#include "passes/decode/Demands.h"

#include "dialects/graph/CacheOps.h"
#include "dialects/graph/TrainingOps.h"

namespace raddle::decode {

StepSizes::StepSizes(MLIRContext *context)
    : tokens(symbolSize(context, "tokens")),
      sequences(symbolSize(context, "sequences")),
      pages(symbolSize(context, "pages")),
      samples(symbolSize(context, "samples")), keys(pages * kPageSlots) {}

Picks pickRows(Value tensor, Along along, const StepSizes &sizes) {
  Picks picks;
  if (!shapeOf(tensor)[0].is(1))
    picks.push_back(
        pickDim(Along::Batch, constantSize(tensor.getContext(), 1), tensor, 0));
  picks.push_back(pickDim(
      along, along == Along::Tokens ? sizes.tokens : sizes.samples, tensor, 1));
  return picks;
}

Picks forAllTokens(Picks picks, const StepSizes &sizes) {
  for (Pick &pick : picks)
    if (pick.along == Along::Samples) {
      pick.along = Along::Tokens;
      pick.count = sizes.tokens;
    }
  return picks;
}

/// Whether the plan would store `tensor` as it is.
static bool isTable(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa<WeightOp, ConstantOp>(op) ||
         (isa<CastOp>(op) &&
          isa_and_present<WeightOp>(op->getOperand(0).getDefiningOp()));
}

namespace {
class Tracer {
public:
  Tracer(const Prompt &prompt, const StepSizes &sizes)
      : prompt(prompt), sizes(sizes), masks(prompt) {}

  Demands trace(Value logits) && {
    demand(logits, pickRows(logits, Along::Samples, sizes));
    for (Operation &op : llvm::reverse(*logits.getParentBlock()))
      for (Value result : op.getResults())
        meetAll(result);
    meetAll(prompt.tokens);
    return std::move(demands);
  }

private:
  using Way = Demand::Way;

  bool isDemanded(Value tensor, const Picks &picks) {
    return llvm::any_of(demands[tensor], [&](const Demand &other) {
      return other.picks == picks;
    });
  }

  void demand(Value tensor, const Picks &picks) {
    if (!isDemanded(tensor, picks))
      demands[tensor].push_back({picks});
  }

  /// Meeting one demand may add another on the same tensor.
  void meetAll(Value tensor) {
    for (size_t next = 0; next < demands[tensor].size(); ++next) {
      Demand met = meet(tensor, Picks(demands[tensor][next].picks));
      demands[tensor][next] = std::move(met);
    }
    llvm::stable_sort(demands[tensor], [](const Demand &a, const Demand &b) {
      auto orderOf = [](Way way) {
        return way == Way::Sample ? 0 : way == Way::LookUp ? 1 : 2;
      };
      return orderOf(a.way) < orderOf(b.way);
    });
  }

  /// Whether the picks are the queries of an attention over the prompt.
  bool needsCache(Value tensor, const Picks &picks) const {
    auto op = tensor.getDefiningOp<AttentionOp>();
    return op &&
           (prompt.reaches(op.getKey()) || prompt.reaches(op.getValue())) &&
           picks.back().dim == 1;
  }

  Demand meet(Value tensor, const Picks &picks) {
    Operation *op = tensor.getDefiningOp();
    if (findPick(picks, Along::Samples) && prompt.reaches(tensor)) {
      Picks all = forAllTokens(picks, sizes);
      if (!op || needsCache(tensor, picks) || isDemanded(tensor, all)) {
        demand(tensor, all);
        return {picks, Way::Sample};
      }
    }
    if (!op)
      return meetInput(picks);
    if (needsCache(tensor, picks))
      return attend(cast<AttentionOp>(op), picks);
    if (isa<RandomOp>(op))
      throw Refusal(op->getLoc(), "this draws random numbers, which a causal "
                                  "model's cache cannot repeat; export the "
                                  "model after calling eval()");
    if (auto size = dyn_cast<SizeOp>(op); size && !size.getSize().asConstant())
      throw refuseSize(op, size.getSize());
    if (isa<IotaOp>(op) && !picks.empty())
      return count(op, picks);
    if (isTable(tensor) && !picks.empty())
      return lookUp(tensor, picks);

    SmallVector<Need> needs;
    try {
      needs = pickOperands(op, picks, prompt);
    } catch (const Refusal &) {
      if (picks.empty() || prompt.reaches(tensor) ||
          !typeOf(tensor).getStaticShape())
        throw;
      return lookUp(tensor, picks);
    }
    pickedShape(tensor, picks);
    for (auto [operand, need] : llvm::zip(op->getOperands(), needs))
      if (!need.countedDim)
        demand(operand, need.picks);
    return {picks, Way::Rebuild, std::move(needs)};
  }

  Demand meetInput(const Picks &picks) const {
    if (picks != pickRows(prompt.tokens, Along::Tokens, sizes))
      throw BuildError("the logits of a position follow from the token of "
                       "another, so the model is not causal; the tokens must "
                       "be (batch, position)");
    return {picks, Way::Input};
  }

  static Demand count(Operation *iota, const Picks &picks) {
    if (findPick(picks, Along::Batch))
      throw refuseMixing(iota, Along::Batch);
    Size extent = shapeOf(iota->getResult(0)).front();
    if (picks.front().extent != extent)
      throw refuseSize(iota, extent);
    return {picks, Way::Count};
  }

  Demand lookUp(Value table, const Picks &picks) {
    for (const Pick &pick : picks)
      if (pick.along == Along::Batch ||
          llvm::count_if(picks, [&](auto &p) { return p.dim == pick.dim; }) > 1)
        throw refuseMixing(table.getDefiningOp(), pick.along);
    demand(table, {});
    return {picks, Way::LookUp};
  }

  Demand attend(AttentionOp op, const Picks &picks) {
    const Pick *batch = findPick(picks, Along::Batch);
    if (batch && batch->dim != 0)
      throw refuseMixing(op, Along::Batch);
    if (shapeOf(op.getQuery())[1] != prompt.length ||
        shapeOf(op.getKey())[1] != prompt.length)
      throw Refusal(op.getLoc(),
                    "this attention has " + shapeOf(op.getQuery())[1].str() +
                        " queries and " + shapeOf(op.getKey())[1].str() +
                        " keys for " + prompt.length.str() +
                        " tokens; a causal cache needs one of each a token");
    if (op.getKeep() || elementTypeOf(op).isF64())
      throw Refusal(op.getLoc(),
                    "a causal cache takes no dropout and no f64; export the "
                    "model in float32 or narrower, after calling eval()");
    pickedShape(op, picks);

    Demand met = {picks, Way::Attend, SmallVector<Need>(3, Need{picks}),
                  masks.read(op)};
    if (met.mask.hasBias) {
      Picks &scores = met.needs.emplace_back(Need{picks}).picks;
      scores.back().dim = 2;
      scores.push_back(pickDim(Along::Keys, sizes.keys, op.getBias(), 3));
    }
    for (auto [operand, need] : llvm::zip(op->getOperands(), met.needs))
      demand(operand, need.picks);
    return met;
  }

  const Prompt &prompt;
  const StepSizes &sizes;
  MaskReader masks;
  Demands demands;
};
} // namespace

Demands traceLogits(Value logits, const Prompt &prompt,
                    const StepSizes &sizes) {
  return Tracer(prompt, sizes).trace(logits);
}

} // namespace raddle::decode
