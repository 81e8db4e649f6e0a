// The host's cores as a device.

#ifndef RADDLE_RUNTIME_DEVICE_CPUDEVICE_H
#define RADDLE_RUNTIME_DEVICE_CPUDEVICE_H

#include "runtime/device/Device.h"
#include "runtime/format/PlanFile.h"

#include <memory>

namespace raddle::runtime {

/// Loads the code of `plan`, unless this CPU cannot run it.
Result<std::unique_ptr<Device>> createCpuDevice(const format::PlanFile &plan,
                                                int threads);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CPUDEVICE_H
