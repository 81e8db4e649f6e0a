// Tasks that each stream a few neighbouring strips of a weight's columns.

#include "passes/codegen/Strips.h"

namespace raddle::codegen {

/// Less than this is read in less time than it takes to hand it to a thread.
constexpr int64_t kTaskBytes = 8192;

static Size stripsPerTask(const StripGrid &grid) {
  return ceilDiv(graph::constantSize(grid.strips.getContext(), kTaskBytes),
                 maxOf(grid.stripBytes, 1));
}

Size StripGrid::countTasks() const {
  return ceilDiv(passes * strips, stripsPerTask(*this));
}

void forEachStripRun(KernelEmitter &emitter, const StripGrid &grid, Span tasks,
                     function_ref<void(Size, Span)> body) {
  Indices &indices = emitter.indices;
  Size total = grid.passes * grid.strips, perTask = stripsPerTask(grid);
  Size begin = indices.named(tasks.first * perTask, total);
  Size end = indices.named(minOf((tasks.first + tasks.count) * perTask, total),
                           total + 1);
  Size firstPass = floorDiv(begin, grid.strips);
  indices.forEach(ceilDiv(end, grid.strips) - firstPass, [&](Size i) {
    Size pass = indices.named(firstPass + i, grid.passes);
    Size first =
        indices.named(maxOf(begin - pass * grid.strips, 0), grid.strips);
    Size last = minOf(end - pass * grid.strips, grid.strips);
    body(pass, {first, indices.named(last - first, grid.strips + 1)});
  });
}

Size oneIfAtMost(Size lhs, Size rhs) {
  return minOf(maxOf(rhs - lhs + 1, 0), 1);
}

void prefetch(KernelEmitter &emitter, Value base, Size offsetBytes) {
  ImplicitLocOpBuilder &b = emitter.b;
  Value line =
      advance(b, base, b.getI8Type(), emitter.indices.materialize(offsetBytes));
  LLVM::Prefetch::create(b, line, /*rw=*/0, /*hint: the second level=*/2,
                         /*cache: data=*/1);
}

} // namespace raddle::codegen
