// Proves that an attention's bias hides every later key, and finds its window.

#ifndef RADDLE_PASSES_DECODE_MASKS_H
#define RADDLE_PASSES_DECODE_MASKS_H

#include "passes/decode/ElementReader.h"
#include "passes/decode/Prompt.h"

namespace raddle::decode {

/// What holds of a causal bias in every sequence, at every length.
struct Mask {
  /// A key this many positions back, or more, is hidden.
  std::optional<int64_t> window;
  /// False if the keys that are left all have the same bias.
  bool hasBias = true;
};

class MaskReader {
public:
  explicit MaskReader(const Prompt &prompt);

  /// Throws a `Refusal` unless the attention is provably causal.
  Mask read(AttentionOp op);

private:
  Mask prove(AttentionOp op);
  /// Bounds the bias of all the keys that lie `distance` before their queries.
  Interval atDistance(Value bias, Size distance);

  const Prompt &prompt;
  int64_t limit;
  ElementReader elements;
  DenseMap<Value, Mask> known;
};

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_MASKS_H
