// Hashes of bytes.

#ifndef RADDLE_RUNTIME_FORMAT_CHECKSUM_H
#define RADDLE_RUNTIME_FORMAT_CHECKSUM_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace raddle::format {

/// XXH3, 64 bits: detects damage.
uint64_t checksum(std::span<const std::byte> bytes);

/// XXH3, 128 bits: wide enough to stand for the contents.
using Fingerprint = std::pair<uint64_t, uint64_t>;

/// Hashes bytes that arrive in pieces.
class Hasher {
public:
  Hasher();
  ~Hasher();

  void add(std::span<const std::byte> bytes);
  uint64_t checksum() const;
  Fingerprint fingerprint() const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_CHECKSUM_H
