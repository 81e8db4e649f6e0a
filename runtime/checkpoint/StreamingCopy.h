// A copy for bytes that will not be read again soon.

#ifndef RADDLE_RUNTIME_CHECKPOINT_STREAMINGCOPY_H
#define RADDLE_RUNTIME_CHECKPOINT_STREAMINGCOPY_H

#include <cstddef>
#include <span>

namespace raddle::checkpoint {

/// Fills `target` from host memory, around the caches. `memcpy` does so only
/// for a block that is huge by itself, and takes nearly twice as long over a
/// large state that comes in many pieces.
void streamingCopy(const std::byte *source, std::span<std::byte> target);

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_STREAMINGCOPY_H
