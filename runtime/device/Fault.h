// What a kernel's fault means to the user.

#ifndef RADDLE_RUNTIME_DEVICE_FAULT_H
#define RADDLE_RUNTIME_DEVICE_FAULT_H

#include "runtime/device/KernelAbi.h"
#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

namespace raddle::runtime {

/// Fails if `fault` holds one, naming its place in the model.
inline Status checkFault(const format::Launch &launch,
                         const KernelFault &fault) {
  if (fault.site == 0)
    return {};
  bool hasSite = fault.site >= 1 && fault.site <= launch.fault_sites_size();
  std::string site =
      hasSite ? "\n  in " + launch.fault_sites(static_cast<int>(fault.site - 1))
              : "";
  if (fault.extent < 0)
    return Error(Code::InvalidArgument,
                 "an integer is divided by zero; check the inputs' values",
                 site);
  return Error(
      Code::InvalidArgument, "index ", fault.index,
      " is out of range for a dimension of size ", fault.extent,
      "; check the inputs' values and lengths against the model's limits, such "
      "as its vocabulary and its number of positions",
      site);
}

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_FAULT_H
