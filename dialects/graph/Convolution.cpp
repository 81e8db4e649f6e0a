// The rules of convolution.

#include "dialects/graph/Builder.h"

namespace raddle::graph {

LogicalResult ConvOp::verify() {
  int64_t rank = getType().getRank();
  if (rank < 3 || typeOf(getInput()).getRank() != rank ||
      typeOf(getFilter()).getRank() != rank)
    return emitOpError("needs tensors of one rank, 3 or more");
  for (ArrayRef<int64_t> list :
       {getStrides(), getDilations(), getPadLow(), getPadHigh()})
    if (std::ssize(list) != rank - 2)
      return emitOpError("needs one setting for each spatial dimension");
  if (int64_t(getGroups()) < 1 || *llvm::min_element(getStrides()) < 1 ||
      *llvm::min_element(getDilations()) < 1)
    return emitOpError("needs positive groups, strides and dilations");
  if (!exactDiv(getType().getDim(1), constantSize(getContext(), getGroups())))
    return emitOpError("has output channels that its groups do not divide");
  return verifySameElementType(*this, {getInput(), getFilter(), getResult()});
}

Signature ConvOp::getSignature() {
  Signature signature;
  int64_t groups = getGroups();
  Signature::Dim batch =
      signature.addFactor(getType().getDim(0), FactorKind::Parallel);
  Signature::Dim group;
  if (groups != 1)
    group = signature.addFactor(constantSize(getContext(), groups),
                                FactorKind::Whole);
  Signature::Dim summed =
      signature.addFactor(typeOf(getFilter()).getDim(1), FactorKind::Summed);
  Signature::Dim inputChannel = group, outputChannel = group;
  inputChannel.append(summed);
  outputChannel.append(signature.addFactor(
      floorDiv(getType().getDim(1), groups), FactorKind::Parallel));
  signature.operands = {{batch, inputChannel}, {outputChannel, summed}};
  signature.result = {batch, outputChannel};

  for (int64_t dim = 2; dim < getType().getRank(); ++dim) {
    auto whole = [&](Value tensor) {
      return signature.addFactor(typeOf(tensor).getDim(dim), FactorKind::Whole);
    };
    signature.operands[0].push_back(whole(getInput()));
    signature.factors.back().isCounted = false;
    signature.operands[1].push_back(whole(getFilter()));
    signature.result.push_back(whole(getResult()));
  }
  signature.linearIn = {{0}, {1}};
  signature.flopsPerPoint = 2;
  return signature;
}

/// The patches of the input: (batch, position..., tap..., channel).
static Value patchesOf(Builder &b, ConvOp conv) {
  int64_t spatial = conv.getType().getRank() - 2;
  Value patches = b.moveDim(conv.getInput(), 1, -1);
  for (int64_t i = 0; i < spatial; ++i)
    patches = b.pad(patches, 1 + i, b.size(conv.getPadLow()[i]),
                    b.size(conv.getPadHigh()[i]),
                    b.splat(0.0, elementTypeOf(patches)));
  for (int64_t i = 0; i < spatial; ++i)
    patches =
        b.windows(patches, 1 + 2 * i, typeOf(conv.getFilter()).getDim(2 + i),
                  conv.getStrides()[i], conv.getDilations()[i]);
  SmallVector<int64_t> order{0};
  for (int64_t first : {1, 2})
    for (int64_t i = 0; i < spatial; ++i)
      order.push_back(first + 2 * i);
  order.push_back(1 + 2 * spatial);
  return b.transpose(patches, order);
}

/// Channels go last, so that each tap of a patch is contiguous and the
/// transposes between one convolution and the next cancel.
Value ConvOp::decompose(Builder &b) {
  Value patches = patchesOf(b, *this);
  ArrayRef<Size> filterShape = shapeOf(getFilter());
  Size groups = b.size(getGroups()), inputs = filterShape[1];
  Size outputs = floorDiv(filterShape[0], groups);
  Size taps = product(getContext(), filterShape.drop_front(2));
  ArrayRef<Size> positions =
      shapeOf(patches).take_front(filterShape.size() - 1);
  auto positionsBy = [&](ArrayRef<Size> trailing) {
    Shape shape(positions);
    llvm::append_range(shape, trailing);
    return shape;
  };
  // (group, tap x input channel, output channel)
  Value filter = b.swapDims(b.reshape(b.moveDim(getFilter(), 1, -1),
                                      {groups, outputs, taps * inputs}),
                            1, 2);
  Value result;
  if (groups.is(1)) {
    result = b.matmul(b.reshape(patches, positionsBy(taps * inputs)),
                      b.squeeze(filter, 0));
  } else if (inputs.is(1) && outputs.is(1)) {
    // Depthwise: a matrix product would be one column wide.
    Value products =
        b.mul(b.widen(b.reshape(patches, positionsBy({taps, groups}))),
              b.widen(b.swapDims(b.squeeze(filter, 2), 0, 1)));
    result =
        b.cast(b.reduce(ReduceKind::Sum, products, -2), elementTypeOf(*this));
  } else {
    Size count = product(getContext(), positions);
    Value rows =
        b.moveDim(b.reshape(patches, {count, taps, groups, inputs}), 2, 0);
    result = b.swapDims(
        b.matmul(b.reshape(rows, {groups, count, taps * inputs}), filter), 0,
        1);
  }
  return b.moveDim(b.reshape(result, positionsBy(filterShape[0])), -1, 1);
}

} // namespace raddle::graph
