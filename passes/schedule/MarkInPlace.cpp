// Tells code generation which kernels may store over what they read.

#include "dialects/plan/Steps.h"
#include "passes/schedule/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_MARKINPLACEPASS
#include "passes/schedule/Passes.h.inc"

namespace {
struct MarkInPlace : impl::MarkInPlacePassBase<MarkInPlace> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    getOperation().walk([&](plan::RunOp run) {
      if (llvm::any_of(run.getWrites(), [&](Value buffer) {
            return llvm::is_contained(run.getReads(), buffer);
          }))
        symbols.lookup<plan::KernelOp>(run.getKernel()).setInPlace(true);
    });
  }
};
} // namespace
} // namespace raddle
