// The families of rules that define the normal form.
//
// They terminate because each moves things one way. Along a chain of views,
// slices come first, then reshapes, then transposes, then broadcasts; and a
// view only ever moves past other operations towards the outputs, except that a
// slice moves towards the weights.

#ifndef RADDLE_PASSES_RAISE_SIMPLIFY_FAMILIES_H
#define RADDLE_PASSES_RAISE_SIMPLIFY_FAMILIES_H

#include "passes/raise/Rules.h"

namespace raddle::raising {

void addAlgebraRules(RuleSet &rules);
void addBroadcastRules(RuleSet &rules);
void addConstantRules(RuleSet &rules);
void addFlattenedRowRules(RuleSet &rules);
void addMatmulRules(RuleSet &rules);
void addPositionRules(RuleSet &rules);
void addViewRules(RuleSet &rules);
/// All of the above.
void addLayoutKeepingRules(RuleSet &rules);

void addProjectionRules(RuleSet &rules);
void addSinkingRules(RuleSet &rules);

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_SIMPLIFY_FAMILIES_H
