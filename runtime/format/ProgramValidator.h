// Validates the programs of a manifest.

#ifndef RADDLE_RUNTIME_FORMAT_PROGRAMVALIDATOR_H
#define RADDLE_RUNTIME_FORMAT_PROGRAMVALIDATOR_H

#include "runtime/format/Validator.h"

#include <span>

namespace raddle::format {

/// What a kernel's library call expects of the buffers of its launches.
struct CallBuffers {
  uint64_t total = 0;
  uint32_t result = 0;
};

/// The rest of `manifest` must be valid. `kernels` has an entry for each.
Status validatePrograms(const Manifest &manifest,
                        std::span<const CallBuffers> kernels);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PROGRAMVALIDATOR_H
