// gated::swish on a GPU.

#include "Checks.h"

#include <ATen/Dispatch.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

template <typename T>
__global__ void swishKernel(const T *x, const T *gain, T *y, float beta, int64_t count, int64_t width) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count)
    y[i] = float(gain[i % width]) * float(x[i]) / (1 + expf(-beta * float(x[i])));
}

static at::Tensor swishOnGpu(const at::Tensor &input, const at::Tensor &gains, double beta) {
  TORCH_CHECK(input.is_cuda() && gains.is_cuda());
  c10::cuda::CUDAGuard guard(input.device());
  at::Tensor x = input.contiguous(), gain = gains.contiguous();
  int64_t width = checkShapes(x, gain), count = x.numel();
  at::Tensor y = at::empty_like(x);
  if (count == 0)
    return y;
  cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "swish", [&] {
    swishKernel<scalar_t><<<(count + 255) / 256, 256, 0, stream>>>(
        x.data_ptr<scalar_t>(), gain.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), float(beta), count, width);
  });
  return y;
}

TORCH_LIBRARY_IMPL(gated, CUDA, m) { m.impl("swish", &swishOnGpu); }
