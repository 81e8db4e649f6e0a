// The custom operators of the libraries that `--plugin` names.

#ifndef RADDLE_FRONTEND_COMMON_PLUGINS_H
#define RADDLE_FRONTEND_COMMON_PLUGINS_H

#include "dialects/graph/Types.h"

#include <map>
#include <string>
#include <vector>

namespace raddle::frontend {

class ModelBuilder;

/// An entry of a plug-in's table; see raddle/plugin.h.
struct CustomOperator {
  struct Parameter {
    std::string name;
    bool isTensor = false;
    bool isWritten = false;
    /// As the schema spells it; empty if there is none.
    std::string fallback;
  };

  std::string name, library;
  /// Nothing if the operator has no schema.
  std::optional<std::vector<Parameter>> parameters;
  /// In the form that `graph.custom` takes.
  std::string pattern, summed, whole;
  std::string gradient;
  bool hasCpu = false, hasCuda = false;
};

using CustomOperators = std::map<std::string, CustomOperator>;

/// Opens the library, which runs its code. Throws `graph::BuildError`.
void loadPlugin(const std::string &path, CustomOperators &operators);

/// Collects the arguments of one call, in the order of the schema.
class CustomCall {
public:
  /// Throws `Unsupported` if the operator has no function for the target.
  CustomCall(ModelBuilder &b, const CustomOperator &callee);

  /// What stands for `value` among the arguments.
  Attribute tensor(Value value);
  /// A unit for None, a size, a float, a string, a `tensor` or an array. Null
  /// takes the parameter's default.
  void add(Attribute argument);

  /// The operator's results, and then the new value of each tensor that it
  /// writes. A null type follows from the signature and the first tensor.
  SmallVector<Value> build(ArrayRef<graph::TensorType> results);

private:
  std::string patternForGiven(size_t outputs);

  ModelBuilder &b;
  const CustomOperator &callee;
  SmallVector<Value> operands;
  SmallVector<Attribute> arguments;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_PLUGINS_H
