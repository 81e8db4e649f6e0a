// Describes a view by following a symbolic position through it, so that the
// spelling of the views does not matter.

#include "passes/fuse/Strided.h"

namespace raddle::library {
using namespace graph;

Index anyPosition(ArrayRef<Size> shape) {
  Index position;
  for (Size extent : shape)
    position.push_back(indexSize("$" + Twine(position.size()), extent));
  return position;
}

std::optional<std::pair<Size, Shape>> affineIn(Size size,
                                               ArrayRef<Size> symbols) {
  Shape slopes;
  for (Size symbol : symbols) {
    std::optional<LinearForm> form = linearIn(size, symbol);
    if (!form || llvm::any_of(symbols, [&](Size other) {
          return mentions(form->slope, other);
        }))
      return std::nullopt;
    slopes.push_back(form->slope);
    size = form->offset;
  }
  return std::pair(size, slopes);
}

/// Nothing else makes a stride negative.
static bool runsBackwards(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !op->hasTrait<View>())
    return false;
  auto slice = dyn_cast<SliceOp>(op);
  return (slice && slice.getStep() < 0) || runsBackwards(op->getOperand(0));
}

Strided stridedAs(Value tensor, ArrayRef<Size> shape,
                  function_ref<Index(const Index &)> indexOf) {
  Index position = anyPosition(shape), index = indexOf(position);
  Value base = behindViews(tensor, index);
  auto address =
      affineIn(linearize(tensor.getContext(), index, shapeOf(base)), position);
  if (!address || splatValue(base) || runsBackwards(tensor))
    return {};
  return {base, address->first, Shape(shape), address->second};
}

Strided strided(Value tensor) {
  return stridedAs(tensor, shapeOf(tensor),
                   [](const Index &position) { return position; });
}

bool isContiguousAlong(const Strided &view, size_t dim) {
  return view.strides[dim].is(1) || view.shape[dim].is(1);
}

} // namespace raddle::library
