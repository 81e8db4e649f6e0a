// Calls the custom operators that a plan carries.

#ifndef RADDLE_RUNTIME_EXEC_PLUGINS_H
#define RADDLE_RUNTIME_EXEC_PLUGINS_H

#include "runtime/device/Device.h"
#include "runtime/device/SharedLibrary.h"
#include "runtime/exec/Binding.h"
#include "runtime/format/PlanFile.h"
#include "runtime/include/raddle/plugin.h"

namespace raddle::runtime {

class Plugins {
public:
  /// Fails unless every operator has a function for the plan's kind of device.
  Status load(const format::PlanFile &plan);

  /// `buffers` are the step's reads and then its writes. The operator may use
  /// the device's segments from `firstSegment` on.
  Status invoke(const format::Invocation &invocation,
                std::span<const DeviceBytes> buffers, const Binding &binding,
                Device &device, size_t firstSegment) const;

private:
  std::vector<std::unique_ptr<SharedLibrary>> libraries;
  /// One for each of `Manifest.operators`.
  std::vector<raddle_function> functions;
  const format::Manifest *manifest = nullptr;
  /// The emulator cannot run a plug-in's GPU code, so its CPU code stands in.
  bool isEmulated = false;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_PLUGINS_H
