// Lists a model's tensors for the user, one line for all the layers.

#include "frontend/common/ModelState.h"

#include "dialects/graph/Size.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace raddle::frontend {
using namespace graph;
using Role = ModelState::Role;
using Tensors = SmallVector<const StateTensor *>;

/// Replaces the numbers of layers, as in "h.3.ln_1.bias", and those that an
/// exporter appends, as in "val_88", by stars.
static std::string foldNumbers(StringRef name) {
  SmallVector<std::string> parts;
  for (StringRef part : llvm::split(name, '.'))
    parts.push_back(llvm::all_of(part, llvm::isDigit) ? "*" : part.str());
  StringRef stem = name.rtrim("0123456789");
  if (parts.size() == 1 && stem != name && stem.ends_with("_"))
    return (stem + "*").str();
  return llvm::join(parts, ".");
}

static std::string count(const Tensors &tensors) {
  int64_t elements = 0;
  for (const StateTensor *tensor : tensors)
    elements += tensor->type.getNumElements().getValue();
  return llvm::formatv("{0} tensor{1}, {2:N} element{3}", tensors.size(),
                       tensors.size() == 1 ? "" : "s", elements,
                       elements == 1 ? "" : "s");
}

static std::string joinNames(const StateTensor &tensor, bool folds) {
  auto spell = [&](StringAttr name) {
    return folds ? foldNumbers(name) : name.str();
  };
  return llvm::join(llvm::map_to_vector(tensor.names, spell), " = ");
}

static std::string list(const Tensors &tensors) {
  llvm::MapVector<std::string, Tensors, std::map<std::string, unsigned>> groups;
  for (const StateTensor *tensor : tensors)
    groups[joinNames(*tensor, /*folds=*/true)].push_back(tensor);
  std::string text;
  for (const auto &[folded, group] : groups) {
    const StateTensor &first = *group.front();
    std::string shape = formatShape(first.type.getShape());
    bool areAlike = llvm::all_of(group, [&](const StateTensor *tensor) {
      return tensor->type == first.type;
    });
    text += "\n    ";
    if (group.size() == 1)
      text += joinNames(first, /*folds=*/false) + ": " + shape;
    else if (areAlike)
      text += llvm::formatv("{0}: {1} x {2}", folded, group.size(), shape);
    else
      text += folded + ": " + count(group);
  }
  return text;
}

std::string describeState(const std::deque<ModelState::Entry> &entries) {
  SmallVector<std::string> sections;
  auto addSection = [&](StringRef heading, auto belongs) {
    Tensors tensors;
    for (const ModelState::Entry &entry : entries)
      if (belongs(entry))
        tensors.push_back(&entry.tensor);
    if (!tensors.empty())
      sections.push_back(
          (heading + ": " + count(tensors) + list(tensors)).str());
  };
  constexpr std::pair<Role, StringLiteral> kHeadings[] = {
      {Role::Trains, "trained"},
      {Role::Frozen, "frozen"},
      {Role::Unreached, "not trained, as no gradient of the loss reaches them"},
      {Role::Table, "not trained, as they are used as tables"}};
  for (auto [role, heading] : kHeadings)
    addSection(heading, [&](const auto &entry) { return entry.role == role; });
  addSection("buffers that each step updates",
             [](const auto &entry) { return bool(entry.next); });
  return llvm::join(sections, "\n  ");
}

} // namespace raddle::frontend
