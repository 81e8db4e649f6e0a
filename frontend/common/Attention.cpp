// Scaled dot-product attention, in the layout that frameworks use.

#include "frontend/common/Layers.h"

#include "frontend/common/Slicing.h"

#include <cmath>
#include <limits>

namespace raddle::frontend {
using namespace graph;

/// The mask and the causal rule as one bias, or null if there is neither.
static Value buildBias(ModelBuilder &b, Value query, Value key,
                       const AttentionOptions &options) {
  Type type = elementTypeOf(query);
  Value bias;
  auto attendOnly = [&](Value allowed) {
    Value masked = b.splat(-std::numeric_limits<double>::infinity(), type);
    bias = b.select(allowed, bias ? bias : b.splat(0.0, type), masked);
  };
  if (options.mask && elementTypeOf(options.mask).isInteger(1))
    attendOnly(options.mask);
  else if (options.mask)
    bias = b.cast(options.mask, type);
  if (options.causalOffset) {
    Shape scores{extentOf(query, -2), extentOf(key, -2)};
    Value lastKey = b.iota(scores, 0);
    if (!options.causalOffset.is(0))
      lastKey = b.add(lastKey, b.sizeValue(options.causalOffset));
    attendOnly(b.compare(Predicate::Le, b.iota(scores, 1), lastKey));
  }
  return bias;
}

/// Broadcasts (batch..., head, row, column) to `leading`, which ends in the
/// heads, and merges the batch dimensions into one.
static Value mergeBatch(ModelBuilder &b, Value tensor, ArrayRef<Size> leading) {
  Shape shape(leading);
  llvm::append_range(shape, shapeOf(tensor).take_back(2));
  tensor = b.broadcast(tensor, shape);
  Shape merged{product(b.getContext(), shapeOf(tensor).drop_back(3))};
  llvm::append_range(merged, shapeOf(tensor).take_back(3));
  return b.reshape(tensor, merged);
}

/// The dimensions before (position, feature), broadcast together. Where the
/// heads differ, they are those of the first tensor that has more than one.
static Shape leadingDims(ModelBuilder &b, ArrayRef<Value> tensors,
                         size_t count) {
  Shape leading(count, b.size(1));
  for (Value tensor : tensors)
    for (auto [common, own] :
         llvm::zip(llvm::reverse(leading),
                   llvm::reverse(shapeOf(tensor).drop_back(2))))
      if (common.is(1))
        common = own;
  return leading;
}

Value scaledDotProductAttention(ModelBuilder &b, Value query, Value key,
                                Value value, const AttentionOptions &options) {
  size_t rank = 0;
  for (Value tensor : {query, key, value}) {
    if (shapeOf(tensor).size() < 2)
      throw BuildError(
          "attention needs (..., position, feature), but a shape is " +
          formatShape(shapeOf(tensor)));
    rank = std::max(rank, shapeOf(tensor).size());
  }
  size_t count = std::max<size_t>(rank - 2, 1);
  Shape leading = leadingDims(b, {query, key, value}, count);
  Shape keyLeading = leading;
  Size keyHeads = leadingDims(b, {key, value}, count).back();
  if (keyHeads.asConstant())
    keyLeading.back() = keyHeads;

  double scale = options.scale.value_or(1);
  if (!options.scale) {
    Size features = extentOf(query, -1);
    if (std::optional<int64_t> known = features.asConstant()) {
      scale = 1 / std::sqrt(static_cast<double>(*known));
    } else {
      Value wide = b.widen(query);
      Value factor = b.unary(
          UnaryKind::Rsqrt, b.cast(b.sizeValue(features), elementTypeOf(wide)));
      query = b.cast(b.mul(wide, factor), elementTypeOf(query));
    }
  }

  Value bias = buildBias(b, query, key, options);
  if (bias && count > 2 && shapeOf(bias).size() > 3)
    bias = mergeBatch(b, bias, leading);
  query = b.swapDims(mergeBatch(b, query, leading), 1, 2);
  key = b.swapDims(mergeBatch(b, key, keyLeading), 1, 2);
  value = b.swapDims(mergeBatch(b, value, keyLeading), 1, 2);
  Value keep;
  if (options.dropout != 0) {
    ArrayRef<Size> shape = shapeOf(query);
    keep = dropoutFactor(b, {shape[0], shape[2], shape[1], shapeOf(key)[1]},
                         options.dropout, elementTypeOf(query));
  }
  Value result =
      b.attention(query, key, value, bias, scale, options.zeroesMaskedRows);
  if (keep)
    result.getDefiningOp<AttentionOp>().getKeepMutable().assign(keep);
  result = b.swapDims(result, 1, 2);
  llvm::append_range(leading, shapeOf(result).take_back(2));
  return b.reshape(result, ArrayRef(leading).take_back(rank));
}

} // namespace raddle::frontend
