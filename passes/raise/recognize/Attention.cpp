// Recognises attention: a matmul, a softmax with its guard, and another matmul.

#include "dialects/graph/Training.h"
#include "passes/raise/recognize/Families.h"
#include "passes/raise/recognize/Matchers.h"
#include "passes/raise/recognize/Scores.h"

#include "llvm/ADT/SmallPtrSet.h"

#include <limits>

namespace raddle::raising {

namespace {
using OpSet = llvm::SmallPtrSet<Operation *, 16>;

/// The lhs of the second matmul, traced back to its softmax.
struct Probabilities {
  SoftmaxOp softmax;
  bool zeroesMaskedRows = false;
  /// What dropout multiplies them by, or null.
  Value keep;
  /// The operations on the way, and those of the guard that read them.
  OpSet ops;
};
} // namespace

/// Looks through what keeps or negates the truth of 0 and 1, and keeps their
/// order. Each negation flips `isNegated`.
static Value skipLogic(Value truth, bool &isNegated) {
  while (Operation *op = truth.getDefiningOp()) {
    auto compare = dyn_cast<CompareOp>(op);
    if (definedBy(truth, UnaryKind::Not) && elementTypeOf(truth).isInteger(1))
      isNegated = !isNegated;
    else if (compare && splatValue(compare.getRhs()) == 0 &&
             llvm::is_contained({Predicate::Eq, Predicate::Ne, Predicate::Gt},
                                compare.getPredicate()))
      isNegated ^= compare.getPredicate() == Predicate::Eq;
    else if (!isa<CastOp, ReshapeOp>(op))
      break;
    truth = op->getOperand(0);
  }
  return truth;
}

/// The comparison with minus infinity, if `condition` (or its negation) says
/// that a whole row of `scores` is that.
static CompareOp matchMaskedRowTest(Value condition, bool isNegated,
                                    Value scores) {
  auto spread = condition.getDefiningOp<BroadcastOp>();
  if (!spread)
    return nullptr;
  auto reduce =
      skipLogic(spread.getInput(), isNegated).getDefiningOp<ReduceOp>();
  if (!reduce || shapeOf(reduce) != shapeOf(spread.getInput()) ||
      reduce.getDims() != ArrayRef(typeOf(scores).getRank() - 1) ||
      shapeOf(reduce.getInput()) != shapeOf(scores))
    return nullptr;
  // "All are masked" is the minimum of the tests, and "not any is unmasked" is
  // the negated maximum of their negations.
  if (reduce.getKind() != (isNegated ? ReduceKind::Max : ReduceKind::Min))
    return nullptr;
  auto test =
      skipLogic(reduce.getInput(), isNegated).getDefiningOp<CompareOp>();
  bool matches =
      test && test.getLhs() == scores &&
      splatValue(test.getRhs()) == -std::numeric_limits<double>::infinity() &&
      test.getPredicate() == (isNegated ? Predicate::Ne : Predicate::Eq);
  return matches ? test : nullptr;
}

/// Matches a select that gives zeros for the rows where a softmax gives NaN.
static bool matchGuard(SelectOp select, Probabilities &found) {
  bool isNegated = splatValue(select.getOnTrue()) != 0;
  Value kept = isNegated ? select.getOnTrue() : select.getOnFalse();
  found.softmax = kept.getDefiningOp<SoftmaxOp>();
  if (!found.softmax || (isNegated && splatValue(select.getOnFalse()) != 0))
    return false;
  auto test = select.getCondition().getDefiningOp<CompareOp>();
  if (!test || test.getLhs() != kept || test.getRhs() != kept ||
      test.getPredicate() != (isNegated ? Predicate::Eq : Predicate::Ne))
    test = matchMaskedRowTest(select.getCondition(), isNegated,
                              found.softmax.getInput());
  if (!test)
    return false;
  found.ops.insert({select, test});
  found.zeroesMaskedRows = true;
  return true;
}

/// Whether `factor` is a choice among constants, which has no gradient.
static bool isChoiceOfConstants(Value factor) {
  Operation *op = factor.getDefiningOp();
  if (auto select = dyn_cast_if_present<SelectOp>(op))
    return isChoiceOfConstants(select.getOnTrue()) &&
           isChoiceOfConstants(select.getOnFalse());
  if (op && (op->hasTrait<View>() || isa<CastOp>(op)))
    return isChoiceOfConstants(op->getOperand(0));
  return isa_and_present<SplatOp>(op);
}

/// The input of a dropout whose factor becomes `found.keep`, or null.
static Value skipDropout(Value tensor, Probabilities &found) {
  BinaryOp product = definedBy(tensor, BinaryKind::Mul);
  if (!product || found.keep || !isTraining(product))
    return {};
  for (auto [input, factor] : bothOrders(product))
    if (isChoiceOfConstants(factor)) {
      found.keep = factor;
      return input;
    }
  return {};
}

static std::optional<Probabilities> matchProbabilities(Value tensor) {
  Probabilities found;
  Type type = elementTypeOf(tensor);
  for (Value input; (input = skipRegrouping(tensor, type)) ||
                    (input = skipDropout(tensor, found));
       tensor = input)
    found.ops.insert(tensor.getDefiningOp());
  auto select = tensor.getDefiningOp<SelectOp>();
  if (select ? !matchGuard(select, found)
             : !(found.softmax = tensor.getDefiningOp<SoftmaxOp>()))
    return std::nullopt;
  found.ops.insert(found.softmax);
  return found;
}

/// Whether nothing but `root` and `ops` themselves needs the matrices that
/// `ops` make.
static bool isPrivate(const OpSet &ops, Operation *root) {
  return llvm::all_of(ops, [&](Operation *op) {
    return isa<CompareOp>(op) ||
           llvm::all_of(op->getUsers(), [&](Operation *user) {
             return user == root || ops.contains(user);
           });
  });
}

/// (batch, head, query, key), from wherever the scores have the most
/// dimensions.
static Shape findScoreShape(MatmulOp root, const Scores &scores) {
  ArrayRef<Size> finest = shapeOf(root.getLhs());
  for (Value tensor : scores.getChain())
    if (shapeOf(tensor).size() > finest.size() &&
        shapeOf(tensor).take_back(2) == finest.take_back(2))
      finest = shapeOf(tensor);
  ArrayRef<Size> batch = finest.drop_back(2);
  size_t split = std::min<size_t>(batch.size(), 1);
  MLIRContext *context = root.getContext();
  return {product(context, batch.take_front(split)),
          product(context, batch.drop_front(split)), finest.end()[-2],
          finest.back()};
}

/// A row that is wholly filled has equal weights, and they have no gradient. A
/// bias would pass one on, so the row's query becomes zeros.
static Value zeroFilledRows(Value query, Value bias, RuleBuilder &b) {
  Value highest = b.swapDims(b.reduce(ReduceKind::Max, bias, {3}), 1, 2);
  Value isFilled = b.compare(Predicate::Lt, highest, b.splatLike(highest, 0));
  return b.select(isFilled, b.splatLike(query, 0), query);
}

template <bool TakesCaps>
static Value formAttention(MatmulOp op, RuleBuilder &b) {
  Type resultType = elementTypeOf(op);
  std::optional<Probabilities> probabilities = matchProbabilities(op.getLhs());
  if (!probabilities)
    return {};
  std::optional<Scores> scores =
      Scores::match(probabilities->softmax.getInput(), resultType);
  if (!scores || (scores->getCap() && !TakesCaps))
    return b.decline("the scores are not a scaled product plus a bias");
  MatmulOp first = scores->getProduct();
  if (shapeOf(first).take_back(2) != shapeOf(op.getLhs()).take_back(2))
    return b.decline("the rows are dealt out to other batches on the way");
  if (isWeight(first.getRhs()) || isWeight(op.getRhs()))
    return b.decline("a matmul with a weight is faster on its own");
  for (Value tensor : scores->getChain())
    probabilities->ops.insert(tensor.getDefiningOp());
  if (!isPrivate(probabilities->ops, op))
    return b.decline("the score matrix is needed anyway");

  Shape scoreShape = findScoreShape(op, *scores);
  Type type = scores->getElementType();
  // From an operand of `matmul` to (batch, head, rows, columns), permuted.
  auto arrange = [&](Value operand, MatmulOp matmul,
                     ArrayRef<int64_t> permutation) {
    ArrayRef<Size> matrix = shapeOf(operand).take_back(2);
    Shape batched(shapeOf(matmul).drop_back(2));
    llvm::append_range(batched, matrix);
    Value heads =
        b.reshape(b.broadcast(b.cast(operand, type), batched),
                  {scoreShape[0], scoreShape[1], matrix[0], matrix[1]});
    return b.transpose(heads, permutation);
  };
  constexpr int64_t kPositionFirst[] = {0, 2, 1, 3};
  Value query = arrange(first.getLhs(), first, kPositionFirst);
  Value key = arrange(first.getRhs(), first, {0, 3, 1, 2});
  Value value = arrange(op.getRhs(), op, kPositionFirst);
  Value bias = scores->buildBias(scoreShape, b);
  if (isTraining(op) && scores->hasFiniteFill()) {
    if (!scores->hasOnlyFills())
      return b.decline("a filled score may count, and it has no gradient");
    query = zeroFilledRows(query, bias, b);
  }
  Value keep = probabilities->keep;
  if (keep)
    keep = b.cast(b.reshape(keep, scoreShape), type);
  Value attention = b.attention(query, key, value, bias, scores->getScale(),
                                probabilities->zeroesMaskedRows);
  if (keep)
    attention.getDefiningOp<AttentionOp>().getKeepMutable().assign(keep);
  if (std::optional<double> cap = scores->getCap())
    attention.getDefiningOp()->setAttr(kCapAttr, b.getF64FloatAttr(*cap));
  return b.reshape(b.transpose(b.cast(attention, resultType), kPositionFirst),
                   shapeOf(op));
}

/// A guard hides the NaNs of a wholly masked row from the result, but not from
/// the gradient. So such rows become zeros before the softmax as well.
static Value guardGradient(SelectOp op, RuleBuilder &b) {
  Probabilities found;
  if (!isTraining(op) || !matchGuard(op, found))
    return {};
  Value scores = found.softmax.getInput(), zero = b.splatLike(scores, 0);
  Value highest = b.reduce(ReduceKind::Max, scores, {-1});
  Value isMasked =
      b.compare(Predicate::Eq, highest,
                b.splatLike(highest, -std::numeric_limits<double>::infinity()));
  return b.select(isMasked, zero,
                  b.softmax(b.select(isMasked, zero, scores), -1));
}

void addAttentionRules(RuleSet &rules, bool takesCaps) {
  rules.add(takesCaps ? formAttention<true> : formAttention<false>);
}
void addSoftmaxGuardRules(RuleSet &rules) { rules.add(guardGradient); }

} // namespace raddle::raising
