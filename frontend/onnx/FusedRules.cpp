// The fused activations, norms and products that ONNX Runtime's optimisers
// write. Each is spelled out, and the compiler fuses it again.

#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// The sum of those of these inputs that are given.
static Value sumOf(OnnxNode &node, ModelBuilder &b, ArrayRef<size_t> inputs) {
  Value sum;
  for (size_t i : inputs)
    if (Value term = node.input(i))
      sum = sum ? b.add(sum, term) : term;
  return sum;
}

template <ActivationKind kind>
static Value importGelu(OnnxNode &node, ModelBuilder &b) {
  return b.activation(kind, sumOf(node, b, {0, 1}));
}

static Value importQuickGelu(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  return b.mul(
      x, b.unary(UnaryKind::Sigmoid, b.mul(x, node.real("alpha", 1.702F))));
}

static Value importSplitGelu(OnnxNode &node, ModelBuilder &b) {
  Value x = sumOf(node, b, {0, 1});
  Size half = floorDiv(shapeOf(x)[b.normalizeDim(-1, typeOf(x).getRank())], 2);
  Value gate = b.activation(ActivationKind::Gelu, b.slice(x, -1, half, half));
  return b.mul(b.slice(x, -1, b.size(0), half), gate);
}

static Value importBiasAdd(OnnxNode &node, ModelBuilder &b) {
  return sumOf(node, b, {0, 1, 2});
}

static Value importSimplifiedNorm(OnnxNode &node, ModelBuilder &b) {
  node.ignore("stash_type");
  return rmsNorm(b, node.input(0), node.axis("axis", -1), node.input(1),
                 node.real("epsilon", 1e-5F));
}

template <bool isCentred>
static Value importSkipNorm(OnnxNode &node, ModelBuilder &b) {
  Value sum = sumOf(node, b, {0, 1, isCentred ? 4U : 3U});
  node.bind(3, sum);
  double epsilon = node.real("epsilon", 1e-12F);
  return isCentred
             ? layerNorm(b, sum, -1, node.input(2), node.input(3), epsilon)
             : rmsNorm(b, sum, -1, node.input(2), epsilon);
}

static Value importEmbeddingNorm(OnnxNode &node, ModelBuilder &b) {
  node.ignore("mask_index_type");
  Value tokens = node.input(0);
  if (node.rank() != 2 || !node.input(2) || !node.input(3) ||
      bool(node.input(1)) != bool(node.input(4)))
    throw BuildError(
        "it needs a matrix of tokens, and a table for each kind of index");
  auto rowsOf = [&](size_t table, Value indices) {
    return b.gather(node.input(table), indices, 0, /*wraps=*/false);
  };
  Value sum = rowsOf(2, tokens);
  sum = b.add(sum, rowsOf(3, node.input(8) ? node.input(8)
                                           : b.iota(shapeOf(tokens)[1])));
  if (node.input(1))
    sum = b.add(sum, rowsOf(4, node.input(1)));
  Value mask = node.input(7) ? node.input(7) : b.splatLike(tokens, 0);
  Value isToken = b.compare(Predicate::Eq, mask, b.splatLike(mask, 1));
  node.bind(
      1, b.squeeze(
             b.reduce(ReduceKind::Sum, b.cast(isToken, b.getI32Type()), 1), 1));
  node.bind(2, sum);
  return layerNorm(b, sum, -1, node.input(5), node.input(6),
                   node.real("epsilon", 1e-12F));
}

static Value importFusedMatmul(OnnxNode &node, ModelBuilder &b) {
  auto factor = [&](size_t i, StringRef side) {
    Value x = node.input(i);
    if (node.flag(("transBatch" + side).str()))
      x = b.moveDim(x, 0, -2);
    return node.flag(("trans" + side).str()) && node.rank(i) > 1
               ? b.swapDims(x, -2, -1)
               : x;
  };
  Value lhs = factor(0, "A");
  return b.mul(b.matmul(lhs, factor(1, "B")), node.real("alpha", 1));
}

constexpr OnnxRule kRules[] = {
    // The last number is how many inputs must be given.
    {"com.microsoft.Gelu", importGelu<ActivationKind::Gelu>, 0, 1},
    {"com.microsoft.BiasGelu", importGelu<ActivationKind::Gelu>, 0, 2},
    {"com.microsoft.FastGelu", importGelu<ActivationKind::GeluTanh>, 0, 1},
    {"com.microsoft.QuickGelu", importQuickGelu, 0, 1},
    {"com.microsoft.BiasSplitGelu", importSplitGelu, 0, 2},
    {"com.microsoft.BiasAdd", importBiasAdd, 0, 3},
    {"SimplifiedLayerNormalization", importSimplifiedNorm, 0, 2},
    {"com.microsoft.SkipLayerNormalization", importSkipNorm<true>, 0, 3},
    {"com.microsoft.SkipSimplifiedLayerNormalization", importSkipNorm<false>, 0,
     3},
    {"com.microsoft.EmbedLayerNormalization", importEmbeddingNorm, 0, 1},
    {"com.microsoft.FusedMatMul", importFusedMatmul, 0, 2},
};

ArrayRef<OnnxRule> onnxFusedRules() { return kRules; }

} // namespace raddle::frontend
