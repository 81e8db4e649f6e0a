// Quantising, dequantising, and the products of quantised tensors. They give
// the model's values; `--quantize` is what makes a plan smaller and faster.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// Shapes a vector to broadcast along `dim` of a tensor of that `rank`.
static Value along(ModelBuilder &b, Value values, int64_t dim, int64_t rank) {
  if (typeOf(values).getNumElements().is(1))
    return b.reshape(values, {});
  if (shapeOf(values).size() != 1)
    return values;
  Shape shape(rank - b.normalizeDim(dim, rank), b.size(1));
  shape.front() = shapeOf(values).front();
  return b.reshape(values, shape);
}

/// Repeats each element along `dim` for a block of `width`, up to `length`.
static Value spreadBlocks(ModelBuilder &b, Value values, int64_t dim,
                          int64_t width, Size length) {
  Shape blocks(shapeOf(values)), merged(shapeOf(values));
  blocks.insert(blocks.begin() + dim + 1, b.size(width));
  merged[dim] = merged[dim] * width;
  b.requireNonNegative(merged[dim] - length,
                       "there must be a scale for each block");
  return b.slice(
      b.reshape(b.broadcast(b.unsqueeze(values, dim + 1), blocks), merged), dim,
      b.size(0), length);
}

/// Input `i`, a scale or a zero point, as it applies to each element of input
/// 0.
static Value parameter(OnnxNode &node, ModelBuilder &b, size_t i, Type type) {
  int64_t width = node.integer("block_size"), dim = node.integer("axis", 1);
  if (!node.input(i))
    return b.splat(0.0, type);
  Value values = b.cast(node.input(i), type);
  if (width <= 0)
    return along(b, values, dim, node.rank());
  if (node.rank(i) != node.rank())
    throw BuildError("the scales of blocks must have the rank of the input");
  dim = b.normalizeDim(dim, node.rank());
  return spreadBlocks(b, values, dim, width, shapeOf(node.input(0))[dim]);
}

/// Rounds `steps`, moves them by `zero`, and saturates.
static Value quantize(ModelBuilder &b, Value steps, Value zero, Type type) {
  if (!isa<IntegerType>(type))
    throw Unsupported("it quantises to floats");
  unsigned bits = type.getIntOrFloatBitWidth();
  bool isUnsigned = type.isUnsignedInteger();
  steps = b.widen(steps);
  Value levels = b.add(b.unary(UnaryKind::Round, steps),
                       b.cast(zero, elementTypeOf(steps)));
  Value least =
      b.splatLike(levels, isUnsigned ? 0 : double(llvm::minIntN(bits)));
  Value most = b.splatLike(levels, isUnsigned ? double(llvm::maxUIntN(bits))
                                              : double(llvm::maxIntN(bits)));
  return b.cast(clip(b, levels, least, most), type);
}

static Value importQuantize(OnnxNode &node, ModelBuilder &b) {
  node.ignore("saturate"); // It concerns only floats of 8 bits.
  Type precision = node.integer("precision") != 0
                       ? node.elementType("precision")
                       : elementTypeOf(node.input(1));
  Type type = node.integer("output_dtype") != 0
                  ? node.elementType("output_dtype")
              : node.input(2) ? elementTypeOf(node.input(2))
                              : b.getIntegerType(8, /*isSigned=*/false);
  if (!isa<FloatType>(precision))
    precision = b.getF64Type();
  Value x = b.cast(node.input(0), precision);
  Value steps = b.div(x, parameter(node, b, 1, precision));
  return quantize(b, steps, parameter(node, b, 2, type), type);
}

static Value importDequantize(OnnxNode &node, ModelBuilder &b) {
  Type type = node.integer("output_dtype") != 0
                  ? node.elementType("output_dtype")
                  : elementTypeOf(node.input(1));
  Type wide = b.getF32Type();
  Value x = b.cast(node.input(0), wide);
  Value levels = b.sub(x, parameter(node, b, 2, wide));
  return b.cast(b.mul(levels, parameter(node, b, 1, wide)), type);
}

/// As floats in which every sum of products is exact. `zero` may be null.
static Value centred(ModelBuilder &b, Value x, Value zero, int64_t dim) {
  x = b.cast(x, b.getF64Type());
  return zero ? b.sub(x, along(b, b.cast(zero, b.getF64Type()), dim,
                               typeOf(x).getRank()))
              : x;
}

static Value importIntegerMatmul(OnnxNode &node, ModelBuilder &b) {
  Value lhs = centred(b, node.input(0), node.input(2), -2);
  return b.cast(b.matmul(lhs, centred(b, node.input(1), node.input(3), -1)),
                b.getI32Type());
}

static Value importIntegerConv(OnnxNode &node, ModelBuilder &b) {
  Value image = centred(b, node.input(0), node.input(2), 1);
  return b.cast(
      convolve(node, b, image, centred(b, node.input(1), node.input(3), 0)),
      b.getI32Type());
}

/// The inputs are two tensors and the result, each with its scale and zero.
static Value requantize(OnnxNode &node, ModelBuilder &b, Value sums,
                        int64_t firstDim, int64_t secondDim) {
  auto scale = [&](size_t i, int64_t dim) {
    return along(b, b.cast(node.input(i), b.getF32Type()), dim,
                 typeOf(sums).getRank());
  };
  Value factor = scale(1, firstDim);
  factor = b.mul(factor, scale(4, secondDim));
  factor = b.div(factor, scale(6, 0));
  return quantize(b, b.mul(b.cast(sums, b.getF32Type()), factor),
                  b.reshape(node.input(7), {}), elementTypeOf(node.input(7)));
}

static Value importLinearMatmul(OnnxNode &node, ModelBuilder &b) {
  Value lhs = centred(b, node.input(0), node.input(2), -2);
  return requantize(node, b,
                    b.matmul(lhs, centred(b, node.input(3), node.input(5), -1)),
                    -2, -1);
}

static Value importLinearConv(OnnxNode &node, ModelBuilder &b) {
  Value image = centred(b, node.input(0), node.input(2), 1);
  Value sums =
      convolve(node, b, image, centred(b, node.input(3), node.input(5), 0));
  if (node.input(8))
    sums = addChannelBias(b, sums, b.cast(node.input(8), b.getF64Type()));
  return requantize(node, b, sums, 1, 1);
}

/// The first `count` fields of `bits` each in the rows of bytes, lowest first.
static Value unpackBits(ModelBuilder &b, Value bytes, Size rows, int64_t bits,
                        Size count) {
  bytes = reshapeInferring(b, bytes, {rows, b.size(-1)});
  SmallVector<Value> fields;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    Value field = b.div(bytes, b.splatLike(bytes, 1 << shift));
    fields.push_back(b.unsqueeze(
        b.binary(BinaryKind::And, field, b.splatLike(bytes, (1 << bits) - 1)),
        -1));
  }
  Value all = reshapeInferring(b, b.concat(fields, -1), {rows, b.size(-1)});
  b.requireNonNegative(shapeOf(all)[1] - count, "there are too few bytes");
  return b.slice(all, 1, b.size(0), count);
}

static Value importPackedMatmul(OnnxNode &node, ModelBuilder &b) {
  node.ignore("accuracy_level"); // It permits less accuracy.
  int64_t bits = node.integer("bits", 4), width = node.integer("block_size");
  if (node.input(4) || (bits != 2 && bits != 4 && bits != 8) || width < 1)
    throw Unsupported("it has g_idx, or bits other than 2, 4 and 8");
  Size rows = b.size(node.integer("N")), length = b.size(node.integer("K"));
  Size blocks = ceilDiv(length, width);
  Type type = elementTypeOf(node.input(0));
  auto spread = [&](Value perBlock) {
    return spreadBlocks(b, b.reshape(b.cast(perBlock, type), {rows, blocks}), 1,
                        width, length);
  };
  Value zeros = node.input(3);
  if (zeros && isa<IntegerType>(elementTypeOf(zeros)))
    zeros = unpackBits(b, zeros, rows, bits, blocks);
  Value levels = b.cast(unpackBits(b, node.input(1), rows, bits, length), type);
  levels =
      b.sub(levels, zeros ? spread(zeros) : b.splat(1 << (bits - 1), type));
  return linear(b, node.input(0), b.mul(levels, spread(node.input(2))),
                node.input(5));
}

constexpr OnnxRule kRules[] = {
    {"QuantizeLinear", importQuantize},
    {"DequantizeLinear", importDequantize},
    {"MatMulInteger", importIntegerMatmul},
    {"ConvInteger", importIntegerConv},
    {"QLinearMatMul", importLinearMatmul},
    {"QLinearConv", importLinearConv},
    {.name = "com.microsoft.MatMulNBits",
     .import = importPackedMatmul,
     .requiredInputs = 3},
};

ArrayRef<OnnxRule> onnxQuantizationRules() { return kRules; }

} // namespace raddle::frontend
