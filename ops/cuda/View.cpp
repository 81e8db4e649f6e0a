// Evaluates a library call's operands.

#include "ops/cuda/View.h"

#include "runtime/format/ElementType.h"

namespace raddle::ops {

View::View(const format::Operand &operand, const LibraryCall &call,
           uint32_t maxAlignmentBytes)
    : buffer(operand.buffer()), type(operand.type()),
      offsetBytes(call.sizes[operand.offset()] * format::widthBytes(type)),
      alignmentBytes(
          commonAlignment(reinterpret_cast<uintptr_t>(address(call.buffers)),
                          maxAlignmentBytes)) {
  for (int dim = 0; dim < operand.shape_size(); ++dim) {
    shape.push_back(call.sizes[operand.shape(dim)]);
    strides.push_back(shape[dim] == 1 ? 0 : call.sizes[operand.strides(dim)]);
  }
}

View View::permuted(std::initializer_list<int> order) const {
  View result = *this;
  for (int dim = 0; int source : order) {
    result.shape[dim] = shape[source];
    result.strides[dim++] = strides[source];
  }
  return result;
}

} // namespace raddle::ops
