// Element types under PyTorch's names, and dispatch on them.

#ifndef RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_SCALARS_H
#define RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_SCALARS_H

#include "../plugin.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define RADDLE_HOST_DEVICE __host__ __device__
#else
#define RADDLE_HOST_DEVICE
#endif

/// Makes the run fail unless the condition holds. The rest is the message.
#define RADDLE_CHECK(condition, ...)                                           \
  ((condition) ? void()                                                        \
               : ::raddle::ext::detail::fail(__FILE__, __LINE__, #condition,   \
                                             ##__VA_ARGS__))
#define RADDLE_FAIL(...)                                                       \
  ::raddle::ext::detail::fail(__FILE__, __LINE__, "", __VA_ARGS__)
#define RADDLE_CHECK_EQ(a, b) RADDLE_CHECK((a) == (b))

// NOLINTBEGIN(readability-identifier-naming): these are PyTorch's names.
namespace raddle::ext {

namespace detail {
template <class... Parts>
[[noreturn]] void fail(const char *file, int line, const char *condition,
                       const Parts &...parts) {
  std::ostringstream text;
  if (sizeof...(parts) == 0)
    text << "expected " << condition;
  ((text << parts), ...);
  const char *slash = std::strrchr(file, '/');
  text << " (" << (slash ? slash + 1 : file) << ':' << line << ')';
  throw std::runtime_error(text.str());
}

struct HalfFormat {
  RADDLE_HOST_DEVICE static float widen(uint16_t bits) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 0 ? std::ldexp(float(fraction), -24)
                 : exponent < 31
                     ? std::ldexp(float(fraction + 1024), exponent - 25)
                 : fraction == 0 ? INFINITY
                                 : NAN;
    return bits >> 15 != 0 ? -size : size;
#endif
  }
  RADDLE_HOST_DEVICE static uint16_t round(float value) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half(value));
#else
    int sign = std::signbit(value) ? 0x8000 : 0;
    float size = std::fabs(value);
    if (!(size < 65520))
      return uint16_t(sign | (std::isnan(size) ? 0x7e00 : 0x7c00));
    int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
    // The leading 1 carries into the exponent.
    int digits = int(std::rint(std::ldexp(size, 10 - exponent)));
    return uint16_t(sign | (((exponent + 14) << 10) + digits));
#endif
  }
};

struct BFloat16Format {
  RADDLE_HOST_DEVICE static float widen(uint16_t bits) {
    uint32_t word = uint32_t(bits) << 16;
    float value = 0;
    memcpy(&value, &word, sizeof value);
    return value;
  }
  RADDLE_HOST_DEVICE static uint16_t round(float value) {
    uint32_t word = 0;
    memcpy(&word, &value, sizeof word);
    bool isNan = (word & 0x7fffffff) > 0x7f800000;
    return isNan ? 0x7fc0 : uint16_t((word + 0x7fff + (word >> 16 & 1)) >> 16);
  }
};

/// Its arithmetic is that of `float`, rounded when it is stored.
template <class Format> struct NarrowFloat {
  uint16_t x;

  NarrowFloat() = default;
  RADDLE_HOST_DEVICE NarrowFloat(float value) : x(Format::round(value)) {}
  RADDLE_HOST_DEVICE operator float() const { return Format::widen(x); }
  RADDLE_HOST_DEVICE NarrowFloat &operator+=(float y) {
    return *this = *this + y;
  }
  RADDLE_HOST_DEVICE NarrowFloat &operator-=(float y) {
    return *this = *this - y;
  }
  RADDLE_HOST_DEVICE NarrowFloat &operator*=(float y) {
    return *this = *this * y;
  }
  RADDLE_HOST_DEVICE NarrowFloat &operator/=(float y) {
    return *this = *this / y;
  }
};
} // namespace detail

using Half = detail::NarrowFloat<detail::HalfFormat>;
using BFloat16 = detail::NarrowFloat<detail::BFloat16Format>;

template <class T>
using opmath_type = std::conditional_t<std::is_class_v<T>, float, T>;

/// X(name, C++ type, raddle_type)
#define RADDLE_SCALAR_TYPES(X)                                                 \
  X(Bool, bool, RADDLE_BOOL)                                                   \
  X(Byte, uint8_t, RADDLE_U8)                                                  \
  X(Char, int8_t, RADDLE_I8)                                                   \
  X(Short, int16_t, RADDLE_I16)                                                \
  X(Int, int32_t, RADDLE_I32)                                                  \
  X(Long, int64_t, RADDLE_I64)                                                 \
  X(Half, Half, RADDLE_F16)                                                    \
  X(BFloat16, BFloat16, RADDLE_BF16)                                           \
  X(Float, float, RADDLE_F32) X(Double, double, RADDLE_F64)

enum class ScalarType : uint8_t {
#define RADDLE_ENUMERATOR(name, type, code) name = (code),
  RADDLE_SCALAR_TYPES(RADDLE_ENUMERATOR)
#undef RADDLE_ENUMERATOR
};

namespace detail {
template <ScalarType> struct Element;
template <class> struct TypeCode;
} // namespace detail

#define RADDLE_DECLARE(name, cpp, code)                                        \
  constexpr ScalarType k##name = ScalarType::name;                             \
  template <> struct detail::Element<k##name> {                                \
    using type = cpp;                                                          \
  };                                                                           \
  template <> struct detail::TypeCode<cpp> {                                   \
    static constexpr ScalarType value = k##name;                               \
  };
RADDLE_SCALAR_TYPES(RADDLE_DECLARE)
#undef RADDLE_DECLARE

constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort,
                     kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf,
                     kFloat32 = kFloat, kFloat64 = kDouble;

inline const char *toString(ScalarType type) {
#define RADDLE_NAME(name, cpp, code)                                           \
  if (type == k##name)                                                         \
    return #name;
  RADDLE_SCALAR_TYPES(RADDLE_NAME)
#undef RADDLE_NAME
  return "unknown";
}

inline std::ostream &operator<<(std::ostream &out, ScalarType type) {
  return out << toString(type);
}

namespace detail {
/// Calls `body` with the `Element` of `type`, which must be one of those
/// listed.
template <ScalarType First, ScalarType... Rest, class Body>
auto dispatch(ScalarType type, const char *name, Body &&body) {
  if (type == First)
    return body(Element<First>());
  if constexpr (sizeof...(Rest) > 0)
    return dispatch<Rest...>(type, name, body);
  else
    throw std::runtime_error(std::string(name) + " is not implemented for " +
                             toString(type));
}

template <class Body> auto dispatchAll(ScalarType type, Body &&body) {
  return dispatch<kBool, kByte, kChar, kShort, kInt, kLong, kHalf, kBFloat16,
                  kFloat, kDouble>(type, "it", body);
}
} // namespace detail

inline size_t elementSize(ScalarType type) {
  return detail::dispatchAll(type, [](auto element) {
    return sizeof(typename decltype(element)::type);
  });
}

} // namespace raddle::ext
// NOLINTEND(readability-identifier-naming)

// A switch, since nvcc allows no device lambda inside a generic lambda.
#define RADDLE_DISPATCH_SWITCH(dtype, name, ...)                               \
  [&] {                                                                        \
    const ::raddle::ext::ScalarType raddleType = (dtype);                      \
    switch (raddleType) {                                                      \
      __VA_ARGS__                                                              \
    default:                                                                   \
      RADDLE_FAIL((name), " is not implemented for ", raddleType);             \
    }                                                                          \
  }()
#define RADDLE_DISPATCH_CASE(code, ...)                                        \
  case code: {                                                                 \
    using scalar_t [[maybe_unused]] =                                          \
        ::raddle::ext::detail::Element<code>::type;                            \
    return __VA_ARGS__();                                                      \
  }
#define RADDLE_DISPATCH_CASE_FLOATING_TYPES(...)                               \
  RADDLE_DISPATCH_CASE(::raddle::ext::kFloat, __VA_ARGS__)                     \
  RADDLE_DISPATCH_CASE(::raddle::ext::kDouble, __VA_ARGS__)
#define RADDLE_DISPATCH_CASE_INTEGRAL_TYPES(...)                               \
  RADDLE_DISPATCH_CASE(::raddle::ext::kByte, __VA_ARGS__)                      \
  RADDLE_DISPATCH_CASE(::raddle::ext::kChar, __VA_ARGS__)                      \
  RADDLE_DISPATCH_CASE(::raddle::ext::kShort, __VA_ARGS__)                     \
  RADDLE_DISPATCH_CASE(::raddle::ext::kInt, __VA_ARGS__)                       \
  RADDLE_DISPATCH_CASE(::raddle::ext::kLong, __VA_ARGS__)
#define RADDLE_DISPATCH_CASE_ALL_TYPES(...)                                    \
  RADDLE_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__)                             \
  RADDLE_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

/// `family` is FLOATING, INTEGRAL or ALL, to which the others add one type or
/// two.
#define RADDLE_DISPATCH(family, dtype, name, ...)                              \
  RADDLE_DISPATCH_SWITCH(dtype, name,                                          \
                         RADDLE_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__))
#define RADDLE_DISPATCH_AND(family, first, dtype, name, ...)                   \
  RADDLE_DISPATCH_SWITCH(dtype, name,                                          \
                         RADDLE_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__)    \
                             RADDLE_DISPATCH_CASE(first, __VA_ARGS__))
#define RADDLE_DISPATCH_AND2(family, first, second, dtype, name, ...)          \
  RADDLE_DISPATCH_SWITCH(dtype, name,                                          \
                         RADDLE_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__)    \
                             RADDLE_DISPATCH_CASE(first, __VA_ARGS__)          \
                                 RADDLE_DISPATCH_CASE(second, __VA_ARGS__))

#endif // RADDLE_RUNTIME_INCLUDE_RADDLE_EXTENSION_SCALARS_H
