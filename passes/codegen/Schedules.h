// The loop structures of kernels. A kernel has at most one operation that needs
// a schedule of its own, and whatever follows that one is pointwise in it.

#ifndef RADDLE_PASSES_CODEGEN_SCHEDULES_H
#define RADDLE_PASSES_CODEGEN_SCHEDULES_H

#include "dialects/graph/CacheOps.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/QuantizedOps.h"
#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// Enough work that handing out a task costs little beside it.
constexpr int64_t kElementsPerTask = 8192;
/// On CUDA.
constexpr int64_t kThreadsPerTask = 256;

/// Rows by columns, with a sweep for each reduction along the row. It serves
/// every kernel that the others do not.
void scheduleRows(KernelEmitter &emitter);

/// Calls `body` with each index into `shape` and each of `blocks` blocks of
/// columns. `sweep` is the length of a loop in `body` that threads could share.
void forEachRow(KernelEmitter &emitter, ArrayRef<Size> shape, Size workPerRow,
                Size sweep, Size blocks,
                function_ref<void(Index row, Size block)> body);

/// Whether `op` is a matrix product, plain or grouped.
inline bool isProduct(Operation &op) {
  return isa<graph::MatmulOp, graph::GroupedMatmulOp, graph::GroupedOuterOp>(
      op);
}
void scheduleMatmul(KernelEmitter &emitter, Operation *product);
void scheduleAttention(KernelEmitter &emitter, graph::AttentionOp op);
/// The kernel yields the three gradients as they are.
void scheduleAttentionGradient(KernelEmitter &emitter,
                               graph::AttentionGradientOp op);
/// Their CUDA versions, for what the libraries refuse.
void scheduleCudaMatmul(KernelEmitter &emitter, Operation *product);
void scheduleCudaAttention(KernelEmitter &emitter, graph::AttentionOp op);
void scheduleCudaAttentionGradient(KernelEmitter &emitter,
                                   graph::AttentionGradientOp op);
void scheduleCumsum(KernelEmitter &emitter, graph::CumsumOp op);
/// Nothing follows a sort or a scatter in its kernel.
void scheduleSort(KernelEmitter &emitter, graph::ArgsortOp op);
void scheduleScatter(KernelEmitter &emitter, graph::ScatterOp op);

/// Nothing follows a write, or the parts of attention, in its kernel.
void scheduleCacheWrite(KernelEmitter &emitter, graph::CacheWriteOp op);
void scheduleAttentionParts(KernelEmitter &emitter, graph::AttentionPartsOp op);
void scheduleCudaAttentionParts(KernelEmitter &emitter,
                                graph::AttentionPartsOp op);
void scheduleMergeParts(KernelEmitter &emitter, graph::MergePartsOp op);

void scheduleQuantizedMatmul(KernelEmitter &emitter,
                             plan::QuantizedMatmulOp op);
void scheduleCudaQuantizedMatmul(KernelEmitter &emitter,
                                 plan::QuantizedMatmulOp op);
/// The kernel yields the rounded rows as they are.
void scheduleRounding(KernelEmitter &emitter, plan::RoundRowsOp op);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_SCHEDULES_H
