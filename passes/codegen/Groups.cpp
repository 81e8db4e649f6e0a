// Reads the ends of groups, and keeps them in order and in bounds.

#include "passes/codegen/Groups.h"

namespace raddle::codegen {

/// The end of `group`, but no less than `begin` and no more than `limit`.
static Value endOf(KernelEmitter &emitter, Value ends, Size group, Value begin,
                   Size limit) {
  ImplicitLocOpBuilder &b = emitter.b;
  Value end = emitBinary(b, graph::BinaryKind::Max,
                         emitter.element(ends, group), begin, b.getI64Type());
  return emitBinary(b, graph::BinaryKind::Min, end,
                    emitter.indices.materialize(limit), b.getI64Type());
}

Span spanOfGroup(KernelEmitter &emitter, Value ends, Size group, Size extent) {
  Indices &indices = emitter.indices;
  Size groups = graph::shapeOf(ends).front();
  Value zero = indices.materialize(0);
  SmallVector<Value> bounds = indices.fold(
      group + 1, {zero, zero},
      [&](Size i, ValueRange last) -> SmallVector<Value> {
        return {last[1], endOf(emitter, ends, indices.assumeBelow(i, groups),
                               last[1], extent)};
      });
  Size first = indices.bind(bounds[0], extent + 1);
  return {first, indices.named(indices.bind(bounds[1], extent + 1) - first,
                               extent + 1)};
}

void forEachGroupIn(KernelEmitter &emitter, Value ends, Span rows,
                    Size mostRows, Size extent,
                    function_ref<void(Size, Value, Span)> body) {
  Indices &indices = emitter.indices;
  Size groups = graph::shapeOf(ends).front(), limit = rows.first + rows.count;
  auto step = [&](Size i, ValueRange begin) -> SmallVector<Value> {
    Size group = indices.assumeBelow(i, groups);
    Value isInGroup = emitter.isBelow(i, groups);
    SmallVector<Value> end =
        branch(emitter.b, isInGroup, indices.materialize(limit),
               [&]() -> SmallVector<Value> {
                 return {endOf(emitter, ends, group, begin[0], limit)};
               });
    Size first = indices.bind(begin[0], extent + 1);
    Size count =
        indices.named(indices.bind(end[0], extent + 1) - first, mostRows + 1);
    when(emitter, emitter.isBelow(indices.constant(0), count),
         [&] { body(group, isInGroup, {first, count}); });
    return end;
  };
  indices.fold(groups + 1, indices.materialize(rows.first), step);
}

} // namespace raddle::codegen
