// The part of a model whose layouts are open to choice, each layer once.

#ifndef RADDLE_PASSES_SEARCH_LAYOUTGRAPH_H
#define RADDLE_PASSES_SEARCH_LAYOUTGRAPH_H

#include "passes/search/Roles.h"

#include "llvm/ADT/IntEqClasses.h"

namespace raddle {

/// A node stands for an operation that is not cheap, and for its copies in
/// repeated layers. The last operations of a layer feed its first ones, so the
/// graph has cycles.
class LayoutGraph {
public:
  struct Node {
    Operation *op;
    dist::LayoutRules rules;
    int64_t copies = 0;
    /// Where a return, a branch, a loop or a bind takes it or one of its
    /// copies.
    SmallVector<OpOperand *, 1> outputs = {};
  };

  struct Edge {
    unsigned producer, consumer, operand;
    int64_t copies;
  };

  /// Factors and dimensions that pass a split on to one another, such as the
  /// columns of a query projection, attention's heads and the rows of the
  /// output projection.
  struct Strand {
    /// The most units into which all of them divide. Null if none can be split.
    Size units;
    /// It is the first dimension of an input.
    bool isBatch = false;
    /// It is the second dimension of an input, or the queries of attention.
    bool isSequence = false;
    /// It is a dimension of a weight matrix that is multiplied or looked up in.
    bool isInWeights = false;
    /// The inputs hold indices into it, as tokens and labels are.
    bool isIndexedByInputs = false;
  };

  LayoutGraph(func::FuncOp function, const Roles &roles, bool isTraining);

  ArrayRef<Node> getNodes() const { return nodes; }
  ArrayRef<Edge> getEdges() const { return edges; }
  /// `op` must not be cheap.
  unsigned nodeOf(Operation *op) const { return nodeIndices.at(op); }

  const Strand &strandOfFactor(unsigned node, unsigned factor) const {
    return strands[classes[factorId(node, factor)]];
  }

private:
  void addNodesAndEdges(func::FuncOp function, const Roles &roles);
  void joinStrands();
  void describeStrands(func::FuncOp function, const Roles &roles,
                       bool isTraining);

  unsigned resultId(unsigned node, int64_t dim) const {
    return firstIds[node] + dim;
  }
  unsigned factorId(unsigned node, unsigned factor) const {
    return firstIds[node] + nodes[node].rules.getSignature().result.size() +
           factor;
  }

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  DenseMap<Operation *, unsigned> nodeIndices;

  /// Each node's result dimensions and then its factors have consecutive ids.
  std::vector<unsigned> firstIds;
  llvm::IntEqClasses classes;
  std::vector<Strand> strands;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_LAYOUTGRAPH_H
