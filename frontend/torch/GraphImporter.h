// Imports the nodes of a graph, and gathers everything that goes wrong.

#ifndef RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H
#define RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H

#include "frontend/common/ControlFlow.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {

constexpr StringLiteral kHowToAddOperator =
    "pass its plug-in with --plugin, which `raddle migrate` makes from an "
    "extension's sources";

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
  void applyRule(const Rule &rule, const NodeRecord &record, Scope &scope);
  void defineAlias(const Rule &rule, const NodeRecord &record, size_t index,
                   Value value, Scope &scope, bool mustCopy);
  /// One of `values` for each output that is not None.
  void defineResults(const NodeRecord &record, ValueRange values, Scope &scope);
  /// Reads a Python number from a tensor of one element.
  void defineNumber(StringRef name, Value value, Scope &scope);
  void checkResult(Value value, const TensorRecord &expected);
  void defineStandIns(const NodeRecord &record, Scope &scope);
  void probeResults(const NodeRecord &record, Scope &scope);

  // ComplexNodes.cpp
  /// False if the node has nothing to do with complex numbers.
  bool importComplex(const NodeRecord &record, Scope &scope);
  void applyComplexRule(const Rule &rule, const NodeRecord &record,
                        Scope &scope);

  // HigherOrder.cpp
  void importHigherOrder(StringRef kind, const NodeRecord &record,
                         Scope &scope);
  void inlineSubgraph(const NodeRecord &record, size_t position, Scope &scope);
  /// The graph's inputs are `first` and then `rest`. With `isTaken`, gradients
  /// reach `rest` only if that holds.
  Values importBody(const Argument &body, ValueRange first,
                    ArrayRef<Argument> rest, Scope &scope, Value isTaken = {});
  Values importCond(const NodeRecord &record, Scope &scope);
  Values importLoop(StringRef kind, const NodeRecord &record, Scope &scope);

  // CustomOperators.cpp
  const CustomOperator *findCustom(StringRef target) const;
  /// The results end with the new value of each argument that it `written`.
  Values callCustom(const CustomOperator &callee, const NodeRecord &record,
                    Scope &scope, SmallVectorImpl<const Argument *> &written);
  void importCustom(const CustomOperator &callee, const NodeRecord &record,
                    Scope &scope);
  void importFunctionalized(const NodeRecord &record, Scope &scope);

  ModelBuilder &b;
  InputShapes &shapes;
  UnsupportedOperators unsupported;
  bool hasError = false;
  bool isInNoGrad = false;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_GRAPHIMPORTER_H
