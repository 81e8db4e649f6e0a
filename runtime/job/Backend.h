// The device and the communicator that a plan's target calls for.

#ifndef RADDLE_RUNTIME_JOB_BACKEND_H
#define RADDLE_RUNTIME_JOB_BACKEND_H

#include "runtime/comm/Communicator.h"
#include "runtime/device/Device.h"
#include "runtime/format/PlanFile.h"

#include <chrono>

namespace raddle::runtime {

struct BackendOptions {
  int rank = 0;
  /// For a CPU.
  int threads = 1;

  // Only a plan for several devices uses the rest.
  std::chrono::milliseconds hangTimeout = {};
  AddressExchange exchange;
  /// For CPUs.
  std::function<Result<std::unique_ptr<Transport>>()> createTransport;
};

struct Backend {
  std::unique_ptr<Device> device;
  /// It may use the device, so it is destroyed first.
  std::unique_ptr<Communicator> communicator;
};

/// `plan` must outlive the backend. Only a CUDA plan opens a CUDA library.
Result<Backend> openBackend(const format::PlanFile &plan,
                            const BackendOptions &options);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_BACKEND_H
