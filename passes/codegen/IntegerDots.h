// Dot products of bytes, four to a 32-bit lane, in each processor's way. They
// are exact, so every way gives the same sums.

#ifndef RADDLE_PASSES_CODEGEN_INTEGERDOTS_H
#define RADDLE_PASSES_CODEGEN_INTEGERDOTS_H

#include "passes/codegen/Scalars.h"
#include "passes/codegen/Target.h"
#include "runtime/format/QuantizedBlock.h"

namespace raddle::codegen {

/// Sums one group of a rounded row times one group of `lanes()` columns. Words
/// are vectors of i32, or on CUDA single ones.
class IntegerDots {
public:
  /// A word of each column, in the form that `add` takes.
  struct Weights {
    Value levels;
    /// Only where bytes are multiplied by their magnitudes.
    Value magnitudes;
  };

  IntegerDots(ImplicitLocOpBuilder &b, const Target &target,
              format::QuantizedBlock block);

  int64_t lanes() const { return laneCount; }
  /// How many sums can stay in registers.
  int64_t mostSums() const { return sumCount; }

  /// The sum of no terms. `start` is the i32 of the row's `RoundedGroup`.
  Value begin(Value start);
  /// The levels in `words`; with 4 bits, those of one `half` of each byte.
  Weights unpack(Value words, int64_t half);
  /// Adds four terms. `word` is an i32 of the row's bytes.
  Value add(Value sum, const Weights &weights, Value word);
  /// The group's sum, as f32.
  Value finish(Value sum, Value start);

private:
  enum class Kind : uint8_t {
    UnsignedDot, ///< VNNI's and CUDA's, of unsigned levels and signed bytes.
    SignedDot,   ///< Arm's.
    ShortPairs,  ///< x86's sums of pairs. With 4 bits, a group's fit in i16.
    SignedPairs, ///< The same with 8 bits, where only magnitudes' pairs fit.
    Portable,
  };

  /// A vector as wide as the words, of integers of `bits`.
  VectorType vectorOf(int64_t bits) const;
  Value spread(Value word);
  Value call(const Twine &intrinsic, Type type, ValueRange operands);
  Value multiplyPairs(Value unsignedBytes, Value signedBytes);
  Value widenPairs(Value pairs);
  Value addNeighbours(Value vector, int64_t bits);

  ImplicitLocOpBuilder &b;
  format::QuantizedBlock block;
  Kind kind = Kind::Portable;
  int64_t laneCount = 4, sumCount = 8;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_INTEGERDOTS_H
