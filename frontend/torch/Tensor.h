// PyTorch's mutable tensors, which share storage with their views.

#ifndef RADDLE_FRONTEND_TORCH_TENSOR_H
#define RADDLE_FRONTEND_TORCH_TENSOR_H

#include "frontend/torch/Program.h"
#include "frontend/torch/Scalar.h"

namespace raddle::frontend::pt2 {

/// A storage is one pure value, which each write replaces. A view is the chain
/// of graph operations that leads from that value to its own: a read repeats
/// the chain on the newest value, and a write undoes it.
class Tensor {
public:
  /// With a storage of its own. If it has a `stateName`, such as "the buffer
  /// 'steps'", the storage outlives a run and writing to it is refused.
  explicit Tensor(Value value, std::string stateName = "");

  /// A view whose `value` was built from the latest `read` of this tensor.
  Tensor view(Value value) const;
  bool isState() const { return !storage->stateName.empty(); }
  Value read(ModelBuilder &b);
  void write(ModelBuilder &b, Value update);
  /// Refuses later writes, which a view that is `described` would not see.
  void freeze(StringRef described) { storage->sharedWith = described; }

private:
  struct Storage {
    Value contents;
    std::string stateName;
    std::string sharedWith;
  };

  /// The operations from `value` back to `base`.
  SmallVector<Operation *> chain() const;

  std::shared_ptr<Storage> storage;
  /// The contents that `value` was built from.
  Value base;
  Value value;
};

/// Whether two tensors step through memory alike, so that PyTorch gives one as
/// a view of the other where it may choose between a view and a copy.
bool haveSameLayout(const TensorRecord &lhs, const TensorRecord &rhs);

/// Why a model that updates its state is refused.
std::string describeStateUpdate(const ModelBuilder &b, const Twine &stateName);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_TENSOR_H
