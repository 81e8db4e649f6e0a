// Finds tokens in a paged cache.

#include "passes/codegen/PageTable.h"

#include "dialects/graph/Builder.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::kPageSlots;
using graph::shapeOf;

PageTable::PageTable(KernelEmitter &emitter, Operation *op, Value cache,
                     const graph::TokenPlaces &places, Size positionLimit)
    : emitter(emitter), op(op), cache(cache), places(places) {
  graph::Builder b(op->getLoc(), op);
  ArrayRef<Size> shape = shapeOf(places.pageTable);
  Size spanned = shape[1] * kPageSlots;
  pages = b.reshape(b.broadcast(b.unsqueeze(places.pageTable, 2),
                                {shape[0], shape[1], b.size(kPageSlots)}),
                    {shape[0], spanned});
  if (positionLimit)
    pages = b.slice(pages, 1, b.size(0), minOf(spanned, positionLimit));
}

void PageTable::guard(Size token, function_ref<void()> body) {
  Size zero = emitter.indices.constant(0), one = emitter.indices.constant(1);
  Size entries = graph::typeOf(pages).getNumElements();
  Size room = minOf(entries, shapeOf(cache)[0]);
  when(emitter, emitter.isBelow(room, one), [&] {
    Place place = placeOf(token);
    when(emitter, emitter.isBelow(zero, entries), [&] { pageOf(place); });
  });
  when(emitter, emitter.isBelow(zero, room), body);
}

PageTable::Place PageTable::placeOf(Size token) {
  Index found = emitter.lookUp(op, pages, {places.sequences, places.positions},
                               0, /*wraps=*/false, token, {});
  return {found[0], found[1]};
}

Value PageTable::isFollowed(Size token, Size end) {
  Size one = emitter.indices.constant(1);
  Place here = placeOf(token);
  Place next = placeOf(emitter.indices.named(minOf(token + 1, end - 1),
                                             shapeOf(places.positions)[0]));
  Value isSame = emitter.isBelow(next.sequence - here.sequence, one);
  Value isNext = emitter.isBelow(next.position - here.position - 1, one);
  return emitBinary(emitter.b, BinaryKind::And, isSame, isNext,
                    isSame.getType());
}

Size PageTable::pageOf(Place place) {
  Size position = emitter.indices.named(place.position, positionLimit());
  return emitter.lookUp(op, cache, pages, 0, /*wraps=*/false,
                        {place.sequence, position}, {})[0];
}

} // namespace raddle::codegen
