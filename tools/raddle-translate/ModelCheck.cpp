// Finds the operations that stay unfused or unsharded, and words the report.

#include "tools/raddle-translate/ModelCheck.h"

#include "dialects/graph/ControlOps.h"
#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/Location.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace raddle {
using namespace graph;
using Finding = frontend::UnsupportedOperator;

namespace {
struct Section {
  const char *key, *heading;
  std::vector<Finding> findings;

  void add(Operation *op, StringRef reason, StringRef remedy = "") {
    auto custom = dyn_cast<CustomOp>(op);
    if (custom && custom.getIndex() > 0)
      return;
    StringRef name = custom ? custom.getName() : op->getName().stripDialect();
    auto found = llvm::find_if(findings, [&](const Finding &finding) {
      return finding.name == name && finding.reason == reason;
    });
    if (found != findings.end())
      ++found->count;
    else
      findings.push_back(
          {name.str(), op->getLoc(), reason.str(), remedy.str(), 1});
  }
};
} // namespace

/// Whether `value` reaches a product through views and pointwise operations.
static bool feedsProduct(Value value, int depth = 4) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<MatmulOp>(user) ||
           (depth > 0 &&
            (user->hasTrait<View>() || user->hasTrait<Pointwise>()) &&
            feedsProduct(user->getResult(0), depth - 1));
  });
}

static bool cannotBeSplit(FactoredOpInterface op) {
  bool hasWhole = false;
  for (const Factor &factor : op.getSignature().factors) {
    if (factor.extent.is(1))
      continue;
    if (factor.kind != FactorKind::Whole)
      return false;
    hasWhole = true;
  }
  return hasWhole && op->getNumOperands() > 0 && !op->hasTrait<View>();
}

static void examine(Operation *op, Section &unfused, Section &unsharded) {
  if (isa<IfOp, LoopOp, BindOp>(op)) {
    unfused.add(op, "the host reads its data to decide what runs next");
    unsharded.add(op, "every device computes all of it");
    return;
  }
  if (isa<CustomOp>(op))
    unfused.add(op, "its plug-in computes it");
  if (isa<SoftmaxOp>(op) && feedsProduct(op->getResult(0)))
    unfused.add(op,
                "it is not recognised as attention, so its result is stored",
                "if it is attention, use scaled_dot_product_attention");
  auto factored = dyn_cast<FactoredOpInterface>(op);
  if (auto custom = dyn_cast<CustomOp>(op);
      custom && custom.getPattern().empty())
    unsharded.add(op, "it has no signature", "give it one in its plug-in");
  else if (factored && cannotBeSplit(factored))
    unsharded.add(op, "each result depends on the whole of an operand");
}

static std::string asJson(ArrayRef<Section> sections) {
  llvm::json::Object report;
  auto text = [](const std::string &bytes) {
    return llvm::json::fixUTF8(bytes);
  };
  for (const Section &section : sections) {
    llvm::json::Array entries;
    for (const Finding &finding : section.findings)
      entries.push_back(
          llvm::json::Object{{"op", text(finding.name)},
                             {"count", finding.count},
                             {"source", text(describeLocation(finding.first))},
                             {"reason", text(finding.reason)},
                             {"remedy", text(finding.remedy)}});
    report[section.key] = std::move(entries);
  }
  return llvm::formatv("{0:2}\n", llvm::json::Value(std::move(report)));
}

static std::string asText(ArrayRef<Section> sections) {
  std::string text;
  if (sections.front().findings.empty())
    text = "Every operator is supported.\n";
  for (const Section &section : sections) {
    if (!section.findings.empty())
      text += std::string(section.heading) + ":\n";
    for (const Finding &finding : section.findings)
      text += "  " + finding.describe() + "\n";
  }
  return text;
}

std::string reportCheck(ArrayRef<Finding> unsupported, ModuleOp raised,
                        const CommandLine &line) {
  Section sections[] = {{"unsupported", "Unsupported", unsupported},
                        {"unfused", "Would run unfused", {}},
                        {"unsharded", "Would run unsharded", {}}};
  if (raised)
    raised.walk([&](Operation *op) { examine(op, sections[1], sections[2]); });
  return line.printsJson ? asJson(sections) : asText(sections);
}

} // namespace raddle
