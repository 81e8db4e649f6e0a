// Chooses every tensor's layout along one mesh axis.

#include "passes/search/AxisSearch.h"
#include "dialects/graph/Training.h"
#include "passes/search/MinSum.h"
#include "passes/search/Resharder.h"

namespace raddle {

using dist::Layout;

namespace {

/// For a weight that is sent between ranks, or kept in two layouts.
constexpr int64_t kMovedWeightPenalty = 1;
/// For an exchange between microbatches, which cannot be run. Computing the
/// whole batch in each of them costs more, so that the model is refused.
constexpr int64_t kMicrobatchExchangePenalty = 1;
/// Settles ties in favour of completing a sum early.
constexpr double kPartialSumSeconds = 1e-9;
/// An operation's gradients take about twice its own work.
constexpr double kWorkWithGradients = 3;

/// Each node makes two choices: how its operation runs, and the layout in which
/// its result is handed to all its users, who so share one collective.
class AxisSearch {
public:
  AxisSearch(const Axis &axis, func::FuncOp function, CostModel &costs,
             bool isTraining)
      : axis(axis), function(function), costs(costs), isTraining(isTraining),
        roles(function), model(function, roles, isTraining) {}

  Divided run() {
    for (unsigned node = 0; node < model.getNodes().size(); ++node)
      addNode(node);
    for (const LayoutGraph::Edge &edge : model.getEdges())
      addEdge(edge);
    solution = problem.solve();

    Divided divided;
    for (auto [index, node] : llvm::enumerate(model.getNodes())) {
      const Way &way = chosenWay(index);
      divided.batch |= way.divides == Divides::Batch;
      divided.sequence |= way.divides == Divides::Sequence;
      divided.weights |= way.divides == Divides::Vocabulary ||
                         splitsWeights(node.op, way, roles);
    }
    apply();
    return divided;
  }

private:
  struct Choices {
    SmallVector<Way> ways;
    SmallVector<Layout> handovers;
    MinSumProblem::Variable way = 0, handover = 0;
  };

  /// A partial maximum is of no use to any operation, so it is not among them.
  static SmallVector<Layout> listHandovers(ArrayRef<Way> ways) {
    SmallVector<Layout> layouts;
    for (const Way &way : ways)
      if (way.layout.result.kind != Layout::PartialMax &&
          !llvm::is_contained(layouts, way.layout.result))
        layouts.push_back(way.layout.result);
    return layouts;
  }

  Type typeIn(Value tensor, Layout layout) const {
    return dist::withLayout(tensor.getType(), axis.name, layout);
  }

  Layout layoutOfOutput(OpOperand &output) const {
    bool isLoss = isTraining && isa<func::ReturnOp>(output.getOwner()) &&
                  output.getOperandNumber() == graph::kLossResult;
    return {isLoss ? Layout::PartialSum : Layout::Replicated};
  }

  /// The gradient of a replicated tensor is a partial sum, and the reverse.
  static Layout layoutOfGradient(Layout layout) {
    if (layout.isSplit())
      return layout;
    return {layout.isPartial() ? Layout::Replicated : Layout::PartialSum};
  }

  Cost reshardCost(Value tensor, Layout from, Layout to) const {
    if (from == to)
      return {};
    auto seconds = [&](Layout before, Layout after) {
      return costs.reshardSeconds(typeIn(tensor, before), typeIn(tensor, after),
                                  axis.name);
    };
    if (!from.isReplicated() && axis.name == dist::kMicrobatchAxis)
      return {kMicrobatchExchangePenalty, 0};
    Cost cost{0, seconds(from, to)};
    if (isTraining && !from.isReplicated())
      cost.seconds += seconds(layoutOfGradient(to), layoutOfGradient(from));
    if (roles.of(tensor) != Role::Stored)
      return cost;
    // A slice or a join of weights cannot be split as it is computed, but its
    // shard is all that the plan stores.
    bool isStoredAsShard =
        from.isReplicated() &&
        isa<graph::SliceOp, graph::ConcatOp>(tensor.getDefiningOp());
    cost.penalty = isStoredAsShard ? 0 : kMovedWeightPenalty;
    return cost;
  }

  Cost wayCost(const LayoutGraph::Node &node, const Way &way) const {
    Operation *op = node.op;
    Cost cost{way.penalty, 0};
    if (roles.of(op) == Role::Stored)
      return cost;
    SmallVector<Type> operandTypes;
    for (auto [operand, layout] :
         llvm::zip(op->getOperands(), way.layout.operands)) {
      operandTypes.push_back(typeIn(operand, layout));
      if (roles.of(operand) == Role::Cheap)
        cost += reshardCost(operand, {}, layout);
      // Memory has a price too: a table costs as much as reading all of it.
      if (roles.of(operand) == Role::Stored && isa<graph::GatherOp>(op))
        cost.seconds += costs.readSeconds(operandTypes.back());
    }
    Type resultType = typeIn(op->getResult(0), way.layout.result);
    if (auto reshard = dyn_cast<dist::ReshardOp>(op))
      cost.seconds += costs.reshardSeconds(operandTypes[0], resultType,
                                           reshard.getAxisAttr()) *
                      (isTraining ? 2 : 1);
    else
      cost.seconds += costs.opSeconds(op, node.rules.getSignature(),
                                      operandTypes, resultType, roles) *
                      (isTraining ? kWorkWithGradients : 1);
    if (way.layout.result.isPartial())
      cost.seconds += kPartialSumSeconds;
    return cost;
  }

  Cost returnCost(const LayoutGraph::Node &node, Layout handover) const {
    Cost cost;
    if (!isTraining && handover.isSplit() && axis.name == dist::kMicrobatchAxis)
      return cost;
    for (OpOperand *output : node.outputs)
      cost += reshardCost(output->get(), handover, layoutOfOutput(*output));
    return cost;
  }

  void addNode(unsigned index) {
    const LayoutGraph::Node &node = model.getNodes()[index];
    Choices &own = choices.emplace_back();
    own.ways = listWays(axis, model, index, roles, isTraining);
    own.handovers = listHandovers(own.ways);

    std::vector<Cost> wayCosts, returnCosts;
    for (const Way &way : own.ways)
      wayCosts.push_back(wayCost(node, way) * node.copies);
    for (Layout layout : own.handovers)
      returnCosts.push_back(returnCost(node, layout));

    own.way = problem.addVariable(std::move(wayCosts));
    own.handover = problem.addVariable(std::move(returnCosts));
    problem.addPair(
        own.way, own.handover, [&](unsigned way, unsigned handover) {
          return reshardCost(node.op->getResult(0), own.ways[way].layout.result,
                             own.handovers[handover]) *
                 node.copies;
        });
  }

  void addEdge(const LayoutGraph::Edge &edge) {
    const Choices &producer = choices[edge.producer];
    const Choices &consumer = choices[edge.consumer];
    Value tensor = model.getNodes()[edge.producer].op->getResult(0);
    problem.addPair(
        producer.handover, consumer.way, [&](unsigned handover, unsigned way) {
          Layout held = producer.handovers[handover];
          const Way &user = consumer.ways[way];
          Layout wanted = user.layout.operands[edge.operand];
          // Reading some rows of a whole table does not move it.
          if (held.isReplicated() && (user.divides == Divides::Batch ||
                                      user.divides == Divides::Sequence))
            return Cost();
          return reshardCost(tensor, held, wanted) * edge.copies;
        });
  }

  const Way &chosenWay(unsigned node) const {
    return choices[node].ways[solution[choices[node].way]];
  }

  void apply() {
    Resharder resharder(axis.name, axis.ranks);
    DenseMap<Value, Value> handedOver;
    auto supply = [&](OpOperand &operand, Layout layout) {
      if (dist::layoutOf(operand.get().getType(), axis.name) == layout)
        return;
      Value held = handedOver.lookup(operand.get());
      operand.set(held ? resharder.reshard(held, layout)
                       : resharder.rederive(operand.get(), layout));
    };

    Block &body = function.front();
    auto hasLayouts = [&](Operation *op) {
      return roles.of(op) != Role::Cheap;
    };
    for (Operation *op :
         llvm::filter_to_vector(llvm::make_pointer_range(body), hasLayouts)) {
      unsigned node = model.nodeOf(op);
      const dist::OpLayout &way = chosenWay(node).layout;
      for (auto [operand, layout] :
           llvm::zip(op->getOpOperands(), way.operands))
        supply(operand, layout);
      Value result = op->getResult(0);
      if (!way.result.isReplicated())
        result.setType(typeIn(result, way.result));
      handedOver[result] = resharder.reshard(
          result, choices[node].handovers[solution[choices[node].handover]]);
    }
    // A branch, a loop or a bind takes its operands as the caller does.
    for (Operation &op : body)
      if (!dist::LayoutRules::appliesTo(&op))
        for (OpOperand &output : op.getOpOperands())
          supply(output, layoutOfOutput(output));
  }

  Axis axis;
  func::FuncOp function;
  CostModel &costs;
  bool isTraining;
  Roles roles;
  LayoutGraph model;
  std::vector<Choices> choices;
  MinSumProblem problem;
  MinSumProblem::Assignment solution;
};

} // namespace

Divided shardAlong(const Axis &axis, func::FuncOp function, CostModel &costs,
                   bool isTraining) {
  return AxisSearch(axis, function, costs, isTraining).run();
}

} // namespace raddle
