// The two 16-bit floating-point types. Narrowing rounds to nearest even.

#ifndef RADDLE_RUNTIME_FORMAT_HALF_H
#define RADDLE_RUNTIME_FORMAT_HALF_H

#include <bit>
#include <concepts>
#include <cstdint>

namespace raddle::format {

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    auto word = std::bit_cast<uint32_t>(value);
    bool isNan = (word & 0x7fffffff) > 0x7f800000;
    bits = isNan ? (word >> 16) | 0x40
                 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }
};

/// IEEE binary16. Unlike `_Float16`, it converts without a library call on
/// every CPU, so loops over it vectorise.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) {
    auto word = std::bit_cast<uint32_t>(value);
    uint32_t magnitude = word & 0x7fffffff;
    uint32_t narrow = 0;
    if (magnitude >= std::bit_cast<uint32_t>(65536.0F))
      narrow = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F))
      // Floats near 0.5 are as far apart as subnormals, so the sum rounds.
      narrow = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
               std::bit_cast<uint32_t>(0.5F);
    else
      narrow = (magnitude - kRebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    bits = narrow | ((word >> 16) & 0x8000);
  }
  explicit operator float() const {
    uint32_t magnitude = bits & 0x7fff;
    uint32_t wide = (magnitude << 13) + kRebias;
    if (magnitude >= 0x7c00)
      wide += kRebias;
    else if (magnitude < 0x400)
      wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(wide | ((bits & 0x8000U) << 16));
  }

private:
  static constexpr uint32_t kRebias = (127 - 15) << 23;
};

template <typename T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_HALF_H
