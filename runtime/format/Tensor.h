// Shapes, and views of dense tensors.

#ifndef RADDLE_RUNTIME_FORMAT_TENSOR_H
#define RADDLE_RUNTIME_FORMAT_TENSOR_H

#include "runtime/format/ElementType.h"

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace raddle::format {

using Shape = std::vector<int64_t>;

/// A dense row-major tensor whose name, shape and elements live elsewhere.
struct TensorView {
  std::string_view name;
  ElementType type = ELEMENT_TYPE_UNSPECIFIED;
  std::span<const int64_t> shape;
  std::span<const std::byte> bytes;
};

/// Nothing if an extent is negative or the product overflows.
std::optional<int64_t> denseSizeBytes(ElementType type,
                                      std::span<const int64_t> shape);

/// Row-major strides, in elements.
std::vector<int64_t> denseStrides(std::span<const int64_t> shape);

/// Such as "[2, 7]".
std::string printShape(std::span<const int64_t> shape);

/// Such as "417.6 MiB".
std::string printBytes(uint64_t bytes);

/// `value` rounded up to a multiple of `step`.
constexpr uint64_t alignUp(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_TENSOR_H
