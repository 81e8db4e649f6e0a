// Makes a kernel of each call of a plug-in.

#ifndef RADDLE_PASSES_FUSE_CUSTOMCALLS_H
#define RADDLE_PASSES_FUSE_CUSTOMCALLS_H

#include "dialects/graph/ForeignOps.h"
#include "dialects/plan/Ops.h"

namespace raddle {

/// Replaces the `graph.custom` operations of each call by one launch, whose
/// kernel takes their operands in order and yields all the call's results.
void outlineCustomCalls(Block &block, size_t &kernelCount);

/// The first operation of such a kernel; null for any other.
inline graph::CustomOp customCallOf(plan::KernelOp kernel) {
  return dyn_cast<graph::CustomOp>(kernel.getBody()->front());
}

} // namespace raddle

#endif // RADDLE_PASSES_FUSE_CUSTOMCALLS_H
