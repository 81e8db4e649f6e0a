// Looks up the tensors and numbers that a node's arguments name.

#include "frontend/torch/Scope.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static BuildError undefined(StringRef name) {
  return BuildError("the value '" + name +
                    "' is not defined; export the model again");
}

void Scope::define(StringRef name, Tensor tensor) {
  tensors.insert_or_assign(name, std::move(tensor));
}

void Scope::define(StringRef name, Scalar scalar) { scalars[name] = scalar; }

void Scope::defineLazily(StringRef name, std::function<Tensor()> make) {
  lazyTensors[name] = std::move(make);
}

void Scope::pass(StringRef name, Scope &other, const Argument &argument) {
  if (name.empty())
    return;
  if (other.graph.isComplex(argument))
    for (int part : {0, 1})
      pass(partName(name, part), other,
           {.kind = Argument::Tensor, .text = partName(argument.text, part)});
  else if (argument.kind == Argument::Tensor)
    define(name, other.tensor(argument));
  else
    define(name, other.scalar(argument));
}

Tensor &Scope::tensor(const Argument &argument) {
  if (argument.kind != Argument::Tensor)
    throw Unsupported("it has something else where a tensor is needed");
  if (graph.isComplex(argument))
    throw Unsupported("it works on complex numbers");
  if (auto found = tensors.find(argument.text); found != tensors.end())
    return found->second;
  auto lazy = lazyTensors.find(argument.text);
  if (lazy == lazyTensors.end())
    throw undefined(argument.text);
  return tensors.try_emplace(argument.text, lazy->second()).first->second;
}

Scalar Scope::scalar(const Argument &argument) {
  switch (argument.kind) {
  case Argument::Bool:
    return boolScalar(b, argument.integer);
  case Argument::Int:
    return b.size(argument.integer);
  case Argument::Float:
    return floatScalar(b, argument.number);
  case Argument::Symbol:
    if (auto found = scalars.find(argument.text); found != scalars.end())
      return found->second;
    throw undefined(argument.text);
  default:
    throw Unsupported("it has something else where a number is needed");
  }
}

} // namespace raddle::frontend::pt2
