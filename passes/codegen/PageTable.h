// Finds tokens in a paged cache.

#ifndef RADDLE_PASSES_CODEGEN_PAGETABLE_H
#define RADDLE_PASSES_CODEGEN_PAGETABLE_H

#include "dialects/graph/CacheOps.h"
#include "passes/codegen/KernelEmitter.h"

namespace raddle::codegen {

/// An index out of range reports a fault of the operation, and is replaced by
/// one in range.
class PageTable {
public:
  /// No position may reach `positionLimit`, if there is one.
  PageTable(KernelEmitter &emitter, Operation *op, Value cache,
            const graph::TokenPlaces &places, Size positionLimit = {});

  struct Place {
    Size sequence, position;
  };

  /// Runs `body`, in which the methods below may be used. If the cache or the
  /// table is empty, it reports the fault of `token` instead.
  void guard(Size token, function_ref<void()> body);
  Place placeOf(Size token);
  /// Whether the next token is below `end`, and is the next of its sequence.
  Value isFollowed(Size token, Size end);
  /// `place` is that of a token, or earlier in its sequence.
  Size pageOf(Place place);
  /// Above every position.
  Size positionLimit() const { return graph::shapeOf(pages)[1]; }

private:
  KernelEmitter &emitter;
  Operation *op;
  Value cache;
  graph::TokenPlaces places;
  /// A view of the table with an entry for each position.
  Value pages;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_PAGETABLE_H
