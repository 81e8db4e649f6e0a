// Transposed convolution, and the bias of any convolution.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

Value addChannelBias(ModelBuilder &b, Value image, Value bias) {
  if (!bias)
    return image;
  Shape shape(typeOf(image).getRank() - 1, b.size(1));
  shape.front() = shapeOf(image)[1];
  return b.add(image, b.reshape(bias, shape));
}

/// Puts `stride - 1` zeros after each element along `dim`.
static Value spread(ModelBuilder &b, Value input, int64_t dim, int64_t stride) {
  Shape shape(shapeOf(input));
  shape[dim] = shape[dim] * stride;
  Value spaced = b.pad(b.unsqueeze(input, dim + 1), dim + 1, b.size(0),
                       b.size(stride - 1), b.splat(0.0, elementTypeOf(input)));
  return b.reshape(spaced, shape);
}

/// From (group x input, output, tap...) to (group x output, input, tap...),
/// with the taps reversed.
static Value adjointFilter(ModelBuilder &b, Value filter, int64_t groups) {
  if (groups < 1)
    throw BuildError("group must be positive");
  Shape shape(shapeOf(filter));
  Size inputs = floorDiv(shape[0], groups), outputs = shape[1];
  Size taps = product(b.getContext(), ArrayRef(shape).drop_front(2));
  Value grouped = b.reshape(filter, {b.size(groups), inputs, outputs, taps});
  shape[0] = outputs * groups;
  shape[1] = inputs;
  return b.reshape(clampedSlice(b, b.swapDims(grouped, 1, 2), 3, {}, {}, -1),
                   shape);
}

Value convTranspose(ModelBuilder &b, Value input, Value filter,
                    const ConvOptions &options) {
  int64_t rank = std::ssize(options.strides);
  if (typeOf(input).getRank() != rank + 2 ||
      typeOf(filter).getRank() != rank + 2)
    throw BuildError("cannot convolve " + formatShape(shapeOf(input)) +
                     " with " + formatShape(shapeOf(filter)));
  // It is an ordinary convolution over the input with zeros between its
  // elements.
  Value zero = b.splat(0.0, elementTypeOf(input));
  for (int64_t i = 0; i < rank; ++i) {
    int64_t dim = 2 + i, stride = options.strides[i];
    if (stride < 1)
      throw BuildError("strides must be positive");
    Size reach = (shapeOf(filter)[dim] - 1) * options.dilations[i];
    input = padDim(
        b, spread(b, input, dim, stride), dim, reach - options.padLow[i],
        reach - options.padHigh[i] - (stride - 1), PadMode::Constant, zero);
  }
  SmallVector<int64_t> ones(rank, 1), zeros(rank, 0);
  return b.conv(input, adjointFilter(b, filter, options.groups),
                {ones, options.dilations, zeros, zeros, options.groups});
}

} // namespace raddle::frontend
