// Chooses the collectives that make each change of layout.

#include "dialects/dist/Layout.h"
#include "passes/partition/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_INSERTCOLLECTIVESPASS
#include "passes/partition/Passes.h.inc"

static Value replicate(OpBuilder &b, Location location, Value tensor,
                       StringAttr axis) {
  dist::Layout layout = dist::layoutOf(tensor.getType(), axis);
  Type whole = dist::withLayout(tensor.getType(), axis, {});
  if (layout.isSplit())
    return dist::AllGatherOp::create(b, location, whole, tensor, axis);
  if (layout.isPartial())
    return dist::AllReduceOp::create(b, location, whole, tensor, axis);
  return tensor;
}

static Value distribute(OpBuilder &b, Location location, Value whole,
                        StringAttr axis, Type type) {
  dist::Layout layout = dist::layoutOf(type, axis);
  if (layout.isSplit())
    return dist::KeepShardOp::create(b, location, type, whole, axis);
  if (layout.isPartial())
    return dist::MakePartialOp::create(b, location, type, whole, axis);
  return whole;
}

namespace {
struct InsertCollectives : impl::InsertCollectivesPassBase<InsertCollectives> {
  void runOnOperation() override {
    DenseMap<std::pair<Value, StringAttr>, Value> replicas;
    getOperation().walk([&](dist::ReshardOp reshard) {
      OpBuilder b(reshard);
      StringAttr axis = reshard.getAxisAttr();
      Value result = reshard.getInput();
      if (result.getType() != reshard.getType()) {
        Value &whole = replicas[{result, axis}];
        if (!whole)
          whole = replicate(b, reshard.getLoc(), result, axis);
        result =
            distribute(b, reshard.getLoc(), whole, axis, reshard.getType());
      }
      reshard.replaceAllUsesWith(result);
      reshard.erase();
    });
  }
};
} // namespace
} // namespace raddle
