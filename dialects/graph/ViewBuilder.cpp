// The part of the builder that deals in shapes: views, broadcasting and
// indexing.

#include "dialects/graph/Builder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::graph {

void Builder::requireEqual(Size lhs, Size rhs) {
  if (lhs != rhs)
    throw BuildError("the sizes " + lhs.str() + " and " + rhs.str() +
                     " must be equal");
}

void Builder::requireNonNegative(Size size, const Twine &message) {
  if (provablyNonNegative(-size - 1))
    throw BuildError(message);
}

int64_t Builder::normalizeDim(int64_t dim, int64_t rank) {
  if (dim < -rank || dim >= rank)
    throw BuildError("dimension " + Twine(dim) +
                     " is out of range for a tensor of rank " + Twine(rank));
  return dim < 0 ? dim + rank : dim;
}

Shape Builder::resolveAll(ArrayRef<Size> shape) {
  Shape resolved;
  for (Size extent : shape) {
    resolved.push_back(resolve(extent));
    if (resolved.back().asConstant().value_or(0) < 0)
      throw BuildError("the shape " + formatShape(shape) +
                       " has a negative extent");
  }
  return resolved;
}

Shape Builder::commonShape(ArrayRef<Size> lhs, ArrayRef<Size> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Shape shape(lhs);
  for (auto [extent, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(rhs))) {
    if (resolve(extent).is(1))
      extent = other;
    else if (!resolve(other).is(1))
      requireEqual(extent, other);
  }
  return resolveAll(shape);
}

Size Builder::windowCount(Size extent, Size width, int64_t stride,
                          int64_t dilation) {
  if (stride < 1 || dilation < 1)
    throw BuildError("strides and dilations must be positive");
  Size span = (width - 1) * dilation + 1;
  requireNonNegative(extent - span, "a window of " + span.str() +
                                        " must fit in an extent of " +
                                        extent.str());
  return floorDiv(extent - span, stride) + 1;
}

Value Builder::reshape(Value input, ArrayRef<Size> shape) {
  Size count = product(getContext(), resolveAll(shape));
  Size inputCount = typeOf(input).getNumElements();
  if (count != inputCount && count.asConstant() && inputCount.asConstant())
    throw BuildError("cannot reshape " + formatShape(shapeOf(input)) + " to " +
                     formatShape(shape));
  requireEqual(inputCount, count);
  auto type = TensorType::get(resolveAll(shape), elementTypeOf(input));
  if (type.getShape() == shapeOf(input))
    return input;
  if (type.getNumElements() != typeOf(input).getNumElements())
    throw BuildError("cannot show that " + formatShape(shapeOf(input)) +
                     " and " + formatShape(type.getShape()) +
                     " have as many elements");
  return ReshapeOp::create(*this, type, input);
}

Value Builder::unsqueeze(Value input, int64_t dim) {
  Shape shape(shapeOf(input));
  shape.insert(shape.begin() + normalizeDim(dim, std::ssize(shape) + 1),
               size(1));
  return reshape(input, shape);
}

Value Builder::squeeze(Value input, int64_t dim) {
  dim = normalizeDim(dim, typeOf(input).getRank());
  requireEqual(typeOf(input).getDim(dim), size(1));
  Shape shape(shapeOf(input));
  shape.erase(shape.begin() + dim);
  return reshape(input, shape);
}

Value Builder::transpose(Value input, ArrayRef<int64_t> permutation) {
  int64_t rank = typeOf(input).getRank();
  SmallVector<int64_t> order;
  for (int64_t dim : permutation)
    order.push_back(normalizeDim(dim, rank));
  if (std::ssize(order) != rank || !isPermutationVector(order))
    throw BuildError("a transpose of " + formatShape(shapeOf(input)) +
                     " must name each dimension once");
  if (isIdentityPermutation(order))
    return input;
  return TransposeOp::create(
      *this,
      TensorType::get(applyPermutation(shapeOf(input), order),
                      elementTypeOf(input)),
      input, order);
}

Value Builder::swapDims(Value input, int64_t first, int64_t second) {
  int64_t rank = typeOf(input).getRank();
  auto order = llvm::to_vector(llvm::seq(rank));
  std::swap(order[normalizeDim(first, rank)],
            order[normalizeDim(second, rank)]);
  return transpose(input, order);
}

Value Builder::moveDim(Value input, int64_t from, int64_t to) {
  int64_t rank = typeOf(input).getRank();
  from = normalizeDim(from, rank);
  auto order = llvm::to_vector(llvm::seq(rank));
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalizeDim(to, rank), from);
  return transpose(input, order);
}

Value Builder::broadcast(Value input, ArrayRef<Size> shape) {
  int64_t added = std::ssize(shape) - typeOf(input).getRank();
  if (added < 0)
    throw BuildError("cannot broadcast " + formatShape(shapeOf(input)) +
                     " to " + formatShape(shape));
  for (int64_t dim = 0; dim < typeOf(input).getRank(); ++dim)
    if (!typeOf(input).getDim(dim).is(1))
      requireEqual(typeOf(input).getDim(dim), shape[added + dim]);
  Shape aligned(added, size(1));
  llvm::append_range(aligned, shapeOf(input));
  input = reshape(input, aligned);
  auto type = TensorType::get(resolveAll(shape), elementTypeOf(input));
  if (type.getShape() == shapeOf(input))
    return input;
  return BroadcastOp::create(*this, type, input);
}

void Builder::broadcastTogether(MutableArrayRef<Value> tensors) {
  Shape shape;
  for (Value tensor : tensors)
    shape = commonShape(shape, shapeOf(tensor));
  for (Value &tensor : tensors)
    tensor = broadcast(tensor, shape);
}

Value Builder::slice(Value input, int64_t dim, Size start, Size extent,
                     int64_t step) {
  dim = normalizeDim(dim, typeOf(input).getRank());
  Shape shape(shapeOf(input));
  shape[dim] = extent;
  auto type = TensorType::get(resolveAll(shape), elementTypeOf(input));
  start = resolve(start);
  if (start.is(0) && step == 1 && type.getShape() == shapeOf(input))
    return input;
  return SliceOp::create(*this, type, input, dim, start, step);
}

Value Builder::windows(Value input, int64_t dim, Size width, int64_t stride,
                       int64_t dilation) {
  dim = normalizeDim(dim, typeOf(input).getRank());
  Shape shape(shapeOf(input));
  shape[dim] = windowCount(shape[dim], width, stride, dilation);
  shape.insert(shape.begin() + dim + 1, width);
  return WindowsOp::create(
      *this, TensorType::get(resolveAll(shape), elementTypeOf(input)), input,
      dim, stride, dilation);
}

Value Builder::concat(ArrayRef<Value> inputs, int64_t dim) {
  if (inputs.empty())
    throw BuildError("there is nothing to join");
  Value first = inputs.front();
  int64_t rank = typeOf(first).getRank();
  dim = normalizeDim(dim, rank);
  for (Value input : inputs) {
    if (typeOf(input).getRank() != rank ||
        elementTypeOf(input) != elementTypeOf(first))
      throw BuildError("tensors that are joined must agree in rank and type");
    for (int64_t other = 0; other < rank; ++other)
      if (other != dim)
        requireEqual(typeOf(first).getDim(other), typeOf(input).getDim(other));
  }
  Shape shape(shapeOf(first));
  shape[dim] = size(0);
  SmallVector<Value> pieces;
  for (Value input : inputs) {
    shape[dim] = shape[dim] + typeOf(input).getDim(dim);
    if (!typeOf(input).getDim(dim).is(0))
      pieces.push_back(input);
  }
  if (pieces.size() <= 1)
    return pieces.empty() ? first : pieces.front();
  return ConcatOp::create(*this, TensorType::get(shape, elementTypeOf(first)),
                          pieces, dim);
}

Value Builder::pad(Value input, int64_t dim, Size low, Size high, Value fill) {
  dim = normalizeDim(dim, typeOf(input).getRank());
  auto margin = [&](Size extent) {
    Shape shape(shapeOf(input));
    shape[dim] = extent;
    if (auto constant = fill.getDefiningOp<SplatOp>())
      return splat(constant.getValue(), shape);
    return broadcast(fill, shape);
  };
  SmallVector<Value> pieces;
  if (!low.is(0))
    pieces.push_back(margin(low));
  pieces.push_back(input);
  if (!high.is(0))
    pieces.push_back(margin(high));
  return concat(pieces, dim);
}

SmallVector<Value>
Builder::prepareIndices(Value source, ArrayRef<Value> indices, int64_t dim) {
  if (indices.empty() || dim + std::ssize(indices) > typeOf(source).getRank())
    throw BuildError("cannot index " + formatShape(shapeOf(source)) + " with " +
                     Twine(indices.size()) + " indices from dimension " +
                     Twine(dim));
  SmallVector<Value> prepared;
  for (Value index : indices) {
    if (!isa<IntegerType>(elementTypeOf(index)) ||
        elementTypeOf(index).isInteger(1))
      throw BuildError("indices must be integers");
    prepared.push_back(cast(index, getI64Type()));
  }
  broadcastTogether(prepared);
  return prepared;
}

static Shape gatheredShape(Value source, ArrayRef<Value> indices, int64_t dim) {
  Shape shape(shapeOf(source).take_front(dim));
  llvm::append_range(shape, shapeOf(indices.front()));
  llvm::append_range(shape, shapeOf(source).drop_front(dim + indices.size()));
  return shape;
}

Value Builder::gather(Value source, ArrayRef<Value> indices, int64_t dim,
                      bool wraps) {
  dim = normalizeDim(dim, typeOf(source).getRank());
  SmallVector<Value> prepared = prepareIndices(source, indices, dim);
  auto type = TensorType::get(gatheredShape(source, prepared, dim),
                              elementTypeOf(source));
  return GatherOp::create(*this, type, source, prepared, dim, wraps);
}

Value Builder::scatter(Value source, ArrayRef<Value> indices, int64_t dim,
                       Value updates, bool accumulates) {
  dim = normalizeDim(dim, typeOf(source).getRank());
  if (elementTypeOf(source) != elementTypeOf(updates))
    throw BuildError(
        "the updates must have the type of the tensor they go into");
  SmallVector<Value> prepared = prepareIndices(source, indices, dim);
  updates = broadcast(updates, gatheredShape(source, prepared, dim));
  return ScatterOp::create(*this, typeOf(source).getReplicated(), source,
                           updates, prepared, dim, accumulates);
}

} // namespace raddle::graph
