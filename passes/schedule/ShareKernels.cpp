// Merges kernels that compute the same thing.

#include "passes/schedule/Passes.h"

#include <unordered_map>

namespace raddle {
#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "passes/schedule/Passes.h.inc"

static size_t hashBody(plan::KernelOp kernel) {
  llvm::hash_code hash = 0;
  DenseMap<Value, unsigned> numbers;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    numbers.try_emplace(argument, numbers.size());
    hash = llvm::hash_combine(hash, argument.getType());
  }
  for (Operation &op : *kernel.getBody()) {
    hash = llvm::hash_combine(
        hash, OperationEquivalence::computeHash(
                  &op, [&](Value value) { return numbers.lookup(value); },
                  OperationEquivalence::ignoreHashValue,
                  OperationEquivalence::IgnoreLocations));
    for (Value result : op.getResults())
      numbers.try_emplace(result, numbers.size());
  }
  return hash;
}

namespace {
struct ShareKernels : impl::ShareKernelsPassBase<ShareKernels> {
  void runOnOperation() override {
    std::unordered_map<size_t, SmallVector<plan::KernelOp, 1>> distinct;
    DenseMap<StringAttr, StringAttr> replacements;
    for (auto kernel :
         llvm::make_early_inc_range(getOperation().getOps<plan::KernelOp>())) {
      auto &candidates = distinct[hashBody(kernel)];
      auto *twin = llvm::find_if(candidates, [&](plan::KernelOp other) {
        return OperationEquivalence::isRegionEquivalentTo(
            &kernel.getRegion(), &other.getRegion(),
            OperationEquivalence::IgnoreLocations);
      });
      if (twin == candidates.end()) {
        candidates.push_back(kernel);
        continue;
      }
      replacements[kernel.getSymNameAttr()] = twin->getSymNameAttr();
      kernel.erase();
    }

    getOperation().walk([&](plan::LaunchOp launch) {
      if (auto name = replacements.lookup(launch.getKernelAttr().getAttr()))
        launch.setKernelAttr(FlatSymbolRefAttr::get(name));
    });
  }
};
} // namespace
} // namespace raddle
