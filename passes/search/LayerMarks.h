// Marks the places between a model's layers, where a pipeline may be cut.

#ifndef RADDLE_PASSES_SEARCH_LAYERMARKS_H
#define RADDLE_PASSES_SEARCH_LAYERMARKS_H

#include "passes/search/Roles.h"

namespace raddle {

/// Puts a `plan.layer` before each repeated layer and after the last, where the
/// fewest bytes are live, and at the narrow places of the rest of the model. If
/// that makes fewer than `wantedSegments`, the layers' narrow places are marked
/// too.
void markLayers(func::FuncOp function, int64_t wantedSegments);

/// What lies between two marks, or between a mark and an end of the function.
struct Segment {
  /// The mark before it. Null for the first.
  Operation *mark = nullptr;
  /// Its computed operations, in order. The first and last segments may have
  /// none.
  SmallVector<Operation *> ops;
  /// Whether it has a mark on both sides.
  bool isLayer = false;
};

SmallVector<Segment> listSegments(func::FuncOp function, const Roles &roles);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_LAYERMARKS_H
