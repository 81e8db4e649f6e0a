// Compiles xxHash in, which saves a deployment one library.

#include "runtime/format/Checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace raddle::format {

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Fingerprint fingerprint(std::span<const std::byte> bytes) {
  XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

} // namespace raddle::format
