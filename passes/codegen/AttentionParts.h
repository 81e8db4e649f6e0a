// What the schedules of `graph.attention_parts` have in common.

#ifndef RADDLE_PASSES_CODEGEN_ATTENTIONPARTS_H
#define RADDLE_PASSES_CODEGEN_ATTENTIONPARTS_H

#include "passes/codegen/PageTable.h"

namespace raddle::codegen {

/// The parts take turns at blocks of keys, which start at multiples of their
/// length.
class AttentionParts {
protected:
  /// A tile has at most `mostTileHeads` of a group's query heads.
  AttentionParts(KernelEmitter &emitter, graph::AttentionPartsOp op,
                 int64_t blockKeys, int64_t mostTileHeads);

  /// The first position that a token at `position` sees.
  Size firstSeen(Size position);
  /// Those blocks of this task's part that hold any of the keys [begin, end).
  /// Block `i` starts at `first + i * parts * blockKeys`.
  Span ownBlocks(Size begin, Size end);
  /// The query head in a row of a tile. The last of the group fills the rows
  /// that are left over.
  Size headAt(Size headTile, Size row);

  /// From the product of a query and a key to their score. `isSeen` is a scalar
  /// or a mask of `lanes`, and where it does not hold the score is minus
  /// infinity.
  Value scoreOf(Value product, Size token, Size head, Size key, Value isSeen,
                const Lanes &lanes = {});
  /// `exp(score - peak)`.
  Value weightOf(Value score, Value peak);
  /// The peak of no scores. It is finite, so that it can be subtracted.
  Value lowest();
  /// A NaN in `score` is passed over, and shows in its weight.
  Value higher(Value score, Value peak);
  Value apply(graph::BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, type);
  }
  Value isZero(Size size) { return emitter.isBelow(size, indices.constant(1)); }
  Value negate(Value truth) {
    return emitUnary(b, graph::UnaryKind::Not, truth, truth.getType());
  }
  /// Stores the part's peak and total weight.
  void storeStatistics(Size token, Size head, Value peak, Value total);

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  graph::AttentionPartsOp op;
  PageTable table;
  /// In which everything is computed.
  Type type;
  VectorType vectorType;
  int64_t laneCount, blockKeys, keySize, valueSize;
  Size zero, tokens, groups, groupHeads, parts;
  int64_t tileHeads;
  Size headTiles;
  /// This task's key-value head, and its part of the keys.
  Size group, part;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_ATTENTIONPARTS_H
