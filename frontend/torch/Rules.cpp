// Finds the rule for an operator.

#include "frontend/torch/Rules.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend::pt2 {
using namespace graph;

using Index = llvm::StringMap<Rule>;

static Index indexRules(ArrayRef<ArrayRef<Rule>> families) {
  Index byName;
  for (ArrayRef<Rule> family : families)
    for (const Rule &rule : family)
      for (StringRef name : llvm::split(rule.names, ' '))
        byName.try_emplace(name, rule);
  return byName;
}

static std::optional<Rule> findOverload(const Index &rules, StringRef name,
                                        StringRef overload) {
  auto found = rules.find(
      (name + "." + (overload.empty() ? "default" : overload)).str());
  if (found == rules.end())
    found = rules.find(name);
  return found == rules.end() ? std::nullopt : std::optional(found->second);
}

static std::optional<Rule> findIn(const Index &rules, StringRef target) {
  if (!target.consume_front("aten.")) {
    size_t dot = target.find('.');
    if (dot == StringRef::npos)
      return std::nullopt;
    return findOverload(rules, target.take_front(target.find('.', dot + 1)),
                        "");
  }
  auto [name, overload] = target.split('.');
  if (std::optional<Rule> rule = findOverload(rules, name, overload))
    return rule;

  std::string plain = name.str();
  bool isCopy = name.ends_with("_copy");
  if (isCopy)
    plain = name.drop_back(strlen("_copy"));
  else if (name.starts_with("__i")) // As `__iand__` for `&=`.
    plain.erase(2, 1);
  else if (name.ends_with("_"))
    plain.pop_back();
  std::optional<Rule> rule = findOverload(rules, plain, overload);
  // The in-place form of a view, such as `squeeze_`, changes no element.
  if (rule && isCopy)
    rule->aliasing = Aliasing::None;
  else if (rule && (rule->aliasing == Aliasing::None ||
                    rule->aliasing == Aliasing::ViewIfSame))
    rule->aliasing = Aliasing::InPlace;
  return rule;
}

std::optional<Rule> findRule(StringRef target) {
  static const Index rules =
      indexRules({activationRules(),    arrangementRules(), backwardRules(),
                  creationRules(),      elementwiseRules(), indexingRules(),
                  linearAlgebraRules(), lossRules(),        movementRules(),
                  normalizationRules(), productRules(),     quantizationRules(),
                  randomRules(),        recurrentRules(),   reductionRules(),
                  selectionRules(),     sizeRules(),        sortingRules(),
                  specialRules(),       viewRules(),        windowRules()});
  return findIn(rules, target);
}

std::optional<Rule> findComplexRule(StringRef target) {
  static const Index rules = indexRules({complexRules()});
  return findIn(rules, target);
}

} // namespace raddle::frontend::pt2
