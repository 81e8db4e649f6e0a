// Integers as data files hold them, which may be of types that plans lack.

#ifndef RADDLE_RUNTIME_DATA_INTEGERS_H
#define RADDLE_RUNTIME_DATA_INTEGERS_H

#include "runtime/format/ElementType.h"
#include "runtime/format/Status.h"

#include <span>

namespace raddle::runtime {

/// Little-endian, and of 1, 2, 4 or 8 bytes.
struct IntegerType {
  int widthBytes = 0;
  bool isSigned = false;

  /// Nothing for a floating-point type.
  static std::optional<IntegerType> of(format::ElementType type);
  /// Such as "u16".
  std::string name() const;

  bool operator==(const IntegerType &) const = default;
};

/// Fills `target` from `source`, which may be unaligned. Fails, quoting the
/// value, if one does not fit `targetType`, which is not floating-point.
Status convertIntegers(const std::byte *source, IntegerType sourceType,
                       std::span<std::byte> target,
                       format::ElementType targetType);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_INTEGERS_H
