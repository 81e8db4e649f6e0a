// Arithmetic on shapes.

#include "runtime/format/Tensor.h"

#include "runtime/format/Status.h"

#include <algorithm>
#include <iomanip>

namespace raddle::format {

std::optional<int64_t> denseSizeBytes(ElementType type,
                                      std::span<const int64_t> shape) {
  // The other extents of an empty tensor are checked too, so that its strides
  // cannot overflow.
  int64_t size = widthBytes(type);
  for (int64_t extent : shape)
    if (extent < 0 ||
        __builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size))
      return std::nullopt;
  return std::ranges::count(shape, 0) ? 0 : size;
}

std::vector<int64_t> denseStrides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = static_cast<int64_t>(stride);
    stride *= shape[dim];
  }
  return strides;
}

std::string printShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

std::string printBytes(uint64_t bytes) {
  auto value = static_cast<double>(bytes);
  const char *unit = "bytes";
  for (const char *larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (value < 1024)
      break;
    value /= 1024;
    unit = larger;
  }
  return joinText(std::fixed, std::setprecision(bytes < 1024 ? 0 : 1), value,
                  " ", unit);
}

} // namespace raddle::format
