// The names and widths of element types, and the C++ types that hold them.

#ifndef RADDLE_RUNTIME_FORMAT_ELEMENTTYPE_H
#define RADDLE_RUNTIME_FORMAT_ELEMENTTYPE_H

#include "runtime/format/Half.h"
#include "runtime/format/Plan.pb.h"

#include <cstdint>
#include <optional>
#include <string_view>

namespace raddle::format {

/// Whether `type` is one of the types that a tensor can have.
bool isKnown(ElementType type);

inline bool isFloat(ElementType type) {
  return type == F16 || type == BF16 || type == F32 || type == F64;
}

/// Such as "f32", "i64" or "bool".
std::string_view nameOf(ElementType type);

/// 0 for a type that is not known.
int64_t widthBytes(ElementType type);

/// Such as "F32", "I64" or "BOOL".
std::string_view safetensorsNameOf(ElementType type);
std::optional<ElementType> parseSafetensorsName(std::string_view name);

/// Calls `visitor` with a zero of the C++ type of `type`, which must be known.
template <typename Visitor>
void visitElementType(ElementType type, Visitor &&visitor) {
  switch (type) {
  case BOOL:
    return visitor(bool{});
  case U8:
    return visitor(uint8_t{});
  case I8:
    return visitor(int8_t{});
  case I16:
    return visitor(int16_t{});
  case I32:
    return visitor(int32_t{});
  case I64:
    return visitor(int64_t{});
  case F16:
    return visitor(Float16{});
  case BF16:
    return visitor(BFloat16{});
  case F32:
    return visitor(float{});
  case F64:
    return visitor(double{});
  default:
    return;
  }
}

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_ELEMENTTYPE_H
