// What the host code of a CUDA operator needs beside raddle/extension.h.

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CUDA_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CUDA_H

#include "../extension.h"

#include <cuda_runtime.h>

#define RADDLE_CUDA_CHECK(...)                                                 \
  ::raddle::ext::cuda::check((__VA_ARGS__), __FILE__, __LINE__)
#define RADDLE_CUDA_CHECK_LAUNCH() RADDLE_CUDA_CHECK(cudaGetLastError())
/// A launch that fails, or whose tensors are not on a GPU, fails the run.
#define RADDLE_LAUNCH(...)                                                     \
  (::raddle::ext::cuda::getCurrentCUDAStream(), __VA_ARGS__,                   \
   RADDLE_CUDA_CHECK_LAUNCH())

#ifndef CUDA_KERNEL_LOOP
// NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared.
#define CUDA_KERNEL_LOOP(i, count)                                             \
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;             \
       i < (count); i += int64_t(blockDim.x) * gridDim.x)
// NOLINTEND(bugprone-macro-parentheses)
#endif

// NOLINTBEGIN(readability-identifier-naming): these are PyTorch's names.
namespace raddle::ext::cuda {

inline void check(cudaError_t status, const char *file, int line) {
  if (status != cudaSuccess)
    detail::fail(file, line, "", "CUDA: ", cudaGetErrorString(status));
}

struct CUDAStream {
  cudaStream_t handle;

  cudaStream_t stream() const { return handle; }
  operator cudaStream_t() const { return handle; }
};

inline CUDAStream getCurrentCUDAStream(int /*device*/ = -1) {
  const raddle_call &call = detail::currentCall();
  RADDLE_CHECK(call.device >= 0,
               "it needs a GPU, and the plan runs on the CPU");
  return {static_cast<cudaStream_t>(call.stream)};
}

inline int current_device() { return detail::currentCall().device; }

inline cudaDeviceProp *getCurrentDeviceProperties() {
  static thread_local cudaDeviceProp properties;
  static thread_local int described = -1;
  if (described != current_device())
    RADDLE_CUDA_CHECK(cudaGetDeviceProperties(&properties, current_device()));
  described = current_device();
  return &properties;
}

/// The operator's GPU is current already.
struct CUDAGuard {
  template <class Place> CUDAGuard(const Place &) {}
};
using OptionalCUDAGuard = CUDAGuard;

} // namespace raddle::ext::cuda
// NOLINTEND(readability-identifier-naming)

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_CUDA_H
