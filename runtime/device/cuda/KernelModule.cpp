// Chooses the form of the code that suits the GPU.

#include "runtime/device/cuda/KernelModule.h"

#include "runtime/device/HostCpu.h"
#include "runtime/format/Manifest.h"

#include <algorithm>

namespace raddle::runtime {

static std::string_view textOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

/// The code for the newest chip that is no newer than `gpu`, or else for the
/// oldest.
static const format::CudaCode &chooseCode(const Gpu &gpu,
                                          const format::Manifest &manifest) {
  return *std::ranges::max(
      format::cudaCodesOf(manifest), {}, [&](const format::CudaCode *code) {
        int chip = format::computeCapabilityOf(*code).value_or(0);
        return chip <= gpu.computeCapability ? chip : -chip;
      });
}

/// What `cuModuleLoadData` takes. A string ends PTX with the zero that it
/// needs.
static Result<std::string> chooseImage(const Gpu &gpu,
                                       const format::PlanFile &plan) {
  const format::CudaCode &code = chooseCode(gpu, plan.manifest());
  int planned = format::computeCapabilityOf(code).value_or(0);
  if (gpu.computeCapability < planned)
    return Error(Code::Unsupported, "the plan is for ", code.chip(), ", but ",
                 gpu.name, " is the older sm_", gpu.computeCapability,
                 gpu.computeCapability < 80
                     ? "; Raddle needs sm_80 or newer"
                     : joinText("; translate the model with --target cuda:sm_",
                                gpu.computeCapability));
  if (!code.has_emulated()) {
    // Machine code runs on later chips of its own major version only.
    bool runsCubin = gpu.computeCapability / 10 == planned / 10;
    return std::string(
        textOf(plan.blob(runsCubin ? code.cubin() : code.ptx())));
  }

  const format::CpuCode &host = code.emulated();
  RADDLE_TRY(checkHostCanRun(host.triple(), host.cpu(),
                             {host.features().begin(), host.features().end()}));
  std::span<const std::byte> library = plan.blob(host.blob());
  uint64_t sizeBytes = library.size();
  return std::string(textOf(std::as_bytes(std::span(&sizeBytes, 1))))
      .append(textOf(library));
}

Result<KernelModule> KernelModule::load(const Gpu &gpu,
                                        const format::PlanFile &plan) {
  KernelModule loaded;
  if (plan.manifest().kernels().empty())
    return loaded;
  RADDLE_ASSIGN(std::string image, chooseImage(gpu, plan));
  CUmodule module = nullptr;
  if (Status status = gpu.driver.cuModuleLoadData(&module, image.c_str());
      !status.ok())
    return Error(Code::Unsupported, gpu.name, " cannot load the kernels (",
                 status.error().message(),
                 "); update the driver, or translate the model with --target "
                 "cuda:sm_",
                 gpu.computeCapability);
  loaded.module = {module, gpu.driver.cuModuleUnload};

  for (const format::Kernel &kernel : plan.manifest().kernels()) {
    CUresult result = gpu.driver.cuModuleGetFunction.raw(
        &loaded.functions.emplace_back(), module, kernel.name().c_str());
    if (result == CUDA_ERROR_NOT_FOUND)
      return Error(Code::Corrupt, "the code lacks the kernel '", kernel.name(),
                   "'; translate the model again");
    RADDLE_TRY(gpu.driver.check(result, "cuModuleGetFunction"));
  }
  return loaded;
}

} // namespace raddle::runtime
