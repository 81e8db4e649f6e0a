// The table of element types.

#include "runtime/format/ElementType.h"

namespace raddle::format {
namespace {
struct Entry {
  ElementType type;
  std::string_view name;
  std::string_view safetensorsName;
  int64_t widthBytes;
};

constexpr Entry kUnknown = {ELEMENT_TYPE_UNSPECIFIED, "unknown", "", 0};
constexpr Entry kEntries[] = {
    {BOOL, "bool", "BOOL", 1}, {U8, "u8", "U8", 1},
    {I8, "i8", "I8", 1},       {I16, "i16", "I16", 2},
    {I32, "i32", "I32", 4},    {I64, "i64", "I64", 8},
    {F16, "f16", "F16", 2},    {BF16, "bf16", "BF16", 2},
    {F32, "f32", "F32", 4},    {F64, "f64", "F64", 8},
};
} // namespace

static const Entry &lookUp(ElementType type) {
  for (const Entry &entry : kEntries)
    if (entry.type == type)
      return entry;
  return kUnknown;
}

bool isKnown(ElementType type) { return &lookUp(type) != &kUnknown; }

std::string_view nameOf(ElementType type) { return lookUp(type).name; }

int64_t widthBytes(ElementType type) { return lookUp(type).widthBytes; }

std::string_view safetensorsNameOf(ElementType type) {
  return lookUp(type).safetensorsName;
}

std::optional<ElementType> parseSafetensorsName(std::string_view name) {
  for (const Entry &entry : kEntries)
    if (entry.safetensorsName == name)
      return entry.type;
  return std::nullopt;
}

} // namespace raddle::format
