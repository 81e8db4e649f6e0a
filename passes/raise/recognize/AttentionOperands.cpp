// Attention takes in the scaling of its queries and keys, and the repetition of
// its key-value heads.

#include "passes/raise/DimGroups.h"
#include "passes/raise/recognize/Families.h"
#include "passes/raise/recognize/Matchers.h"

namespace raddle::raising {

/// Rebuilds `tensor` without a scaling that is behind its views.
static std::optional<Scaled> removeScaling(Value tensor, RuleBuilder &b) {
  Operation *op = tensor.getDefiningOp();
  if (!op || !op->hasTrait<View>())
    return matchScaled(tensor);
  std::optional<Scaled> scaled = removeScaling(op->getOperand(0), b);
  if (scaled)
    scaled->tensor = b.rebuild(op, scaled->tensor, shapeOf(tensor));
  return scaled;
}

static Value absorbScale(AttentionOp op, RuleBuilder &b) {
  std::optional<Scaled> query = removeScaling(op.getQuery(), b);
  std::optional<Scaled> key = removeScaling(op.getKey(), b);
  if (!query && !key)
    return {};
  Scaled q = query.value_or(Scaled{op.getQuery(), 1});
  Scaled k = key.value_or(Scaled{op.getKey(), 1});
  double scale = op.getScale().convertToDouble() * q.factor * k.factor;
  auto copy = cast<AttentionOp>(b.clone(*op));
  copy.getQueryMutable().assign(q.tensor);
  copy.getKeyMutable().assign(k.tensor);
  copy.setScale(APFloat(scale));
  return copy;
}

/// If views repeat each slice of `tensor` along `dim` several times in a row,
/// rebuilds it with each slice once.
static Value removeRepeats(Value tensor, int64_t dim, RuleBuilder &b) {
  Shape shape(shapeOf(tensor));
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>()) {
    Value input = broadcast.getInput();
    if (shapeOf(input)[dim] == shape[dim] &&
        !(input = removeRepeats(input, dim, b)))
      return {};
    shape[dim] = shapeOf(input)[dim];
    return b.broadcast(input, shape);
  }
  if (auto transpose = tensor.getDefiningOp<TransposeOp>()) {
    ArrayRef<int64_t> permutation = transpose.getPermutation();
    Value input = removeRepeats(transpose.getInput(), permutation[dim], b);
    return input ? b.transpose(input, permutation) : Value();
  }
  auto reshape = tensor.getDefiningOp<ReshapeOp>();
  if (!reshape)
    return {};
  ArrayRef<Size> inputShape = shapeOf(reshape.getInput());
  for (const DimGroup &group : groupDims(inputShape, shape)) {
    if (group.to.back() != dim)
      continue;
    int64_t minor = group.from.back();
    Value input = removeRepeats(reshape.getInput(), minor, b);
    if (!input)
      return {};
    std::optional<Size> repeats =
        exactDiv(inputShape[minor], shapeOf(input)[minor]);
    std::optional<Size> extent =
        repeats ? exactDiv(shape[dim], *repeats) : repeats;
    if (!extent)
      return {};
    shape[dim] = *extent;
    return b.reshape(input, shape);
  }
  return {};
}

static Value absorbRepeatedHeads(AttentionOp op, RuleBuilder &b) {
  constexpr int64_t kHeadDim = 2;
  Value key = removeRepeats(op.getKey(), kHeadDim, b);
  Value value = key ? removeRepeats(op.getValue(), kHeadDim, b) : Value();
  if (!value)
    return {};
  if (shapeOf(key)[kHeadDim] != shapeOf(value)[kHeadDim])
    return b.decline("keys and values are grouped differently");
  auto copy = cast<AttentionOp>(b.clone(*op));
  copy.getKeyMutable().assign(key);
  copy.getValueMutable().assign(value);
  return copy;
}

void addAttentionOperandRules(RuleSet &rules) {
  rules.add(absorbScale, absorbRepeatedHeads);
}

} // namespace raddle::raising
