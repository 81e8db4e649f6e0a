// Sequences and optionals whose contents are known before the run. They exist
// only during the import.

#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// The position that input `i` gives, from 0. With `mayAppend` it may be the
/// end.
static int64_t positionIn(OnnxNode &node, size_t i, int64_t length,
                          bool mayAppend) {
  int64_t position = node.input(i) ? node.constant(i) : mayAppend ? length : -1;
  return mayAppend && position == length
             ? position
             : graph::Builder::normalizeDim(position, length);
}

static Value importConstruct(OnnxNode &node, ModelBuilder &) {
  node.ignore("dtype");
  return node.makeSequence(node.inputs());
}

static Value importAt(OnnxNode &node, ModelBuilder &b) {
  SmallVector<Value> items = node.sequence(0);
  if (node.knownSizes(1))
    return items[positionIn(node, 1, std::ssize(items), false)];
  for (Value &item : items)
    item = b.unsqueeze(item, 0);
  return b.gather(b.concat(items, 0), b.reshape(node.input(1), {}), 0,
                  /*wraps=*/true);
}

static Value importInsert(OnnxNode &node, ModelBuilder &) {
  SmallVector<Value> items = node.sequence(0);
  items.insert(items.begin() + positionIn(node, 2, std::ssize(items), true),
               node.input(1));
  return node.makeSequence(items);
}

static Value importErase(OnnxNode &node, ModelBuilder &) {
  SmallVector<Value> items = node.sequence(0);
  items.erase(items.begin() + positionIn(node, 1, std::ssize(items), false));
  return node.makeSequence(items);
}

static Value importLength(OnnxNode &node, ModelBuilder &b) {
  return b.splatInteger(std::ssize(node.sequence(0)), b.getI64Type());
}

static Value importConcat(OnnxNode &node, ModelBuilder &b) {
  SmallVector<Value> items = node.sequence(0);
  int64_t dim = node.integer("axis");
  if (node.flag("new_axis"))
    for (Value &item : items)
      item = b.unsqueeze(item, dim);
  return b.concat(items, dim);
}

static Value importSplit(OnnxNode &node, ModelBuilder &b) {
  constexpr int64_t kMostItems = 1 << 16;
  int64_t dim = node.axis("axis", 0);
  Size length = shapeOf(node.input(0))[dim], start = b.size(0);
  bool keepsDim = node.flag("keepdims", true) || node.input(1);
  Shape extents = node.input(1) ? node.sizes(1) : Shape{b.size(1)};
  if (!node.input(1) || node.rank(1) == 0) {
    Size width = extents.front();
    int64_t count = ceilDiv(length, width).asConstant().value_or(-1);
    if (count < 0 || count > kMostItems)
      throw Unsupported(
          "the number of its pieces is not fixed; fix it with --shape");
    extents.clear();
    for (int64_t piece : llvm::seq(count))
      extents.push_back(minOf(width, length - width * piece));
  }
  SmallVector<Value> items;
  for (Size extent : extents) {
    b.requireNonNegative(extent);
    Value item = b.slice(node.input(0), dim,
                         std::exchange(start, start + extent), extent);
    items.push_back(keepsDim ? item : b.squeeze(item, dim));
  }
  b.requireEqual(length, start);
  return node.makeSequence(items);
}

// An optional that has a value is that value. One that has none is a sequence
// of one null.

static bool isNothing(OnnxNode &node) {
  return !node.input(0) || node.isEmptyOptional(0);
}

static Value importOptional(OnnxNode &node, ModelBuilder &) {
  node.ignore("type");
  return node.input(0) ? node.input(0) : node.makeSequence(Value());
}

static Value importHasElement(OnnxNode &node, ModelBuilder &b) {
  return b.splatInteger(!isNothing(node), b.getI1Type());
}

static Value importGetElement(OnnxNode &node, ModelBuilder &) {
  if (isNothing(node))
    throw BuildError("its input has no element");
  return node.input(0);
}

constexpr OnnxRule kRules[] = {
    {"Optional", importOptional},
    {"OptionalHasElement", importHasElement},
    {"OptionalGetElement", importGetElement},
    {"SequenceConstruct", importConstruct},
    {"SequenceEmpty", importConstruct},
    {"SequenceAt", importAt},
    {"SequenceInsert", importInsert},
    {"SequenceErase", importErase},
    {"SequenceLength", importLength},
    {"ConcatFromSequence", importConcat},
    {"SplitToSequence", importSplit},
};

ArrayRef<OnnxRule> onnxSequenceRules() { return kRules; }

} // namespace raddle::frontend
