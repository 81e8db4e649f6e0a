// Reading sizes, and assertions about them.

#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static Results sizeResult(ModelBuilder &b, Size size) {
  // Unlike `sizeValue`, this stays a `graph.size` when the size is constant.
  return SizeOp::create(b, graph::TensorType::get({}, b.getI64Type()), size)
      .getResult();
}

static Results importSize(Node &node, ModelBuilder &b) {
  ArrayRef<Size> shape = shapeOf(node.tensor("self"));
  return sizeResult(
      b, shape[b.normalizeDim(node.integer("dim"), std::ssize(shape))]);
}

static Results importStride(Node &node, ModelBuilder &b) {
  ArrayRef<SizeRecord> strides = node.layoutOf("self").strides;
  return sizeResult(
      b,
      node.evaluate(
          strides[b.normalizeDim(node.integer("dim"), std::ssize(strides))]));
}

static Results importOffset(Node &node, ModelBuilder &b) {
  return sizeResult(b, node.evaluate(node.layoutOf("self").storageOffset));
}

static Results importCount(Node &node, ModelBuilder &b) {
  return sizeResult(b, typeOf(node.tensor("self")).getNumElements());
}

static Results importAssertion(Node &node, ModelBuilder &b) {
  require(b, node.scalar("self"), node.text("assert_msg"));
  return {};
}

static Results importRange(Node &node, ModelBuilder &b) {
  Size size = node.size("size");
  if (Size least = node.optionalSize("min"))
    b.requireNonNegative(size - least);
  if (Size most = node.optionalSize("max"))
    b.requireNonNegative(most - size);
  return {};
}

/// Every tensor was checked against its record when it was made.
static Results importMetadataAssertion(Node &node, ModelBuilder &) {
  node.ignore({"a", "size", "stride"});
  return {};
}

constexpr Rule kRules[] = {
    {"sym_size", importSize},
    {"sym_stride", importStride},
    {"sym_storage_offset", importOffset},
    {"sym_numel", importCount},
    {"_assert_scalar", importAssertion},
    {"sym_constrain_range sym_constrain_range_for_size", importRange},
    {"_assert_tensor_metadata", importMetadataAssertion},
};

ArrayRef<Rule> sizeRules() { return kRules; }

} // namespace raddle::frontend::pt2
