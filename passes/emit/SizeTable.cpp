// Turns polynomials into the manifest's binary expressions.

#include "passes/emit/SizeTable.h"

namespace raddle::emit {

uint32_t SizeTable::indexOf(Size size) {
  if (auto found = indices.find(size); found != indices.end())
    return found->second;
  uint32_t index = translate(size);
  indices[size] = index;
  return index;
}

uint32_t SizeTable::translate(Size size) {
  switch (size.getKind()) {
  case graph::SizeKind::Constant:
    return entry(format::Size::CONSTANT, size.getValue());
  case graph::SizeKind::Symbol:
    return entry(format::Size::SYMBOL, indexOfSymbol(size));
  case graph::SizeKind::FloorDiv:
    return combine(format::Size::FLOOR_DIV, size, std::nullopt);
  case graph::SizeKind::Min:
    return combine(format::Size::MIN, size, std::nullopt);
  case graph::SizeKind::Max:
    return combine(format::Size::MAX, size, std::nullopt);
  case graph::SizeKind::Product:
    return combine(format::Size::MUL, size, 1);
  case graph::SizeKind::Sum:
    return combine(format::Size::ADD, size, 0);
  }
  llvm_unreachable("unknown kind of size");
}

uint32_t SizeTable::combine(Kind kind, Size size,
                            std::optional<int64_t> neutral) {
  uint32_t result = indexOf(size.getOperands().front());
  for (Size operand : size.getOperands().drop_front())
    result = entry(kind, 0, result, indexOf(operand));
  if (!neutral || size.getValue() == *neutral)
    return result;
  // In the order in which people write them: 2 * s + 1.
  uint32_t constant = entry(format::Size::CONSTANT, size.getValue());
  return kind == format::Size::MUL ? entry(kind, 0, constant, result)
                                   : entry(kind, 0, result, constant);
}

uint32_t SizeTable::entry(Kind kind, int64_t value, uint32_t lhs,
                          uint32_t rhs) {
  auto [found, isNew] =
      entries.try_emplace({kind, value, lhs, rhs}, manifest.sizes_size());
  if (isNew) {
    format::Size &size = *manifest.add_sizes();
    size.set_kind(kind);
    size.set_value(value);
    size.set_lhs(lhs);
    size.set_rhs(rhs);
  }
  return found->second;
}

} // namespace raddle::emit
