// Describes the buffers and the steps of one function.

#ifndef RADDLE_PASSES_EMIT_STEPS_H
#define RADDLE_PASSES_EMIT_STEPS_H

#include "dialects/plan/Ops.h"
#include "passes/emit/SizeTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::emit {

/// The manifest's indices of what steps refer to.
struct Numbering {
  DenseMap<StringAttr, uint32_t> kernels;
  DenseMap<Value, uint32_t> weights;
  /// By the name of its kernel: each call of a plug-in, and its operator.
  DenseMap<StringAttr, std::pair<plan::KernelOp, uint32_t>> customCalls;
  /// In the program at hand.
  DenseMap<StringAttr, uint32_t> variables;
  DenseMap<StringAttr, uint32_t> blocks;
};

void describeRoutine(func::FuncOp function, const Numbering &numbering,
                     SizeTable &sizes, format::Routine &routine);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_STEPS_H
