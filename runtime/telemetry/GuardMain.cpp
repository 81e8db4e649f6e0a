// raddle-clock-guard: waits for its input to close, and then restores clocks.
//
//   raddle-clock-guard files [PATH VALUE]...
//   raddle-clock-guard gpu LIBRARY UUID

#include "runtime/telemetry/Nvml.h"

#include <fstream>
#include <iostream>

using raddle::telemetry::Nvml;

static bool restoreGpu(const char *library, const char *uuid) {
  Nvml nvml(library);
  Nvml::Device device = nullptr;
  if (nvml.call("nvmlInit_v2") != Nvml::kSuccess ||
      nvml.call("nvmlDeviceGetHandleByUUID", uuid, &device) != Nvml::kSuccess)
    return false;
  // Without permission, it was never changed.
  int result = nvml.call("nvmlDeviceResetGpuLockedClocks", device);
  return result == Nvml::kSuccess || result == Nvml::kNoPermission;
}

int main(int argc, char **argv) {
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  bool isForGpu = argc == 4 && std::string_view(argv[1]) == "gpu";
  bool isRestored = !isForGpu || restoreGpu(argv[2], argv[3]);
  for (int index = 2; !isForGpu && index + 1 < argc; index += 2)
    isRestored &=
        bool(std::ofstream(argv[index]) << argv[index + 1] << std::endl);
  if (!isRestored)
    std::cerr << "raddle: warning: a clock could not be restored\n";
  return isRestored ? 0 : 1;
}
