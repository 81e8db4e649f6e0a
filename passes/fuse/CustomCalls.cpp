// Joins the results of each call of a plug-in.

#include "passes/fuse/CustomCalls.h"

#include "dialects/graph/Location.h"

namespace raddle {
using graph::CustomOp;

static plan::LaunchOp outline(CustomOp op, size_t number) {
  ImplicitLocOpBuilder b(op.getLoc(), op->getParentOp());
  auto kernel = plan::KernelOp::create(b, ("custom_" + Twine(number)).str(),
                                       /*tasks=*/nullptr,
                                       /*scratchBytes=*/nullptr,
                                       /*threads=*/nullptr);
  Block *body =
      b.createBlock(&kernel.getRegion(), {}, op.getOperandTypes(),
                    SmallVector<Location>(op.getNumOperands(), op.getLoc()));
  SmallVector<Value> results;
  for (int64_t index : llvm::seq(std::ssize(op.getOutputs()))) {
    auto copy = cast<CustomOp>(b.clone(*op));
    copy->setOperands(body->getArguments());
    copy.setIndex(index);
    copy.getResult().setType(op.getOutputType(index));
    results.push_back(copy);
  }
  plan::YieldOp::create(b, results);

  b.setInsertionPoint(op);
  return plan::LaunchOp::create(
      b, TypeRange(results), kernel.getSymName(), op.getInputs(),
      b.getStrArrayAttr({graph::describeLocation(op.getLoc())}));
}

void outlineCustomCalls(Block &block, size_t &kernelCount) {
  DenseMap<std::tuple<Attribute, Attribute, SmallVector<Value>>, plan::LaunchOp>
      launches;
  for (CustomOp op : llvm::make_early_inc_range(block.getOps<CustomOp>())) {
    plan::LaunchOp &launch = launches[{op.getNameAttr(), op.getArguments(),
                                       llvm::to_vector(op.getInputs())}];
    if (!launch)
      launch = outline(op, kernelCount++);
    op.replaceAllUsesWith(launch.getResult(op.getIndex()));
    op.erase();
  }
}

} // namespace raddle
