// The small kernels on either side of paged attention, for every target: the
// write to a cache, and the merge of attention's parts.

#include "passes/codegen/Blocks.h"
#include "passes/codegen/PageTable.h"
#include "passes/codegen/Schedules.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::kPageSlots;
using graph::shapeOf;

namespace {
/// A task writes some tokens. Where the result does not lie over the cache, the
/// first task copies the cache and writes them all.
class CacheWriteSchedule {
public:
  CacheWriteSchedule(KernelEmitter &emitter, graph::CacheWriteOp op)
      : emitter(emitter), indices(emitter.indices), op(op),
        table(emitter, op, op.getCache(),
              {op.getPositions(), op.getSequences(), op.getPageTable()}),
        type(graph::elementTypeOf(op)), zero(indices.constant(0)),
        tokens(shapeOf(op.getRows())[0]),
        rowShape(shapeOf(op.getRows()).drop_front()) {}

  void emit() {
    bool isCuda = emitter.target.isCuda;
    if (isCuda)
      team = {kThreadsPerTask, emitter.useThreads(kThreadsPerTask)};
    // Neighbouring keys share cache lines, so a CPU's task takes a page's
    // worth.
    Partition blocks(tokens, isCuda ? 1 : kPageSlots);
    emitter.forEachTask(maxOf(blocks.count, 1), [&](Index task) {
      Value isElsewhere = emitter.liesOutsideResult(op.getCache());
      Value isFirst = emitter.isBelow(task[0], indices.constant(1));
      when(emitter,
           emitBinary(emitter.b, BinaryKind::And, isElsewhere, isFirst,
                      isFirst.getType()),
           [&] { copy(); });
      Size first = task[0] * blocks.step;
      Value count =
          emitSelect(emitter.b, isElsewhere,
                     emitSelect(emitter.b, isFirst, indices.materialize(tokens),
                                indices.materialize(0)),
                     indices.materialize(minOf(tokens - first, blocks.step)));
      indices.forEach(indices.bind(count, tokens + 1), [&](Size i) {
        Size token = indices.named(first + i, tokens);
        table.guard(token, [&] { write(token); });
      });
    });
  }

private:
  /// Shares the indices into `shape` among the task's threads.
  void share(ArrayRef<Size> shape, function_ref<void(Index)> body) {
    Size count = graph::product(op.getContext(), shape);
    indices.forEach(ceilDiv(count - team.member, team.size), [&](Size i) {
      Index index =
          delinearize(indices.named(i * team.size + team.member, count), shape);
      for (auto [position, extent] : llvm::zip_equal(index, shape))
        position = indices.named(position, extent);
      body(index);
    });
  }

  void copy() {
    share(shapeOf(op), [&](const Index &index) {
      emitter.store(emitter.element(op.getCache(), index),
                    emitter.resultAddress(0, index), type, {});
    });
    if (emitter.target.isCuda)
      emitter.barrier();
  }

  void write(Size token) {
    PageTable::Place place = table.placeOf(token);
    Size page = table.pageOf(place);
    Size slot = indices.named(mod(place.position, kPageSlots),
                              indices.constant(kPageSlots));
    int64_t laneCount = emitter.target.lanes;
    Size features = rowShape[1];
    share({rowShape[0], ceilDiv(features, laneCount)}, [&](const Index &at) {
      Lanes lanes =
          indices.lanesFrom(at[1] * laneCount, features,
                            /*masked=*/!mod(features, laneCount).is(0));
      Index to{page, at[0], slot, lanes.position};
      if (op.getKeys())
        std::swap(to[2], to[3]);
      emitter.store(
          emitter.elements(op.getRows(), {token, at[0], lanes.position}, lanes),
          emitter.resultAddress(0, to), type, lanes);
    });
  }

  KernelEmitter &emitter;
  Indices &indices;
  graph::CacheWriteOp op;
  PageTable table;
  Type type;
  Size zero, tokens;
  ArrayRef<Size> rowShape;
  Team team{1, zero};
};

/// The parts of one token and one head, which are added from first to last.
class PartMerger {
public:
  PartMerger(KernelEmitter &emitter, graph::MergePartsOp op, Size token,
             Size head)
      : emitter(emitter), b(emitter.b), indices(emitter.indices), op(op),
        type(graph::elementTypeOf(op.getParts())), token(token), head(head),
        parts(shapeOf(op.getParts())[2]), features(shapeOf(op)[2]),
        peak(indices.fold(parts, peakOf(indices.constant(0)),
                          [&](Size part, ValueRange top) -> SmallVector<Value> {
                            return {
                                apply(BinaryKind::Max, top[0], peakOf(part))};
                          })[0]) {}

  /// A GPU's thread takes one feature.
  void mergeOne(Size feature) {
    Value zero = number(b, type, 0);
    SmallVector<Value> sums =
        indices.fold(parts, {zero, zero},
                     [&](Size part, ValueRange sums) -> SmallVector<Value> {
                       Value weight = weightOf(part);
                       return {addTerm(sums[0], weight, part, feature),
                               addTerm(sums[1], weight, part, features + 1)};
                     });
    finish(sums[0], sums[1], feature, {});
  }

  /// `weights` is memory for a number from each part.
  void mergeAll(Value weights) {
    Value zero = number(b, type, 0);
    Value total = indices.fold(
        parts, zero, [&](Size part, ValueRange sum) -> SmallVector<Value> {
          Value weight = weightOf(part);
          emitter.store(weight, {weights, part}, type, {});
          return {addTerm(sum[0], weight, part, features + 1)};
        })[0];
    indices.forEachVector(
        indices.constant(0), features, features, [&](const Lanes &lanes) {
          Value sum = indices.fold(
              parts, toVector(b, zero, emitter.target.lanes),
              [&](Size part, ValueRange sum) -> SmallVector<Value> {
                return {addTerm(sum[0], emitter.load({weights, part}, type, {}),
                                part, lanes.position, lanes)};
              })[0];
          finish(sum, total, lanes.position, lanes);
        });
  }

private:
  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return emitBinary(b, kind, lhs, rhs, type);
  }
  Value peakOf(Size part) {
    return emitter.element(op.getParts(), {token, head, part, features});
  }
  Value weightOf(Size part) {
    return emitUnary(b, graph::UnaryKind::Exp,
                     apply(BinaryKind::Sub, peakOf(part), peak), type);
  }
  Value addTerm(Value sum, Value weight, Size part, Size column,
                const Lanes &lanes = {}) {
    Value term =
        emitter.element(op.getParts(), {token, head, part, column}, lanes);
    return apply(BinaryKind::Add, sum, apply(BinaryKind::Mul, weight, term));
  }

  void finish(Value sum, Value total, Size feature, const Lanes &lanes) {
    Value mean = apply(BinaryKind::Div, sum, total);
    if (op.getZeroesMaskedRows()) {
      Value zero = number(b, type, 0);
      mean =
          emitSelect(b, emitCompare(b, graph::Predicate::Eq, total, zero, type),
                     zero, mean);
    }
    emitter.define(op, {token, head, feature}, lanes, mean);
    emitter.storeResults({token, head, feature}, lanes);
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  graph::MergePartsOp op;
  Type type;
  Size token, head, parts, features;
  Value peak;
};
} // namespace

void scheduleCacheWrite(KernelEmitter &emitter, graph::CacheWriteOp op) {
  CacheWriteSchedule(emitter, op).emit();
}

void scheduleMergeParts(KernelEmitter &emitter, graph::MergePartsOp op) {
  bool isCuda = emitter.target.isCuda;
  Size one = emitter.indices.constant(1), features = shapeOf(op)[2];
  Size parts = shapeOf(op.getParts())[2];
  Value weights =
      isCuda ? Value()
             : emitter.allocateScratch(
                   parts * graph::typeOf(op.getParts()).getElementBytes());
  forEachRow(emitter, shapeOf(op).take_front(2), parts * features,
             /*sweep=*/one, /*blocks=*/isCuda ? features : one,
             [&](Index row, Size block) {
               PartMerger merger(emitter, op, row[0], row[1]);
               if (isCuda)
                 merger.mergeOne(block);
               else
                 merger.mergeAll(weights);
             });
}

} // namespace raddle::codegen
