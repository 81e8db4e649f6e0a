// From generated CUDA kernels to code for a GPU, or for the emulator.

#ifndef RADDLE_PASSES_CODEGEN_CUDACODE_H
#define RADDLE_PASSES_CODEGEN_CUDACODE_H

#include "passes/codegen/ObjectCode.h"

namespace raddle {

struct GpuCode {
  /// Needs no further linking.
  std::string ptx;
  std::string cubin;
};

/// `code` is in the LLVM and NVVM dialects. Warns of each kernel that spills
/// registers.
llvm::Expected<GpuCode> buildGpuCode(ModuleOp code, const Target &target);

/// A kernel for the emulator may call `void (i32 parameter, i64 sizeBytes)` by
/// this name, to have its accesses checked against the size of that buffer.
constexpr StringLiteral kBoundFunction = "raddle.bound";

/// The same kernels as a shared library for the processor `host`, as
/// runtime/device/EmulatedKernelAbi.h describes it.
llvm::Expected<std::string>
buildEmulatedLibrary(ModuleOp code, const Target &target, const Target &host);

} // namespace raddle

#endif // RADDLE_PASSES_CODEGEN_CUDACODE_H
