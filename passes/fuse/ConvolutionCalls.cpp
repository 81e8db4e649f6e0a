// Recognises a convolution in the product that it decomposes to, by which time
// the tensors around it are channels-last.

#include "passes/fuse/LibraryCalls.h"

namespace raddle::library {
using namespace graph;

/// The piece that `op` surrounds with zeros, and how many go before it.
static std::pair<Value, int64_t> zeroPadded(ConcatOp op) {
  Value inner;
  int64_t low = 0;
  for (Value piece : op.getInputs()) {
    std::optional<int64_t> extent = shapeOf(piece)[op.getDim()].asConstant();
    if (splatValue(piece) == 0.0 && extent)
      low += inner ? 0 : *extent;
    else if (std::exchange(inner, piece))
      return {};
  }
  return {inner, low};
}

/// A convolution decomposes to a product whose `lhs` is (batch, position...,
/// tap... x channel) of windows over a padded image.
std::optional<Call> matchConvolution(MatmulOp op) {
  MLIRContext *context = op.getContext();
  size_t spatial = std::max<size_t>(shapeOf(op).size(), 2) - 2;
  // The views and paddings from `lhs` back to the image.
  SmallVector<Operation *> path;
  Shape patch;
  size_t pathLength = 0;
  for (Value tensor = op.getLhs(); Operation *link = tensor.getDefiningOp();) {
    auto concat = dyn_cast<ConcatOp>(link);
    tensor = concat                   ? zeroPadded(concat).first
             : link->hasTrait<View>() ? link->getOperand(0)
                                      : Value();
    if (!tensor)
      break;
    path.push_back(link);
    if (auto windows = dyn_cast<WindowsOp>(link))
      patch.insert(patch.begin(), shapeOf(windows)[windows.getDim() + 1]);
    if (isa<ConcatOp, WindowsOp>(link))
      pathLength = path.size();
  }
  std::optional<Size> channels =
      exactDiv(shapeOf(op.getLhs()).back(), product(context, patch));
  if (spatial == 0 || patch.size() != spatial || !channels ||
      shapeOf(op.getRhs()).size() != 2)
    return std::nullopt;
  patch.push_back(*channels);

  // (batch, position..., tap..., channel)
  Shape grid(shapeOf(op).drop_back());
  grid.append(patch);
  Index position = anyPosition(grid),
        index(position.begin(), position.begin() + 1 + spatial);
  index.push_back(
      linearize(context, ArrayRef(position).take_back(patch.size()), patch));
  Value image;
  bool isPadded = false;
  for (Operation *link : ArrayRef(path).take_front(pathLength)) {
    if (auto concat = dyn_cast<ConcatOp>(link)) {
      isPadded = true;
      int64_t low = 0;
      std::tie(image, low) = zeroPadded(concat);
      index[concat.getDim()] = index[concat.getDim()] - low;
    } else {
      // Below a padding, other views would show what the margins should hide.
      if (isPadded && !isa<TransposeOp>(link))
        return std::nullopt;
      index = sourceIndex(link, index);
      image = link->getOperand(0);
    }
  }

  // Which of the image's dimensions is the batch, the channel and each axis.
  Convolution form;
  SmallVector<size_t> dims;
  auto findDim = [&](Size symbol) {
    dims.push_back(
        llvm::find_if(index, [&](Size at) { return mentions(at, symbol); }) -
        index.begin());
    return dims.back() < index.size() ? index[dims.back()] : Size();
  };
  if (index.size() != spatial + 2 ||
      findDim(position.front()) != position.front() ||
      findDim(position.back()) != position.back())
    return std::nullopt;
  for (size_t axis = 0; axis < spatial; ++axis) {
    Size step = position[1 + axis], tap = position[1 + spatial + axis],
         at = findDim(step);
    auto affine = at ? affineIn(at, {step, tap}) : std::nullopt;
    if (!affine || affine->first.asConstant().value_or(1) > 0 ||
        affine->second[0].asConstant().value_or(0) < 1 ||
        affine->second[1].asConstant().value_or(-1) < 0 ||
        !patch[axis].asConstant())
      return std::nullopt;
    int64_t stride = affine->second[0].getValue(),
            low = -affine->first.getValue();
    int64_t dilation = std::max<int64_t>(affine->second[1].getValue(), 1);
    // The least padding at the far end that gives as many positions, or `low`.
    Size room =
        shapeOf(image)[dims.back()] + low - (patch[axis] - 1) * dilation - 1;
    auto fits = [&](int64_t high) {
      return floorDiv(room + high, stride) + 1 == grid[1 + axis];
    };
    auto highs = llvm::seq(patch[axis].getValue() * dilation + low + stride);
    auto high = llvm::find_if(highs, fits);
    if (high == highs.end())
      return std::nullopt;
    form.strides.push_back(stride);
    form.dilations.push_back(dilation);
    form.padLow.push_back(low);
    form.padHigh.push_back(fits(low) ? low : *high);
  }

  auto channelsLast = [](Index at) {
    std::rotate(at.begin() + 1, at.begin() + 2, at.end());
    return at;
  };
  Shape inputShape, filterShape{shapeOf(op).back(), *channels},
      resultShape{grid[0], filterShape[0]};
  for (size_t dim : dims)
    inputShape.push_back(shapeOf(image)[dim]);
  llvm::append_range(filterShape, ArrayRef(patch).drop_back());
  llvm::append_range(resultShape, ArrayRef(grid).slice(1, spatial));
  form.input = stridedAs(image, inputShape, [&](const Index &at) {
    Index inImage(at);
    for (auto [dim, value] : llvm::zip_equal(dims, at))
      inImage[dim] = value;
    return inImage;
  });
  form.filter = stridedAs(op.getRhs(), filterShape, [&](const Index &at) {
    return Index{linearize(context,
                           ArrayRef<Size>(channelsLast(at)).drop_front(),
                           patch),
                 at[0]};
  });
  form.result = stridedAs(op, resultShape, channelsLast);

  Call call{{op}, {}, form};
  // cuDNN wants the image laid out as the filter and the result are.
  if (!form.input.base ||
      (dims[1] == spatial + 1 && !isContiguousAlong(form.input, 1)))
    call.unreadable.push_back(image);
  if (!form.filter.base)
    call.unreadable.push_back(op.getRhs());
  return call;
}

} // namespace raddle::library
