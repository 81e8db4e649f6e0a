// Imports the nodes of a graph, and gathers everything that goes wrong.

#ifndef RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H
#define RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H

#include "frontend/common/UnsupportedOperators.h"
#include "frontend/torch/InputShapes.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {

class GraphImporter {
public:
  GraphImporter(ModelBuilder &b, InputShapes &shapes) : b(b), shapes(shapes) {}

  /// Defines the values of `scope.graph`, whose inputs are defined already. It
  /// goes on past a node that fails, to find all the unsupported operators.
  void importNodes(Scope &scope);
  /// Fails after reporting, if any node did.
  LogicalResult report() const;

private:
  void importNode(const NodeRecord &record, Scope &scope);
  void inlineSubgraph(const NodeRecord &record, size_t position, Scope &scope);
  void applyRule(const Rule &rule, const NodeRecord &record, Scope &scope);
  void checkResult(Value value, const TensorRecord &expected);
  void defineStandIns(const NodeRecord &record, Scope &scope);

  ModelBuilder &b;
  InputShapes &shapes;
  UnsupportedOperators unsupported;
  bool hasError = false;
  bool isInNoGrad = false;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H
