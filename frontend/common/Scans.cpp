// Each round combines every element with the one twice as far back as before.

#include "frontend/common/Scans.h"

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"

namespace raddle::frontend {
using namespace graph;

Values associativeScan(ModelBuilder &b, ValueRange inputs, int64_t dim,
                       function_ref<Values(ValueRange, ValueRange)> combine) {
  if (shapeOf(inputs.front()).empty())
    return inputs;
  dim = b.normalizeDim(dim, typeOf(inputs.front()).getRank());
  Size length = shapeOf(inputs.front())[dim];
  auto round = [&](ValueRange later, Value distance) {
    Value sources = relu(b, b.sub(b.iota(length), distance));
    Values earlier = llvm::map_to_vector(later, [&](Value tensor) {
      return b.gather(tensor, sources, dim, /*wraps=*/false);
    });
    Value hasEarlier =
        b.compare(Predicate::Ge, b.iota(shapeOf(later.front()), dim), distance);
    Values combined = combine(earlier, later);
    for (auto [result, own] : llvm::zip_equal(combined, later))
      result = b.select(hasEarlier, result, own);
    return combined;
  };

  Values state(inputs);
  if (std::optional<int64_t> known = length.asConstant()) {
    for (int64_t distance = 1; distance < *known; distance *= 2)
      state = round(state, b.splatInteger(distance, b.getI64Type()));
    return state;
  }
  state.push_back(b.splatInteger(1, b.getI64Type()));
  state = repeatWhile(
      b, state,
      [&](ValueRange carried) {
        return b.compare(Predicate::Lt, carried.back(), b.sizeValue(length));
      },
      [&](ValueRange carried) {
        Values next = round(carried.drop_back(), carried.back());
        next.push_back(b.mul(carried.back(), 2));
        return next;
      });
  state.pop_back();
  return state;
}

Value accumulate(ModelBuilder &b, BinaryKind kind, Value input, int64_t dim) {
  Value result = associativeScan(
      b, b.widen(input), dim, [&](ValueRange earlier, ValueRange later) {
        return Values{b.binary(kind, earlier[0], later[0])};
      })[0];
  return b.cast(result, elementTypeOf(input));
}

Value scatterCombining(ModelBuilder &b, BinaryKind kind, Value source,
                       Value slots, Value updates, bool includesSource) {
  Type type = elementTypeOf(source);
  auto wide = [&](Value x) {
    return flatten(b,
                   type.isInteger(1) ? b.cast(x, b.getI64Type()) : b.widen(x));
  };
  if (kind != BinaryKind::Add && kind != BinaryKind::Mul &&
      (b.hasGradient(source) || b.hasGradient(updates)))
    throw Unsupported("its gradient would not be shared evenly among ties");
  updates = wide(b.broadcast(updates, shapeOf(slots)));
  slots = flatten(b, slots);
  Value flat = wide(source);
  if (kind == BinaryKind::Add) {
    if (!includesSource)
      flat = b.scatter(flat, slots, 0, b.splatLike(updates, 0), false);
    flat = b.scatter(flat, slots, 0, updates, /*accumulates=*/true);
    return b.cast(b.reshape(flat, shapeOf(source)), type);
  }

  // Sorted, the updates of one slot are neighbours, and the last of them is the
  // last to be written.
  Sorted sorted = sort(b, slots, 0, /*descending=*/false);
  Value totals = associativeScan(
      b, {sorted.values, b.gather(updates, sorted.indices, 0, false)}, 0,
      [&](ValueRange earlier, ValueRange later) -> Values {
        Value both = b.binary(kind, earlier[1], later[1]);
        return {later[0],
                b.select(b.compare(Predicate::Eq, earlier[0], later[0]), both,
                         later[1])};
      })[1];
  if (includesSource)
    totals = b.binary(kind, b.gather(flat, sorted.values, 0, false), totals);
  flat = b.scatter(flat, sorted.values, 0, totals, /*accumulates=*/false);
  return b.cast(b.reshape(flat, shapeOf(source)), type);
}

} // namespace raddle::frontend
