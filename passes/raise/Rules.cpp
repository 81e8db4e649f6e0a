// Runs rewrite rules on MLIR's greedy driver.

#include "passes/raise/Rules.h"

#include "passes/Rebuild.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace raddle::raising {

Value RuleBuilder::decline(const char *reason) {
  (void)rewriter.notifyMatchFailure(root, reason);
  return {};
}

Value RuleBuilder::rebuild(Operation *op, ValueRange operands,
                           ArrayRef<Size> shape) {
  return raddle::rebuild(*this, op, operands, shape);
}

static bool isUnshardedGraphOp(Operation *op) {
  auto isReplicated = [](Value tensor) {
    return typeOf(tensor).isReplicated();
  };
  return isa_and_present<GraphDialect>(op->getDialect()) &&
         op->getNumResults() == 1 && isReplicated(op->getResult(0)) &&
         llvm::all_of(op->getOperands(), isReplicated);
}

namespace {
class RulePattern : public RewritePattern {
public:
  using Rule = std::function<Value(Operation *, RuleBuilder &)>;

  RulePattern(StringRef opName, Rule rule, MLIRContext *context)
      : RewritePattern(opName, /*benefit=*/1, context), rule(std::move(rule)) {}
  RulePattern(Rule rule, MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        rule(std::move(rule)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isUnshardedGraphOp(op))
      return failure();
    // The builder has no listener, so the driver never sees a failed attempt.
    Operation *previous = op->getPrevNode();
    Value replacement = attempt(op, rewriter);
    if (!replacement) {
      while (op->getPrevNode() != previous)
        op->getPrevNode()->erase();
      return failure();
    }
    // The driver's worklist is a stack, so this has it visit operands first.
    rewriter.replaceAllOpUsesWith(op, replacement);
    for (Operation *built = op->getPrevNode(); built != previous;
         built = built->getPrevNode())
      rewriter.getListener()->notifyOperationInserted(built, {});
    rewriter.eraseOp(op);
    return success();
  }

private:
  Value attempt(Operation *op, PatternRewriter &rewriter) const {
    RuleBuilder b(op, rewriter);
    try {
      return rule(op, b);
    } catch (const BuildError &error) {
      // A size overflowed, or two sizes are not provably equal.
      return b.decline(error.what());
    }
  }

  Rule rule;
};
} // namespace

void RuleSet::addFor(StringRef opName, Rule rule) {
  MLIRContext *context = patterns.getContext();
  if (opName.empty())
    patterns.add<RulePattern>(std::move(rule), context);
  else
    patterns.add<RulePattern>(opName, std::move(rule), context);
}

void RuleSet::applyTo(Operation *function) && {
  // Far above what any graph needs. Every step leaves a correct graph, so rules
  // that undid each other would cost speed, and not hang the compiler.
  constexpr int kMaxRounds = 32;
  constexpr int64_t kMaxRewritesPerOp = 256;

  int64_t opCount = 0;
  function->walk([&](Operation *) { ++opCount; });
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal()
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setMaxIterations(1)
      .setMaxNumRewrites(kMaxRewritesPerOp * opCount)
      .enableFolding(false)
      .enableConstantCSE(false);
  FrozenRewritePatternSet frozen(std::move(patterns));
  IRRewriter rewriter(function->getContext());

  for (int round = 0; round < kMaxRounds; ++round) {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    // One iteration succeeds just when it finds nothing to do.
    if (succeeded(applyPatternsGreedily(function, frozen, config)))
      return;
  }
  emitWarning(function->getLoc(),
              "the graph did not reach its normal form, so it may run slowly");
}

UnaryOp definedBy(Value tensor, UnaryKind kind) {
  auto op = tensor.getDefiningOp<UnaryOp>();
  return op && op.getKind() == kind ? op : nullptr;
}

BinaryOp definedBy(Value tensor, BinaryKind kind) {
  auto op = tensor.getDefiningOp<BinaryOp>();
  return op && op.getKind() == kind ? op : nullptr;
}

bool isWeight(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && (op->hasTrait<View>() || isa<CastOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<WeightOp>(op);
}

} // namespace raddle::raising
