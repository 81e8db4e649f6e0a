// Attention and rotary embeddings. Their rarer forms follow ONNX's definitions.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// (batch, head, position, feature), from that or from (batch, position,
/// hidden).
static Value withHeads(ModelBuilder &b, Value tensor, int64_t heads) {
  ArrayRef<Size> shape = shapeOf(tensor);
  if (shape.size() == 4)
    return tensor;
  if (shape.size() != 3 || heads < 1)
    throw BuildError("an input of shape " + formatShape(shape) +
                     " must have rank 4, or rank 3 and a number of heads");
  return b.swapDims(b.reshape(tensor, {shape[0], shape[1], b.size(heads),
                                       floorDiv(shape[2], heads)}),
                    1, 2);
}

/// Undoes `withHeads`.
static Value inLayoutOf(ModelBuilder &b, Value model, Value tensor) {
  if (typeOf(model).getRank() == 4)
    return tensor;
  ArrayRef<Size> shape = shapeOf(tensor);
  return b.reshape(b.swapDims(tensor, 1, 2),
                   {shape[0], shape[2], shape[1] * shape[3]});
}

static Value importAttention(OnnxNode &node, ModelBuilder &b) {
  Value mask = node.input(3), pastKey = node.input(4),
        pastValue = node.input(5);
  if (node.real("softcap") != 0 || node.wantsOutput(3) || node.input(6))
    return {};
  node.ignore("qk_matmul_output_mode");
  node.ignore("softmax_precision"); // The softmax is in f32 at least.
  if (bool(pastKey) != bool(pastValue))
    throw BuildError("past_key and past_value must be given together");

  Value query = withHeads(b, node.input(0), node.integer("q_num_heads"));
  Value key = withHeads(b, node.input(1), node.integer("kv_num_heads"));
  Value value = withHeads(b, node.input(2), node.integer("kv_num_heads"));
  if (pastKey) {
    key = b.concat({pastKey, key}, 2);
    value = b.concat({pastValue, value}, 2);
  }
  node.bind(1, key);
  node.bind(2, value);

  // A mask that is too short leaves the last keys out.
  if (mask && !shapeOf(mask).empty() &&
      (shapeOf(key)[2] - shapeOf(mask).back()).asConstant().value_or(0) != 0)
    return {};

  AttentionOptions options{.mask = mask, .zeroesMaskedRows = true};
  if (node.flag("is_causal"))
    options.causalOffset = pastKey ? shapeOf(pastKey)[2] : b.size(0);
  if (node.has("scale"))
    options.scale = node.real("scale");
  return inLayoutOf(b, node.input(0),
                    scaledDotProductAttention(b, query, key, value, options));
}

static Value importRotaryEmbedding(OnnxNode &node, ModelBuilder &b) {
  if (node.flag("interleaved"))
    return {};
  Value input = withHeads(b, node.input(0), node.integer("num_heads"));
  if (!isa<FloatType>(elementTypeOf(input)))
    throw BuildError("the input must hold floats");
  int64_t turned = node.integer("rotary_embedding_dim");
  Size width = turned > 0 ? b.size(turned) : shapeOf(input)[3];
  Value front = clampedSlice(b, input, 3, {}, width);

  auto angles = [&](Value table) {
    if (node.input(3))
      table = b.gather(table, node.input(3), 0, /*wraps=*/true);
    table = b.unsqueeze(clampedSlice(b, table, 2, {}, floorDiv(width, 2)), 1);
    return b.broadcast(
        b.cast(b.concat({table, table}, 3), elementTypeOf(input)),
        shapeOf(front));
  };
  Value cos = angles(node.input(1)), sin = angles(node.input(2));
  Value rotated = RotaryOp::create(b, front, cos, sin);
  return inLayoutOf(
      b, node.input(0),
      b.concat({rotated, clampedSlice(b, input, 3, width, {})}, 3));
}

constexpr OnnxRule kRules[] = {
    {"Attention", importAttention},
    {"RotaryEmbedding", importRotaryEmbedding},
};

ArrayRef<OnnxRule> onnxAttentionRules() { return kRules; }

} // namespace raddle::frontend
