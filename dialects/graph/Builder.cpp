// Builds sources, elementwise operations, reductions and composites.

#include "dialects/graph/Builder.h"

#include "mlir/Support/DebugStringHelper.h"

#include "llvm/ADT/APSInt.h"

namespace raddle::graph {

static void requireSameType(Value lhs, Value rhs) {
  if (elementTypeOf(lhs) != elementTypeOf(rhs))
    throw BuildError("the operands have the different types " +
                     debugString(elementTypeOf(lhs)) + " and " +
                     debugString(elementTypeOf(rhs)));
}

static void requireDefined(bool isDefined, StringRef what, Value operand) {
  if (!isDefined)
    throw BuildError(what + " is not defined on " +
                     debugString(elementTypeOf(operand)));
}

static void requireFloat(StringRef what, Value operand) {
  requireDefined(isa<FloatType>(elementTypeOf(operand)), what, operand);
}

static void requireNumber(StringRef what, Value operand) {
  requireDefined(!elementTypeOf(operand).isInteger(1), what, operand);
}

static void requireRank(StringRef what, Value operand, int64_t rank) {
  if (typeOf(operand).getRank() != rank)
    throw BuildError(what + " must have rank " + Twine(rank) +
                     ", but has the shape " + formatShape(shapeOf(operand)));
}

Value Builder::splat(TypedAttr value, ArrayRef<Size> shape) {
  return SplatOp::create(
      *this, TensorType::get(resolveAll(shape), value.getType()), value);
}

Value Builder::splat(double value, Type elementType, ArrayRef<Size> shape) {
  if (isa<FloatType>(elementType))
    return splat(getFloatAttr(elementType, value), shape);
  if (elementType.isInteger(1))
    return splatInteger(value != 0, elementType, shape);
  llvm::APSInt integer(64, /*isUnsigned=*/false);
  bool isExact = false;
  APFloat(value).convertToInteger(integer, APFloat::rmTowardZero, &isExact);
  return splatInteger(integer.getSExtValue(), elementType, shape);
}

Value Builder::splatInteger(int64_t value, Type elementType,
                            ArrayRef<Size> shape) {
  if (isa<FloatType>(elementType))
    return splat(static_cast<double>(value), elementType, shape);
  unsigned width = elementType.getIntOrFloatBitWidth();
  APInt bits = width == 1 ? APInt(1, value != 0)
                          : APInt(64, value, /*isSigned=*/true).trunc(width);
  return splat(getIntegerAttr(elementType, bits), shape);
}

Value Builder::splatLike(Value model, double value) {
  return splat(value, elementTypeOf(model), shapeOf(model));
}

Value Builder::constant(DenseElementsAttr value) {
  Type elementType = value.getElementType();
  if (!isElementType(elementType))
    throw BuildError("a tensor cannot hold " + debugString(elementType));
  Shape shape = constantShape(getContext(), value.getType().getShape());
  if (value.empty())
    return splat(0.0, elementType, shape);
  if (value.isSplat())
    return splat(llvm::cast<TypedAttr>(value.getSplatValue<Attribute>()),
                 shape);
  return ConstantOp::create(*this, TensorType::get(shape, elementType),
                            llvm::cast<DenseIntOrFPElementsAttr>(value));
}

Value Builder::iota(Size extent) {
  return IotaOp::create(*this,
                        TensorType::get(resolveAll(extent), getI64Type()));
}

Value Builder::iota(ArrayRef<Size> shape, int64_t dim) {
  dim = normalizeDim(dim, std::ssize(shape));
  Shape line(shape.size(), size(1));
  line[dim] = shape[dim];
  return broadcast(reshape(iota(shape[dim]), line), shape);
}

Value Builder::sizeValue(Size size) {
  size = resolve(size);
  if (std::optional<int64_t> constant = size.asConstant())
    return splatInteger(*constant, getI64Type());
  return SizeOp::create(*this, TensorType::get({}, getI64Type()), size);
}

Value Builder::unary(UnaryKind kind, Value input) {
  requireDefined(accepts(kind, elementTypeOf(input)), stringifyEnum(kind),
                 input);
  return UnaryOp::create(*this, kind, input);
}

Value Builder::binary(BinaryKind kind, Value lhs, Value rhs) {
  requireSameType(lhs, rhs);
  requireDefined(accepts(kind, elementTypeOf(lhs)), stringifyEnum(kind), lhs);
  Value operands[] = {lhs, rhs};
  broadcastTogether(operands);
  return BinaryOp::create(*this, kind, operands[0], operands[1]);
}

Value Builder::compare(Predicate predicate, Value lhs, Value rhs) {
  requireSameType(lhs, rhs);
  Value operands[] = {lhs, rhs};
  broadcastTogether(operands);
  return CompareOp::create(*this, predicate, operands[0], operands[1]);
}

Value Builder::select(Value condition, Value onTrue, Value onFalse) {
  requireDefined(elementTypeOf(condition).isInteger(1), "a choice", condition);
  requireSameType(onTrue, onFalse);
  Value operands[] = {condition, onTrue, onFalse};
  broadcastTogether(operands);
  return SelectOp::create(*this, operands[0], operands[1], operands[2]);
}

Value Builder::cast(Value input, Type elementType) {
  if (elementTypeOf(input) == elementType)
    return input;
  if (!isElementType(elementType))
    throw BuildError("a tensor cannot hold " + debugString(elementType));
  return CastOp::create(*this, TensorType::get(shapeOf(input), elementType),
                        input);
}

Value Builder::widen(Value input) {
  Type type = elementTypeOf(input);
  return type.isF16() || type.isBF16() ? cast(input, getF32Type()) : input;
}

Value Builder::reduce(ReduceKind kind, Value input, ArrayRef<int64_t> dims) {
  requireNumber("a reduction", input);
  Shape shape(shapeOf(input));
  SmallVector<int64_t> reduced;
  for (int64_t dim : dims) {
    dim = normalizeDim(dim, std::ssize(shape));
    if (!shape[dim].is(1))
      reduced.push_back(dim);
    shape[dim] = size(1);
  }
  if (reduced.empty())
    return input;
  llvm::sort(reduced);
  return ReduceOp::create(*this, TensorType::get(shape, elementTypeOf(input)),
                          kind, input, reduced);
}

Value Builder::mean(Value input, ArrayRef<int64_t> dims) {
  Value sum = reduce(ReduceKind::Sum, widen(input), dims);
  Size count = size(1);
  for (auto [before, after] : llvm::zip_equal(shapeOf(input), shapeOf(sum)))
    if (before != after)
      count = count * before;
  Value divisor = count.asConstant()
                      ? splatInteger(count.getValue(), elementTypeOf(sum))
                      : cast(sizeValue(count), elementTypeOf(sum));
  return cast(div(sum, divisor), elementTypeOf(input));
}

Value Builder::cumsum(Value input, int64_t dim) {
  requireNumber("a running sum", input);
  return moveDim(CumsumOp::create(*this, moveDim(input, dim, -1)), -1, dim);
}

Value Builder::matmul(Value lhs, Value rhs) {
  requireSameType(lhs, rhs);
  requireNumber("a matrix product", lhs);
  if (shapeOf(lhs).empty() || shapeOf(rhs).empty())
    throw BuildError("a matrix product is not defined on scalars");
  if (typeOf(rhs).getRank() == 1)
    return squeeze(matmul(lhs, unsqueeze(rhs, 1)), -1);
  if (typeOf(lhs).getRank() == 1)
    return squeeze(matmul(unsqueeze(lhs, 0), rhs), -2);

  requireEqual(typeOf(lhs).getDim(-1), typeOf(rhs).getDim(-2));
  if (typeOf(rhs).getRank() > 2) {
    Shape batch =
        commonShape(shapeOf(lhs).drop_back(2), shapeOf(rhs).drop_back(2));
    for (Value *operand : {&lhs, &rhs}) {
      Shape shape = batch;
      llvm::append_range(shape, shapeOf(*operand).take_back(2));
      *operand = broadcast(*operand, shape);
    }
  }
  return MatmulOp::create(*this, lhs, rhs);
}

Value Builder::activation(ActivationKind kind, Value input) {
  requireFloat(stringifyEnum(kind), input);
  return ActivationOp::create(*this, kind, input);
}

Value Builder::softmax(Value input, int64_t dim) {
  requireFloat("softmax", input);
  return moveDim(SoftmaxOp::create(*this, moveDim(input, dim, -1)), -1, dim);
}

Value Builder::norm(Value input, double epsilon, bool centered) {
  requireFloat("a norm", input);
  if (shapeOf(input).empty())
    throw BuildError("a norm is not defined on scalars");
  return NormOp::create(*this, input, APFloat(epsilon), centered);
}

Value Builder::attention(Value query, Value key, Value value, Value bias,
                         double scale, bool zeroesMaskedRows) {
  requireFloat("attention", query);
  for (Value operand : {query, key, value}) {
    requireRank("an operand of attention", operand, 4);
    requireSameType(query, operand);
    requireEqual(typeOf(query).getDim(0), typeOf(operand).getDim(0));
  }
  requireEqual(typeOf(query).getDim(3), typeOf(key).getDim(3));
  for (int64_t dim : {1, 2})
    requireEqual(typeOf(key).getDim(dim), typeOf(value).getDim(dim));
  Size heads = typeOf(query).getDim(2), keyHeads = typeOf(key).getDim(2);
  if (!exactDiv(heads, keyHeads))
    requireEqual(heads, keyHeads);

  if (!bias)
    bias = splat(0.0, elementTypeOf(query));
  requireSameType(query, bias);
  bias = broadcast(bias, {typeOf(query).getDim(0), heads,
                          typeOf(query).getDim(1), typeOf(key).getDim(1)});
  return AttentionOp::create(*this, query, key, value, bias, /*keep=*/Value(),
                             APFloat(scale), zeroesMaskedRows);
}

Value Builder::conv(Value input, Value filter, const ConvOptions &options) {
  requireFloat("convolution", input);
  requireSameType(input, filter);
  int64_t spatial = std::ssize(options.strides);
  if (spatial == 0 || std::ssize(options.dilations) != spatial ||
      std::ssize(options.padLow) != spatial ||
      std::ssize(options.padHigh) != spatial)
    throw BuildError("a convolution needs one stride, dilation and padding for "
                     "each spatial dimension");
  requireRank("the input of this convolution", input, spatial + 2);
  requireRank("the filter of this convolution", filter, spatial + 2);
  if (options.groups < 1 ||
      !exactDiv(typeOf(filter).getDim(0), size(options.groups)))
    throw BuildError("cannot form " + Twine(options.groups) +
                     " groups from the filter " + formatShape(shapeOf(filter)));
  requireEqual(typeOf(input).getDim(1),
               typeOf(filter).getDim(1) * options.groups);

  Shape shape{typeOf(input).getDim(0), typeOf(filter).getDim(0)};
  for (int64_t i = 0; i < spatial; ++i) {
    if (options.padLow[i] < 0 || options.padHigh[i] < 0)
      throw BuildError("the padding of a convolution cannot be negative");
    shape.push_back(windowCount(typeOf(input).getDim(2 + i) +
                                    options.padLow[i] + options.padHigh[i],
                                typeOf(filter).getDim(2 + i),
                                options.strides[i], options.dilations[i]));
  }
  return ConvOp::create(
      *this, TensorType::get(resolveAll(shape), elementTypeOf(input)), input,
      filter, options.strides, options.dilations, options.padLow,
      options.padHigh, options.groups);
}

} // namespace raddle::graph
