// A tensor in memory with any layout, and the views and copies of one.

#ifndef RADDLE_RUNTIME_FORMAT_STRIDEDTENSOR_H
#define RADDLE_RUNTIME_FORMAT_STRIDEDTENSOR_H

#include "runtime/format/Status.h"
#include "runtime/format/Tensor.h"

#include <memory>

namespace raddle::format {

class Mapping;

/// The operations mean what `Recipe`'s do, and trust their arguments.
struct StridedTensor {
  ElementType type = ELEMENT_TYPE_UNSPECIFIED;
  Shape shape;
  /// In elements.
  std::vector<int64_t> strides;
  /// The element whose indices are all 0. It may be unaligned.
  std::byte *data = nullptr;
  std::shared_ptr<const void> owner;
  /// The mapped file that holds the elements, if one does.
  const Mapping *file = nullptr;

  /// A tensor with no gaps, whose dimensions lie in memory in the given order.
  static Result<StridedTensor>
  allocate(ElementType type, const Shape &shape,
           std::span<const int64_t> dimsOutermostFirst);

  /// The size of a dense tensor of this type and shape.
  size_t sizeBytes() const { return denseSizeBytes(type, shape).value_or(0); }
  bool isEmpty() const { return sizeBytes() == 0; }
  std::vector<int64_t> dimsOutermostFirst() const;
  /// From the lowest element to the highest, of a tensor that is not empty.
  std::span<const std::byte> footprint() const;

  StridedTensor transpose(std::span<const int64_t> permutation) const;
  StridedTensor slice(int64_t dim, int64_t start, int64_t step,
                      int64_t extent) const;
  StridedTensor broadcast(const Shape &newShape) const;
  /// Copies only if no strides can describe the result.
  Result<StridedTensor> reshape(const Shape &newShape) const;
  Result<StridedTensor> cast(ElementType newType) &&;
  /// This tensor if it is row-major and aligned, or else a copy that is.
  Result<StridedTensor> makeDense() const;

  /// `target` has this type and shape, and shares no memory with this tensor.
  void copyTo(const StridedTensor &target) const;
};

/// Element `i` of the result is `values[permutation[i]]`.
std::vector<int64_t> permute(std::span<const int64_t> values,
                             std::span<const int64_t> permutation);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_STRIDEDTENSOR_H
