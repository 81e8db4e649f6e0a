// Replaces spelled-out composites by their operations.

#include "dialects/graph/Training.h"
#include "passes/raise/Passes.h"
#include "passes/raise/recognize/Families.h"
#include "passes/raise/simplify/Families.h"

namespace raddle {
#define GEN_PASS_DEF_RECOGNIZEPASS
#include "passes/raise/Passes.h.inc"

namespace {
struct Recognize : impl::RecognizePassBase<Recognize> {
  using Base::Base;

  void runOnOperation() override {
    raising::RuleSet rules(&getContext());
    // One rule's result is another's pattern, once it is in normal form.
    raising::addLayoutKeepingRules(rules);
    raising::addActivationRules(rules);
    raising::addNormalizationRules(rules);
    raising::addRotaryRules(rules);
    raising::addAttentionRules(rules, caps);
    raising::addAttentionOperandRules(rules);
    raising::addExpertRules(rules);
    std::move(rules).applyTo(getOperation());
    if (!graph::isTraining(getOperation()))
      return;
    raising::RuleSet guards(&getContext());
    raising::addSoftmaxGuardRules(guards);
    std::move(guards).applyTo(getOperation());
  }
};
} // namespace
} // namespace raddle
