// Counts what is chosen, binds that count, and gathers the chosen elements.

#include "frontend/common/Selection.h"

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"

namespace raddle::frontend {
using namespace graph;

Value truePositions(ModelBuilder &b, Value mask) {
  Value isTrue = flatten(b, b.cast(mask, b.getI1Type()));
  Value ones = b.cast(isTrue, b.getI64Type());
  Size length = shapeOf(isTrue)[0];
  Size count = b.bindSize(b.reduce(ReduceKind::Sum, ones, 0),
                          "the number of selected elements",
                          std::max<int64_t>(b.example(length) / 2, 1));
  b.requireNonNegative(length - count);
  // The others all go to one spare place at the end.
  Value places =
      b.select(isTrue, b.add(b.cumsum(ones, 0), -1), b.sizeValue(count));
  Value positions = b.scatter(b.splatInteger(0, b.getI64Type(), count + 1),
                              places, 0, b.iota(length), /*accumulates=*/false);
  return b.slice(positions, 0, b.size(0), count);
}

Values trueCoordinates(ModelBuilder &b, Value mask) {
  Value rest = truePositions(b, mask);
  Values coordinates;
  for (Size extent : llvm::reverse(shapeOf(mask))) {
    Value divisor = b.sizeValue(maxOf(extent, 1));
    coordinates.insert(coordinates.begin(),
                       b.binary(BinaryKind::Rem, rest, divisor));
    rest = b.div(rest, divisor);
  }
  return coordinates;
}

static Value take(ModelBuilder &b, Value rows, Value indices) {
  return b.gather(rows, indices, 0, /*wraps=*/false);
}

static Value argsort(ModelBuilder &b, Value vector) {
  return sort(b, vector, 0, /*descending=*/false).indices;
}

/// Stable sorts by each column in turn, from the last.
static Value lexicalOrder(ModelBuilder &b, Value matrix) {
  Value columns = b.swapDims(matrix, 0, 1);
  if (shapeOf(columns)[0].is(1))
    return argsort(b, flatten(b, columns));
  return scan(
      b, columns, b.iota(shapeOf(matrix)[0]),
      [&](ValueRange column, ValueRange order) -> Values {
        return {take(b, order[0], argsort(b, take(b, column[0], order[0])))};
      },
      /*isBackwards=*/true)[0];
}

Distinct distinct(ModelBuilder &b, Value input, int64_t dim,
                  DistinctOrder wanted) {
  Value slices = b.moveDim(input, dim, 0);
  Size length = shapeOf(slices)[0];
  Value matrix = b.reshape(
      slices, {length, product(b.getContext(), shapeOf(slices).drop_front())});
  Value all = b.iota(length);
  Value order = wanted == DistinctOrder::Runs ? all : lexicalOrder(b, matrix);
  Value sorted = take(b, matrix, order);
  Value previous = take(b, sorted, relu(b, b.add(all, -1)));
  Value differs =
      flatten(b, anyOf(b, b.compare(Predicate::Ne, sorted, previous), 1));
  Value isNew = b.binary(BinaryKind::Or, differs,
                         b.compare(Predicate::Eq, all, b.splatLike(all, 0)));
  Value starts = truePositions(b, isNew);
  Value groups = b.add(b.cumsum(b.cast(isNew, b.getI64Type()), 0), -1);

  Distinct result{.firsts = take(b, order, starts),
                  .counts = b.scatter(b.splatLike(starts, 0), groups, 0,
                                      b.splatLike(groups, 1),
                                      /*accumulates=*/true),
                  .inverse = b.scatter(all, order, 0, groups,
                                       /*accumulates=*/false)};
  if (wanted == DistinctOrder::ByFirstOccurrence) {
    Value byFirst = argsort(b, result.firsts);
    result.firsts = take(b, result.firsts, byFirst);
    result.counts = take(b, result.counts, byFirst);
    result.inverse = take(b, argsort(b, byFirst), result.inverse);
  }
  result.values = b.gather(input, result.firsts, dim, /*wraps=*/false);
  return result;
}

Value searchSorted(ModelBuilder &b, Value sorted, Value values,
                   bool countsEqual) {
  Size length = extentOf(sorted, -1);
  Value none = b.splatInteger(0, b.getI64Type(), shapeOf(values));
  if (length.is(0))
    return none;
  // Each round tries to add a power of two to the count, from the greatest.
  auto refine = [&](Value count, Value step) {
    Value more = b.add(count, step), total = b.sizeValue(length);
    Value last = b.add(b.binary(BinaryKind::Min, more, total), -1);
    Value element = shapeOf(sorted).size() == 1
                        ? take(b, sorted, last)
                        : gatherElements(b, sorted, last, -1, /*wraps=*/false);
    // NaN is the greatest of all.
    Value isBeyond =
        b.compare(countsEqual ? Predicate::Gt : Predicate::Ge, element, values);
    return b.select(b.binary(BinaryKind::Or, isBeyond,
                             b.compare(Predicate::Gt, more, total)),
                    count, more);
  };
  if (std::optional<int64_t> known = length.asConstant()) {
    for (int64_t step = int64_t(llvm::bit_floor(uint64_t(*known))); step > 0;
         step /= 2)
      none = refine(none, b.splatInteger(step, b.getI64Type()));
    return none;
  }
  // Halving the length, and rounding up, covers it as well.
  auto half = [&](Value span) {
    return b.div(b.add(span, 1), b.splatLike(span, 2));
  };
  return repeatWhile(
      b, {none, b.sizeValue(length)},
      [&](ValueRange state) {
        return b.compare(Predicate::Gt, state[1], b.splatLike(state[1], 0));
      },
      [&](ValueRange state) -> Values {
        Value step = half(state[1]);
        return {refine(state[0], step), b.sub(state[1], step)};
      })[0];
}

} // namespace raddle::frontend
