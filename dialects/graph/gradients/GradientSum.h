// The terms of one tensor's gradient, until all are known.

#ifndef RADDLE_DIALECTS_GRAPH_GRADIENTS_GRADIENTSUM_H
#define RADDLE_DIALECTS_GRAPH_GRADIENTS_GRADIENTSUM_H

#include "dialects/graph/Builder.h"

namespace raddle::graph {

/// Terms that are mostly zeros wait, so that those zeros are never built.
/// Half-precision terms are summed in f32.
class GradientSum {
public:
  /// Zeros, but for `values` from `start` along `dim`.
  struct Slab {
    Value values;
    int64_t dim;
    Size start;
  };
  /// Zeros, to which `graph.scatter` adds `values`.
  struct Scattered {
    Value values;
    SmallVector<Value, 2> indices;
    int64_t dim;
  };

  void add(Builder &b, Value term);
  void add(Slab slab) { slabs.push_back(slab); }
  void add(Scattered term) { scattered.push_back(std::move(term)); }
  /// The sum, which has at least one term.
  Value finish(Builder &b, TensorType type) &&;

private:
  Value joinSlabs(Builder &b, TensorType type);

  Value dense;
  SmallVector<Slab, 0> slabs;
  SmallVector<Scattered, 0> scattered;
};

/// Converts a gradient, from its value before a rounding if it has just had
/// one.
Value convertGradient(Builder &b, Value gradient, Type elementType);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_GRADIENTS_GRADIENTSUM_H
