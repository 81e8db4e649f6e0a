// How the runtime calls a generated kernel. Part of the plan format: the
// code generator mirrors these declarations.

#ifndef RADDLE_RUNTIME_DEVICE_KERNELABI_H
#define RADDLE_RUNTIME_DEVICE_KERNELABI_H

#include <cstdint>

namespace raddle::runtime {

/// An index that a kernel found out of range. The kernel goes on with a valid
/// index in its place, and the runtime fails the run once the launch ends.
struct KernelFault {
  /// 0 if nothing went wrong, or 1 + an index into `Launch.fault_sites`.
  int64_t site = 0;
  int64_t index = 0;
  /// The size of the dimension that `index` missed, or -1 if the fault is
  /// an integer division by zero instead.
  int64_t extent = 0;
};

/// Runs tasks [firstTask, endTask) of a launch. Tasks are independent, and the
/// result does not depend on how they are shared among threads.
///
/// `buffers` holds the launch's reads and then its writes, each aligned to its
/// element size at least. `symbols` holds the value of every symbol in the
/// manifest, in order. `scratch` (64-byte aligned, contents undefined) and
/// `fault` belong to the calling thread.
using CpuKernel = void (*)(void *const *buffers, const int64_t *symbols,
                           int64_t firstTask, int64_t endTask, void *scratch,
                           KernelFault *fault);

/// A function whose name has this after a kernel's does the same tasks, with
/// the same results, on a host that has `CpuCode.wide_features`.
constexpr const char *kWideSuffix = "_wide";

// A CUDA kernel runs as a row of `Kernel.tasks` blocks of `Kernel.threads`
// threads, with no dynamic shared memory. Its parameters are each buffer
// (aligned to 64 bytes), a `KernelFault *` that all its threads share, and each
// symbol as an `int64_t`.

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_KERNELABI_H
