// Splits a fused projection, such as one for queries, keys and values together.
// Tensor parallelism shards each part by heads, which no split of the whole
// does.

#include "passes/raise/simplify/Families.h"

namespace raddle::raising {

static bool isParameter(Value tensor) {
  return isWeight(tensor) || isa_and_present<SplatOp, ConstantOp, BroadcastOp>(
                                 tensor.getDefiningOp());
}

/// Computes just the columns that `columns` takes of `tensor`, if that is a
/// product with a weight, then at most `steps` pointwise operations with
/// parameters, and nothing else reads the values in between.
static Value projectColumns(Value tensor, SliceOp columns, int steps,
                            RuleBuilder &b) {
  auto slice = [&](Value operand) {
    return b.slice(operand, -1, columns.getStart(), shapeOf(columns).back());
  };
  Operation *op = tensor.getDefiningOp();
  if (auto matmul = dyn_cast_if_present<MatmulOp>(op);
      matmul && isWeight(matmul.getRhs()))
    return b.rebuild(op, {matmul.getLhs(), slice(matmul.getRhs())},
                     shapeOf(columns));
  if (!op || !op->hasTrait<Pointwise>() || steps == 0)
    return {};
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    if (isParameter(operand))
      operands.push_back(slice(operand));
    else if (Value part = operand.hasOneUse()
                              ? projectColumns(operand, columns, steps - 1, b)
                              : Value())
      operands.push_back(part);
    else
      return {};
  }
  return b.rebuild(op, operands, shapeOf(columns));
}

/// Whether only slices read `tensor`, and no two of them the same column.
static bool isDealtOutByColumn(Value tensor) {
  SmallVector<std::pair<int64_t, int64_t>> ranges;
  for (Operation *user : tensor.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || slice.getDim() + 1 != typeOf(tensor).getRank() ||
        slice.getStep() != 1)
      return false;
    std::optional<int64_t> start = slice.getStart().asConstant();
    std::optional<int64_t> extent = shapeOf(slice).back().asConstant();
    if (!start || !extent)
      return false;
    ranges.emplace_back(*start, *start + *extent);
  }
  llvm::sort(ranges);
  return llvm::all_of(
      llvm::zip(ranges, llvm::drop_begin(ranges)), [](auto pair) {
        return std::get<0>(pair).second <= std::get<1>(pair).first;
      });
}

static Value splitProjection(SliceOp op, RuleBuilder &b) {
  constexpr int kMaxPointwiseSteps = 8;
  if (!isDealtOutByColumn(op.getInput()))
    return b.decline("some columns would be computed twice");
  return projectColumns(op.getInput(), op, kMaxPointwiseSteps, b);
}

void addProjectionRules(RuleSet &rules) { rules.add(splitProjection); }

} // namespace raddle::raising
