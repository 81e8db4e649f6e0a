// Compiles xxHash in, which saves a deployment one library.

#include "runtime/format/Checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace raddle::format {

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

/// Both widths of XXH3 are digests of the same state.
struct Hasher::State : XXH3_state_t {};

Hasher::Hasher() : state(std::make_unique<State>()) {
  XXH3_64bits_reset(state.get());
}

Hasher::~Hasher() = default;

void Hasher::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
}

uint64_t Hasher::checksum() const { return XXH3_64bits_digest(state.get()); }

Fingerprint Hasher::fingerprint() const {
  XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return {hash.high64, hash.low64};
}

} // namespace raddle::format
