// Compiles a program's kernels, and stores them in its plan.

#ifndef RADDLE_PASSES_EMIT_CODE_H
#define RADDLE_PASSES_EMIT_CODE_H

#include "passes/codegen/CudaCode.h"
#include "runtime/format/PlanWriter.h"

namespace raddle::emit {

/// A shared library for the processor `host`, or else code for a GPU.
struct CompiledCode {
  Target target, host;
  std::string library;
  GpuCode gpu;
};

Result<CompiledCode> compileCode(ModuleOp code, const Target &target);

/// Code for a further kind of GPU is stored beside the first.
Status appendCode(const CompiledCode &code, format::PlanWriter &writer,
                  format::Manifest &manifest);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_CODE_H
