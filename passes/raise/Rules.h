// Rewrite rules, written as functions from an operation to its replacement.

#ifndef RADDLE_PASSES_RAISE_RULES_H
#define RADDLE_PASSES_RAISE_RULES_H

#include "dialects/graph/Builder.h"

#include "mlir/IR/PatternMatch.h"

namespace raddle::raising {
using namespace graph;

/// Builds a replacement just before the operation that a rule was given, with
/// that operation's location.
class RuleBuilder : public graph::Builder {
public:
  RuleBuilder(Operation *root, PatternRewriter &rewriter)
      : graph::Builder(root->getLoc(), root), root(root), rewriter(rewriter) {}

  /// For a rule to return when its pattern is there but it must not apply.
  Value decline(const char *reason);
  /// A copy of `op`, location included, on other operands.
  Value rebuild(Operation *op, ValueRange operands, ArrayRef<Size> shape);

private:
  Operation *root;
  PatternRewriter &rewriter;
};

/// A rule returns the value that replaces its operation's result, or null. It
/// may build before it knows: if it returns null, all that it built is erased.
class RuleSet {
public:
  explicit RuleSet(MLIRContext *context) : patterns(context) {}

  template <typename... Ops> void add(Value (*...rules)(Ops, RuleBuilder &)) {
    (addOne(rules), ...);
  }

  /// Applies the rules and merges equal operations until nothing changes.
  void applyTo(Operation *function) &&;

private:
  using Rule = std::function<Value(Operation *, RuleBuilder &)>;

  template <typename Op> void addOne(Value (*rule)(Op, RuleBuilder &)) {
    addFor(Op::getOperationName(), [rule](Operation *op, RuleBuilder &b) {
      return rule(cast<Op>(op), b);
    });
  }
  /// This rule is offered every graph operation that has a result.
  void addOne(Value (*rule)(Operation *, RuleBuilder &)) { addFor("", rule); }
  void addFor(StringRef opName, Rule rule);

  RewritePatternSet patterns;
};

/// The operation that made `tensor`, if it is this function.
UnaryOp definedBy(Value tensor, UnaryKind kind);
BinaryOp definedBy(Value tensor, BinaryKind kind);
/// Whether `tensor` is a weight, behind any views and casts.
bool isWeight(Value tensor);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_RULES_H
