// A loaded plan that runs on this machine: the runtime's front door.

#ifndef RADDLE_RUNTIME_JOB_SESSION_H
#define RADDLE_RUNTIME_JOB_SESSION_H

#include "runtime/cluster/Trace.h"
#include "runtime/device/Device.h"
#include "runtime/format/PlanFile.h"
#include "runtime/format/Tensor.h"

#include <chrono>
#include <memory>
#include <sys/types.h>

namespace raddle::runtime {

/// `name` is a path or a URI.
Result<format::PlanFile> openPlan(const std::string &name);

struct SessionOptions {
  static constexpr int kMaxThreads = 4096;
  static constexpr double kMaxHangTimeoutSeconds = 1e6;

  /// For each device. With 0, the devices share the usable cores.
  int threads = 0;
  /// How long one device may keep the others waiting.
  double hangTimeoutSeconds = 300;
  /// For a weightless plan: a safetensors file, or a folder of them. They must
  /// not change while the session is open.
  std::string weightsPath;

  std::chrono::milliseconds hangTimeout() const {
    return std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(hangTimeoutSeconds));
  }
  /// Checks the options, and chooses the threads if they are 0.
  Result<SessionOptions> resolve(const format::Manifest &manifest) const;
};

/// A plan for one device runs in this process. A plan for several runs in one
/// worker process for each, which lasts from run to run. A session takes one
/// call at a time, and can still be used after a run has failed.
class Session {
public:
  static Result<std::unique_ptr<Session>> open(const std::string &planPath,
                                               SessionOptions options = {});
  /// For a plan that generates. Its cache lasts from run to run, until a run
  /// fails.
  static Result<std::unique_ptr<Session>> openWithCache(format::PlanFile plan,
                                                        SessionOptions options,
                                                        int64_t cachePages);
  virtual ~Session() = default;

  virtual const format::PlanFile &file() const = 0;
  const format::Manifest &manifest() const { return file().manifest(); }
  virtual int threadsPerDevice() const = 0;
  virtual std::vector<pid_t> workerProcessIds() const = 0;
  /// With several devices: the longest time, and the fallbacks of any.
  virtual DeviceReport report() const = 0;

  /// The runs that follow add what each device does to `trace`. Null stops it.
  virtual void traceTo(cluster::Trace *trace) = 0;

  /// Takes the inputs by name. The outputs are in the plan's order and last
  /// until the next run, to which they may be inputs.
  virtual Result<std::span<const format::TensorView>>
  run(std::span<const format::TensorView> inputs) = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SESSION_H
