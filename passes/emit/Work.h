// How much a kernel computes and moves, for profiles and signatures.

#ifndef RADDLE_PASSES_EMIT_WORK_H
#define RADDLE_PASSES_EMIT_WORK_H

#include "dialects/plan/Ops.h"

namespace raddle::emit {

struct Work {
  /// Those of its product, if it has one, masked or not. Otherwise those of all
  /// its operations.
  Size flops;
  /// Each element that it reads or writes, once. It leaves out a cache, whose
  /// use depends on data.
  Size bytes;
};

Work countWork(plan::KernelOp kernel);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_WORK_H
