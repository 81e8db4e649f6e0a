// Which dimensions a reshape or a transpose really rearranges.

#include "passes/raise/DimGroups.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace raddle::raising {

SmallVector<int64_t> nonUnitDims(ArrayRef<Size> shape) {
  SmallVector<int64_t> dims;
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (!extent.is(1))
      dims.push_back(dim);
  return dims;
}

/// For each dimension in `dims`, the product of its extent and those before it.
static Shape runningProducts(ArrayRef<Size> shape, ArrayRef<int64_t> dims) {
  Shape products;
  for (int64_t dim : dims)
    products.push_back(products.empty() ? shape[dim]
                                        : products.back() * shape[dim]);
  return products;
}

SmallVector<DimGroup> groupDims(ArrayRef<Size> from, ArrayRef<Size> to) {
  SmallVector<int64_t> fromDims = nonUnitDims(from), toDims = nonUnitDims(to);
  Shape fromProducts = runningProducts(from, fromDims);
  Shape toProducts = runningProducts(to, toDims);

  SmallVector<DimGroup> groups;
  size_t fromBegin = 0, toBegin = 0;
  for (auto [last, count] : llvm::enumerate(fromProducts)) {
    auto *match =
        std::find(toProducts.begin() + toBegin, toProducts.end(), count);
    if (match == toProducts.end() || count.is(0))
      continue;
    size_t fromEnd = last + 1, toEnd = match - toProducts.begin() + 1;
    groups.push_back(
        {{fromDims.begin() + fromBegin, fromDims.begin() + fromEnd},
         {toDims.begin() + toBegin, toDims.begin() + toEnd}});
    fromBegin = fromEnd;
    toBegin = toEnd;
  }
  if (fromBegin != fromDims.size() || toBegin != toDims.size())
    throw graph::BuildError("cannot match the dimensions of " +
                            graph::formatShape(from) + " and " +
                            graph::formatShape(to));
  return groups;
}

ArrayRef<Size> flattenedDims(ArrayRef<Size> source, Size extent) {
  for (size_t count = 2; count <= source.size(); ++count)
    if (graph::product(extent.getContext(), source.take_front(count)) == extent)
      return source.take_front(count);
  return {};
}

bool keepsOrder(ArrayRef<Size> shape, ArrayRef<int64_t> permutation) {
  return llvm::is_sorted(llvm::filter_to_vector(
      permutation, [&](int64_t dim) { return !shape[dim].is(1); }));
}

std::optional<Shape> shapeBeforeBroadcast(ArrayRef<Size> small,
                                          ArrayRef<Size> from,
                                          ArrayRef<Size> to) {
  Shape shape(to);
  auto isRepeated = [&](int64_t dim) { return small[dim].is(1); };
  for (const DimGroup &group : groupDims(from, to)) {
    if (llvm::none_of(group.from, isRepeated))
      continue;
    if (!llvm::all_of(group.from, isRepeated))
      return std::nullopt;
    for (int64_t dim : group.to)
      shape[dim] = small[group.from.front()];
  }
  return shape;
}

} // namespace raddle::raising
