// Measures a collective's buffers and parts.

#include "runtime/comm/CollectiveCall.h"

#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

using format::Collective;

size_t CollectiveCall::matrixBytes() const {
  return rows * columns * widthBytes(type);
}

Strip CollectiveCall::partOfWhole(int member) const {
  if (rows == 0)
    return {};
  auto leftBytes = [&](int64_t parts) -> size_t {
    return std::min(parts * std::min(partColumns, columns), columns) *
           widthBytes(type);
  };
  return {.offsetBytes = leftBytes(member),
          .rows = static_cast<size_t>(rows),
          .rowBytes = leftBytes(member + 1) - leftBytes(member),
          .pitchBytes = leftBytes(group.size)};
}

/// The size of a buffer that is only this member's part in `partKind`.
static size_t bufferBytes(const CollectiveCall &call,
                          Collective::Kind partKind) {
  if (call.kind == partKind)
    return call.partOfWhole(call.group.self).sizeBytes();
  return call.matrixBytes() *
         (call.kind == Collective::ALL_TO_ALL ? call.group.size : 1);
}

size_t CollectiveCall::inputBytes() const {
  return bufferBytes(*this, Collective::ALL_GATHER);
}

size_t CollectiveCall::outputBytes() const {
  return bufferBytes(*this, Collective::REDUCE_SCATTER);
}

Status checkSizes(const CollectiveCall &call) {
  std::optional<int64_t> sizeBytes = format::denseSizeBytes(
      call.type, std::array{call.rows, call.columns, int64_t{call.group.size}});
  if (!sizeBytes)
    return Error(Code::OutOfMemory, "a collective of ", call.rows, " x ",
                 call.columns, " elements is too large");
  if (call.hasParts() && *sizeBytes != 0 &&
      call.partColumns < (call.columns + call.group.size - 1) / call.group.size)
    return Error(Code::Corrupt, call.group.size, " parts of ", call.partColumns,
                 " columns do not cover the ", call.columns,
                 " columns of a collective; translate the model again");
  return {};
}

} // namespace raddle::runtime
