// Sums each weight's gradient over microbatches, replicas and stages.

#include "passes/train/Gradients.h"

#include "dialects/dist/Mesh.h"
#include "passes/stage/Stages.h"

namespace raddle::train {

/// `sum + term`. Updates that are scattered go straight into the sum.
static Value addTerm(graph::Builder &b, Value sum, Value term) {
  auto scatter = term.getDefiningOp<graph::ScatterOp>();
  if (!scatter || !scatter.getAccumulates() || !term.use_empty())
    return b.add(sum, term);
  if (graph::splatValue(scatter.getSource()) != 0.0)
    sum = b.add(sum, scatter.getSource());
  Operation *into = b.clone(*scatter);
  into->setOperand(0, sum);
  return into->getResult(0);
}

Value accumulate(graph::Builder &b, plan::VariableOp total, Value term,
                 bool isFirst) {
  auto module = total->getParentOfType<ModuleOp>();
  term = b.cast(term, total.getType().getElementType());
  if (!isFirst || stage::microbatchCount(module) > 1) {
    Value sum = read(b, total);
    if (isFirst) {
      Value number = b.sizeValue(
          dist::coordinate(dist::getMesh(module), dist::kMicrobatchAxis));
      Value isLater =
          b.compare(graph::Predicate::Gt, number, b.splatLike(number, 0));
      sum = b.select(isLater, sum, b.splatLike(sum, 0));
    }
    term = addTerm(b, sum, term);
  }
  write(b, total, term);
  return term;
}

static int64_t stageOf(plan::GradientOp term) {
  return stage::numberOf(term->getParentOfType<func::FuncOp>()) %
         stage::stageCount(term->getParentOfType<ModuleOp>());
}

GradientSum::GradientSum(ArrayRef<plan::GradientOp> terms,
                         Variables &variables) {
  plan::GradientOp any = terms.front();
  plan::VariableOp variable = variables[any.getVariable()];
  auto module = variable->getParentOfType<ModuleOp>();
  master = variables.masterOf(variable);
  if (!master)
    master = variable;

  Place place = Place::of(variable);
  SmallVector<ShardStep, 1> shards;
  if (master.getReplicaAxes() != variable.getReplicaAxes())
    shards = shardOverReplicas(place, module);
  if (zeroLevel(module) == 2 && !shards.empty()) {
    std::swap(earlyShards, shards);
    place = earlyShards.back().part;
  }
  auto addGradient = [&](const Place &where) {
    return variables.add(master.getName() + ".gradient",
                         plan::VariableKind::Gradient, where,
                         master.getType().getElementType());
  };
  result = accumulator = addGradient(place);
  for (const ShardStep &step : shards) {
    exchanges.push_back({step.axis, step, addGradient(step.part)});
    result = exchanges.back().to;
  }
  for (StringRef axis : Place::of(master).replicaAxes)
    exchanges.push_back({axis, std::nullopt, result});

  // A stage's backward calls start with its last chunk, and end with its first.
  DenseMap<int64_t, plan::GradientOp> lastOf;
  for (plan::GradientOp term : terms)
    lastOf.try_emplace(stageOf(term), term);
  for (plan::GradientOp term : llvm::reverse(terms))
    replace(term, stages.insert(stageOf(term)).second,
            lastOf.at(stageOf(term)) == term);
}

void GradientSum::replace(plan::GradientOp term, bool isFirst, bool isLast) {
  graph::Builder b(term.getLoc(), term->getNextNode());
  Value sum = term.getValue();
  term.erase();
  for (const ShardStep &step : earlyShards)
    sum = scatterSum(b, b.cast(sum, accumulator.getType().getElementType()),
                     step);
  sum = accumulate(b, accumulator, sum, isFirst);
  if (!isLast || exchanges.empty())
    return;
  plan::CollectiveOp first = exchanges.front().build(b, sum);
  first.setLastOnly(
      stage::microbatchCount(master->getParentOfType<ModuleOp>()) > 1);
}

plan::CollectiveOp GradientSum::Exchange::build(graph::Builder &b,
                                                Value input) const {
  plan::CollectiveOp op =
      shard ? scatterSum(b, input, *shard) : sumOver(b, input, axis);
  write(b, to, op);
  return op;
}

Value GradientSum::reduceOverReplicas(graph::Builder &b) const {
  if (exchanges.empty())
    return read(b, result);
  Value sum = read(b, exchanges.front().to);
  for (const Exchange &exchange : llvm::drop_begin(exchanges))
    sum = exchange.build(b, sum);
  return sum;
}

Value GradientSum::reduceOverStages(graph::Builder &b, Value own, int64_t stage,
                                    const std::set<int64_t> &holders) const {
  if (holders.size() == 1)
    return own;
  if (own)
    for (int64_t holder : holders)
      if (holder != stage)
        plan::SendOp::create(b, own, holder);
  // Every holder adds in the same order, so their copies stay identical.
  Value sum;
  plan::VariableOp variable = result;
  for (int64_t source : stages) {
    Value term = source == stage
                     ? own
                     : plan::ReceiveOp::create(b, variable.getType(), source);
    sum = sum ? b.add(sum, term) : term;
  }
  if (sum != own)
    write(b, variable, sum);
  return sum;
}

} // namespace raddle::train
