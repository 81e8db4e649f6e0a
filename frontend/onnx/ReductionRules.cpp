// Reductions, running sums and matrix products.

#include "frontend/common/Layers.h"
#include "frontend/common/LinearAlgebra.h"
#include "frontend/common/Scans.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

using Dims = ArrayRef<int64_t>;

template <ReduceKind Kind>
static Value reduce(ModelBuilder &b, Value x, Dims dims) {
  // The least and the greatest of booleans are defined too.
  if (elementTypeOf(x).isInteger(1))
    x = b.cast(x, b.getIntegerType(8, /*isSigned=*/false));
  return b.reduce(Kind, x, dims);
}

static Value firstMaximum(ModelBuilder &b, Value x, Dims dims) {
  return firstExtreme(b, ReduceKind::Max, x, dims);
}

static Value mean(ModelBuilder &b, Value x, Dims dims) {
  return b.mean(x, dims);
}

static Value sumOfMagnitudes(ModelBuilder &b, Value x, Dims dims) {
  return b.reduce(ReduceKind::Sum, b.unary(UnaryKind::Abs, x), dims);
}

static Value sumOfSquares(ModelBuilder &b, Value x, Dims dims) {
  return b.reduce(ReduceKind::Sum, b.mul(x, x), dims);
}

static Value asFloat(ModelBuilder &b, Value x) {
  return isa<FloatType>(elementTypeOf(x)) ? x : b.cast(x, b.getF64Type());
}

static Value euclideanLength(ModelBuilder &b, Value x, Dims dims) {
  return b.unary(UnaryKind::Sqrt,
                 detachZeros(b, sumOfSquares(b, asFloat(b, x), dims)));
}

static Value logOfSum(ModelBuilder &b, Value x, Dims dims) {
  return b.unary(UnaryKind::Log,
                 b.reduce(ReduceKind::Sum, asFloat(b, x), dims));
}

static Value logOfSumOfExps(ModelBuilder &b, Value x, Dims dims) {
  return logSumExp(b, asFloat(b, x), dims);
}

/// The axes are an attribute until opset 18, and an input from then on.
template <Value (*Reduction)(ModelBuilder &, Value, Dims)>
static Value importReduce(OnnxNode &node, ModelBuilder &b) {
  SmallVector<int64_t> dims = normalizeDims(
      node.input(1) ? node.constants(1) : node.integers("axes"), node.rank());
  if (!node.flag("noop_with_empty_axes") && dims.empty())
    dims = llvm::to_vector(llvm::seq(node.rank()));
  Value result = b.cast(Reduction(b, b.widen(node.input(0)), dims),
                        elementTypeOf(node.input(0)));
  return node.flag("keepdims", true) ? result : dropDims(b, result, dims);
}

template <ReduceKind Kind>
static Value importArgExtreme(OnnxNode &node, ModelBuilder &b) {
  int64_t dim = node.axis("axis", 0);
  Value index =
      argExtreme(b, Kind, node.input(0), dim, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? index : b.squeeze(index, dim);
}

template <Value (*Reduction)(ModelBuilder &, Value, Dims)>
static Value importGlobalPool(OnnxNode &node, ModelBuilder &b) {
  if (node.rank() < 2)
    throw BuildError("the input must have a batch and a channel dimension");
  return Reduction(b, node.input(0),
                   llvm::to_vector(llvm::seq<int64_t>(2, node.rank())));
}

template <BinaryKind Kind>
static Value importRunning(OnnxNode &node, ModelBuilder &b) {
  int64_t dim = graph::Builder::normalizeDim(node.constant(1), node.rank());
  int64_t step = node.flag("reverse") ? -1 : 1;
  Value x = clampedSlice(b, node.input(0), dim, {}, {}, step);
  if (node.flag("exclusive"))
    x = padDim(b, x, dim, b.size(1), b.size(-1), PadMode::Constant,
               b.splat(Kind == BinaryKind::Add ? 0.0 : 1.0, elementTypeOf(x)));
  x = Kind == BinaryKind::Add ? b.cumsum(x, dim) : accumulate(b, Kind, x, dim);
  return clampedSlice(b, x, dim, {}, {}, step);
}

static Value importDeterminant(OnnxNode &node, ModelBuilder &b) {
  auto [swaps, diagonal] =
      determinantOf(b, b.cast(node.input(0), b.getF64Type()));
  return b.cast(
      b.mul(swaps, b.squeeze(b.reduce(ReduceKind::Prod, diagonal, -1), -1)),
      elementTypeOf(node.input(0)));
}

static Value importMatMul(OnnxNode &node, ModelBuilder &b) {
  return b.matmul(node.input(0), node.input(1));
}

static Value importGemm(OnnxNode &node, ModelBuilder &b) {
  if (node.rank(0) != 2 || node.rank(1) != 2)
    throw BuildError("the factors must be matrices");
  auto factor = [&](size_t i, StringRef transposes) {
    return node.flag(transposes) ? b.swapDims(node.input(i), 0, 1)
                                 : node.input(i);
  };
  auto scaled = [&](Value x, double scale) {
    if (scale != std::trunc(scale) && !isa<FloatType>(elementTypeOf(x)))
      throw Unsupported("it scales integers by a fraction");
    return scale == 1 ? x : b.mul(x, scale);
  };
  Value lhs = factor(0, "transA"), rhs = factor(1, "transB");
  Value product = scaled(b.matmul(lhs, rhs), node.real("alpha", 1));
  double beta = node.real("beta", 1);
  if (!node.input(2) || beta == 0)
    return product;
  return b.add(product,
               b.broadcast(scaled(node.input(2), beta), shapeOf(product)));
}

static Value importEinsum(OnnxNode &node, ModelBuilder &b) {
  return einsum(b, node.text("equation"), node.inputs());
}

constexpr OnnxRule kRules[] = {
    {"ReduceSum", importReduce<reduce<ReduceKind::Sum>>},
    {"ReduceProd", importReduce<reduce<ReduceKind::Prod>>},
    {"ReduceMin", importReduce<reduce<ReduceKind::Min>>},
    {"ReduceMax", importReduce<reduce<ReduceKind::Max>>},
    {"ReduceMean", importReduce<mean>},
    {"ReduceL1", importReduce<sumOfMagnitudes>},
    {"ReduceL2", importReduce<euclideanLength>},
    {"ReduceSumSquare", importReduce<sumOfSquares>},
    {"ReduceLogSum", importReduce<logOfSum>},
    {"ReduceLogSumExp", importReduce<logOfSumOfExps>},
    {"ArgMin", importArgExtreme<ReduceKind::Min>},
    {"ArgMax", importArgExtreme<ReduceKind::Max>},
    {"GlobalAveragePool", importGlobalPool<mean>},
    {"GlobalMaxPool", importGlobalPool<firstMaximum>},
    {"CumSum", importRunning<BinaryKind::Add>},
    {"CumProd", importRunning<BinaryKind::Mul>},
    {"Det", importDeterminant},
    {"MatMul", importMatMul},
    {"Gemm", importGemm},
    {"Einsum", importEinsum},
};

ArrayRef<OnnxRule> onnxReductionRules() { return kRules; }

} // namespace raddle::frontend
