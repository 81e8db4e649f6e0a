// Matrix products and attention.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

/// The product of the operator's two arguments, whatever they are called.
static Results importMatmul(Node &node, ModelBuilder &b) {
  Value lhs = node.tensor("self");
  for (StringRef name : {"mat2", "vec", "tensor"})
    if (node.has(name))
      return b.matmul(lhs, node.tensor(name));
  return b.matmul(lhs, node.tensor("other"));
}

static Results importLinear(Node &node, ModelBuilder &b) {
  Value x = node.tensor("input"), weight = node.tensor("weight");
  Value result = b.matmul(x, b.swapDims(weight, 0, -1));
  Value bias = node.optionalTensor("bias");
  return bias ? b.add(result, bias) : result;
}

/// `beta * self + alpha * (lhs @ rhs)`
static Value addProduct(Node &node, ModelBuilder &b, StringRef lhs,
                        StringRef rhs) {
  auto scaled = [&](Value x, StringRef factor) {
    if (!node.has(factor) || toConstant(b, node.scalar(factor)) == 1)
      return x;
    Value wide = b.widen(x);
    return b.cast(b.mul(wide, node.operand(factor, elementTypeOf(wide))),
                  elementTypeOf(x));
  };
  Value left = node.tensor(lhs);
  Value result = scaled(b.matmul(left, node.tensor(rhs)), "alpha");
  Value addend = node.tensor("self");
  // With a `beta` of 0, not even a NaN in `self` counts.
  if (node.has("beta") && toConstant(b, node.scalar("beta")) == 0)
    return result;
  return b.add(result, scaled(addend, "beta"));
}

static Results importOuter(Node &node, ModelBuilder &b) {
  Value column = b.unsqueeze(node.operand("self", node.resultType()), 1);
  return b.mul(column, node.operand("vec2", node.resultType()));
}

static Results importEinsum(Node &node, ModelBuilder &b) {
  node.ignore({"path"});
  SmallVector<Value> operands = node.tensors("tensors");
  for (Value &operand : operands)
    operand = b.cast(operand, node.resultType());
  return einsum(b, node.text("equation"), operands);
}

static Results importAttention(Node &node, ModelBuilder &b) {
  double dropout = node.number("dropout_p", 0);
  if (dropout != 0 && !b.isTraining())
    throw Unsupported("it has dropout, as in training mode; call model.eval() "
                      "before exporting, or pass --mode train");
  node.ignore({"enable_gqa"}); // The numbers of heads say as much.
  Value query = node.tensor("query"), key = node.tensor("key"),
        value = node.tensor("value");
  AttentionOptions options{.mask = node.optionalTensor("attn_mask"),
                           .zeroesMaskedRows = true,
                           .dropout = dropout};
  if (node.flag("is_causal"))
    options.causalOffset = b.size(0);
  if (node.has("scale")) {
    options.scale = toConstant(b, node.scalar("scale"));
    if (!options.scale) {
      query = b.mul(query, node.operand("scale", elementTypeOf(query)));
      options.scale = 1;
    }
  }
  return scaledDotProductAttention(b, query, key, value, options);
}

constexpr Rule kRules[] = {
    {"matmul mm bmm mv dot", importMatmul},
    {"linear", importLinear},
    {"addmm",
     [](Node &node, ModelBuilder &b) -> Results {
       return addProduct(node, b, "mat1", "mat2");
     }},
    {"addmv",
     [](Node &node, ModelBuilder &b) -> Results {
       return addProduct(node, b, "mat", "vec");
     }},
    {"baddbmm",
     [](Node &node, ModelBuilder &b) -> Results {
       return addProduct(node, b, "batch1", "batch2");
     }},
    {"outer", importOuter},
    {"einsum", importEinsum},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
     importAttention},
};

ArrayRef<Rule> productRules() { return kRules; }

} // namespace raddle::frontend::pt2
