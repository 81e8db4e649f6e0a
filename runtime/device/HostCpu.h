// What this machine's processor offers.

#ifndef RADDLE_RUNTIME_DEVICE_HOSTCPU_H
#define RADDLE_RUNTIME_DEVICE_HOSTCPU_H

#include "runtime/format/Status.h"

#include <string_view>
#include <vector>

namespace raddle::runtime {

/// Fails, naming what is missing, unless code compiled for `triple` and
/// `features` (by LLVM's names) runs here. `cpu` appears only in the message.
Status checkHostCanRun(std::string_view triple, std::string_view cpu,
                       const std::vector<std::string_view> &features);

/// How many cores this thread's affinity mask and its container's quota allow.
int usableCoreCount();

/// The machine's memory, or its container's limit if that is less.
uint64_t usableMemoryBytes();

/// As the maker calls it, or else its architecture.
std::string processorName();

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_HOSTCPU_H
