// What the schedules of quantised weights share: how a product reads its
// operands.

#ifndef RADDLE_PASSES_CODEGEN_QUANTIZEDPRODUCT_H
#define RADDLE_PASSES_CODEGEN_QUANTIZEDPRODUCT_H

#include "dialects/plan/QuantizedOps.h"
#include "passes/codegen/IntegerDots.h"
#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// All pointers are to bytes.
class QuantizedProduct {
public:
  static constexpr int64_t kColumns = format::QuantizedBlock::kColumns;

  QuantizedProduct(KernelEmitter &emitter, plan::QuantizedMatmulOp op);

  /// The block of a `group` in a panel. `matrix` is ignored if there is one.
  Value blockAt(Size matrix, Size panel, Size group);
  /// The `RoundedGroup` of a row.
  Value roundedAt(Size row, Size group);

  /// The words of `dots.lanes()` columns in a line of a block.
  Value loadWords(Value blockStart, Size line, Size column);
  /// Those columns' scales, as f32.
  Value loadScales(Value blockStart, Size column);
  /// The row's word that meets one half of the bytes in a line.
  Value loadRowWord(Value rounded, Size line, int64_t half);
  Value loadStart(Value rounded);
  /// `total` with one more group, whose integer `sum` is complete.
  Value addGroup(Value total, Value sum, Value rounded, Value scales);

  /// Runs the rest of the kernel on totals of a row, at `lanes` or `column`.
  void finish(Value totals, Size row, Size column, const Lanes &lanes = {});

  plan::QuantizedMatmulOp op;
  format::QuantizedBlock block;
  IntegerDots dots;
  Size rows, columns, panels, groups;

private:
  Value load(Value base, Size offsetBytes, Type type, int64_t lanes = 1);

  KernelEmitter &emitter;
};

/// As `KernelEmitter::element`.
Value dequantizeElement(KernelEmitter &emitter, plan::DequantizeOp op,
                        ArrayRef<Size> index, const Lanes &lanes);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_QUANTIZEDPRODUCT_H
