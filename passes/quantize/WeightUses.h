// The uses of weights that can read them in a quantised form.

#ifndef RADDLE_PASSES_QUANTIZE_WEIGHTUSES_H
#define RADDLE_PASSES_QUANTIZE_WEIGHTUSES_H

#include "dialects/graph/Ops.h"

namespace raddle::quantize {

struct WeightUse {
  /// The right side of a product, or the source of a gather.
  Value operand;
  bool isLookup = false;
  /// What a recipe makes the operand from; never none.
  SmallVector<graph::WeightOp, 1> weights;
};

/// If `op` multiplies by floats that a recipe can make from weights, or looks
/// up rows in a matrix of such.
std::optional<WeightUse> findWeightUse(Operation *op);

} // namespace raddle::quantize

#endif // RADDLE_PASSES_QUANTIZE_WEIGHTUSES_H
