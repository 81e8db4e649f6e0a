// The plan format's name for each of the graph's element types.

#ifndef RADDLE_PASSES_EMIT_ELEMENTTYPE_H
#define RADDLE_PASSES_EMIT_ELEMENTTYPE_H

#include "dialects/graph/Types.h"
#include "runtime/format/Plan.pb.h"

namespace raddle::emit {

inline format::ElementType storedType(Type type) {
  bool isFloat = isa<FloatType>(type);
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return format::BOOL;
  case 8:
    return type.isUnsignedInteger() ? format::U8 : format::I8;
  case 16:
    return type.isBF16() ? format::BF16 : isFloat ? format::F16 : format::I16;
  case 32:
    return isFloat ? format::F32 : format::I32;
  default:
    return isFloat ? format::F64 : format::I64;
  }
}

inline format::ElementType storedTypeOf(Value tensor) {
  return storedType(graph::elementTypeOf(tensor));
}

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_ELEMENTTYPE_H
