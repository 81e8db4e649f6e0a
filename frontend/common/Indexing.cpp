// Reads and writes that take one index for each element.

#include "frontend/common/Indexing.h"

#include "frontend/common/Layers.h"

namespace raddle::frontend {
using namespace graph;

/// One index tensor for each dimension: `indices` at `dim`, and elsewhere the
/// element's own position.
static SmallVector<Value> coordinates(ModelBuilder &b, Value source,
                                      Value indices, int64_t dim) {
  int64_t rank = typeOf(source).getRank();
  if (typeOf(indices).getRank() != rank)
    throw BuildError("indices of shape " + formatShape(shapeOf(indices)) +
                     " need the rank of " + formatShape(shapeOf(source)));
  dim = b.normalizeDim(dim, rank);
  SmallVector<Value> all;
  for (int64_t i = 0; i < rank; ++i)
    all.push_back(i == dim ? indices : b.iota(shapeOf(indices), i));
  return all;
}

Value gatherElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                     bool wraps) {
  return b.gather(source, coordinates(b, source, indices, dim), 0, wraps);
}

Value scatterElements(ModelBuilder &b, Value source, Value indices, int64_t dim,
                      Value updates, bool accumulates) {
  updates = b.broadcast(updates, shapeOf(indices));
  return b.scatter(source, coordinates(b, source, indices, dim), 0, updates,
                   accumulates);
}

Value replaceSlice(ModelBuilder &b, Value source, Value update, int64_t dim,
                   Size start, int64_t step) {
  dim = b.normalizeDim(dim, typeOf(source).getRank());
  if (typeOf(update).getRank() != typeOf(source).getRank())
    throw BuildError(formatShape(shapeOf(update)) + " is not a slice of " +
                     formatShape(shapeOf(source)));
  start = b.resolve(start);
  Size end = start + shapeOf(update)[dim] * step;
  if (step != 1)
    return b.scatter(source, {arange(b, start, end, step, b.getI64Type())}, dim,
                     update, false);
  Size rest = shapeOf(source)[dim] - end;
  SmallVector<Value> pieces;
  if (!start.is(0))
    pieces.push_back(b.slice(source, dim, b.size(0), start));
  pieces.push_back(update);
  if (!rest.is(0))
    pieces.push_back(b.slice(source, dim, end, rest));
  return b.concat(pieces, dim);
}

} // namespace raddle::frontend
