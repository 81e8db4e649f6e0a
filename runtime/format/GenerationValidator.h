// Validates what a plan that generates adds to a manifest.

#ifndef RADDLE_RUNTIME_FORMAT_GENERATIONVALIDATOR_H
#define RADDLE_RUNTIME_FORMAT_GENERATIONVALIDATOR_H

#include "runtime/format/Manifest.h"

namespace raddle::format {

/// Checks the ports, the cache and the attachments. The rest of `manifest` must
/// be valid.
Status validateGeneration(const Manifest &manifest);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_GENERATIONVALIDATOR_H
