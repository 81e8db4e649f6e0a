// A GPU's sensors and clock.

#include "runtime/telemetry/ClockGuard.h"
#include "runtime/telemetry/Nvml.h"
#include "runtime/telemetry/Sensors.h"

#include <array>
#include <cmath>
#include <utility>

namespace raddle::telemetry {
namespace {
constexpr int kSuccess = Nvml::kSuccess;
// Of nvmlClockType_t and nvmlTemperatureSensors_t.
constexpr int kGraphicsClock = 0, kChipSensor = 0;

class NvmlSensors final : public Sensors {
public:
  NvmlSensors(std::string library, const char *driver, int ordinal)
      : library(std::move(library)) {
    // CUDA and NVML number the GPUs differently, so they meet at the bus.
    Nvml cuda(driver);
    std::array<char, 32> bus = {};
    int number = 0;
    if (nvml.call("nvmlInit_v2") != kSuccess ||
        cuda.call("cuDeviceGet", &number, ordinal) != kSuccess ||
        cuda.call("cuDeviceGetPCIBusId", bus.data(), int(bus.size()), number) !=
            kSuccess ||
        nvml.call("nvmlDeviceGetHandleByPciBusId_v2", std::as_const(bus).data(),
                  &device) != kSuccess)
      device = nullptr;
  }

  Reading read() override {
    Reading reading;
    if (!device)
      return reading;
    unsigned long long millijoules = 0;
    unsigned value = 0;
    if (nvml.call("nvmlDeviceGetTotalEnergyConsumption", device,
                  &millijoules) == kSuccess) {
      // It starts again from 0 when the driver is reloaded.
      if (counted)
        joules += 1e-3 * double(millijoules -
                                (millijoules >= *counted ? *counted : 0));
      counted = millijoules;
      reading.joules = joules;
    }
    if (nvml.call("nvmlDeviceGetClockInfo", device, kGraphicsClock, &value) ==
        kSuccess)
      reading.megahertz = value;
    if (nvml.call("nvmlDeviceGetTemperature", device, kChipSensor, &value) ==
        kSuccess)
      reading.celsius = value;
    return reading;
  }

  Status limitClock(double clock) override {
    std::array<char, 96> uuid = {};
    unsigned highest = 0;
    if (!device ||
        nvml.call("nvmlDeviceGetUUID", device, uuid.data(),
                  unsigned(uuid.size())) != kSuccess ||
        nvml.call("nvmlDeviceGetMaxClockInfo", device, kGraphicsClock,
                  &highest) != kSuccess)
      return Error(Code::Unsupported, "NVML does not know the GPU");
    if (mayBeShared()) {
      restoreClock();
      return Error(Code::Unsupported,
                   "the GPU may be shared with another process");
    }
    if (!guard) {
      RADDLE_ASSIGN(ClockGuard started,
                    ClockGuard::start({"gpu", library, uuid.data()}));
      guard.emplace(std::move(started));
    }
    int result = nvml.call("nvmlDeviceSetGpuLockedClocks", device, 0U,
                           unsigned(std::lround(clock * highest)));
    if (result != kSuccess)
      return Error(Code::Unsupported,
                   result == Nvml::kNoPermission
                       ? "NVML lets only root set a GPU's clock"
                       : joinText("NVML failed with error ", result));
    return {};
  }

  void restoreClock() override { guard.reset(); }

private:
  /// In a container the processes' numbers are not ours, so they are counted.
  bool mayBeShared() const {
    unsigned isPartitioned = 0, pending = 0, computing = 0, drawing = 0;
    nvml.call("nvmlDeviceGetMigMode", device, &isPartitioned, &pending);
    auto count = [&](const char *function, unsigned &processes) {
      int result =
          nvml.call(function, device, &processes, static_cast<void *>(nullptr));
      return result == kSuccess || result == Nvml::kInsufficientSize;
    };
    return isPartitioned != 0 ||
           !count("nvmlDeviceGetComputeRunningProcesses_v3", computing) ||
           !count("nvmlDeviceGetGraphicsRunningProcesses_v3", drawing) ||
           computing != 1 || drawing != 0;
  }

  std::string library;
  Nvml nvml{library.c_str()};
  Nvml::Device device = nullptr;
  std::optional<unsigned long long> counted;
  double joules = 0;
  std::optional<ClockGuard> guard;
};
} // namespace

std::unique_ptr<Sensors> openNvmlSensors(int ordinal, bool isEmulated) {
  const char *given = std::getenv("RADDLE_NVML");
  const char *library = given ? given : isEmulated ? "" : "libnvidia-ml.so.1";
  return std::make_unique<NvmlSensors>(
      library, isEmulated ? library : "libcuda.so.1", ordinal);
}

} // namespace raddle::telemetry
