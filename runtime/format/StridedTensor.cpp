// Views that change only strides, and casts.

#include "runtime/format/StridedTensor.h"

#include "runtime/format/Mapping.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace raddle::format {

static std::vector<int64_t> dimsInOrder(size_t rank) {
  std::vector<int64_t> dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

std::vector<int64_t> permute(std::span<const int64_t> values,
                             std::span<const int64_t> permutation) {
  std::vector<int64_t> permuted;
  permuted.reserve(permutation.size());
  for (int64_t index : permutation)
    permuted.push_back(values[index]);
  return permuted;
}

Result<StridedTensor>
StridedTensor::allocate(ElementType type, const Shape &shape,
                        std::span<const int64_t> dimsOutermostFirst) {
  StridedTensor tensor = {type, shape, std::vector<int64_t>(shape.size())};
  std::vector<int64_t> strides =
      denseStrides(permute(shape, dimsOutermostFirst));
  for (size_t position = 0; position < shape.size(); ++position)
    tensor.strides[dimsOutermostFirst[position]] = strides[position];

  // The heap would keep large blocks after they are freed, and a mapping for
  // each small one would reach the system's limit on mappings.
  constexpr size_t kMappedBytes = 1 << 18;
  if (tensor.sizeBytes() < kMappedBytes) {
    auto block = std::make_shared<std::vector<std::byte>>(tensor.sizeBytes());
    tensor.data = block->data();
    tensor.owner = std::move(block);
    return tensor;
  }
  RADDLE_ASSIGN(Mapping mapping, Mapping::allocate(tensor.sizeBytes()));
  tensor.data = mapping.data();
  tensor.owner = std::make_shared<Mapping>(std::move(mapping));
  return tensor;
}

std::vector<int64_t> StridedTensor::dimsOutermostFirst() const {
  std::vector<int64_t> dims = dimsInOrder(shape.size());
  std::ranges::stable_sort(dims, std::greater(),
                           [&](int64_t dim) { return strides[dim]; });
  return dims;
}

std::span<const std::byte> StridedTensor::footprint() const {
  const std::byte *first = data;
  const std::byte *last = data;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    (strides[dim] < 0 ? first : last) +=
        (shape[dim] - 1) * strides[dim] * widthBytes(type);
  return {first, last + widthBytes(type)};
}

StridedTensor
StridedTensor::transpose(std::span<const int64_t> permutation) const {
  return {type,
          permute(shape, permutation),
          permute(strides, permutation),
          data,
          owner,
          file};
}

StridedTensor StridedTensor::slice(int64_t dim, int64_t start, int64_t step,
                                   int64_t extent) const {
  StridedTensor part = *this;
  part.shape[dim] = extent;
  if (part.isEmpty())
    return part;
  part.data += start * strides[dim] * widthBytes(type);
  if (extent > 1)
    part.strides[dim] *= step;
  return part;
}

StridedTensor StridedTensor::broadcast(const Shape &newShape) const {
  StridedTensor wide = {type, newShape, std::vector<int64_t>(newShape.size()),
                        data, owner,    file};
  size_t added = newShape.size() - shape.size();
  for (size_t dim = 0; dim < shape.size(); ++dim)
    wide.strides[added + dim] = shape[dim] == 1 ? 0 : strides[dim];
  return wide;
}

/// Strides that show `tensor`, which is not empty, as `newShape`, if any do.
static std::optional<std::vector<int64_t>>
reshapeStrides(const StridedTensor &tensor, const Shape &newShape) {
  std::vector<int64_t> strides(newShape.size());
  // From the innermost dimension out, new extents are cut from a run of
  // `available` elements that lie `stride` apart.
  int64_t available = 1;
  int64_t stride = 1;
  size_t oldDim = tensor.shape.size();
  for (size_t newDim = newShape.size(); newDim-- > 0;) {
    while (available % newShape[newDim] != 0) {
      if (tensor.shape[--oldDim] == 1)
        continue;
      if (available == 1)
        stride = tensor.strides[oldDim];
      else if (tensor.strides[oldDim] != stride * available)
        return std::nullopt;
      available *= tensor.shape[oldDim];
    }
    strides[newDim] = stride;
    stride *= newShape[newDim];
    available /= newShape[newDim];
  }
  return strides;
}

Result<StridedTensor> StridedTensor::reshape(const Shape &newShape) const {
  if (!isEmpty())
    if (auto newStrides = reshapeStrides(*this, newShape))
      return StridedTensor{type, newShape, *std::move(newStrides),
                           data, owner,    file};
  RADDLE_ASSIGN(StridedTensor dense, makeDense());
  return StridedTensor{type, newShape, denseStrides(newShape), dense.data,
                       dense.owner};
}

Result<StridedTensor> StridedTensor::makeDense() const {
  std::vector<int64_t> rowMajor = denseStrides(shape);
  bool isDense = reinterpret_cast<uintptr_t>(data) % widthBytes(type) == 0;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    isDense = isDense && (shape[dim] == 1 || strides[dim] == rowMajor[dim]);
  if (isDense)
    return *this;
  RADDLE_ASSIGN(StridedTensor dense,
                allocate(type, shape, dimsInOrder(shape.size())));
  copyTo(dense);
  return dense;
}

template <typename To, typename From> static To convert(From value) {
  if constexpr (Half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> &&
                       std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max()))
      return Limits::max();
    if (value <= static_cast<From>(Limits::min()))
      return Limits::min();
    return std::isnan(value) ? To{} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

Result<StridedTensor> StridedTensor::cast(ElementType newType) && {
  // Keeping the layout leaves any transposition to the one final copy.
  std::vector<int64_t> order = dimsOutermostFirst();
  RADDLE_ASSIGN(StridedTensor source, transpose(order).makeDense());
  owner.reset();
  RADDLE_ASSIGN(StridedTensor result, allocate(newType, shape, order));
  size_t count = source.sizeBytes() / widthBytes(type);
  // A file may hold any byte in a bool, which C++ may not read as one.
  visitElementType(type == BOOL ? U8 : type, [&]<typename From>(From) {
    visitElementType(newType, [&]<typename To>(To) {
      const auto *from = reinterpret_cast<const From *>(source.data);
      std::transform(from, from + count, reinterpret_cast<To *>(result.data),
                     [](From value) { return convert<To>(value); });
    });
  });
  return result;
}

} // namespace raddle::format
