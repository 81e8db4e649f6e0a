// Integer tensors that are linear functions of their own indices.

#ifndef RADDLE_PASSES_RAISE_SIMPLIFY_AFFINETENSOR_H
#define RADDLE_PASSES_RAISE_SIMPLIFY_AFFINETENSOR_H

#include "dialects/graph/Size.h"

namespace raddle::raising {

/// Element `[i, j, ...]` is `offset + i * slopes[0] + j * slopes[1] + ...`.
/// Positions, and what exporters compute from them, are of this kind.
struct AffineTensor {
  Shape shape;
  Size offset;
  /// Zero for a dimension of extent 1.
  Shape slopes;

  /// Recognises an `i64` tensor that is made from iotas, sizes and constants.
  static std::optional<AffineTensor> of(Value tensor);

  /// Whether all elements are `offset`.
  bool isUniform() const;
  /// The least and the greatest element, if there are any elements. Null if the
  /// sign of a slope is unknown.
  Size least() const;
  Size greatest() const { return negated(scaled(-1).least()); }

  AffineTensor plus(const AffineTensor &other) const;
  AffineTensor minus(const AffineTensor &other) const {
    return plus(other.scaled(-1));
  }
  AffineTensor scaled(Size factor) const;
  AffineTensor scaled(int64_t factor) const {
    return scaled(graph::constantSize(offset.getContext(), factor));
  }

private:
  static Size negated(Size size) { return size ? -size : size; }
};

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_SIMPLIFY_AFFINETENSOR_H
