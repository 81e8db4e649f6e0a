// Matrix products by a block of CUDA threads, one square tile at a time.

#include "passes/codegen/SharedTiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::codegen {

using graph::BinaryKind;

/// Rows of an odd length put a column's elements in different banks.
constexpr int64_t kPitch = SharedTiles::kSide + 1;

SharedTiles::SharedTiles(KernelEmitter &emitter, Type elementType)
    : emitter(emitter), type(registerType(elementType)),
      thread(emitter.useThreads(kThreadsOnSide * kThreadsOnSide)) {
  int64_t elementBytes = type.getIntOrFloatBitWidth() / 8;
  depth = elementBytes == 8 ? 8 : 16; // All three fit in 48 KiB.
  auto allocate = [&](int64_t elements) {
    return emitter.allocateScratch(
        emitter.indices.constant(elements * elementBytes));
  };
  lhsStage = allocate(kSide * (depth + 1));
  rhsStage = allocate(depth * kPitch);
  tile = allocate(kSide * kPitch);
}

SharedTiles::Operand
SharedTiles::part(Value tensor, Size firstRow, Size rows, Size firstColumn,
                  Size columns,
                  const std::function<Index(Size, Size)> &indexOf) {
  Operand operand{maxOf(rows - firstRow, 0), maxOf(columns - firstColumn, 0),
                  [=, this](Size row, Size column) {
                    Indices &indices = emitter.indices;
                    Size at[] = {
                        indices.assumeBelow(firstRow + row, rows),
                        indices.assumeBelow(firstColumn + column, columns)};
                    return emitter.element(tensor, indexOf(at[0], at[1]));
                  }};
  Size row = indexSize("$row", rows);
  if (auto address = emitter.addressOf(
          tensor, indexOf(row, indexSize("$column", columns))))
    if (std::optional<graph::LinearForm> form = linearIn(address->offset, row))
      operand.isColumnMajor = form->slope.is(1);
  return operand;
}

SharedTiles::Operand SharedTiles::Operand::transposed() const {
  return {columns, rows,
          [element = element](Size i, Size j) { return element(j, i); },
          !isColumnMajor};
}

Value SharedTiles::elementOr(const Operand &operand, Size row, Size column,
                             Value otherwise) {
  Value hasRow = emitter.isBelow(row, operand.rows);
  Value isInside = arith::AndIOp::create(
      emitter.b, hasRow, emitter.isBelow(column, operand.columns));
  return branch(emitter.b, isInside, otherwise,
                [&]() -> SmallVector<Value> {
                  return {operand.element(row, column)};
                })
      .front();
}

SharedTiles::Fragment SharedTiles::fragmentOf(const Operand &operand,
                                              Value otherwise) {
  Fragment fragment;
  for (int64_t i = 0; i < kFragmentSide; ++i)
    for (int64_t j = 0; j < kFragmentSide; ++j)
      fragment.push_back(elementOr(operand, rowOf(i), columnOf(j), otherwise));
  return fragment;
}

void SharedTiles::forEachOwnElement(
    Size rows, Size columns, function_ref<void(int64_t, Size, Size)> body) {
  for (int64_t place = 0; place < kFragmentSize; ++place) {
    Size row = rowOf(place / kFragmentSide),
         column = columnOf(place % kFragmentSide);
    Value hasRow = emitter.isBelow(row, rows);
    Value isInside = arith::AndIOp::create(emitter.b, hasRow,
                                           emitter.isBelow(column, columns));
    when(emitter, isInside, [&] { body(place, row, column); });
  }
}

void SharedTiles::stage(const Operand &operand, Size firstRow, int64_t rows,
                        Size firstColumn, int64_t columns, Value to,
                        int64_t pitch) {
  int64_t threads = team().size, run = operand.isColumnMajor ? rows : columns;
  emitter.indices.forEach(
      emitter.indices.constant(rows * columns / threads), [&](Size pass) {
        Size row = floorDiv(pass * threads + thread, run),
             column = mod(thread, run);
        if (operand.isColumnMajor)
          std::swap(row, column);
        Value value = elementOr(operand, firstRow + row, firstColumn + column,
                                number(emitter.b, type, 0));
        emitter.store(value, {to, row * pitch + column}, type, {});
      });
}

SharedTiles::Fragment
SharedTiles::multiply(const Operand &lhs, const Operand &rhs, ValueRange sums) {
  ImplicitLocOpBuilder &b = emitter.b;
  Indices &indices = emitter.indices;
  auto addOuterProduct = [&](Size k, ValueRange totals) {
    SmallVector<Value> right, next;
    for (int64_t j = 0; j < kFragmentSide; ++j)
      right.push_back(
          emitter.load({rhsStage, k * kPitch + columnOf(j)}, type, {}));
    for (int64_t i = 0; i < kFragmentSide; ++i) {
      Value left =
          emitter.load({lhsStage, rowOf(i) * (depth + 1) + k}, type, {});
      for (Value factor : right) {
        Value total = totals[next.size()];
        next.push_back(
            isa<FloatType>(type)
                ? LLVM::FMulAddOp::create(b, left, factor, total)
                : emitBinary(b, BinaryKind::Add, total,
                             emitBinary(b, BinaryKind::Mul, left, factor, type),
                             type));
      }
    }
    return next;
  };
  return Fragment(indices.fold(
      ceilDiv(lhs.columns, depth), sums, [&](Size step, ValueRange totals) {
        stage(lhs, indices.constant(0), kSide, step * depth, depth, lhsStage,
              depth + 1);
        stage(rhs, step * depth, depth, indices.constant(0), kSide, rhsStage,
              kPitch);
        emitter.barrier();
        SmallVector<Value> next =
            indices.fold(indices.constant(depth), totals, addOuterProduct);
        emitter.barrier();
        return next;
      }));
}

Value SharedTiles::reduceRow(BinaryKind kind, ValueRange values) {
  Value total = values.front();
  for (Value value : values.drop_front())
    total = emitBinary(emitter.b, kind, total, value, type);
  return emitter.reduceTeam({kThreadsOnSide, columnOf(0)}, kind, total, type);
}

SharedTiles::Operand SharedTiles::share(ValueRange fragment, Size rows,
                                        Size columns) {
  emitter.barrier();
  for (int64_t i = 0; i < kFragmentSide; ++i)
    for (int64_t j = 0; j < kFragmentSide; ++j)
      emitter.store(fragment[i * kFragmentSide + j],
                    {tile, rowOf(i) * kPitch + columnOf(j)}, type, {});
  emitter.barrier();
  return {rows, columns, [this](Size row, Size column) {
            return emitter.load({tile, row * kPitch + column}, type, {});
          }};
}

void SharedTiles::storeResults(Value anchor, ValueRange fragment, Size firstRow,
                               Size rows, Size firstColumn,
                               function_ref<Index(Size)> leadingIndexOf) {
  Indices &indices = emitter.indices;
  share(fragment, indices.constant(kSide), indices.constant(kSide));
  Size columns = graph::typeOf(anchor).getDim(-1);
  int64_t laneCount = emitter.target.lanes, threads = team().size,
          vectorsInRow = kSide / laneCount;
  indices.forEach(
      indices.constant(kSide * vectorsInRow / threads), [&](Size pass) {
        Size row = floorDiv(pass * threads + thread, vectorsInRow);
        Size column = mod(thread, vectorsInRow) * laneCount;
        Value hasRow = emitter.isBelow(firstRow + row, rows);
        Value isInside = arith::AndIOp::create(
            emitter.b, hasRow, emitter.isBelow(firstColumn + column, columns));
        when(emitter, isInside, [&] {
          Lanes lanes = indices.lanesFrom(
              firstColumn + column, columns,
              /*masked=*/!exactDiv(columns, indices.constant(laneCount)));
          Index index =
              leadingIndexOf(indices.assumeBelow(firstRow + row, rows));
          index.push_back(lanes.position);
          Value sums = advance(emitter.b, tile, type,
                               indices.materialize(row * kPitch + column));
          emitter.define(anchor, index, lanes,
                         loadVector(emitter.b, sums, type, laneCount));
          emitter.storeResults(index, lanes);
        });
      });
}

} // namespace raddle::codegen
