// The part of a model whose layouts are open to choice, each layer once.

#include "passes/search/LayoutGraph.h"
#include "passes/search/RepeatedLayers.h"

#include "llvm/ADT/MapVector.h"

namespace raddle {

LayoutGraph::LayoutGraph(func::FuncOp function, const Roles &roles) {
  addNodesAndEdges(function, roles);
  joinStrands();
  describeStrands(function, roles);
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
        ++nodes[producer].timesReturned;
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

/// Follows the batch from the inputs to a dimension of each cheap value.
static DenseMap<Value, int64_t> findCheapBatchDims(func::FuncOp function,
                                                   const Roles &roles) {
  DenseMap<Value, int64_t> batchDims;
  Size batch = findBatchExtent(function);
  for (Value input : function.getArguments())
    if (graph::typeOf(input).getRank() > 0 && graph::shapeOf(input)[0] == batch)
      batchDims[input] = 0;

  for (Operation &op : function.getOps()) {
    if (roles.of(&op) != Role::Cheap || !dist::LayoutRules::appliesTo(&op))
      continue;
    for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
      if (!batchDims.contains(operand))
        continue;
      dist::LayoutRules rules(&op);
      auto factor = rules.factorOfOperand(index, batchDims.at(operand));
      for (int64_t dim : llvm::seq(graph::typeOf(op.getResult(0)).getRank()))
        if (factor && rules.factorOfResult(dim) == factor)
          batchDims.try_emplace(op.getResult(0), dim);
    }
  }
  return batchDims;
}

void LayoutGraph::describeStrands(func::FuncOp function, const Roles &roles) {
  DenseMap<Value, int64_t> batchDims = findCheapBatchDims(function, roles);
  Size batch = findBatchExtent(function);
  for (auto [index, node] : llvm::enumerate(nodes)) {
    auto strandOf = [&](unsigned factor) -> Strand & {
      return strands[classes[factorId(index, factor)]];
    };
    for (auto [factor, info] :
         llvm::enumerate(node.rules.getSignature().factors)) {
      Strand &strand = strandOf(factor);
      if (info.kind == graph::FactorKind::Whole || info.extent.is(1))
        continue;
      strand.units = strand.units
                         ? graph::commonDivisor(strand.units, info.extent)
                         : info.extent;
      // A symbol identifies the batch even where the path to it is lost.
      strand.isBatch |= info.extent == batch && !batch.asConstant();
    }

    bool usesMatrices = isContraction(node.op) || isa<graph::GatherOp>(node.op);
    for (auto [position, operand] : llvm::enumerate(node.op->getOperands())) {
      for (int64_t dim : llvm::seq(graph::typeOf(operand).getRank())) {
        auto factor = node.rules.factorOfOperand(position, dim);
        if (!factor)
          continue;
        Strand &strand = strandOf(*factor);
        strand.isBatch |= batchDims.lookup_or(operand, -1) == dim;
        strand.isInWeights |= usesMatrices && roles.of(operand) == Role::Stored;
      }
    }
  }
}

} // namespace raddle
