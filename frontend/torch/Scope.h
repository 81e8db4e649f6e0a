// The values of one graph, by name.

#ifndef RADDLE_FRONTEND_TORCH_SCOPE_H
#define RADDLE_FRONTEND_TORCH_SCOPE_H

#include "frontend/torch/Tensor.h"

#include <functional>

namespace raddle::frontend::pt2 {

class Scope {
public:
  Scope(ModelBuilder &b, const GraphRecord &graph) : graph(graph), b(b) {}

  void define(StringRef name, Tensor tensor);
  void define(StringRef name, Scalar scalar);
  /// Calls `make` when the tensor is first used. If that throws, so does the
  /// use.
  void defineLazily(StringRef name, std::function<Tensor()> make);
  /// Binds `name` here to what `argument` is in `other`.
  void pass(StringRef name, Scope &other, const Argument &argument);

  /// These throw `Unsupported` for an argument of another kind.
  Tensor &tensor(const Argument &argument);
  Scalar scalar(const Argument &argument);
  Value read(const Argument &argument) { return tensor(argument).read(b); }

  const GraphRecord &graph;

private:
  ModelBuilder &b;
  llvm::StringMap<Tensor> tensors;
  llvm::StringMap<std::function<Tensor()>> lazyTensors;
  llvm::StringMap<Scalar> scalars;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_SCOPE_H
