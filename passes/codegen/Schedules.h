// The loop structures of kernels. A kernel has at most one operation that needs
// a schedule of its own, and whatever follows that one is pointwise in it.

#ifndef RADDLE_PASSES_CODEGEN_SCHEDULES_H
#define RADDLE_PASSES_CODEGEN_SCHEDULES_H

#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// Rows by columns, with a sweep for each reduction along the row. It serves
/// every kernel that the others do not.
void scheduleRows(KernelEmitter &emitter);

void scheduleMatmul(KernelEmitter &emitter, graph::MatmulOp op);
void scheduleAttention(KernelEmitter &emitter, graph::AttentionOp op);
/// Their CUDA versions, for what the libraries refuse.
void scheduleCudaMatmul(KernelEmitter &emitter, graph::MatmulOp op);
void scheduleCudaAttention(KernelEmitter &emitter, graph::AttentionOp op);
void scheduleCumsum(KernelEmitter &emitter, graph::CumsumOp op);
/// Nothing follows a scatter in its kernel.
void scheduleScatter(KernelEmitter &emitter, graph::ScatterOp op);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_SCHEDULES_H
