// A plan's generated kernels, loaded on a GPU.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_KERNELMODULE_H
#define RADDLE_RUNTIME_DEVICE_CUDA_KERNELMODULE_H

#include "runtime/device/cuda/Gpu.h"
#include "runtime/format/PlanFile.h"

namespace raddle::runtime {

struct KernelModule {
  /// Loads the cubin if `gpu` can run it, or else the PTX if `gpu` is newer.
  static Result<KernelModule> load(const Gpu &gpu,
                                   const format::PlanFile &plan);

  Owned<CUmodule> module;
  /// One for each of `Manifest.kernels`.
  std::vector<CUfunction> functions;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_KERNELMODULE_H
