// The families of rules that recognise composites.

#ifndef RADDLE_PASSES_RAISE_RECOGNIZE_FAMILIES_H
#define RADDLE_PASSES_RAISE_RECOGNIZE_FAMILIES_H

#include "passes/raise/Rules.h"

namespace raddle::raising {

void addActivationRules(RuleSet &rules);
/// With `takesCaps`, an attention may get a `kCapAttr`.
void addAttentionRules(RuleSet &rules, bool takesCaps);
void addAttentionOperandRules(RuleSet &rules);
void addExpertRules(RuleSet &rules);
void addNormalizationRules(RuleSet &rules);
void addRotaryRules(RuleSet &rules);
/// For the softmaxes that did not become attention.
void addSoftmaxGuardRules(RuleSet &rules);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_RECOGNIZE_FAMILIES_H
