// What attention and its gradient both do on a CPU, with a block of the queries
// that share a key-value head.

#ifndef RADDLE_PASSES_CODEGEN_ATTENTIONROWS_H
#define RADDLE_PASSES_CODEGEN_ATTENTIONROWS_H

#include "passes/codegen/AttentionOperands.h"
#include "passes/codegen/BlockProduct.h"

namespace raddle::codegen {

/// Few enough that a causal mask hides whole blocks of a short sequence.
constexpr int64_t kBlockKeys = 64;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A row is a position and a head in the group. Rows are counted from the start
/// of `rowSpan`.
class AttentionRows {
protected:
  AttentionRows(KernelEmitter &emitter, const AttentionOperands &operands,
                int64_t blockKeys);

  /// An index of the query or the result.
  Index indexInRow(Size row, Size feature);
  /// An index of the key or the value.
  Index indexInKey(Size key, Size feature) {
    return {batch, key, group, feature};
  }
  /// Packs the key or the value, with a column for each key of `keySpan`.
  void packTransposed(Value tensor, Span keySpan, const MemoryBlock &block);

  /// Fills the first rows of `biases`, and returns the span outside which all
  /// of them are masked.
  Span computeBiases(Size rowCount, Span keySpan, const MemoryBlock &biases);
  Value weightOf(Value score, Value peak);
  /// `weights` after dropout, for those `lanes` of `keySpan`.
  Value kept(Value weights, Size row, Span keySpan, const Lanes &lanes);

  /// `sums (+)= lhs * rhs` in the rows `live`, `width` columns at a time.
  void multiply(const MemoryBlock &lhs, const MemoryBlock &rhs,
                const MemoryBlock &sums, Span live, Size depth, Size columns,
                int64_t width, bool accumulates, bool isLhsTransposed = false);

  Value splat(double value) { return number(b, vectorType, value); }
  Value apply(graph::BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, type);
  }
  /// The result is in every lane.
  Value sumOfLanes(Value vector);
  Value maxOfLanes(Value vector);
  /// The peak to start from. A finite one leaves masked scores at minus
  /// infinity when subtracted.
  double lowest() const;

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  AttentionOperands in;
  int64_t laneCount;
  Type type, vectorType;
  Size zero, keyCount, groups, keySize, valueSize;
  Shape rowShape;
  Size rows;
  int64_t keyWidth, valueWidth;
  Size valueColumns;
  Partition keyBlocks;

  /// The task being built.
  Size batch, group;
  Span rowSpan;

private:
  /// The elements of the bias or of `keep`.
  Value alongKeys(Value tensor, Size row, Span keySpan, const Lanes &lanes);
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_ATTENTIONROWS_H
