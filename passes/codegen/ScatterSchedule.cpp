// The loops of a scatter.
//
// Updates may collide, and their order decides the result. So a task owns some
// *slots* of the result, each of which is all that one set of indices names. It
// goes through all the indices in order, and makes the updates that are its
// own.

#include "passes/codegen/Schedules.h"

namespace raddle::codegen {

using graph::shapeOf;

/// Every task reads all the indices, so a matrix has few enough of them.
constexpr int64_t kMostScatterTasks = 256;

/// Calls `body` on `index` followed by each index into `shape`, in row-major
/// order.
static void
forEachIndex(Indices &indices, Index index, ArrayRef<Size> shape,
             bool usesLanes,
             function_ref<void(const Index &, const Lanes &)> body) {
  if (shape.empty()) {
    body(index, {});
    return;
  }
  Size extent = shape.front();
  index.emplace_back();
  if (usesLanes && shape.size() == 1) {
    indices.forEachVector(indices.constant(0), extent, extent,
                          [&](const Lanes &lanes) {
                            index.back() = lanes.position;
                            body(index, lanes);
                          });
    return;
  }
  indices.forEach(extent, [&](Size position) {
    index.back() = position;
    forEachIndex(indices, index, shape.drop_front(), usesLanes, body);
  });
}

namespace {
/// The result is a batch of matrices, with a row for each slot.
class ScatterSchedule {
public:
  ScatterSchedule(KernelEmitter &emitter, graph::ScatterOp op)
      : emitter(emitter), indices(emitter.indices), op(op),
        type(graph::elementTypeOf(op)),
        batchShape(shapeOf(op).take_front(op.getDim())),
        slotShape(shapeOf(op).slice(op.getDim(), op.getIndices().size())),
        runShape(shapeOf(op).drop_front(op.getDim() + slotShape.size())),
        slots(graph::product(op.getContext(), slotShape)) {}

  void emit() {
    Size run = maxOf(graph::product(op.getContext(), runShape), 1);
    Size step = maxOf(ceilDiv(indices.constant(kElementsPerTask), run),
                      ceilDiv(slots, kMostScatterTasks));
    // With no slots, there are still indices to find fault with.
    Size pieces = maxOf(ceilDiv(slots, step), 1);
    if (emitter.target.isCuda)
      indices.team = {kThreadsPerTask, emitter.useThreads(kThreadsPerTask)};

    // The tasks of one call that share a matrix go through its indices once.
    Size batches = graph::product(op.getContext(), batchShape);
    Span tasks = emitter.declareTasks(batches * pieces);
    Size end = tasks.first + tasks.count;
    Size firstBatch = floorDiv(tasks.first, pieces);
    indices.forEach(ceilDiv(end, pieces) - firstBatch, [&](Size i) {
      Size batch = indices.named(firstBatch + i, batches);
      auto slotAt = [&](Size task) {
        return indices.named(
            minOf(maxOf(task - batch * pieces, 0) * step, slots), slots + 1);
      };
      Size first = slotAt(tasks.first);
      Span own{first, slotAt(end) - first};
      copy(delinearize(batch, batchShape), own);
      if (emitter.target.isCuda)
        emitter.barrier();
      // A column belongs to the same thread in every update.
      auto updateAll = [&] { update(delinearize(batch, batchShape), own); };
      if (runShape.empty())
        emitter.onLeader(updateAll);
      else
        updateAll();
    });
  }

private:
  void copy(const Index &batch, Span own) {
    auto indexOf = [&](Size slot) {
      Index index(batch);
      index.append(delinearize(indices.assumeBelow(slot, slots), slotShape));
      return index;
    };
    auto copyOne = [&](const Index &index, const Lanes &lanes) {
      emitter.store(emitter.element(op.getSource(), index, lanes),
                    emitter.resultAddress(0, index), type, lanes);
    };
    Value needsCopy = emitter.liesOutsideResult(beforeReshapes(op.getSource()));
    when(emitter, needsCopy, [&] {
      if (runShape.empty())
        indices.forEachVector(own.first, own.first + own.count, slots,
                              [&](const Lanes &lanes) {
                                copyOne(indexOf(lanes.position), lanes);
                              });
      else
        indices.forEach(own.count, [&](Size i) {
          forEachIndex(indices, indexOf(own.first + i), runShape,
                       /*usesLanes=*/true, copyOne);
        });
    });
  }

  void update(const Index &batch, Span own) {
    auto updateSlot = [&](const Index &index, const Lanes &) {
      Index found = emitter.lookUp(op, op, op.getIndices(), op.getDim(),
                                   /*wraps=*/true, index, {});
      Size slot = linearize(
          op.getContext(), ArrayRef(found).drop_front(batch.size()), slotShape);
      when(emitter, emitter.isBelow(slot - own.first, own.count), [&] {
        forEachIndex(indices, index, runShape, /*usesLanes=*/true,
                     [&](const Index &from, const Lanes &lanes) {
                       Index to(found);
                       to.append(from.begin() + index.size(), from.end());
                       updateOne(from, emitter.resultAddress(0, to), lanes);
                     });
      });
    };
    forEachIndex(indices, batch, shapeOf(op.getIndices().front()),
                 /*usesLanes=*/false, updateSlot);
  }

  void updateOne(const Index &from, const Address &to, const Lanes &lanes) {
    Value value = emitter.element(op.getUpdates(), from, lanes);
    if (op.getAccumulates())
      value = emitBinary(emitter.b,
                         type.isInteger(1) ? graph::BinaryKind::Or
                                           : graph::BinaryKind::Add,
                         emitter.load(to, type, lanes), value, type);
    emitter.store(value, to, type, lanes);
  }

  KernelEmitter &emitter;
  Indices &indices;
  graph::ScatterOp op;
  Type type;
  ArrayRef<Size> batchShape, slotShape, runShape;
  Size slots;
};
} // namespace

void scheduleScatter(KernelEmitter &emitter, graph::ScatterOp op) {
  ScatterSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
