// The arithmetic that the libraries' stand-ins share: all of it in dense f32.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_DENSEMATH_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_DENSEMATH_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

#include <span>
#include <vector>

namespace raddle::emulator {

using Extents = std::vector<int64_t>;
/// A tensor's elements in row-major order.
using Dense = std::vector<float>;

/// A tensor in memory. Extents are positive, and strides are not negative.
struct Strided {
  bool operator==(const Strided &) const = default;

  format::ElementType type;
  Extents shape;
  Extents strides;
  void *data = nullptr;

  /// Fails, naming the tensor, unless it lies within one device allocation.
  Status checkOnDevice(std::string_view name) const;
  Dense load() const;
  void store(const Dense &values) const;
};

int64_t countElements(const Extents &shape);

/// Calls `visit` with each element's offset, in row-major order.
template <typename Visit>
void forEachOffset(std::span<const int64_t> shape,
                   std::span<const int64_t> strides, Visit &&visit,
                   int64_t offset = 0) {
  for (int64_t index = 0; index < shape[0]; ++index, offset += strides[0]) {
    if (shape.size() == 1)
      visit(offset);
    else
      forEachOffset(shape.subspan(1), strides.subspan(1), visit, offset);
  }
}

/// Sets the m x n `result` to the product of `lhs` and `rhs`, all row-major.
void multiply(const float *lhs, const float *rhs, float *result, int64_t m,
              int64_t k, int64_t n);

/// Checks a library's workspace, and overwrites its start as a kernel may.
Status useWorkspace(std::string_view library, void *workspace,
                    size_t sizeBytes);

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_DENSEMATH_H
