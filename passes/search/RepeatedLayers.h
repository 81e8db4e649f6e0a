// Finds the layers that a model repeats, from their structure alone.

#ifndef RADDLE_PASSES_SEARCH_REPEATEDLAYERS_H
#define RADDLE_PASSES_SEARCH_REPEATEDLAYERS_H

#include "passes/search/Roles.h"

namespace raddle {

/// Two layers are the same if their computed operations have the same kinds,
/// attributes, types and wiring, in the same order. Their weights may differ.
class RepeatedLayers {
public:
  /// Layers that follow one another.
  struct Run {
    Operation *first;
    size_t opsPerLayer;
    size_t layers;
  };

  RepeatedLayers(func::FuncOp function, const Roles &roles);

  ArrayRef<Run> getRuns() const { return runs; }

  /// The operation that does the job of `op` in the first layer of its run.
  /// Outside the runs, that is `op` itself.
  Operation *representativeOf(Operation *op) const {
    return representatives.lookup_or(op, op);
  }

private:
  void tie(Operation *copy, Operation *original, const Roles &roles);

  SmallVector<Run> runs;
  DenseMap<Operation *, Operation *> representatives;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_REPEATEDLAYERS_H
