// A pass outside Raddle's tree: it turns a division by a constant into a
// multiplication, where that changes no result.

#include "dialects/graph/Builder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace raddle;

static LogicalResult multiplyByInverse(graph::BinaryOp op,
                                       PatternRewriter &rewriter) {
  std::optional<double> divisor = graph::splatValue(op.getRhs());
  auto type = dyn_cast<FloatType>(graph::elementTypeOf(op));
  if (op.getKind() != graph::BinaryKind::Div || !divisor || !type)
    return rewriter.notifyMatchFailure(
        op, "not a division of floats by a constant");
  APFloat exact(*divisor), inverse(0.0);
  bool losesDigits = false;
  exact.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                &losesDigits);
  if (!exact.getExactInverse(&inverse))
    return rewriter.notifyMatchFailure(op, "the inverse would be rounded");
  graph::Builder b(op.getLoc(), op);
  rewriter.replaceOp(op, b.mul(op.getLhs(), inverse.convertToDouble()));
  return success();
}

namespace {
struct DivideByConstant
    : PassWrapper<DivideByConstant, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DivideByConstant)

  StringRef getArgument() const override {
    return "example-divide-by-constant";
  }
  StringRef getDescription() const override {
    return "Multiply by the inverse of a power of two";
  }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(multiplyByInverse);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "ExamplePass", "1",
          [] { PassRegistration<DivideByConstant>(); }};
}
