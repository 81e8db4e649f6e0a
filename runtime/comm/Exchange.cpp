// Takes each chunk through scatter, reduce, gather and unpack.

#include "runtime/comm/Exchange.h"

#include "runtime/comm/Reduction.h"
#include "runtime/format/Tensor.h"

#include <algorithm>
#include <cstring>

namespace raddle::runtime {

using format::Collective;

/// One chunk of every share. The staging for two lanes stays in a core's cache.
constexpr size_t kRoundBytes = 256 << 10;
/// Up to this, the second round of an all-reduce costs more than it saves.
constexpr size_t kLatencyBoundBytes = 16 << 10;
constexpr size_t kLineBytes = 64;

template <typename Visit> void Exchange::forEachPeer(Visit visit) const {
  // Each member starts with its neighbour, so that none is everyone's first.
  for (int distance = 1; distance < group.size; ++distance)
    visit((group.self + group.size - distance) % group.size,
          (group.self + distance) % group.size);
}

void Exchange::begin(std::span<const CollectiveCall> bucket) {
  calls.assign(bucket.begin(), bucket.end());
  group = calls.front().group;
  for (uint32_t number = 0; number < kLanes; ++number)
    lanes[number] = {number, number, &Exchange::startChunk};
  chunks = 0;
  if (calls.front().kind == Collective::ALL_TO_ALL)
    return exchangeMatrices(calls.front());

  size_t totalBytes = 0;
  for (const CollectiveCall &call : calls)
    totalBytes += call.matrixBytes();
  // Between two members, one round is no more traffic than two.
  isOwnedByAll =
      calls.front().kind == Collective::ALL_REDUCE &&
      totalBytes <= (group.size <= 2 ? kRoundBytes : kLatencyBoundBytes);

  size_t longestBytes = 0;
  for (const CollectiveCall &call : calls)
    longestBytes += partOf(call, 0).sizeBytes();
  if (longestBytes == 0)
    return;
  chunkBytes = format::alignUp(
      std::min(longestBytes, (kRoundBytes + group.size - 1) / group.size),
      kLineBytes);
  chunks = (longestBytes + chunkBytes - 1) / chunkBytes;
  staging.resize(
      std::max(staging.size(), chunkBytes * 2 * kLanes * group.size));
}

bool Exchange::advance() {
  bool isDone = true;
  for (Lane &lane : lanes) {
    while (lane.pending.count == 0 && lane.chunk < chunks)
      (this->*lane.next)(lane);
    isDone = isDone && lane.pending.count == 0;
  }
  return isDone;
}

void Exchange::exchangeMatrices(const CollectiveCall &call) {
  size_t matrixBytes = call.matrixBytes();
  if (matrixBytes == 0)
    return;
  auto matrixFor = [&](int member) {
    int64_t rows = call.rows;
    if (call.counts)
      std::memcpy(&rows, call.counts + member * sizeof(rows), sizeof(rows));
    return std::span(call.input + member * matrixBytes,
                     std::clamp<int64_t>(rows, 0, call.rows) *
                         (matrixBytes / call.rows));
  };
  Transport::Pending &pending = lanes.front().pending;
  forEachPeer([&](int from, int to) {
    transport->receive({group.rankOf(from)},
                       {call.output + from * matrixBytes, matrixBytes}, pending,
                       /*mayBeShorter=*/call.counts != nullptr);
    transport->send({group.rankOf(to)}, matrixFor(to), pending);
  });
  std::ranges::copy(matrixFor(group.self),
                    call.output + group.self * matrixBytes);
}

void Exchange::startChunk(Lane &lane) {
  if (calls.front().kind != Collective::ALL_GATHER)
    return scatter(lane);
  cut(lane, group.self);
  for (const Piece &piece : pieces)
    std::memmove(piece.output, piece.input, piece.sizeBytes);
  gather(lane);
}

void Exchange::scatter(Lane &lane) {
  size_t ownBytes = cut(lane, group.self);
  forEachPeer([&](int from, int to) {
    if (ownBytes != 0)
      transport->receive({group.rankOf(from), lane.number},
                         {inbox(lane, from), ownBytes}, lane.pending);
    if (cut(lane, to) != 0)
      transport->send({group.rankOf(to), lane.number},
                      pack(&Piece::input, outbox(lane, to)), lane.pending);
  });
  lane.next = &Exchange::reduce;
}

void Exchange::reduce(Lane &lane) {
  const CollectiveCall &call = calls.front();
  cut(lane, group.self);
  terms.resize(group.size);
  size_t offsetBytes = 0;
  for (const Piece &piece : pieces) {
    for (int member = 0; member < group.size; ++member)
      terms[member] = member == group.self ? piece.input
                                           : inbox(lane, member) + offsetBytes;
    reduceInOrder(call.reduction, call.type, terms,
                  {piece.output, piece.sizeBytes});
    offsetBytes += piece.sizeBytes;
  }
  if (call.kind == Collective::ALL_REDUCE && !isOwnedByAll)
    gather(lane);
  else
    endChunk(lane);
}

void Exchange::gather(Lane &lane) {
  cut(lane, group.self);
  std::span<const std::byte> own =
      pack(&Piece::output, outbox(lane, group.self));
  forEachPeer([&](int from, int to) {
    if (size_t sizeBytes = cut(lane, from); sizeBytes != 0)
      transport->receive(
          {group.rankOf(from), lane.number},
          {pieces.size() == 1 ? pieces.front().output : inbox(lane, from),
           sizeBytes},
          lane.pending);
    if (!own.empty())
      transport->send({group.rankOf(to), lane.number}, own, lane.pending);
  });
  lane.next = &Exchange::unpack;
}

void Exchange::unpack(Lane &lane) {
  forEachPeer([&](int from, int) {
    cut(lane, from);
    if (pieces.size() == 1)
      return;
    const std::byte *next = inbox(lane, from);
    for (const Piece &piece : pieces)
      std::memcpy(piece.output, std::exchange(next, next + piece.sizeBytes),
                  piece.sizeBytes);
  });
  endChunk(lane);
}

void Exchange::endChunk(Lane &lane) {
  lane.chunk += kLanes;
  lane.next = &Exchange::startChunk;
}

Strip Exchange::partOf(const CollectiveCall &call, int member) const {
  if (call.hasParts())
    return call.partOfWhole(member);
  size_t wholeBytes = call.matrixBytes();
  if (isOwnedByAll)
    return {.rows = 1, .rowBytes = wholeBytes};
  size_t partBytes =
      format::alignUp((wholeBytes + group.size - 1) / group.size, kLineBytes);
  size_t offsetBytes = std::min(member * partBytes, wholeBytes);
  return {offsetBytes, 1, std::min(partBytes, wholeBytes - offsetBytes)};
}

size_t Exchange::cut(const Lane &lane, int member) {
  pieces.clear();
  size_t skippedBytes = lane.chunk * chunkBytes;
  size_t takenBytes = 0;
  for (const CollectiveCall &call : calls) {
    Strip part = partOf(call, member);
    size_t inPart = std::min(skippedBytes, part.sizeBytes());
    skippedBytes -= inPart;
    while (inPart < part.sizeBytes() && takenBytes < chunkBytes) {
      size_t inRow = inPart % part.rowBytes;
      size_t inWhole =
          part.offsetBytes + inPart / part.rowBytes * part.pitchBytes + inRow;
      auto offsetIn = [&](Collective::Kind partKind) -> size_t {
        if (call.kind != partKind)
          return inWhole;
        return member == group.self ? inPart : 0;
      };
      pieces.push_back(
          {call.input + offsetIn(Collective::ALL_GATHER),
           call.output + offsetIn(Collective::REDUCE_SCATTER),
           std::min(part.rowBytes - inRow, chunkBytes - takenBytes)});
      inPart += pieces.back().sizeBytes;
      takenBytes += pieces.back().sizeBytes;
    }
    if (takenBytes == chunkBytes)
      break;
  }
  return takenBytes;
}

template <typename Side>
std::span<const std::byte> Exchange::pack(Side side, std::byte *room) const {
  if (pieces.size() == 1)
    return {pieces.front().*side, pieces.front().sizeBytes};
  std::byte *end = room;
  for (const Piece &piece : pieces)
    end = std::copy_n(piece.*side, piece.sizeBytes, end);
  return {room, end};
}

std::byte *Exchange::inbox(const Lane &lane, int member) {
  return staging.data() + chunkBytes * 2 * (lane.number * group.size + member);
}

std::byte *Exchange::outbox(const Lane &lane, int member) {
  return inbox(lane, member) + chunkBytes;
}

} // namespace raddle::runtime
