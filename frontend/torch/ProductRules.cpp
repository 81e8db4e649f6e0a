// Matrix products and attention.

#include "dialects/graph/RoutingOps.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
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
  return linear(b, x, weight, node.optionalTensor("bias"));
}

static Results importBilinear(Node &node, ModelBuilder &b) {
  Value result = einsum(
      b, "...i,oij,...j->...o",
      {node.tensor("input1"), node.tensor("weight"), node.tensor("input2")});
  Value bias = node.optionalTensor("bias");
  return bias ? b.add(result, bias) : result;
}

/// Sums over the pairs of dimensions.
static Value contract(ModelBuilder &b, Value lhs, Value rhs,
                      ArrayRef<int64_t> lhsDims, ArrayRef<int64_t> rhsDims) {
  if (typeOf(lhs).getRank() + typeOf(rhs).getRank() > 26)
    throw Unsupported("it has more than 26 dimensions");
  std::string left, right, result;
  char letter = 'a';
  for (auto [letters, side] : {std::pair(&left, lhs), std::pair(&right, rhs)})
    while (letters->size() < shapeOf(side).size())
      result += letters->append(1, letter++).back();
  for (auto [own, other] : llvm::zip(lhsDims, rhsDims)) {
    char shared = left[b.normalizeDim(own, std::ssize(left))];
    std::erase(
        result,
        std::exchange(right[b.normalizeDim(other, std::ssize(right))], shared));
    std::erase(result, shared);
  }
  return einsum(b, left + "," + right + "->" + result, {lhs, rhs});
}

static Results importTensorDot(Node &node, ModelBuilder &b) {
  Value lhs = node.tensor("self"), rhs = node.tensor("other");
  return contract(b, lhs, rhs, node.integers("dims_self"),
                  node.integers("dims_other"));
}

static Results importInner(Node &node, ModelBuilder &b) {
  Value lhs = node.tensor("self"), rhs = node.tensor("other");
  return shapeOf(lhs).empty() || shapeOf(rhs).empty()
             ? b.mul(lhs, rhs)
             : contract(b, lhs, rhs, -1, -1);
}

static Results importVectorDot(Node &node, ModelBuilder &b) {
  Value lhs = node.tensor("x");
  int64_t dim = node.integer("dim", -1);
  return b.squeeze(b.reduce(ReduceKind::Sum, b.mul(lhs, node.tensor("y")), dim),
                   dim);
}

static Results importChain(Node &node, ModelBuilder &b) {
  Value result;
  for (Value factor : node.tensors(node.firstArgument()))
    result = result ? b.matmul(result, factor) : factor;
  return result;
}

/// `beta * self + alpha * (lhs @ rhs)`
static Value addProduct(Node &node, ModelBuilder &b, StringRef lhs,
                        StringRef rhs, StringRef equation = "") {
  auto scaled = [&](Value x, StringRef factor) {
    if (!node.has(factor) || toConstant(b, node.scalar(factor)) == 1)
      return x;
    Value wide = b.widen(x);
    return b.cast(b.mul(wide, node.operand(factor, elementTypeOf(wide))),
                  elementTypeOf(x));
  };
  Value left = node.tensor(lhs), right = node.tensor(rhs);
  Value result = scaled(equation.empty() ? b.matmul(left, right)
                                         : einsum(b, equation, {left, right}),
                        "alpha");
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

static Results importGroupedProduct(Node &node, ModelBuilder &b) {
  bool isAten = node.has("self");
  Value lhs = node.operand(isAten ? "self" : "input", node.resultType());
  Value rhs = node.operand(isAten ? "mat2" : "weight", node.resultType());
  node.ignore({"out_dtype"});
  if (!node.has("offs"))
    return b.matmul(lhs, rhs);
  Value ends = node.operand("offs", b.getI64Type());
  size_t rank = shapeOf(rhs).size();
  if (shapeOf(lhs).size() != 2 || rank < 2 || rank > 3 ||
      shapeOf(ends).size() != 1 || !isa<FloatType>(node.resultType()))
    throw Unsupported("its left side is not one matrix of floats");
  b.requireEqual(shapeOf(lhs)[1], extentOf(rhs, -2));
  if (rank == 2)
    return Value(GroupedOuterOp::create(b, lhs, rhs, ends));
  b.requireEqual(shapeOf(rhs)[0], shapeOf(ends)[0]);
  return Value(GroupedMatmulOp::create(b, lhs, rhs, ends));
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
    {"matmul linalg_matmul mm bmm mv dot vdot", importMatmul},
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
    {"addbmm",
     [](Node &node, ModelBuilder &b) -> Results {
       return addProduct(node, b, "batch1", "batch2", "bik,bkj->ij");
     }},
    {"addr",
     [](Node &node, ModelBuilder &b) -> Results {
       return addProduct(node, b, "vec1", "vec2", "i,j->ij");
     }},
    {"bilinear", importBilinear},
    {"tensordot", importTensorDot},
    {"inner", importInner},
    {"linalg_vecdot", importVectorDot},
    {"linalg_multi_dot chain_matmul", importChain},
    {"outer ger", importOuter},
    {"einsum", importEinsum},
    {"_grouped_mm transformers.grouped_mm_fallback", importGroupedProduct},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
     importAttention},
};

ArrayRef<Rule> productRules() { return kRules; }

} // namespace raddle::frontend::pt2
