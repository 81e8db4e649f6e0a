// The one place that chooses between the CPU and CUDA.

#include "runtime/job/Backend.h"

#include "runtime/device/CpuDevice.h"
#include "runtime/job/Siblings.h"

#ifdef RADDLE_HAS_CUDA
#include "runtime/comm/NcclCommunicator.h"
#include "runtime/device/cuda/CudaDevice.h"
#endif

namespace raddle::runtime {

static Result<UnconnectedBackend> openCpu(const format::PlanFile &plan,
                                          const BackendOptions &options) {
  RADDLE_ASSIGN(auto device, createCpuDevice(plan, options.threads));
  Connector connect = [options]() -> Result<std::unique_ptr<Communicator>> {
    std::unique_ptr<Transport> transport;
    if (options.createTransport) {
      RADDLE_ASSIGN(transport, options.createTransport());
    }
    return createCommunicator(std::move(transport));
  };
  return UnconnectedBackend{std::move(device), std::move(connect)};
}

static Result<UnconnectedBackend> openCuda(const format::PlanFile &plan,
                                           const BackendOptions &options) {
#ifdef RADDLE_HAS_CUDA
  const format::Manifest &manifest = plan.manifest();
  std::string standIn;
  if (manifest.cuda_code().has_emulated()) {
    RADDLE_ASSIGN(standIn, findSiblingLibrary("libraddle-cuda-emulator.so"));
  }
  ops::FunctionFinder find = createFunctionFinder(standIn);
  RADDLE_ASSIGN(auto device,
                CudaDevice::create(plan, options.ordinal.value_or(options.rank),
                                   find, options.hostDevices));

  Connector connect = [&queue = device->queue(), &manifest, find, options] {
    return createNcclCommunicator(queue, find, {manifest, options.rank},
                                  options.exchange, options.hangTimeout,
                                  options.flight);
  };
  return UnconnectedBackend{std::move(device), std::move(connect)};
#else
  return Error(Code::Unsupported, plan.path(),
               " is for a GPU, but this Raddle was built without CUDA and "
               "cannot use the NVIDIA driver; build it with the CUDA toolkit "
               "in CUDA_HOME, or translate the model with --target cpu");
#endif
}

Result<UnconnectedBackend> openDevice(const format::PlanFile &plan,
                                      const BackendOptions &options) {
  return plan.manifest().has_cuda_code() ? openCuda(plan, options)
                                         : openCpu(plan, options);
}

Result<Backend> openBackend(const format::PlanFile &plan,
                            const BackendOptions &options) {
  RADDLE_ASSIGN(UnconnectedBackend backend, openDevice(plan, options));
  RADDLE_ASSIGN(auto communicator, backend.connect());
  return Backend{std::move(backend.device), std::move(communicator)};
}

} // namespace raddle::runtime
