// One call of an operator, as its rule sees it.

#ifndef RADDLE_FRONTEND_TORCH_NODE_H
#define RADDLE_FRONTEND_TORCH_NODE_H

#include "frontend/common/Complex.h"
#include "frontend/torch/InputShapes.h"
#include "frontend/torch/Scope.h"

#include "llvm/ADT/SmallBitVector.h"

namespace raddle::frontend::pt2 {

/// Arguments are read by the names in the operator's schema. A `fallback`
/// stands for one that is None or was left at its default. An argument that is
/// missing or of another kind belongs to an overload that the rule does not
/// know, so it throws `Unsupported`.
class Node {
public:
  Node(ModelBuilder &b, const NodeRecord &record, Scope &scope,
       InputShapes &shapes)
      : b(b), record(record), scope(scope), shapes(shapes),
        wasRead(record.inputs.size()) {}

  /// The operator's, without its namespace and its overload.
  StringRef name() const {
    return StringRef(record.target).split('.').second.split('.').first;
  }

  /// Whether the argument is there and is not None.
  bool has(StringRef name);
  bool isOverload(StringRef name) const {
    return StringRef(record.target).rsplit('.').second == name;
  }
  bool holds(StringRef name, Argument::Kind kind);
  /// Accepts arguments that cannot change the result.
  void ignore(std::initializer_list<StringRef> names);
  /// Throws if a rule overlooked an argument.
  void checkAllWereRead();

  Value tensor(StringRef name);
  /// Null for None.
  Value optionalTensor(StringRef name);
  /// With nulls for None.
  SmallVector<Value> tensors(StringRef name);
  /// A tensor or a number, converted to `elementType`. Null for None.
  Value optionalOperand(StringRef name, Type elementType);
  Value operand(StringRef name, Type elementType);
  /// Tensors or numbers, real or complex, in the precision of the result.
  Complex complex(StringRef name) { return complex(get(name)); }
  SmallVector<Complex> complexes(StringRef name);
  /// How the tensor lay in memory in the export.
  const TensorRecord &layoutOf(StringRef name) {
    return scope.graph.tensor(get(name).text);
  }
  Size evaluate(const SizeRecord &size) { return shapes.evaluate(size); }

  /// Whether the tensor outlives a run, as a buffer or an input does.
  bool isState(StringRef name) { return scope.tensor(get(name)).isState(); }
  /// Overwrites a tensor, as an operator with a side effect does.
  void write(StringRef name, Value value) {
    scope.tensor(get(name)).write(b, value);
  }

  Scalar scalar(StringRef name);
  /// Null for None.
  Size optionalSize(StringRef name);
  Size size(StringRef name);
  /// A lone number is a list of one.
  SmallVector<Scalar> scalars(StringRef name);
  Shape sizes(StringRef name);

  // These must not depend on the inputs' sizes.
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  double number(StringRef name, std::optional<double> fallback = {});
  bool flag(StringRef name, bool fallback = false) {
    return integer(name, fallback) != 0;
  }
  StringRef text(StringRef name, StringRef fallback = "");
  /// Empty for None.
  SmallVector<int64_t> integers(StringRef name);
  /// One value for each of `count` dimensions, from a list of that many or of
  /// one.
  SmallVector<int64_t> integers(StringRef name, size_t count, int64_t fallback);

  /// The name of the first argument, which is the operator's subject.
  StringRef firstArgument() const { return argumentName(0); }
  StringRef argumentName(size_t position) const;
  size_t countResults() const { return record.outputs.size(); }
  bool hasTensorResult(size_t index) const {
    return index < countResults() &&
           record.outputs[index].kind == Argument::Tensor;
  }
  /// What PyTorch recorded of a result; of a complex one, of its parts.
  Type resultType(size_t index = 0) const;
  Shape resultShape(size_t index = 0) const;
  /// The type in which PyTorch compares these tensors or numbers.
  Type commonType(std::initializer_list<StringRef> names);

private:
  /// Null for None.
  const Argument *find(StringRef name);
  const Argument &get(StringRef name);
  Complex complex(const Argument &argument);
  const TensorRecord &result(size_t index) const;

  ModelBuilder &b;
  const NodeRecord &record;
  Scope &scope;
  InputShapes &shapes;
  llvm::SmallBitVector wasRead;
};

/// The element type of a recorded tensor. Throws if Raddle does not have it.
Type supportedElementType(const TensorRecord &tensor, MLIRContext *context);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_NODE_H
