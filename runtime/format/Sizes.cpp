// Evaluates and prints sizes.

#include "runtime/format/Sizes.h"

#include <algorithm>
#include <limits>

namespace raddle::format {

static std::optional<int64_t> apply(Size::Kind kind, int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  switch (kind) {
  case Size::ADD:
    return __builtin_add_overflow(lhs, rhs, &result) ? std::nullopt
                                                     : std::optional(result);
  case Size::MUL:
    return __builtin_mul_overflow(lhs, rhs, &result) ? std::nullopt
                                                     : std::optional(result);
  case Size::FLOOR_DIV:
    if (rhs == 0)
      return 0;
    if (lhs == std::numeric_limits<int64_t>::min() && rhs == -1)
      return std::nullopt;
    return lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
  case Size::MIN:
    return std::min(lhs, rhs);
  default:
    return std::max(lhs, rhs);
  }
}

Status evaluateSizes(const Manifest &manifest, std::span<const int64_t> symbols,
                     std::span<int64_t> values) {
  for (int index = 0; index < manifest.sizes_size(); ++index) {
    const Size &size = manifest.sizes(index);
    if (size.kind() == Size::CONSTANT)
      values[index] = size.value();
    else if (size.kind() == Size::SYMBOL)
      values[index] = symbols[size.value()];
    else if (auto value =
                 apply(size.kind(), values[size.lhs()], values[size.rhs()]))
      values[index] = *value;
    else
      return Error(Code::InvalidArgument, "the size ",
                   printSize(manifest, index),
                   " overflows 64 bits; use smaller inputs");
  }
  return {};
}

std::optional<int64_t> constantOf(const Manifest &manifest, uint32_t size) {
  const Size &node = manifest.sizes(static_cast<int>(size));
  if (node.kind() != Size::CONSTANT)
    return std::nullopt;
  return node.value();
}

std::vector<Dependence> dependencesOf(const Manifest &manifest) {
  std::vector<Dependence> found;
  for (const Size &size : manifest.sizes()) {
    Dependence dependence;
    if (size.kind() == Size::SYMBOL) {
      const Symbol &symbol = manifest.symbols(static_cast<int>(size.value()));
      dependence = {symbol.has_from_input() || symbol.has_is_bound(),
                    symbol.has_is_microbatch(), symbol.has_is_bound()};
    } else if (size.kind() != Size::CONSTANT) {
      Dependence lhs = found[size.lhs()];
      Dependence rhs = found[size.rhs()];
      dependence = {lhs.onInputs || rhs.onInputs,
                    lhs.onMicrobatch || rhs.onMicrobatch,
                    lhs.onData || rhs.onData};
    }
    found.push_back(dependence);
  }
  return found;
}

bool hasLateOutputs(const Manifest &manifest) {
  std::vector<Dependence> dependences = dependencesOf(manifest);
  return std::ranges::any_of(manifest.outputs(), [&](const Port &port) {
    return std::ranges::any_of(
        port.shape(), [&](uint32_t size) { return dependences[size].onData; });
  });
}

std::vector<int64_t> symbolsOnRank(const Manifest &manifest, int rank) {
  std::vector<int64_t> values;
  for (const Symbol &symbol : manifest.symbols())
    values.push_back(symbol.has_mesh_axis()
                         ? coordinateOf(manifest, rank, symbol.mesh_axis())
                         : 0);
  return values;
}

int coordinateOf(const Manifest &manifest, int rank, uint32_t axis) {
  auto extentOf = [&](int index) {
    return static_cast<int>(manifest.mesh(index).extent());
  };
  for (int inner = manifest.mesh_size() - 1; std::cmp_greater(inner, axis);
       --inner)
    rank /= extentOf(inner);
  return rank % extentOf(static_cast<int>(axis));
}

namespace {
/// How tightly the surrounding operator binds.
enum class Binding { None, Sum, Product, Divisor };
} // namespace

static std::string print(const Manifest &manifest, uint32_t index,
                         Binding outer, int depth) {
  // Sizes share operands, so a full expansion can be exponentially long.
  constexpr int kMaxDepth = 12;
  const Size &size = manifest.sizes(static_cast<int>(index));
  if (size.kind() == Size::CONSTANT)
    return std::to_string(size.value());
  if (size.kind() == Size::SYMBOL)
    return manifest.symbols(static_cast<int>(size.value())).name();
  if (depth == kMaxDepth)
    return "...";

  auto lhs = [&](Binding binding) {
    return print(manifest, size.lhs(), binding, depth + 1);
  };
  auto rhs = [&](Binding binding) {
    return print(manifest, size.rhs(), binding, depth + 1);
  };
  auto wrap = [&](Binding limit, const std::string &text) {
    return outer > limit ? "(" + text + ")" : text;
  };
  switch (size.kind()) {
  case Size::ADD: {
    std::string term = rhs(Binding::Sum);
    return wrap(Binding::Sum, lhs(Binding::Sum) + (term.starts_with('-')
                                                       ? " - " + term.substr(1)
                                                       : " + " + term));
  }
  case Size::MUL:
    return wrap(Binding::Product,
                lhs(Binding::Product) + " * " + rhs(Binding::Product));
  case Size::FLOOR_DIV:
    return wrap(Binding::None,
                lhs(Binding::Product) + " // " + rhs(Binding::Divisor));
  default:
    return joinText(size.kind() == Size::MIN ? "min(" : "max(",
                    lhs(Binding::None), ", ", rhs(Binding::None), ")");
  }
}

std::string printSize(const Manifest &manifest, uint32_t size) {
  return print(manifest, size, Binding::None, 0);
}

std::vector<uint32_t> symbolsOf(const Manifest &manifest, uint32_t size) {
  std::vector<uint32_t> symbols;
  std::vector<bool> reached(size + 1);
  reached[size] = true;
  for (int index = static_cast<int>(size); index >= 0; --index) {
    const Size &node = manifest.sizes(index);
    if (!reached[index] || node.kind() == Size::CONSTANT)
      continue;
    if (node.kind() == Size::SYMBOL)
      symbols.push_back(node.value());
    else
      reached[node.lhs()] = reached[node.rhs()] = true;
  }
  std::ranges::sort(symbols);
  symbols.erase(std::ranges::unique(symbols).begin(), symbols.end());
  return symbols;
}

} // namespace raddle::format
