// Matrix products through cuBLASLt.

#ifndef RADDLE_OPS_CUDA_MATMUL_H
#define RADDLE_OPS_CUDA_MATMUL_H

#include "ops/cuda/View.h"

namespace raddle::ops {

struct CublasLt;

Result<std::shared_ptr<CublasLt>> openCublasLt(const FunctionFinder &find);

/// The largest alignment that cuBLASLt's heuristic distinguishes.
constexpr uint32_t kMatmulAlignmentBytes = 256;

/// `operands` views those that `call` has, in the order of its fields.
Choice prepareMatmul(std::shared_ptr<CublasLt> library,
                     const format::MatmulCall &call,
                     std::span<const View> operands);

} // namespace raddle::ops

#endif // RADDLE_OPS_CUDA_MATMUL_H
