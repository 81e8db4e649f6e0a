// Widens and narrows integers, and never wraps one.

#include "runtime/data/Integers.h"

#include <bit>
#include <cstring>

namespace raddle::runtime {

using namespace format;

static_assert(std::endian::native == std::endian::little);

std::optional<IntegerType> IntegerType::of(ElementType type) {
  if (isFloat(type))
    return std::nullopt;
  return IntegerType{static_cast<int>(format::widthBytes(type)),
                     type != BOOL && type != U8};
}

std::string IntegerType::name() const {
  return joinText(isSigned ? "i" : "u", 8 * widthBytes);
}

template <typename Source>
static Status convertFrom(const std::byte *source, std::span<std::byte> target,
                          ElementType targetType) {
  IntegerType type = *IntegerType::of(targetType);
  int valueBits = targetType == BOOL ? 1 : 8 * type.widthBytes - type.isSigned;
  int64_t highest = INT64_MAX >> (63 - valueBits);
  int64_t lowest = type.isSigned ? -highest - 1 : 0;
  for (size_t offset = 0; offset < target.size(); offset += type.widthBytes) {
    Source value;
    std::memcpy(&value, source, sizeof(value));
    source += sizeof(value);
    if (std::cmp_less(value, lowest) || std::cmp_greater(value, highest))
      return Error(Code::InvalidArgument, "the value ", +value,
                   " does not fit the plan's ", nameOf(targetType));
    auto wide = static_cast<int64_t>(value);
    std::memcpy(&target[offset], &wide, type.widthBytes);
  }
  return {};
}

Status convertIntegers(const std::byte *source, IntegerType sourceType,
                       std::span<std::byte> target, ElementType targetType) {
  auto convert = [&]<typename Signed>(Signed) {
    return sourceType.isSigned ? convertFrom<Signed>(source, target, targetType)
                               : convertFrom<std::make_unsigned_t<Signed>>(
                                     source, target, targetType);
  };
  switch (sourceType.widthBytes) {
  case 1:
    return convert(int8_t{});
  case 2:
    return convert(int16_t{});
  case 4:
    return convert(int32_t{});
  default:
    return convert(int64_t{});
  }
}

} // namespace raddle::runtime
