// The part of a model whose layouts are open to choice, each layer once.

#include "passes/search/LayoutGraph.h"
#include "passes/search/RepeatedLayers.h"

#include "llvm/ADT/MapVector.h"

namespace raddle {

LayoutGraph::LayoutGraph(func::FuncOp function, const Roles &roles,
                         bool isTraining) {
  addNodesAndEdges(function, roles);
  joinStrands();
  describeStrands(function, roles, isTraining);
}

void LayoutGraph::addNodesAndEdges(func::FuncOp function, const Roles &roles) {
  RepeatedLayers layers(function, roles);
  llvm::MapVector<std::tuple<unsigned, unsigned, unsigned>, int64_t> edgeCopies;
  for (Operation &op : function.getOps()) {
    std::optional<unsigned> node;
    if (roles.of(&op) != Role::Cheap) {
      Operation *first = layers.representativeOf(&op);
      auto [entry, isNew] = nodeIndices.try_emplace(first, nodes.size());
      if (isNew)
        nodes.push_back({first, dist::LayoutRules(first)});
      node = entry->second;
      nodeIndices[&op] = *node;
      ++nodes[*node].copies;
    }
    for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
      if (roles.of(operand) == Role::Cheap)
        continue;
      unsigned producer = nodeOf(operand.getDefiningOp());
      if (node)
        ++edgeCopies[{producer, *node, index}];
      else
        nodes[producer].outputs.push_back(&op.getOpOperand(index));
    }
  }
  for (auto [ends, copies] : edgeCopies) {
    auto [producer, consumer, operand] = ends;
    edges.push_back({producer, consumer, operand, copies});
  }
}

void LayoutGraph::joinStrands() {
  unsigned ids = 0;
  for (const Node &node : nodes) {
    firstIds.push_back(ids);
    const graph::Signature &signature = node.rules.getSignature();
    ids += signature.result.size() + signature.factors.size();
  }
  classes.grow(ids);

  auto rankOf = [](const Node &node) {
    return std::ssize(node.rules.getSignature().result);
  };
  for (auto [index, node] : llvm::enumerate(nodes))
    for (int64_t dim = 0; dim < rankOf(node); ++dim)
      if (auto factor = node.rules.factorOfResult(dim))
        classes.join(resultId(index, dim), factorId(index, *factor));
  for (const Edge &edge : edges)
    for (int64_t dim = 0; dim < rankOf(nodes[edge.producer]); ++dim)
      if (auto factor =
              nodes[edge.consumer].rules.factorOfOperand(edge.operand, dim))
        classes.join(resultId(edge.producer, dim),
                     factorId(edge.consumer, *factor));
  classes.compress();
  strands.resize(classes.getNumClasses());
}

/// The extent of the batch: the first dimension of the first input in which
/// that varies, or else of the first in which it is not 1.
static Size findBatchExtent(func::FuncOp function) {
  Size fixed;
  for (Value input : function.getArguments()) {
    ArrayRef<Size> shape = graph::shapeOf(input);
    if (!shape.empty() && !shape[0].asConstant())
      return shape[0];
    if (!shape.empty() && !shape[0].is(1) && !fixed)
      fixed = shape[0];
  }
  return fixed;
}

namespace {
/// Follows one dimension of some inputs through the cheap values.
class InputDim {
public:
  InputDim(ArrayRef<Value> inputs, int64_t dim, func::FuncOp function,
           const Roles &roles) {
    for (Value input : inputs) {
      if (graph::typeOf(input).getRank() <= dim)
        continue;
      dims[input] = dim;
      if (Size extent = graph::shapeOf(input)[dim]; !extent.asConstant())
        symbols.insert(extent);
    }
    for (Operation &op : function.getOps())
      if (roles.of(&op) == Role::Cheap && dist::LayoutRules::appliesTo(&op))
        for (OpOperand &operand : op.getOpOperands())
          if (dims.contains(operand.get()))
            follow(operand, /*throughShifts=*/dim > 0);
  }

  bool isDim(Value tensor, int64_t dim) const {
    return dims.lookup_or(tensor, -1) == dim;
  }
  /// A symbol identifies the dimension even where the path to it is lost.
  bool isExtent(Size extent) const { return symbols.contains(extent); }

private:
  void follow(OpOperand &operand, bool throughShifts) {
    Operation *op = operand.getOwner();
    Value result = op->getResult(0);
    int64_t from = dims.at(operand.get());
    if (op->hasTrait<graph::Pointwise>() ||
        (throughShifts && isa<graph::SliceOp, graph::ConcatOp>(op))) {
      dims.try_emplace(result, from);
      return;
    }
    dist::LayoutRules rules(op);
    auto factor = rules.factorOfOperand(operand.getOperandNumber(), from);
    for (int64_t dim : llvm::seq(graph::typeOf(result).getRank()))
      if (factor && rules.factorOfResult(dim) == factor)
        dims.try_emplace(result, dim);
  }

  DenseMap<Value, int64_t> dims;
  DenseSet<Size> symbols;
};
} // namespace

static bool isMadeOfInputs(Value tensor, const Roles &roles) {
  return roles.of(tensor) == Role::Cheap && roles.followsFromInputs(tensor);
}

/// Whether `operand` picks along `dim` by the inputs, as a label picks its
/// score: by comparing them with each position.
static bool isOneHotInput(Value operand, int64_t dim, const Roles &roles) {
  auto compare = operand.getDefiningOp<graph::CompareOp>();
  return compare && compare.getPredicate() == graph::Predicate::Eq &&
         isMadeOfInputs(operand, roles) &&
         llvm::any_of(compare.getOperands(),
                      [&](Value side) { return dist::countsAlong(side, dim); });
}

void LayoutGraph::describeStrands(func::FuncOp function, const Roles &roles,
                                  bool isTraining) {
  // In training, every input is read by rows.
  Size batchExtent = findBatchExtent(function);
  SmallVector<Value> batched;
  for (Value input : function.getArguments())
    if (graph::typeOf(input).getRank() > 0 &&
        (isTraining || graph::shapeOf(input)[0] == batchExtent))
      batched.push_back(input);
  InputDim batch(batched, 0, function, roles);
  InputDim sequence(llvm::to_vector_of<Value>(function.getArguments()), 1,
                    function, roles);

  for (auto [index, node] : llvm::enumerate(nodes)) {
    auto strandOf = [&](unsigned factor) -> Strand & {
      return strands[classes[factorId(index, factor)]];
    };
    ArrayRef<graph::Factor> factors = node.rules.getSignature().factors;
    for (auto [factor, info] : llvm::enumerate(factors)) {
      Strand &strand = strandOf(factor);
      if (info.kind == graph::FactorKind::Whole || info.extent.is(1))
        continue;
      strand.units = strand.units
                         ? graph::commonDivisor(strand.units, info.extent)
                         : info.extent;
      strand.isBatch |= batch.isExtent(info.extent);
      strand.isSequence |= sequence.isExtent(info.extent);
    }
    if (isa<graph::AttentionOp>(node.op))
      if (std::optional<unsigned> queries = node.rules.factorOfResult(1))
        strandOf(*queries).isSequence = true;

    auto gather = dyn_cast<graph::GatherOp>(node.op);
    bool usesMatrices = gather || isContraction(node.op);
    bool looksUpInputs =
        gather && llvm::any_of(gather.getIndices(), [&](Value indices) {
          return isMadeOfInputs(indices, roles);
        });
    for (auto [position, operand] : llvm::enumerate(node.op->getOperands())) {
      for (int64_t dim : llvm::seq(graph::typeOf(operand).getRank())) {
        auto factor = node.rules.factorOfOperand(position, dim);
        if (!factor)
          continue;
        Strand &strand = strandOf(*factor);
        strand.isBatch |= batch.isDim(operand, dim);
        strand.isSequence |= sequence.isDim(operand, dim);
        strand.isInWeights |= usesMatrices && roles.of(operand) == Role::Stored;
        strand.isIndexedByInputs |=
            (looksUpInputs &&
             factors[*factor].kind == graph::FactorKind::Indexed) ||
            isOneHotInput(operand, dim, roles);
      }
    }
  }
}

} // namespace raddle
