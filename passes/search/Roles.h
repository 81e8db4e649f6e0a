// Tells a model's real work from its weights and from what is cheap to derive.

#ifndef RADDLE_PASSES_SEARCH_ROLES_H
#define RADDLE_PASSES_SEARCH_ROLES_H

#include "dialects/dist/Layout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

enum class Role : uint8_t {
  /// Any rank can derive any part of it alone: inputs, masks, positions,
  /// biases.
  Cheap,
  /// A matrix of weights, or a rearrangement of one.
  Stored,
  /// It follows from a matrix of weights or from a contraction.
  Computed,
};

/// Whether `op` combines operands along a factor that its result lacks, as a
/// matrix product, a convolution or attention does.
bool isContraction(Operation *op);

class Roles {
public:
  explicit Roles(func::FuncOp function);

  Role of(Value tensor) const { return roles.lookup_or(tensor, Role::Cheap); }
  /// Cheap unless the operation has exactly one result.
  Role of(Operation *op) const {
    return op->getNumResults() == 1 ? of(op->getResult(0)) : Role::Cheap;
  }
  bool followsFromInputs(Value tensor) const {
    return fromInputs.contains(tensor);
  }

private:
  Role classify(Operation *op, bool readsInput) const;
  void promoteLightWork(func::FuncOp function);

  DenseMap<Value, Role> roles;
  DenseSet<Value> fromInputs;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_ROLES_H
