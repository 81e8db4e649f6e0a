// Reduces in blocks whose accumulators stay in the nearest cache.

#include "runtime/comm/Reduction.h"

#include "runtime/format/ElementType.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace raddle::runtime {

template <typename T> static T add(T lhs, T rhs) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(static_cast<uint64_t>(lhs) +
                          static_cast<uint64_t>(rhs));
  else
    return lhs + rhs;
}

template <typename T> static T maximum(T lhs, T rhs) {
  return lhs > rhs || std::isnan(lhs) ? lhs : rhs;
}

template <typename T, typename Combine>
static void reduceAs(std::span<const std::byte *const> terms,
                     std::span<std::byte> result, Combine combine) {
  using Wide = std::conditional_t<format::Half<T>, float, T>;
  std::array<Wide, 1024> block;
  size_t count = result.size() / sizeof(T);
  for (size_t first = 0; first < count; first += block.size()) {
    size_t length = std::min(block.size(), count - first);
    auto elementsOf = [&](const std::byte *term) {
      return reinterpret_cast<const T *>(term) + first;
    };
    std::transform(elementsOf(terms[0]), elementsOf(terms[0]) + length,
                   block.data(),
                   [](T value) { return static_cast<Wide>(value); });
    for (const std::byte *term : terms.subspan(1))
      std::transform(block.data(), block.data() + length, elementsOf(term),
                     block.data(), [&](Wide total, T value) {
                       return combine(total, static_cast<Wide>(value));
                     });
    std::transform(block.data(), block.data() + length,
                   reinterpret_cast<T *>(result.data()) + first,
                   [](Wide total) { return static_cast<T>(total); });
  }
}

void reduceInOrder(format::Collective::Reduction reduction,
                   format::ElementType type,
                   std::span<const std::byte *const> terms,
                   std::span<std::byte> result) {
  format::visitElementType(type, [&]<typename T>(T) {
    if (reduction == format::Collective::SUM)
      reduceAs<T>(terms, result,
                  [](auto lhs, auto rhs) { return add(lhs, rhs); });
    else
      reduceAs<T>(terms, result,
                  [](auto lhs, auto rhs) { return maximum(lhs, rhs); });
  });
}

} // namespace raddle::runtime
