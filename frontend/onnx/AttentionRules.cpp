// Attention and rotary embeddings. Their rarer forms follow ONNX's definitions.

#include "frontend/common/Layers.h"
#include "frontend/onnx/Heads.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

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
  Value input = withHeads(b, node.input(0), node.integer("num_heads"));
  int64_t turned = node.integer("rotary_embedding_dim");
  auto angles = [&](Value table) {
    return node.input(3) ? b.gather(table, node.input(3), 0, /*wraps=*/true)
                         : table;
  };
  Value cos = angles(node.input(1)), sin = angles(node.input(2));
  return inLayoutOf(b, node.input(0),
                    rotateHeads(b, input, cos, sin,
                                turned > 0 ? b.size(turned) : shapeOf(input)[3],
                                node.flag("interleaved")));
}

constexpr OnnxRule kRules[] = {
    {"Attention", importAttention},
    {"RotaryEmbedding", importRotaryEmbedding},
};

ArrayRef<OnnxRule> onnxAttentionRules() { return kRules; }

} // namespace raddle::frontend
