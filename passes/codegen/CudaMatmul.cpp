// Matrix products on CUDA, for what the libraries refuse. They use plain
// multiply-adds, not tensor cores.

#include "passes/codegen/Groups.h"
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

void scheduleCudaMatmul(KernelEmitter &emitter, Operation *product) {
  Value lhs = product->getOperand(0), rhs = product->getOperand(1),
        result = product->getResult(0);
  SharedTiles tiles(emitter, graph::elementTypeOf(result));
  Indices &indices = emitter.indices;
  Size zero = indices.constant(0);
  bool groupsRows = isa<graph::GroupedMatmulOp>(product);
  bool groupsDepth = isa<graph::GroupedOuterOp>(product);
  // Against a plain matrix, the batch is only more rows.
  ArrayRef<Size> batchShape =
      shapeOf(groupsRows || groupsDepth ? result : rhs).drop_back(2);
  ArrayRef<Size> rowShape =
      shapeOf(result).drop_front(batchShape.size()).drop_back();
  Size rows = graph::product(product->getContext(), rowShape);
  Size columns = shapeOf(result).back(), depth = shapeOf(lhs).back();

  Shape grid =
      joined(batchShape, {ceilDiv(rows, kSide), ceilDiv(columns, kSide)});
  emitter.forEachTask(grid, [&](Index batch) {
    Size firstColumn = batch.pop_back_val() * kSide,
         firstRow = batch.pop_back_val() * kSide;
    Fragment nothing(
        kFragmentSize,
        number(emitter.b, registerType(graph::elementTypeOf(result)), 0));
    auto multiply = [&](ArrayRef<Size> lhsBatch, ArrayRef<Size> rhsBatch,
                        Size first, Size end, Span summed) {
      Size endK = summed.first + summed.count;
      SharedTiles::Operand left = tiles.part(
          lhs, first, end, summed.first, endK, [&](Size row, Size k) {
            return joined(joined(lhsBatch, delinearize(row, rowShape)), k);
          });
      SharedTiles::Operand right = tiles.part(
          rhs, summed.first, endK, firstColumn, columns,
          [&](Size k, Size column) { return joined(rhsBatch, {k, column}); });
      return tiles.multiply(left, right, nothing);
    };
    auto store = [&](ValueRange sums, Size first, Size end) {
      tiles.storeResults(result, sums, first, end, firstColumn, [&](Size row) {
        return joined(batch, delinearize(row, rowShape));
      });
    };

    if (groupsDepth) {
      Span summed =
          spanOfGroup(emitter, product->getOperand(2), batch[0], depth);
      return store(multiply({}, {}, firstRow, rows, summed), firstRow, rows);
    }
    if (!groupsRows)
      return store(multiply(batch, batch, firstRow, rows, {zero, depth}),
                   firstRow, rows);
    forEachGroupIn(
        emitter, product->getOperand(2),
        {firstRow, minOf(rows - firstRow, kSide)}, indices.constant(kSide),
        rows, [&](Size group, Value isInGroup, Span piece) {
          Size end = piece.first + piece.count;
          store(branch(emitter.b, isInGroup, nothing,
                       [&] {
                         return SmallVector<Value>(multiply(
                             {}, group, piece.first, end, {zero, depth}));
                       }),
                piece.first, end);
        });
  });
}

} // namespace raddle::codegen
