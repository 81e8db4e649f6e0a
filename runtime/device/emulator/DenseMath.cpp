// Moves tensors between device memory and dense f32, and multiplies them.

#include "runtime/device/emulator/DenseMath.h"

#include "runtime/device/emulator/Stream.h"
#include "runtime/format/ElementType.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace raddle::emulator {

static Status checkRange(std::string_view name, const void *data,
                         size_t sizeBytes) {
  if (isDeviceMemory(data, sizeBytes))
    return {};
  return Error(Code::Internal, name, " (", sizeBytes, " bytes at ", data,
               ") does not lie within one device allocation");
}

Status Strided::checkOnDevice(std::string_view name) const {
  int64_t last = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    last += (shape[dim] - 1) * strides[dim];
  return checkRange(name, data, (last + 1) * format::widthBytes(type));
}

Dense Strided::load() const {
  Dense values(countElements(shape));
  format::visitElementType(type, [&]<typename T>(T) {
    float *next = values.data();
    forEachOffset(shape, strides, [&](int64_t offset) {
      *next++ = static_cast<float>(static_cast<const T *>(data)[offset]);
    });
  });
  return values;
}

void Strided::store(const Dense &values) const {
  format::visitElementType(type, [&]<typename T>(T) {
    const float *next = values.data();
    forEachOffset(shape, strides, [&](int64_t offset) {
      static_cast<T *>(data)[offset] = static_cast<T>(*next++);
    });
  });
}

int64_t countElements(const Extents &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void multiply(const float *lhs, const float *rhs, float *result, int64_t m,
              int64_t k, int64_t n) {
  std::fill_n(result, m * n, 0.0F);
  // These rows of `rhs` stay in the cache while every row of `lhs` meets them.
  constexpr int64_t kBlock = 32;
  for (int64_t begin = 0; begin < k; begin += kBlock)
    for (int64_t row = 0; row < m; ++row)
      for (int64_t i = begin; i < std::min(begin + kBlock, k); ++i) {
        float factor = lhs[row * k + i];
        for (int64_t column = 0; column < n; ++column)
          result[row * n + column] += factor * rhs[i * n + column];
      }
}

Status useWorkspace(std::string_view library, void *workspace,
                    size_t sizeBytes) {
  if (sizeBytes == 0)
    return {};
  RADDLE_TRY(
      checkRange(joinText(library, "'s workspace"), workspace, sizeBytes));
  std::memset(workspace, 0xff, std::min<size_t>(sizeBytes, 4096));
  return {};
}

} // namespace raddle::emulator
