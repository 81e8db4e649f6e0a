// What `raddle-choose-quantized` notes on a weight.

#ifndef RADDLE_PASSES_QUANTIZE_MARKS_H
#define RADDLE_PASSES_QUANTIZE_MARKS_H

#include "dialects/graph/Ops.h"
#include "runtime/format/QuantizedBlock.h"

namespace raddle::quantize {

constexpr StringLiteral kBitsAttr = "graph.bits";
/// It is quantised relative to its `plan.row_ranges`.
constexpr StringLiteral kRangedAttr = "graph.ranged";

/// 0 unless `op` is a weight that is to be quantised.
inline int64_t bitsOf(Operation *op) {
  auto bits = op ? op->getAttrOfType<IntegerAttr>(kBitsAttr) : IntegerAttr();
  return bits ? bits.getInt() : 0;
}

/// What an element takes, with its share of a scale.
inline double bytesPerElement(int64_t bits) {
  return double(format::QuantizedBlock{bits}.sizeBytes()) /
         (format::QuantizedBlock::kColumns * format::kGroupDepth);
}

} // namespace raddle::quantize

#endif // RADDLE_PASSES_QUANTIZE_MARKS_H
