// How quantised matrices, and the rounded rows that they multiply, lie in
// memory. Recipes write this layout and generated kernels read it.

#ifndef RADDLE_RUNTIME_FORMAT_QUANTIZEDBLOCK_H
#define RADDLE_RUNTIME_FORMAT_QUANTIZEDBLOCK_H

#include <cstdint>

namespace raddle::format {

/// The neighbours along the summed dimension that share a scale.
constexpr int64_t kGroupDepth = 32;
/// The neighbours that an integer dot product takes from one 32-bit word.
constexpr int64_t kWordDepth = 4;

/// One group of each of `kColumns` columns. A matrix `[depth, columns]` is
/// padded with zeros, and stored as bytes `[panels, groups, sizeBytes()]`.
///
/// A block starts with each column's scale, as a bf16. Then come `lines()`
/// lines of one word for each column. Byte `j` of a word in line `i` holds the
/// level at depth `4 * i + j`; with 4 bits, its high half holds the level 16
/// deeper. A weight is `(level - zeroLevel()) * scale`. With 8 bits, no level
/// is 0, so that every value can be negated.
struct QuantizedBlock {
  static constexpr int64_t kColumns = 32;
  static constexpr int64_t kScaleBytes = kColumns * 2;
  static constexpr int64_t kLineBytes = kColumns * kWordDepth;

  /// 4 or 8.
  int64_t bits;

  constexpr bool isValid() const { return bits == 4 || bits == 8; }
  constexpr int64_t zeroLevel() const { return int64_t{1} << (bits - 1); }
  constexpr int64_t lines() const {
    return kGroupDepth / kWordDepth * bits / 8;
  }
  constexpr int64_t sizeBytes() const {
    return kScaleBytes + lines() * kLineBytes;
  }
};

/// One group of a row of activations: a signed byte from -127 to 127 for each
/// element, their scale as an f32, and the i32 that a dot product with a
/// block's levels starts from, which is `-zeroLevel()` times the bytes' sum.
struct RoundedGroup {
  static constexpr int64_t kScaleOffsetBytes = kGroupDepth;
  static constexpr int64_t kStartOffsetBytes = kGroupDepth + 4;
  static constexpr int64_t kSizeBytes = kGroupDepth + 8;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_QUANTIZEDBLOCK_H
