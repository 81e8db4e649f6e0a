// The layouts for fewer devices that a training plan may hold.

#ifndef RADDLE_RUNTIME_FORMAT_SMALLERLAYOUTS_H
#define RADDLE_RUNTIME_FORMAT_SMALLERLAYOUTS_H

#include "runtime/format/Manifest.h"

namespace raddle::format {

/// `layout`, one of `main.smaller_layouts`, with what only `main` lists.
Manifest makeWhole(const Manifest &layout, const Manifest &main);

/// Checks that each is valid once it is whole, and that it trains the same
/// model on the same inputs. The rest of `main` must be valid.
Status validateSmallerLayouts(const Manifest &main, uint64_t blobsEndBytes);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_SMALLERLAYOUTS_H
