// Collectives as direct exchanges between all the members of a group.

#include "runtime/comm/Communicator.h"

#include "runtime/comm/Reduction.h"
#include "runtime/format/Mapping.h"
#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

using format::Collective;

Status checkSizes(const CollectiveCall &call) {
  std::optional<int64_t> sizeBytes = format::denseSizeBytes(
      call.type, std::array{call.rows, call.columns, int64_t{call.group.size}});
  if (!sizeBytes)
    return Error(Code::OutOfMemory, "a collective of ", call.rows, " x ",
                 call.columns, " elements is too large");
  if (call.kind != Collective::ALL_REDUCE && *sizeBytes != 0 &&
      call.partColumns < (call.columns + call.group.size - 1) / call.group.size)
    return Error(Code::Corrupt, call.group.size, " parts of ", call.partColumns,
                 " columns do not cover the ", call.columns,
                 " columns of a collective; translate the model again");
  return {};
}

namespace {
/// How a matrix is cut by columns into one part for each member. In packed form
/// the parts are dense and follow each other, which one row already is.
class Parts {
public:
  Parts(format::ElementType type, int64_t rows, int64_t columns,
        int64_t partColumns, int members)
      : rows(rows), rowBytes(columns * widthBytes(type)),
        partRowBytes(std::min(partColumns, columns) * widthBytes(type)),
        members(members) {}

  bool isPacked() const { return rows == 1 || members == 1; }
  size_t wholeBytes() const { return rows * rowBytes; }
  size_t offsetBytes(int member) const { return rows * leftBytes(member); }
  size_t sizeBytes(int member) const {
    return offsetBytes(member + 1) - offsetBytes(member);
  }
  template <typename Byte> std::span<Byte> of(Byte *packed, int member) const {
    return {packed + offsetBytes(member), sizeBytes(member)};
  }

  /// Calls `copy(offset in the matrix, offset in the packed form, size)`, in
  /// bytes, for each row of each part.
  template <typename Copy> void forEachPiece(Copy copy) const {
    for (int member = 0; member < members; ++member) {
      size_t pieceBytes = leftBytes(member + 1) - leftBytes(member);
      for (size_t row = 0; row < rows; ++row)
        copy(row * rowBytes + leftBytes(member),
             offsetBytes(member) + row * pieceBytes, pieceBytes);
    }
  }

private:
  size_t leftBytes(int member) const {
    return std::min(member * partRowBytes, rowBytes);
  }

  size_t rows;
  size_t rowBytes;
  size_t partRowBytes;
  int members;
};

/// Nothing makes progress in the background, so a collective runs when it is
/// waited for.
class DirectCommunicator final : public Communicator {
public:
  explicit DirectCommunicator(std::unique_ptr<Transport> transport)
      : transport(std::move(transport)) {}

  Status start(const CollectiveCall &call) override {
    RADDLE_TRY(checkSizes(call));
    pending.push_back(call);
    return {};
  }

  Status wait() override {
    CollectiveCall call = pending.front();
    pending.erase(pending.begin());
    if (call.rows == 0 || call.columns == 0)
      return {};
    if (call.kind == Collective::ALL_REDUCE)
      return allReduce(call);
    Parts parts(call.type, call.rows, call.columns, call.partColumns,
                call.group.size);
    return call.kind == Collective::ALL_GATHER ? allGather(call, parts)
                                               : reduceScatter(call, parts);
  }

  void abandon() override { pending.clear(); }

private:
  Status allReduce(const CollectiveCall &call) {
    // Sending everything to everyone takes one round instead of two, and
    // between two members it is no more traffic.
    constexpr size_t kLatencyBoundBytes = 16 << 10;
    int64_t count = call.rows * call.columns;
    int members = call.group.size;
    Parts parts(call.type, 1, count, (count + members - 1) / members, members);
    if (members <= 2 || parts.wholeBytes() <= kLatencyBoundBytes)
      return reduce(
          call, [&](int) { return std::span(call.input, parts.wholeBytes()); },
          call.output);

    RADDLE_TRY(reduce(
        call, [&](int member) { return parts.of(call.input, member); },
        parts.of(call.output, call.group.self).data()));
    return gather(call.group, parts, call.output);
  }

  Status reduceScatter(const CollectiveCall &call, const Parts &parts) {
    const std::byte *packed = call.input;
    if (!parts.isPacked()) {
      RADDLE_TRY(packing.growTo(parts.wholeBytes()));
      parts.forEachPiece(
          [&](size_t inMatrix, size_t inPacked, size_t sizeBytes) {
            std::copy_n(call.input + inMatrix, sizeBytes,
                        packing.data() + inPacked);
          });
      packed = packing.data();
    }
    return reduce(
        call, [&](int member) { return parts.of(packed, member); },
        call.output);
  }

  Status allGather(const CollectiveCall &call, const Parts &parts) {
    std::byte *packed = call.output;
    if (!parts.isPacked()) {
      RADDLE_TRY(packing.growTo(parts.wholeBytes()));
      packed = packing.data();
    }
    std::span<std::byte> own = parts.of(packed, call.group.self);
    std::copy_n(call.input, own.size(), own.data());
    RADDLE_TRY(gather(call.group, parts, packed));
    if (!parts.isPacked())
      parts.forEachPiece(
          [&](size_t inMatrix, size_t inPacked, size_t sizeBytes) {
            std::copy_n(packed + inPacked, sizeBytes, call.output + inMatrix);
          });
    return {};
  }

  /// Sends `termFor(member)` to each member, and reduces the terms for this
  /// one.
  template <typename TermFor>
  Status reduce(const CollectiveCall &call, TermFor termFor,
                std::byte *result) {
    const Group &group = call.group;
    std::span<const std::byte> own = termFor(group.self);
    RADDLE_TRY(arrivals.growTo((group.size - 1) * own.size()));
    auto arrivalFrom = [&](int member) {
      return arrivals.bytes().subspan(
          (member - (member > group.self)) * own.size(), own.size());
    };
    RADDLE_TRY(exchange(group, termFor, arrivalFrom));

    terms.clear();
    for (int member = 0; member < group.size; ++member)
      terms.push_back(member == group.self ? own.data()
                                           : arrivalFrom(member).data());
    reduceInOrder(call.reduction, call.type, terms, {result, own.size()});
    return {};
  }

  /// Completes `packed`, which holds this member's part.
  Status gather(const Group &group, const Parts &parts, std::byte *packed) {
    return exchange(
        group, [&](int) { return parts.of(packed, group.self); },
        [&](int member) { return parts.of(packed, member); });
  }

  template <typename Outgoing, typename Incoming>
  Status exchange(const Group &group, Outgoing outgoing, Incoming incoming) {
    if (group.size == 1)
      return {};
    // Each member starts with its neighbour, so that none is everyone's first.
    for (int distance = 1; distance < group.size; ++distance) {
      int from = (group.self + group.size - distance) % group.size;
      int to = (group.self + distance) % group.size;
      transport->receive(group.rankOf(from), incoming(from));
      transport->send(group.rankOf(to), outgoing(to));
    }
    return transport->finish();
  }

  std::vector<CollectiveCall> pending;
  std::vector<const std::byte *> terms;
  format::Mapping packing;
  format::Mapping arrivals;
  std::unique_ptr<Transport> transport;
};
} // namespace

std::unique_ptr<Communicator>
createCommunicator(std::unique_ptr<Transport> transport) {
  return std::make_unique<DirectCommunicator>(std::move(transport));
}

} // namespace raddle::runtime
