// The device and the communicator that a plan's target calls for.

#ifndef RADDLE_RUNTIME_JOB_BACKEND_H
#define RADDLE_RUNTIME_JOB_BACKEND_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/FlightRecorder.h"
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
  /// If set, it follows the waits for peers, and can interrupt them.
  FlightRecorder *flight = nullptr;

  /// On one of several hosts: which of its GPUs to use, and how many it must
  /// have. By default, GPU `rank` of as many as the plan has.
  std::optional<int> ordinal, hostDevices;
};

struct Backend {
  std::unique_ptr<Device> device;
  /// It may use the device, so it is destroyed first.
  std::unique_ptr<Communicator> communicator;
};

/// Makes a communicator, together with every other rank. A device has one at a
/// time.
using Connector = std::function<Result<std::unique_ptr<Communicator>>()>;

struct UnconnectedBackend {
  std::unique_ptr<Device> device;
  Connector connect;
};

/// `plan` must outlive the backend. Only a CUDA plan opens a CUDA library.
Result<UnconnectedBackend> openDevice(const format::PlanFile &plan,
                                      const BackendOptions &options);
/// The same, connected.
Result<Backend> openBackend(const format::PlanFile &plan,
                            const BackendOptions &options);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_BACKEND_H
