// What the validators of a manifest's parts share.

#ifndef RADDLE_RUNTIME_FORMAT_VALIDATOR_H
#define RADDLE_RUNTIME_FORMAT_VALIDATOR_H

#include "runtime/format/Manifest.h"

namespace raddle::format {

/// Remembers the first problem. A check follows an index only if that index has
/// passed, so later checks are safe after an earlier one has failed.
class Validator {
protected:
  explicit Validator(const Manifest &manifest) : manifest(manifest) {}

  template <typename... Pieces>
  bool require(bool holds, const Pieces &...pieces) {
    if (!holds && status.ok())
      status = Error(Code::Corrupt, pieces...);
    return holds;
  }

  bool checkIndex(const char *what, uint64_t index, uint64_t count) {
    return require(index < count, what, " ", index,
                   " is used where there are only ", count);
  }

  bool checkSize(uint32_t size) {
    return checkIndex("size", size, manifest.sizes_size());
  }

  const Manifest &manifest;
  Status status;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_VALIDATOR_H
