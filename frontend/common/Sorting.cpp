// Sorts and histograms.

#include "frontend/common/Sorting.h"

#include "dialects/graph/RoutingOps.h"
#include "frontend/common/Indexing.h"

namespace raddle::frontend {
using namespace graph;

Sorted sort(ModelBuilder &b, Value input, int64_t dim, bool descending,
            Size count) {
  if (shapeOf(input).empty())
    return {input, b.splatInteger(0, b.getI64Type())};
  Value rows = b.moveDim(input, dim, -1);
  Value keys =
      elementTypeOf(rows).isInteger(1) ? b.cast(rows, b.getI8Type()) : rows;
  Value order = ArgsortOp::create(b, keys, descending);
  if (count) {
    b.requireNonNegative(count);
    b.requireNonNegative(shapeOf(order).back() - count);
    order = b.slice(order, -1, b.size(0), count);
  }
  Value values = gatherElements(b, rows, order, -1, /*wraps=*/false);
  return {b.moveDim(values, -1, dim), b.moveDim(order, -1, dim)};
}

Value histogram(ModelBuilder &b, Value bins, Size count, Value weights) {
  // Comparing with every bin is quadratic, but parallel in the elements.
  constexpr int64_t kMostComparedBins = 1024;
  if (provablyAtMost(count, b.size(kMostComparedBins))) {
    Value hits =
        b.compare(Predicate::Eq, b.iota({count, shapeOf(bins)[0]}, 0), bins);
    Value terms = weights ? b.select(hits, weights, b.splatLike(weights, 0))
                          : b.cast(hits, b.getI64Type());
    return b.squeeze(b.reduce(ReduceKind::Sum, terms, 1), 1);
  }
  if (!weights)
    weights = b.splatLike(bins, 1);
  Value spare = b.sizeValue(count);
  Value places = b.select(b.compare(Predicate::Lt, bins, b.splatLike(bins, 0)),
                          spare, b.binary(BinaryKind::Min, bins, spare));
  Value sums = b.scatter(b.splat(0.0, elementTypeOf(weights), count + 1),
                         places, 0, weights, /*accumulates=*/true);
  return b.slice(sums, 0, b.size(0), count);
}

} // namespace raddle::frontend
