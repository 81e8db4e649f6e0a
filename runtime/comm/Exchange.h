// A bucket of collectives, as direct messages between all the members.

#ifndef RADDLE_RUNTIME_COMM_EXCHANGE_H
#define RADDLE_RUNTIME_COMM_EXCHANGE_H

#include "runtime/comm/CollectiveCall.h"
#include "runtime/comm/Transport.h"

#include <array>

namespace raddle::runtime {

/// Each member owns a share of the bucket: its part of each call, end to end.
/// A reduction sends each share's terms to its owner, a gather sends each share
/// to everyone, and an all-reduce does one and then the other.
///
/// Shares go in chunks that fit the cache, so memory is read and written once.
/// Lanes take the chunks in turn: while one waits for its messages, another can
/// work. Nothing blocks.
class Exchange {
public:
  /// It uses the transport's lanes below this.
  static constexpr uint32_t kLanes = 2;

  /// `transport` may be null if no group has a second member.
  explicit Exchange(Transport *transport) : transport(transport) {}

  /// The calls differ only in their sizes and buffers; an all-to-all is alone.
  void begin(std::span<const CollectiveCall> bucket);
  /// Does what the messages so far allow, and says whether that was all.
  bool advance();

private:
  /// Contiguous bytes of a share, and where they are in the call's buffers. A
  /// buffer that is a part is meaningful only for this member's share.
  struct Piece {
    const std::byte *input;
    std::byte *output;
    size_t sizeBytes;
  };

  struct Lane {
    uint32_t number = 0;
    size_t chunk = 0;
    /// What to do when the messages are through.
    void (Exchange::*next)(Lane &) = nullptr;
    Transport::Pending pending;
  };

  void exchangeMatrices(const CollectiveCall &call);
  void startChunk(Lane &lane);
  void scatter(Lane &lane);
  void reduce(Lane &lane);
  void gather(Lane &lane);
  void unpack(Lane &lane);
  void endChunk(Lane &lane);

  Strip partOf(const CollectiveCall &call, int member) const;
  /// Fills `pieces` with the lane's chunk of a share, and returns its size.
  size_t cut(const Lane &lane, int member);
  /// That side of `pieces` as one message. Several are copied to `room`.
  template <typename Side>
  std::span<const std::byte> pack(Side side, std::byte *room) const;
  std::byte *inbox(const Lane &lane, int member);
  std::byte *outbox(const Lane &lane, int member);
  /// Calls `visit(from, to)` once for each other member in each place.
  template <typename Visit> void forEachPeer(Visit visit) const;

  Transport *transport;
  std::vector<CollectiveCall> calls;
  Group group;
  /// In a small all-reduce every member owns everything, and none gathers.
  bool isOwnedByAll = false;
  size_t chunkBytes = 0;
  size_t chunks = 0;
  std::array<Lane, kLanes> lanes;
  /// An inbox and an outbox for each lane and member.
  std::vector<std::byte> staging;
  std::vector<Piece> pieces;
  std::vector<const std::byte *> terms;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_EXCHANGE_H
