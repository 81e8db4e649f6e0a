// Sums the terms of a gradient.

#include "dialects/graph/gradients/GradientSum.h"

namespace raddle::graph {

Value convertGradient(Builder &b, Value gradient, Type elementType) {
  if (auto rounding = gradient.getDefiningOp<CastOp>();
      rounding && elementTypeOf(rounding.getInput()) == elementType &&
      typeOf(rounding.getInput()).getElementBytes() >
          typeOf(gradient).getElementBytes())
    return rounding.getInput();
  return b.cast(gradient, elementType);
}

static Value widenTerm(Builder &b, Value term) {
  return typeOf(term).getElementBytes() < 4
             ? convertGradient(b, term, b.getF32Type())
             : term;
}

void GradientSum::add(Builder &b, Value term) {
  if (!dense) {
    dense = term;
    return;
  }
  Value earlier = widenTerm(b, dense);
  dense = b.add(earlier, widenTerm(b, term));
}

/// Takes the first slab and all that fit beside it, and joins them.
Value GradientSum::joinSlabs(Builder &b, TensorType type) {
  int64_t dim = slabs.front().dim;
  auto endOf = [&](const Slab &slab) {
    return slab.start + shapeOf(slab.values)[dim];
  };
  SmallVector<Slab> row;
  llvm::erase_if(slabs, [&](const Slab &slab) {
    if (slab.dim != dim)
      return false;
    auto *next = llvm::find_if(row, [&](const Slab &placed) {
      return !provablyAtMost(endOf(placed), slab.start);
    });
    if (next != row.end() && !provablyAtMost(endOf(slab), next->start))
      return false;
    row.insert(next, slab);
    return true;
  });

  SmallVector<Value> pieces;
  Size reached = b.size(0);
  auto fillUpTo = [&](Size end) {
    Shape shape(type.getShape());
    shape[dim] = end - reached;
    if (!shape[dim].is(0))
      pieces.push_back(b.splat(0.0, type.getElementType(), shape));
  };
  for (const Slab &slab : row) {
    fillUpTo(slab.start);
    pieces.push_back(slab.values);
    reached = endOf(slab);
  }
  fillUpTo(type.getDim(dim));
  return b.concat(pieces, dim);
}

Value GradientSum::finish(Builder &b, TensorType type) && {
  while (!slabs.empty())
    add(b, joinSlabs(b, type));
  for (const Scattered &term : scattered) {
    Value values = widenTerm(b, term.values);
    Value base = dense ? widenTerm(b, dense)
                       : b.splat(0.0, elementTypeOf(values), type.getShape());
    dense = b.scatter(base, term.indices, term.dim, values,
                      /*accumulates=*/true);
  }
  return b.cast(dense, type.getElementType());
}

} // namespace raddle::graph
