// Chooses every tensor's layout along one mesh axis.

#include "passes/search/AxisSearch.h"
#include "passes/search/LayoutGraph.h"
#include "passes/search/MinSum.h"
#include "passes/search/Resharder.h"

#include "mlir/Transforms/RegionUtils.h"

namespace raddle {

using dist::Layout;
using dist::OpLayout;

namespace {

/// For a weight that is sent between ranks, or kept in two layouts.
constexpr int64_t kMovedWeightPenalty = 1;
/// For an operation that leaves whole what the axis is there to split.
constexpr int64_t kUnsplitPenalty = 4;
/// Settles ties in favour of completing a sum early.
constexpr double kPartialSumSeconds = 1e-9;

/// Each node makes two choices: how its operation runs, and the layout in which
/// its result is handed to all its users, who so share one collective.
class AxisSearch {
public:
  AxisSearch(const Axis &axis, func::FuncOp function, CostModel &costs)
      : axis(axis), function(function), costs(costs), roles(function),
        model(function, roles) {}

  LogicalResult run() {
    for (unsigned node = 0; node < model.getNodes().size(); ++node)
      addNode(node);
    for (const LayoutGraph::Edge &edge : model.getEdges())
      addEdge(edge);
    solution = problem.solve();
    if (llvm::none_of(llvm::seq<unsigned>(choices.size()), [&](unsigned node) {
          return servesAxis(model.getNodes()[node].op, chosenWay(node));
        }))
      return failure();
    apply();
    return success();
  }

private:
  struct Choices {
    SmallVector<OpLayout> ways;
    SmallVector<Layout> handovers;
    MinSumProblem::Variable way = 0, handover = 0;
  };

  bool maySplit(const LayoutGraph::Strand &strand) const {
    if (!strand.units || strand.units.is(1))
      return false;
    if (axis.technique == Technique::Data)
      return strand.isBatch;
    return strand.isInWeights && !strand.isBatch;
  }

  /// Whether running `op` this way splits what the axis is there to split.
  bool servesAxis(Operation *op, const OpLayout &way) const {
    if (axis.technique == Technique::Data)
      return way.result.isSplit() ||
             llvm::any_of(way.operands, std::mem_fn(&Layout::isSplit));
    for (auto [operand, layout] : llvm::zip(op->getOperands(), way.operands))
      if (layout.isSplit() && roles.of(operand) == Role::Stored)
        return isContraction(op);
    return false;
  }

  SmallVector<OpLayout> listWays(unsigned node) const {
    const dist::LayoutRules &rules = model.getNodes()[node].rules;
    SmallVector<OpLayout> ways = {rules.replicate()};
    for (unsigned factor = 0; factor < rules.getSignature().factors.size();
         ++factor) {
      const LayoutGraph::Strand &strand = model.strandOfFactor(node, factor);
      if (!maySplit(strand))
        continue;
      std::optional<OpLayout> way =
          rules.split(factor, strand.units, axis.ranks);
      if (way && rules.fitsBesideOtherAxes(*way))
        ways.push_back(*way);
    }
    if (roles.of(model.getNodes()[node].op) == Role::Computed)
      ways.append(rules.passPartialSums());
    return ways;
  }

  /// A partial maximum is of no use to any operation, so it is not among them.
  static SmallVector<Layout> listHandovers(ArrayRef<OpLayout> ways) {
    SmallVector<Layout> layouts;
    for (const OpLayout &way : ways)
      if (way.result.kind != Layout::PartialMax &&
          !llvm::is_contained(layouts, way.result))
        layouts.push_back(way.result);
    return layouts;
  }

  Type typeIn(Value tensor, Layout layout) const {
    return dist::withLayout(tensor.getType(), axis.name, layout);
  }

  Cost reshardCost(Value tensor, Layout from, Layout to) const {
    Cost cost{0, costs.reshardSeconds(typeIn(tensor, from), typeIn(tensor, to),
                                      axis.name)};
    if (roles.of(tensor) != Role::Stored || from == to)
      return cost;
    // A slice or a join of weights cannot be split as it is computed, but its
    // shard is all that the plan stores.
    bool isStoredAsShard =
        from.isReplicated() &&
        isa<graph::SliceOp, graph::ConcatOp>(tensor.getDefiningOp());
    cost.penalty = isStoredAsShard ? 0 : kMovedWeightPenalty;
    return cost;
  }

  Cost wayCost(const LayoutGraph::Node &node, const OpLayout &way) const {
    Operation *op = node.op;
    Cost cost;
    if (roles.of(op) == Role::Stored)
      return cost;
    SmallVector<Type> operandTypes;
    for (auto [operand, layout] : llvm::zip(op->getOperands(), way.operands)) {
      operandTypes.push_back(typeIn(operand, layout));
      if (roles.of(operand) == Role::Cheap)
        cost += reshardCost(operand, {}, layout);
      // Memory has a price too: a table costs as much as reading all of it.
      if (roles.of(operand) == Role::Stored && isa<graph::GatherOp>(op))
        cost.seconds += costs.readSeconds(operandTypes.back());
    }
    Type resultType = typeIn(op->getResult(0), way.result);
    if (auto reshard = dyn_cast<dist::ReshardOp>(op))
      cost.seconds += costs.reshardSeconds(operandTypes[0], resultType,
                                           reshard.getAxisAttr());
    else
      cost.seconds += costs.opSeconds(op, node.rules.getSignature(),
                                      operandTypes, resultType, roles);
    if (way.result.isPartial())
      cost.seconds += kPartialSumSeconds;
    return cost;
  }

  void addNode(unsigned index) {
    const LayoutGraph::Node &node = model.getNodes()[index];
    Value result = node.op->getResult(0);
    Choices &own = choices.emplace_back();
    own.ways = listWays(index);
    own.handovers = listHandovers(own.ways);

    auto serves = [&](const OpLayout &way) { return servesAxis(node.op, way); };
    bool isBound =
        !node.op->hasAttr(kMayReplicateAttr) && llvm::any_of(own.ways, serves);
    std::vector<Cost> wayCosts, returnCosts;
    for (const OpLayout &way : own.ways) {
      Cost cost = wayCost(node, way);
      cost.penalty += isBound && !serves(way) ? kUnsplitPenalty : 0;
      wayCosts.push_back(cost * node.copies);
    }
    for (Layout layout : own.handovers)
      returnCosts.push_back(reshardCost(result, layout, {}) *
                            node.timesReturned);

    own.way = problem.addVariable(std::move(wayCosts));
    own.handover = problem.addVariable(std::move(returnCosts));
    problem.addPair(own.way, own.handover,
                    [&](unsigned way, unsigned handover) {
                      return reshardCost(result, own.ways[way].result,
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
          return reshardCost(tensor, producer.handovers[handover],
                             consumer.ways[way].operands[edge.operand]) *
                 edge.copies;
        });
  }

  const OpLayout &chosenWay(unsigned node) const {
    return choices[node].ways[solution[choices[node].way]];
  }

  void apply() {
    Resharder resharder(axis.name, axis.ranks);
    DenseMap<Value, Value> handedOver;
    auto supply = [&](OpOperand &operand, Layout layout) {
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
      const OpLayout &way = chosenWay(node);
      for (auto [operand, layout] :
           llvm::zip(op->getOpOperands(), way.operands))
        supply(operand, layout);
      Value result = op->getResult(0);
      result.setType(typeIn(result, way.result));
      handedOver[result] = resharder.reshard(
          result, choices[node].handovers[solution[choices[node].handover]]);
    }
    for (OpOperand &output : body.getTerminator()->getOpOperands())
      supply(output, {});
    IRRewriter rewriter(function.getContext());
    (void)runRegionDCE(rewriter, function.getBody());
  }

  Axis axis;
  func::FuncOp function;
  CostModel &costs;
  Roles roles;
  LayoutGraph model;
  std::vector<Choices> choices;
  MinSumProblem problem;
  MinSumProblem::Assignment solution;
};

} // namespace

LogicalResult shardAlong(const Axis &axis, func::FuncOp function,
                         CostModel &costs) {
  return AxisSearch(axis, function, costs).run();
}

} // namespace raddle
