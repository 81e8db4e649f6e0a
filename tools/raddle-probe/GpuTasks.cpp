// Tries the driver, a GPU, and NCCL, as a worker would use them.

#include "runtime/comm/NcclGroups.h"
#include "runtime/device/cuda/KernelModule.h"
#include "runtime/job/Siblings.h"
#include "tools/raddle-probe/Kernel.h"
#include "tools/raddle-probe/Probe.h"

namespace raddle::probe {

using namespace runtime;

static bool isEmulated(const Probe &probe) {
  return probe.plan && probe.plan->manifest().cuda_code().has_emulated();
}

static Result<ops::FunctionFinder> createFinder(const Probe &probe) {
  if (!isEmulated(probe))
    return createFunctionFinder();
  RADDLE_ASSIGN(std::string emulator,
                findSiblingLibrary("libraddle-cuda-emulator.so"));
  return createFunctionFinder(emulator);
}

Result<std::string> tryDriver(const Probe &probe) {
  RADDLE_ASSIGN(ops::FunctionFinder find, createFinder(probe));
  Driver driver;
  RADDLE_TRY(driver.load(find));
  int version = 0, count = 0;
  RADDLE_TRY(driver.cuDriverGetVersion(&version));
  RADDLE_TRY(driver.cuDeviceGetCount(&count));
  return joinText(count, isEmulated(probe) ? " emulated" : "", " CUDA ",
                  version / 1000, ".", version % 1000 / 10);
}

/// What `cuModuleLoadData` takes.
static Result<std::string> findImage(const Probe &probe) {
  if (!isEmulated(probe))
    return kKernelPtx;
  RADDLE_ASSIGN(std::string path,
                findSiblingLibrary("libraddle-emulated-probe.so"));
  RADDLE_ASSIGN(format::Mapping library, format::Mapping::ofFile(path));
  uint64_t sizeBytes = library.sizeBytes();
  return std::string(reinterpret_cast<char *>(&sizeBytes), sizeof(sizeBytes))
      .append(reinterpret_cast<char *>(library.data()), sizeBytes);
}

static Status checkKernel(const Probe &probe, const Gpu &gpu) {
  constexpr uint32_t kCount = kBlocks * kThreads;
  constexpr size_t kSizeBytes = kCount * sizeof(uint32_t);
  const Driver &driver = gpu.driver;
  RADDLE_ASSIGN(std::string image, findImage(probe));
  CUmodule module = nullptr;
  RADDLE_TRY(driver.cuModuleLoadData(&module, image.c_str()));
  Owned loaded(module, driver.cuModuleUnload);
  CUfunction function = nullptr;
  RADDLE_TRY(driver.cuModuleGetFunction(&function, module, kKernelName));

  RADDLE_ASSIGN(GpuMemory device, gpu.allocate(kSizeBytes, "a test"));
  RADDLE_ASSIGN(PinnedMemory host, gpu.allocatePinned(kSizeBytes));
  RADDLE_ASSIGN(Owned<CUstream> stream, gpu.createStream());
  CUdeviceptr address = *device.address;
  void *parameter = &address;
  // Otherwise an earlier probe's results could pass for this one's.
  RADDLE_TRY(driver.cuMemsetD8Async(address, 0, kSizeBytes, *stream));
  RADDLE_TRY(driver.cuLaunchKernel(function, kBlocks, 1, 1, kThreads, 1, 1, 0,
                                   *stream, &parameter, nullptr));
  RADDLE_TRY(
      driver.cuMemcpyDtoHAsync(host.data(), address, kSizeBytes, *stream));
  RADDLE_TRY(driver.cuStreamSynchronize(*stream));

  const auto *results = reinterpret_cast<const uint32_t *>(host.data());
  for (uint32_t index = 0; index < kCount; ++index)
    if (results[index] != resultOf(index))
      return Error(Code::Corrupt, "a kernel gave ", results[index],
                   " in place of ", resultOf(index));
  return {};
}

Result<std::string> tryGpu(const Probe &probe) {
  RADDLE_ASSIGN(ops::FunctionFinder find, createFinder(probe));
  Gpu gpu;
  RADDLE_TRY(gpu.open(find, probe.group.self, probe.group.size));
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  if (probe.plan)
    RADDLE_TRY(KernelModule::load(gpu, *probe.plan));
  if (Status status = checkKernel(probe, gpu); !status.ok())
    return status.error().within(gpu.name);
  size_t freeBytes = 0, totalBytes = 0;
  RADDLE_TRY(gpu.driver.cuMemGetInfo(&freeBytes, &totalBytes));
  return joinText(freeBytes, " ", gpu.name, " (--target cuda:sm_",
                  gpu.computeCapability, ")");
}

Result<std::string> tryNccl(const Probe &probe) {
  RADDLE_ASSIGN(ops::FunctionFinder find, createFinder(probe));
  Gpu gpu;
  RADDLE_TRY(gpu.open(find, probe.group.self, probe.group.size));
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  GraphQueue queue(gpu);
  RADDLE_TRY(queue.open());

  std::vector<float> terms = probe.terms();
  size_t sizeBytes = terms.size() * sizeof(float);
  RADDLE_ASSIGN(GpuMemory device, gpu.allocate(sizeBytes, "a test"));
  RADDLE_ASSIGN(PinnedMemory host, gpu.allocatePinned(sizeBytes));
  std::span values(reinterpret_cast<float *>(host.data()), terms.size());
  std::ranges::copy(terms, values.begin());

  NcclGroups peers(queue, kTimeout, /*flight=*/nullptr);
  Neighbours neighbours;
  neighbours.groups = {probe.group};
  RADDLE_TRY(peers.connect(find, neighbours, probe.exchange));
  NcclGroups::Call sum = {.kind = format::Collective::ALL_REDUCE,
                          .group = probe.group,
                          .input = device.data(),
                          .output = device.data(),
                          .count = values.size(),
                          .type = ncclFloat,
                          .reduction = ncclSum};
  RADDLE_TRY(gpu.driver.cuMemcpyHtoDAsync(*device.address, host.data(),
                                          sizeBytes, queue.stream()));
  RADDLE_TRY(peers.enqueue(std::span(&sum, 1), queue.stream()));
  RADDLE_TRY(gpu.driver.cuMemcpyDtoHAsync(host.data(), *device.address,
                                          sizeBytes, queue.stream()));
  RADDLE_TRY(peers.await(queue.stream()));
  RADDLE_TRY(probe.checkSum(values));
  // No probe aborts its communicator while a peer is still using it.
  RADDLE_TRY(probe.exchange(""));
  return "";
}

} // namespace raddle::probe
