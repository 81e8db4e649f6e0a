// Describes the buffers and the steps of one function.

#ifndef RADDLE_PASSES_EMIT_STEPS_H
#define RADDLE_PASSES_EMIT_STEPS_H

#include "passes/emit/SizeTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::emit {

/// The manifest's indices of what steps refer to.
struct Numbering {
  DenseMap<StringAttr, uint32_t> kernels;
  DenseMap<Value, uint32_t> weights;
  /// In the program at hand.
  DenseMap<StringAttr, uint32_t> variables;
};

void describeRoutine(func::FuncOp function, const Numbering &numbering,
                     SizeTable &sizes, format::Routine &routine);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_STEPS_H
