// A library call's operands, with their sizes evaluated.

#ifndef RADDLE_OPS_CUDA_VIEW_H
#define RADDLE_OPS_CUDA_VIEW_H

#include "ops/cuda/Libraries.h"

#include <bit>
#include <vector>

namespace raddle::ops {

/// All that a library's choice may depend on, and so no address.
struct View {
  View(const format::Operand &operand, const LibraryCall &call,
       uint32_t maxAlignmentBytes);
  bool operator==(const View &) const = default;

  void *address(std::span<void *const> buffers) const {
    return static_cast<std::byte *>(buffers[buffer]) + offsetBytes;
  }

  /// The view whose dimension i is this one's dimension `order[i]`.
  View permuted(std::initializer_list<int> order) const;

  /// Whether the elements along `dim` are neighbours in memory.
  bool isContiguous(int dim) const {
    return shape[dim] == 1 || strides[dim] == 1;
  }

  uint32_t buffer;
  format::ElementType type;
  int64_t offsetBytes;
  uint32_t alignmentBytes;
  std::vector<int64_t> shape;
  /// In elements. A dimension of extent 1 has a stride of 0.
  std::vector<int64_t> strides;
};

/// The largest power of two that divides both.
inline uint32_t commonAlignment(uint64_t offsetBytes, uint32_t alignmentBytes) {
  return uint32_t{1} << std::countr_zero(offsetBytes | alignmentBytes);
}

/// A library's choice, or `Code::Unsupported` if it refuses the call.
using Choice = Result<std::shared_ptr<Libraries::Prepared>>;

inline Error refuse(const char *reason) {
  return Error(Code::Unsupported, reason);
}

} // namespace raddle::ops

#endif // RADDLE_OPS_CUDA_VIEW_H
