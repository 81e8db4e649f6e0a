// The schedules that go row by row: the general one, and running sums.

#include "passes/codegen/Schedules.h"

namespace raddle::codegen {

using graph::elementTypeOf;
using graph::shapeOf;

/// Enough work for a task, where each column is a reduction of its own.
constexpr int64_t kReducedColumnsPerTask = 256;

namespace {
/// How a kernel's reductions lie relative to its rows.
struct Sweeps {
  /// The values, one for each row, that the row's elements share, in order.
  SmallVector<Value> rowValues;
  /// The reductions that each element makes for itself.
  SmallVector<graph::ReduceOp> ownReductions;
};
} // namespace

static Sweeps findSweeps(KernelEmitter &emitter) {
  Sweeps sweeps;
  Block &body = *emitter.kernel.getBody();
  Shape rowShape(emitter.iterationShape());
  if (!rowShape.empty())
    rowShape.back() = emitter.indices.constant(1);

  DenseSet<Value> reduced;
  for (Operation &op : body.without_terminator()) {
    if (isa<graph::ReduceOp>(op) ||
        llvm::any_of(op.getOperands(),
                     [&](Value v) { return reduced.contains(v); }))
      reduced.insert(op.getResult(0));
    if (isa<graph::BroadcastOp>(op) && reduced.contains(op.getOperand(0)) &&
        shapeOf(op.getOperand(0)).equals(rowShape))
      sweeps.rowValues.push_back(op.getOperand(0));
  }

  DenseSet<Value> perElement(llvm::from_range, emitter.kernel.getYielded());
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Value result = op.getResult(0);
    if (!perElement.contains(result) ||
        llvm::is_contained(sweeps.rowValues, result))
      continue;
    perElement.insert_range(op.getOperands());
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      sweeps.ownReductions.push_back(reduce);
  }
  return sweeps;
}

/// The number of leading dimensions that end with the last one longer than 1.
static size_t significantRank(ArrayRef<Size> shape) {
  while (!shape.empty() && shape.back().is(1))
    shape = shape.drop_back();
  return shape.size();
}

static bool reducesNeighbours(graph::ReduceOp op) {
  return static_cast<size_t>(op.getDims().back()) + 1 >=
         significantRank(shapeOf(op.getInput()));
}

using RowBody = function_ref<void(Index row, Size block)>;

static Index rowAt(Indices &indices, Size number, ArrayRef<Size> shape) {
  Size rows = graph::product(number.getContext(), shape);
  Index row =
      delinearize(indices.bind(indices.materialize(number), rows), shape);
  for (auto [position, extent] : llvm::zip_equal(row, shape))
    position = indices.assumeBelow(position, extent);
  return row;
}

/// A CPU task is some rows of one block.
static void forEachRowInTurn(KernelEmitter &emitter, ArrayRef<Size> shape,
                             Size workPerRow, Size blocks, RowBody body) {
  Indices &indices = emitter.indices;
  Size rows = graph::product(emitter.b.getContext(), shape);
  Size rowsPerTask =
      maxOf(floorDiv(indices.constant(kElementsPerTask), workPerRow), 1);
  emitter.forEachTask({ceilDiv(rows, rowsPerTask), blocks}, [&](Index task) {
    Size first = task[0] * rowsPerTask;
    indices.forEach(minOf(rows - first, rowsPerTask), [&](Size offset) {
      body(rowAt(indices, first + offset, shape), task[1]);
    });
  });
}

/// On CUDA, a team of `teamSize` threads takes one block of one row.
static void forEachRowAtOnce(KernelEmitter &emitter, ArrayRef<Size> shape,
                             int64_t teamSize, Size blocks, RowBody body) {
  Indices &indices = emitter.indices;
  Shape grid(shape);
  grid.push_back(blocks);
  Size count = graph::product(emitter.b.getContext(), grid);
  int64_t teams = kThreadsPerTask / teamSize;
  Size thread = emitter.useThreads(kThreadsPerTask);
  emitter.forEachTask(ceilDiv(count, teams), [&](Index task) {
    Size number = task[0] * teams + floorDiv(thread, teamSize);
    when(emitter, emitter.isBelow(number, count), [&] {
      indices.team = {teamSize,
                      indices.assumeBelow(mod(thread, teamSize),
                                          indices.constant(teamSize))};
      Index row = rowAt(indices, number, grid);
      Size block = row.pop_back_val();
      body(row, block);
    });
  });
}

void forEachRow(KernelEmitter &emitter, ArrayRef<Size> shape, Size workPerRow,
                Size sweep, Size blocks, RowBody body) {
  if (!emitter.target.isCuda) {
    forEachRowInTurn(emitter, shape, workPerRow, blocks, body);
    return;
  }
  auto hasAtMost = [&](int64_t vectors) {
    return provablyAtMost(
        sweep, emitter.indices.constant(vectors * emitter.target.lanes));
  };
  int64_t teamSize = hasAtMost(2)                 ? 1
                     : hasAtMost(kThreadsPerTask) ? kWarpSize
                                                  : kThreadsPerTask;
  forEachRowAtOnce(emitter, shape, teamSize, blocks, body);
}

void scheduleRows(KernelEmitter &emitter) {
  Indices &indices = emitter.indices;
  Size zero = indices.constant(0), one = indices.constant(1);
  ArrayRef<Size> shape = emitter.iterationShape();
  Sweeps sweeps = findSweeps(emitter);
  Size workPerElement = one;
  for (graph::ReduceOp reduce : sweeps.ownReductions)
    workPerElement = maxOf(workPerElement, reducedCount(reduce));
  auto computeRowValues = [&](Index index) {
    for (Value value : sweeps.rowValues) {
      index.back() = zero;
      emitter.element(value, index);
    }
  };

  // The lanes go to a reduction along neighbours, if there is one.
  size_t rank =
      sweeps.rowValues.empty() ? significantRank(shape) : shape.size();
  if (rank == 0 || shape[rank - 1].is(1) ||
      llvm::any_of(sweeps.ownReductions, reducesNeighbours)) {
    size_t rowRank = shape.size() - (sweeps.rowValues.empty() ? 0 : 1);
    Size columns = rowRank == shape.size() ? one : shape.back();
    forEachRow(emitter, shape.take_front(rowRank), workPerElement * columns,
               workPerElement, one, [&](Index index, Size) {
                 index.resize(shape.size(), zero);
                 computeRowValues(index);
                 indices.forEach(columns, [&](Size column) {
                   if (rowRank != shape.size())
                     index.back() = column;
                   for (Value result : emitter.kernel.getYielded())
                     emitter.element(beforeReshapes(result), index);
                   emitter.onLeader([&] { emitter.storeResults(index); });
                 });
               });
    return;
  }

  Size columns = shape[rank - 1];
  int64_t width =
      sweeps.ownReductions.empty() ? kElementsPerTask : kReducedColumnsPerTask;
  if (emitter.target.isCuda)
    width = emitter.target.lanes;
  bool isWhole = !sweeps.rowValues.empty() ||
                 provablyAtMost(columns, indices.constant(width));
  forEachRow(emitter, shape.take_front(rank - 1),
             workPerElement * (isWhole ? columns : minOf(columns, width)),
             isWhole ? columns : one, isWhole ? one : ceilDiv(columns, width),
             [&](Index index, Size block) {
               index.resize(shape.size(), zero);
               computeRowValues(index);
               Size begin = block * width;
               Size end = isWhole ? columns : minOf(begin + width, columns);
               indices.forEachVector(begin, end, columns,
                                     [&](const Lanes &lanes) {
                                       index[rank - 1] = lanes.position;
                                       emitter.storeResults(index, lanes);
                                     });
             });
}

void scheduleCumsum(KernelEmitter &emitter, graph::CumsumOp op) {
  ImplicitLocOpBuilder &b = emitter.b;
  ArrayRef<Size> shape = shapeOf(op);
  Type type = elementTypeOf(op);
  Type working = isa<FloatType>(type) ? b.getF64Type() : type;
  Size one = emitter.indices.constant(1);
  forEachRow(
      emitter, shape.drop_back(), shape.back(), one, one,
      [&](Index index, Size) {
        index.emplace_back();
        auto step = [&](Size column, ValueRange carried) -> SmallVector<Value> {
          index.back() = column;
          Value term =
              emitCast(b, emitter.element(op.getInput(), index), type, working);
          Value total = emitBinary(b, graph::BinaryKind::Add, carried.front(),
                                   term, working);
          emitter.define(op, index, {}, emitCast(b, total, working, type));
          emitter.storeResults(index);
          return {total};
        };
        emitter.indices.fold(shape.back(), number(b, registerType(working), 0),
                             step);
      });
}

} // namespace raddle::codegen
