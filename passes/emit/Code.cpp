// Compiles a program's kernels, and stores them in its plan.

#include "passes/emit/Code.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace raddle::emit {

template <typename T> static Result<T> toResult(llvm::Expected<T> expected) {
  if (!expected)
    return Error(Code::Unsupported, llvm::toString(expected.takeError()));
  return std::move(*expected);
}

/// The first processors with AVX-512 lack VNNI, so wide kernels ask for it only
/// if they use it.
static Target withoutUnusedVnni(Target target, ModuleOp code) {
  auto stopAtVnni = [](LLVM::CallIntrinsicOp call) {
    return WalkResult(failure(call.getIntrin().contains("vpdpbusd")));
  };
  if (target.wide && !code.walk(stopAtVnni).wasInterrupted()) {
    auto wide = std::make_shared<Target>(*target.wide);
    std::erase(wide->features, "avx512vnni");
    target.wide = std::move(wide);
  }
  return target;
}

Result<CompiledCode> compileCode(ModuleOp code, const Target &given) {
  Target target = withoutUnusedVnni(given, code);
  CompiledCode compiled{target};
  if (!target.isCuda) {
    compiled.host = target;
    RADDLE_ASSIGN(compiled.library, toResult(buildSharedLibrary(code, target)));
  } else if (target.isEmulated) {
    RADDLE_ASSIGN(compiled.host, toResult(Target::forCpu("")));
    RADDLE_ASSIGN(compiled.library,
                  toResult(buildEmulatedLibrary(code, target, compiled.host)));
  } else {
    RADDLE_ASSIGN(compiled.gpu, toResult(buildGpuCode(code, target)));
  }
  return compiled;
}

Status appendCode(const CompiledCode &code, format::PlanWriter &writer,
                  format::Manifest &manifest) {
  const Target &target = code.target;
  auto append = [&](const std::string &bytes) {
    return writer.appendBlob(std::as_bytes(std::span(bytes)));
  };
  auto appendLibrary = [&](format::CpuCode &stored) -> Status {
    RADDLE_ASSIGN(uint32_t blob, append(code.library));
    stored.set_blob(blob);
    stored.set_triple(code.host.triple);
    stored.set_cpu(code.host.cpu);
    stored.mutable_features()->Assign(code.host.features.begin(),
                                      code.host.features.end());
    if (target.wide)
      stored.mutable_wide_features()->Assign(target.wide->features.begin(),
                                             target.wide->features.end());
    return {};
  };
  if (!target.isCuda)
    return appendLibrary(*manifest.mutable_cpu_code());

  format::CudaCode &stored = manifest.has_cuda_code()
                                 ? *manifest.mutable_cuda_code()->add_others()
                                 : *manifest.mutable_cuda_code();
  stored.set_chip(target.cpu);
  if (target.isEmulated)
    return appendLibrary(*stored.mutable_emulated());
  RADDLE_ASSIGN(uint32_t ptx, append(code.gpu.ptx));
  RADDLE_ASSIGN(uint32_t cubin, append(code.gpu.cubin));
  stored.set_ptx(ptx);
  stored.set_cubin(cubin);
  return {};
}

} // namespace raddle::emit
