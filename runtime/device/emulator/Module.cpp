// The emulated driver's modules and kernel launches.

#include "runtime/device/SharedLibrary.h"
#include "runtime/device/emulator/Grid.h"
#include "runtime/device/emulator/Queue.h"
#include "runtime/device/emulator/Stream.h"

#include <cstring>

namespace raddle::emulator {

constexpr unsigned kMaxThreadsPerBlock = 1024;
constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;

namespace {
struct Function {
  CUmodule module;
  std::string name;
  const EmulatedKernel *kernel;
};
} // namespace

static Handles<CUmodule, std::unique_ptr<runtime::SharedLibrary>> modules;
static Handles<CUfunction, Function> functions;

} // namespace raddle::emulator

using namespace raddle;
using namespace raddle::emulator;

/// `image` is a count of bytes, and then a shared library of that size.
CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  uint64_t sizeBytes = 0;
  std::memcpy(&sizeBytes, image, sizeof sizeBytes);
  auto library = runtime::SharedLibrary::load(
      {static_cast<const std::byte *>(image) + sizeof sizeBytes, sizeBytes});
  if (!library.ok())
    return explain(CUDA_ERROR_INVALID_IMAGE, library.error().message());
  auto *hooks = static_cast<Hooks *>((*library)->find(kHooksName));
  if (!hooks)
    return fail(CUDA_ERROR_INVALID_IMAGE,
                "the kernels were not built for the emulator");
  *hooks = gridHooks();
  *handle = modules.add(*std::move(library));
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_CU_TRY(checkNoCapture());
  return modules.destroy(handle);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle,
                             const char *name) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(module, modules, handle);
  auto *kernel = static_cast<const EmulatedKernel *>(
      (*module)->find(joinText(kKernelPrefix, name)));
  if (!kernel)
    return fail(CUDA_ERROR_NOT_FOUND, "there is no kernel '", name, "'");
  uint64_t sharedBytes = 0;
  for (const SharedArray &array :
       std::span(kernel->sharedArrays, kernel->sharedArrayCount))
    sharedBytes += array.sizeBytes;
  if (sharedBytes > kMaxStaticSharedBytes)
    return fail(CUDA_ERROR_INVALID_IMAGE, "kernel '", name, "' has ",
                sharedBytes, " bytes of shared memory, and the limit is ",
                kMaxStaticSharedBytes);
  *function = functions.add({handle, name, kernel});
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks, unsigned gridY,
                        unsigned gridZ, unsigned threads, unsigned blockY,
                        unsigned blockZ, unsigned dynamicSharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(function, functions, handle);
  RADDLE_RESOLVE(module, modules, function->module);
  const EmulatedKernel &kernel = *function->kernel;
  if (gridY != 1 || gridZ != 1 || blockY != 1 || blockZ != 1 ||
      dynamicSharedBytes != 0 || extra)
    return fail(CUDA_ERROR_NOT_SUPPORTED,
                "the emulator launches only one dimension of blocks and "
                "threads, with no dynamic shared memory");
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 ||
      threads > kMaxThreadsPerBlock ||
      (kernel.threads != 0 && threads != kernel.threads))
    return fail(CUDA_ERROR_INVALID_VALUE, "kernel '", function->name,
                "' cannot run as ", blocks, " blocks of ", threads, " threads");

  Grid grid{.kernel = &kernel, .blocks = blocks, .threads = threads};
  grid.parameters.resize(kernel.parameterCount);
  for (uint64_t &parameter : grid.parameters)
    std::memcpy(&parameter, *parameters++, sizeof parameter);
  return enqueue(stream, [grid, function = *function]() -> Status {
    if (!modules.find(function.module))
      return Error(Code::Internal, "kernel '", function.name,
                   "' was unloaded before it ran");
    if (Status status = run(grid); !status.ok())
      return status.error().within("kernel '", function.name, "'");
    return {};
  });
}
