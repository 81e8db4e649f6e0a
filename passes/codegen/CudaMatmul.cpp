// Matrix products on CUDA, for what the libraries refuse. They use plain
// multiply-adds, not tensor cores.

#include "passes/codegen/Schedules.h"
#include "passes/codegen/SharedTiles.h"

namespace raddle::codegen {

using graph::shapeOf;
using Fragment = SharedTiles::Fragment;

constexpr int64_t kSide = SharedTiles::kSide;
constexpr int64_t kFragmentSize = SharedTiles::kFragmentSize;

static Index joined(ArrayRef<Size> leading, ArrayRef<Size> trailing) {
  Index index(leading);
  llvm::append_range(index, trailing);
  return index;
}

void scheduleCudaMatmul(KernelEmitter &emitter, graph::MatmulOp op) {
  SharedTiles tiles(emitter, graph::elementTypeOf(op));
  Size zero = emitter.indices.constant(0);
  // Against a plain matrix, the batch is only more rows.
  ArrayRef<Size> batchShape = shapeOf(op.getRhs()).drop_back(2);
  ArrayRef<Size> rowShape =
      shapeOf(op).drop_front(batchShape.size()).drop_back();
  Size rows = graph::product(op.getContext(), rowShape);
  Size columns = op.getType().getDim(-1), depth = shapeOf(op.getLhs()).back();

  Shape grid =
      joined(batchShape, {ceilDiv(rows, kSide), ceilDiv(columns, kSide)});
  emitter.forEachTask(grid, [&](Index batch) {
    Size firstColumn = batch.pop_back_val() * kSide,
         firstRow = batch.pop_back_val() * kSide;
    auto rowIndex = [&](Size row) {
      return joined(batch, delinearize(row, rowShape));
    };
    SharedTiles::Operand lhs =
        tiles.part(op.getLhs(), firstRow, rows, zero, depth,
                   [&](Size row, Size k) { return joined(rowIndex(row), k); });
    SharedTiles::Operand rhs = tiles.part(
        op.getRhs(), zero, depth, firstColumn, columns,
        [&](Size k, Size column) { return joined(batch, {k, column}); });
    Value nothing =
        number(emitter.b, registerType(graph::elementTypeOf(op)), 0);
    tiles.storeResults(
        op, tiles.multiply(lhs, rhs, Fragment(kFragmentSize, nothing)),
        firstRow, rows, firstColumn, rowIndex);
  });
}

} // namespace raddle::codegen
