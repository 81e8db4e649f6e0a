// Tells masks and tables of positions from parameters, by how they are used.

#include "frontend/onnx/State.h"
#include "frontend/onnx/Tensors.h"

#include "dialects/graph/TrainingOps.h"

namespace raddle::frontend {
using namespace graph;

/// Adding a number this low, or multiplying by one this large, masks a score.
constexpr double kMaskMagnitude = 1e4;
/// No spelling of a rotation or of a mask takes more operations.
constexpr int kMaxSteps = 12;

/// Whether `op` moves the elements of its first operand, or of all, unchanged.
static bool onlyMoves(Operation *op) {
  return op->hasTrait<View>() || isa<CastOp, ConcatOp, GatherOp>(op);
}

static bool isProduct(Operation *op) {
  auto binary = dyn_cast_if_present<BinaryOp>(op);
  return binary && binary.getKind() == BinaryKind::Mul;
}

static bool feedsSoftmax(Operation *op, int steps = kMaxSteps) {
  return isa<SoftmaxOp>(op) ||
         (steps > 0 && (op->hasTrait<Pointwise>() || op->hasTrait<View>()) &&
          llvm::any_of(op->getUsers(), [&](Operation *user) {
            return feedsSoftmax(user, steps - 1);
          }));
}

/// The value whose elements `value` rearranges, and may negate.
static Value originOf(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    auto unary = dyn_cast<UnaryOp>(op);
    if (!onlyMoves(op) && !(unary && unary.getKind() == UnaryKind::Neg))
      break;
    value = op->getOperand(0);
  }
  return value;
}

static int64_t countLongDims(Value value) {
  return llvm::count_if(shapeOf(value), [](Size n) { return !n.is(1); });
}

/// Whether `product`, which is `table * x`, is a term of a rotation: it meets a
/// product of another table with other elements of `x`.
static bool isTermOfRotation(Operation *product, Value x) {
  return llvm::all_of(product->getUsers(), [&](Operation *sum) {
    return isa<BinaryOp>(sum) &&
           llvm::any_of(sum->getOperands(), [&](Value term) {
             Operation *other = term.getDefiningOp();
             return other != product && isProduct(other) &&
                    llvm::any_of(other->getOperands(), [&](Value y) {
                      return y != x && originOf(y) == originOf(x);
                    });
           });
  });
}

/// Whether a bias on scores is a mask, or is proportional to positions in every
/// row, as ALiBi's is. A vector of zeros may be a classifier's bias.
static bool holdsFixedBias(WeightOp weight) {
  if (weight.getFile().empty())
    return false;
  SmallVector<double> values;
  for (const APFloat &element : readWeight(weight).getValues<APFloat>())
    values.push_back(element.convertToDouble());
  if (*llvm::min_element(values) <= -kMaskMagnitude)
    return true;
  constexpr double kRounding = 1e-2;
  size_t width = shapeOf(weight).back().getValue();
  auto isOnLine = [&](size_t i) {
    return i % width < 2 ||
           std::abs(values[i] - 2 * values[i - 1] + values[i - 2]) <=
               kRounding * (std::abs(values[i]) + std::abs(values[i - 2]));
  };
  return countLongDims(weight) > 1 && width > 2 &&
         llvm::all_of(llvm::seq(values.size()), isOnLine);
}

namespace {
/// Follows one weight for as long as it meets no other.
struct TableSearch {
  /// Whether every use of `value`, which comes from `weight`, is as a table.
  /// `isScaled` says that positions have multiplied it.
  bool hasOnlyTableUses(Value value, bool isScaled, int steps) {
    return steps > 0 && llvm::all_of(value.getUses(), [&](OpOperand &use) {
             return isTableUse(use, isScaled, steps);
           });
  }

  bool isTableUse(OpOperand &use, bool isScaled, int steps) {
    Operation *op = use.getOwner();
    Value result = op->getResult(0);
    if (!isa<FloatType>(elementTypeOf(result)) || isa<DetachOp>(op))
      return true;
    if (auto unary = dyn_cast<UnaryOp>(op);
        unary &&
        llvm::is_contained({UnaryKind::Sin, UnaryKind::Cos}, unary.getKind()))
      return isFound = true;
    if (isa<RotaryOp>(op) && use.getOperandNumber() > 0)
      return isFound = true;
    if (isa<AttentionOp>(op) && use.getOperandNumber() == 3)
      return isFound = isScaled || holdsFixedBias(weight);

    Value other;
    for (Value operand : op->getOperands())
      if (operand != use.get() && !onlyMoves(op))
        other = operand;
    if (other && state.hasGradient(other)) {
      if (isProduct(op) && countLongDims(weight) > 1 &&
          isTermOfRotation(op, other))
        return isFound = true;
      // A mask of zeros and ones multiplies the scores, and is also scaled.
      if (isProduct(op))
        return feedsSoftmax(op);
      return isFound = op->hasTrait<Pointwise>() && feedsSoftmax(op) &&
                       (isScaled || holdsFixedBias(weight));
    }

    bool isOuterProduct =
        isa<MatmulOp>(op) && shapeOf(op->getOperand(0)).back().is(1);
    if (!onlyMoves(op) && !op->hasTrait<Pointwise>() && !isOuterProduct)
      return false;
    if (isProduct(op) || isOuterProduct) {
      std::optional<double> factor = other ? splatValue(other) : 1;
      if (factor && std::abs(*factor) >= kMaskMagnitude)
        return isFound = true;
      isScaled |= !factor && holdsCounts(other) && !isLookedUp;
    }
    isLookedUp |= isa<GatherOp>(op);
    return !result.use_empty() && hasOnlyTableUses(result, isScaled, steps - 1);
  }

  static bool holdsCounts(Value value) {
    return !isa<FloatType>(elementTypeOf(originOf(value)));
  }

  ModelState &state;
  WeightOp weight;
  bool isFound = false, isLookedUp = false;
};
} // namespace

void markTables(ModelState &state) {
  for (ModelState::Entry &entry : state.entries()) {
    if (entry.role != ModelState::Role::Trains)
      continue;
    TableSearch search{state, entry.value.getDefiningOp<WeightOp>()};
    if (search.hasOnlyTableUses(entry.value, false, kMaxSteps) &&
        search.isFound)
      entry.role = ModelState::Role::Table;
  }
}

} // namespace raddle::frontend
