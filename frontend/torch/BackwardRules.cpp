// The backward operators of Core ATen, which a traced gradient holds. Most are
// the compiler's own gradient of the forward operator.

#include "dialects/graph/gradients/Adjoints.h"
#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

/// The gradients of `inputs`, given that of what `forward` makes of them. Null
/// inputs stay null.
static Results pullBack(ModelBuilder &b, Values inputs, Value gradient,
                        function_ref<Value(ArrayRef<Value>)> forward) {
  // Each gets a value of its own, which stands before all that follows.
  DenseSet<Value> active;
  for (Value &input : inputs)
    if (input) {
      input = ReshapeOp::create(b, input.getType(), input);
      active.insert(input);
    }
  Block::iterator last = std::prev(b.getInsertionPoint());
  Value result = forward(inputs);
  gradient = b.broadcast(gradient, shapeOf(result));
  SmallVector<Operation *> ops;
  for (Operation &op :
       llvm::make_range(std::next(last), b.getInsertionPoint())) {
    spreadActivity(&op, active);
    ops.push_back(&op);
  }
  Adjoints adjoints(b, std::move(active));
  adjoints.add(result, [&] { return gradient; });
  for (Operation *op : llvm::reverse(ops))
    adjoints.pullBack(op);
  Results gradients;
  for (Value input : inputs) {
    Value sum = input ? adjoints.take(input) : Value();
    gradients.push_back(input && !sum ? b.splatLike(input, 0) : sum);
  }
  return gradients;
}

static Results importConvolution(Node &node, ModelBuilder &b) {
  node.ignore({"bias_sizes", "output_mask"});
  Value gradient = node.tensor("grad_output");
  Value bias = b.splat(0.0, elementTypeOf(gradient), extentOf(gradient, 1));
  return pullBack(b, {node.tensor("input"), node.tensor("weight"), bias},
                  gradient, [&](ArrayRef<Value> x) {
                    return addChannelBias(
                        b, convolve(node, b, x[0], x[1], false), x[2]);
                  });
}

template <size_t rank>
static Results importAveragePool(Node &node, ModelBuilder &b) {
  return pullBack(
      b, {node.tensor("self")}, node.tensor("grad_output"),
      [&](ArrayRef<Value> x) { return averageWindows(node, b, x[0], rank); });
}

template <size_t rank>
static Results importAdaptivePool(Node &node, ModelBuilder &b) {
  Value gradient = node.tensor("grad_output");
  return pullBack(b, {node.tensor("self")}, gradient, [&](ArrayRef<Value> x) {
    return adaptiveAveragePool(b, x[0], shapeOf(gradient).take_back(rank));
  });
}

template <size_t rank>
static Results importMaxPool(Node &node, ModelBuilder &b) {
  node.ignore({"kernel_size", "stride", "padding", "dilation", "ceil_mode"});
  Value gradient = node.tensor("grad_output"), x = node.tensor("self");
  return unpool(b, gradient, node.tensor("indices"), shapeOf(x).take_back(rank),
                /*accumulates=*/true);
}

static Results importEmbedding(Node &node, ModelBuilder &b) {
  Value rows = node.tensor("grad_output"),
        indices = node.operand("indices", b.getI64Type());
  Size count = node.size("num_weights");
  Value isPadding =
      b.compare(Predicate::Eq, indices, b.sizeValue(node.size("padding_idx")));
  rows =
      b.widen(b.select(b.unsqueeze(isPadding, -1), b.splatLike(rows, 0), rows));
  auto summed = [&](Value terms) {
    Value zeros =
        b.splat(0.0, elementTypeOf(rows), {count, shapeOf(terms).back()});
    return b.scatter(zeros, indices, 0, terms, /*accumulates=*/true);
  };
  Value sums = summed(rows);
  if (node.flag("scale_grad_by_freq")) {
    Value uses = summed(b.splat(1.0, elementTypeOf(rows), b.size(1)));
    sums = b.div(sums, clip(b, uses, b.splatLike(uses, 1), {}));
  }
  return b.cast(sums, node.resultType());
}

/// The gradients of `(x - mean) * rstd * gain + bias`, for rows along the last
/// dimension. `gain` may be null, and has the rank of `rows` like the sums that
/// this gives for it and for the bias.
static Results normGradients(Node &node, ModelBuilder &b, ArrayRef<Size> rows,
                             ArrayRef<Size> gainShape, size_t rowRank) {
  node.ignore({"output_mask", "bias"});
  Value input = node.tensor("input");
  Value x = b.reshape(b.widen(input), rows);
  Type type = elementTypeOf(x);
  Value gradient = b.reshape(node.operand("grad_out", type), rows);
  auto dims =
      llvm::to_vector(llvm::seq<int64_t>(rows.size() - rowRank, rows.size()));
  Shape statistics(rows.drop_back(rowRank));
  statistics.resize(rows.size(), b.size(1));
  Value mean = b.reshape(node.operand("mean", type), statistics);
  Value scale = b.reshape(node.operand("rstd", type), statistics);
  Value normal = b.mul(b.sub(x, mean), scale);
  Value gain = node.optionalOperand("weight", type);
  Value inner = gain ? b.mul(gradient, b.reshape(gain, gainShape)) : gradient;
  Value along = b.mul(normal, b.mean(b.mul(inner, normal), dims));
  Value result = b.mul(b.sub(b.sub(inner, b.mean(inner, dims)), along), scale);

  SmallVector<int64_t> shared;
  for (auto [dim, extent] : llvm::enumerate(gainShape))
    if (extent.is(1))
      shared.push_back(int64_t(dim));
  Results results{b.reshape(result, shapeOf(input)),
                  b.reduce(ReduceKind::Sum, b.mul(gradient, normal), shared),
                  b.reduce(ReduceKind::Sum, gradient, shared)};
  for (auto [index, each] : llvm::enumerate(results))
    if (node.hasTensorResult(index))
      each = b.cast(b.reshape(each, node.resultShape(index)),
                    node.resultType(index));
  return results;
}

static Results importLayerNorm(Node &node, ModelBuilder &b) {
  Shape rows(shapeOf(node.tensor("input"))),
      own = node.sizes("normalized_shape");
  Shape gain(rows.size() - std::min(own.size(), rows.size()), b.size(1));
  gain.append(own);
  return normGradients(node, b, rows, gain, own.size());
}

static Results importGroupNorm(Node &node, ModelBuilder &b) {
  Size groups = node.size("group"), each = floorDiv(node.size("C"), groups);
  return normGradients(node, b,
                       {node.size("N"), groups, each, node.size("HxW")},
                       {b.size(1), groups, each, b.size(1)}, 2);
}

constexpr Rule kRules[] = {
    {"convolution_backward", importConvolution},
    {"avg_pool2d_backward", importAveragePool<2>},
    {"avg_pool3d_backward", importAveragePool<3>},
    {"_adaptive_avg_pool2d_backward", importAdaptivePool<2>},
    {"_adaptive_avg_pool3d_backward", importAdaptivePool<3>},
    {"max_pool2d_with_indices_backward adaptive_max_pool2d_backward",
     importMaxPool<2>},
    {"max_pool3d_with_indices_backward adaptive_max_pool3d_backward",
     importMaxPool<3>},
    {"embedding_dense_backward", importEmbedding},
    {"native_layer_norm_backward", importLayerNorm},
    {"native_group_norm_backward", importGroupNorm},
};

ArrayRef<Rule> backwardRules() { return kRules; }

} // namespace raddle::frontend::pt2
