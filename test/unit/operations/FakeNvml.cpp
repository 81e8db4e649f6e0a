// One GPU, as NVML's reference describes its functions. The files in the folder
// FAKE_NVML say how it behaves, and its file "calls" lists each change of
// clock.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace {
constexpr int kSuccess = 0, kNotSupported = 3, kNoPermission = 4, kNotFound = 6,
              kInsufficientSize = 7;
constexpr const char *kBus = "0000:3B:00.0",
                     *kUuid = "GPU-00000000-0000-0000-0000-000000000000";
int gpu;

std::string pathOf(const char *name) {
  return std::getenv("FAKE_NVML") + std::string("/") + name;
}

long long setting(const char *name, long long fallback) {
  long long value = 0;
  return std::ifstream(pathOf(name)) >> value ? value : fallback;
}

int change(const std::string &call) {
  if (setting("root", 1) == 0)
    return kNoPermission;
  std::ofstream(pathOf("calls"), std::ios::app) << call << '\n';
  return kSuccess;
}

int give(unsigned *target, long long value) {
  *target = unsigned(value);
  return kSuccess;
}

int findBy(const char *given, const char *own, void **device) {
  *device = &gpu;
  return std::strcmp(given, own) == 0 ? kSuccess : kNotFound;
}

int countProcesses(unsigned *room, long long count) {
  bool fits = count <= *room;
  give(room, count);
  return fits ? kSuccess : kInsufficientSize;
}
} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal; }
int cuDeviceGetPCIBusId(char *bus, int size, int) {
  return std::snprintf(bus, size, "%s", kBus) >= size;
}

int nvmlInit_v2() { return kSuccess; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
  return findBy(bus, kBus, device);
}
int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
  return findBy(uuid, kUuid, device);
}
int nvmlDeviceGetUUID(void *, char *uuid, unsigned size) {
  return std::snprintf(uuid, size, "%s", kUuid) < int(size) ? kSuccess
                                                            : kInsufficientSize;
}
int nvmlDeviceGetTotalEnergyConsumption(void *,
                                        unsigned long long *millijoules) {
  *millijoules = setting("millijoules", 0);
  return setting("millijoules", -1) < 0 ? kNotSupported : kSuccess;
}
int nvmlDeviceGetClockInfo(void *, int, unsigned *megahertz) {
  return give(megahertz, 1395);
}
int nvmlDeviceGetMaxClockInfo(void *, int, unsigned *megahertz) {
  return give(megahertz, 1410);
}
int nvmlDeviceGetTemperature(void *, int, unsigned *celsius) {
  return give(celsius, 61);
}
int nvmlDeviceGetMigMode(void *, unsigned *current, unsigned *pending) {
  return give(current, setting("mig", 0)) + give(pending, 0);
}
int nvmlDeviceGetComputeRunningProcesses_v3(void *, unsigned *count, void *) {
  return countProcesses(count, setting("processes", 1));
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *, unsigned *count, void *) {
  return countProcesses(count, setting("displays", 0));
}
int nvmlDeviceSetGpuLockedClocks(void *, unsigned, unsigned highest) {
  return change("lock " + std::to_string(highest));
}
int nvmlDeviceResetGpuLockedClocks(void *) { return change("reset"); }
}
// NOLINTEND(readability-identifier-naming)
