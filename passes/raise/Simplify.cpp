// Brings a graph to its normal form.

#include "passes/raise/Passes.h"
#include "passes/raise/simplify/Families.h"

namespace raddle {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/raise/Passes.h.inc"

void raising::addLayoutKeepingRules(RuleSet &rules) {
  addConstantRules(rules);
  addViewRules(rules);
  addAlgebraRules(rules);
  addPositionRules(rules);
  addBroadcastRules(rules);
  addMatmulRules(rules);
  addFlattenedRowRules(rules);
}

namespace {
struct Simplify : impl::SimplifyPassBase<Simplify> {
  using Base::Base;

  void runOnOperation() override {
    raising::RuleSet rules(&getContext());
    raising::addLayoutKeepingRules(rules);
    if (!keepLayouts) {
      raising::addProjectionRules(rules);
      raising::addSinkingRules(rules);
    }
    std::move(rules).applyTo(getOperation());
  }
};
} // namespace
} // namespace raddle
