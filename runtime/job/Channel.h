// The control messages between a supervisor and one of its workers.

#ifndef RADDLE_RUNTIME_JOB_CHANNEL_H
#define RADDLE_RUNTIME_JOB_CHANNEL_H

#include "runtime/format/FileDescriptor.h"

#include <chrono>
#include <cstring>
#include <vector>

namespace raddle::runtime {

struct Message {
  enum class Kind : uint8_t {
    /// A worker sends its transport address, and gets each rank's in turn.
    Address,
    /// The mailbox holds the inputs of a run.
    Run,
    /// The same, and the worker answers with its `Spans` first.
    TracedRun,
    /// See SpanMessages.h.
    Spans,
    /// The worker is ready, or has finished its run.
    Done,
    /// The worker has stopped work, for the reason in `error()`.
    Failed,

    // See TrainingProtocol.h.
    Train,
    Alive,
    Halt,
    Halted,
    Lend,
    Resume,
    Ready,
    Stalled,
    Snapshotted,
    Kept,
    Intervals,
    Digested,
    Mismatch,
    Stepped,
    Evaluated,
    Signed,
    Notice,
    SaveDue,
    Save,
    ShardWritten,
    ShardFailed,
    Stop,

    // See node/NodeProtocol.h.
    Hello,
    Reset,
    Seat,
    Seated,
    Ended,
    Dismiss,
    Stock,
    Survey,
    Holdings,
    Fetch,
    Fetched,
  };

  Kind kind = Kind::Done;
  std::string text;
  Code code = Code::Internal;
  std::optional<int> suspect;
  /// In training, that in which it was sent.
  uint32_t epoch = 0;

  /// Both ends are of one build, so a plain struct travels as its bytes.
  template <typename Payload>
  static Message of(Kind kind, const Payload &payload,
                    const std::string &after = {}) {
    static_assert(std::is_trivially_copyable_v<Payload>);
    return {kind, std::string(reinterpret_cast<const char *>(&payload),
                              sizeof(payload)) +
                      after};
  }
  template <typename Payload> Payload as() const {
    Payload payload;
    std::memcpy(&payload, text.data(), std::min(text.size(), sizeof(payload)));
    return payload;
  }
  template <typename Payload> std::string textAfter() const {
    return text.substr(sizeof(Payload));
  }

  static Message failure(const Error &error, Kind kind = Kind::Failed) {
    return {kind, error.message(), error.code(), error.suspect()};
  }
  Error error() const {
    return suspect ? Error(code, text).blame(*suspect) : Error(code, text);
  }
};

/// A list of plain structs, as the text of a message.
template <typename Item> std::string packList(const std::vector<Item> &items) {
  static_assert(std::is_trivially_copyable_v<Item>);
  return {reinterpret_cast<const char *>(items.data()),
          items.size() * sizeof(Item)};
}
template <typename Item> std::vector<Item> unpackList(std::string_view text) {
  std::vector<Item> items(text.size() / sizeof(Item));
  text.copy(reinterpret_cast<char *>(items.data()),
            items.size() * sizeof(Item));
  return items;
}

/// One end of a pair of connected sockets.
class Channel {
public:
  explicit Channel(format::FileDescriptor socket) : socket(std::move(socket)) {}
  static Result<std::pair<Channel, Channel>> createPair();

  const format::FileDescriptor &descriptor() const { return socket; }

  /// A message to a closed end is dropped; the next `receive` reports the loss.
  void send(const Message &message) const { transmit(message, /*waits=*/true); }
  /// The same, but false if it would have to wait for the other end to read.
  bool trySend(const Message &message) const {
    return transmit(message, /*waits=*/false);
  }
  /// Blocks. Nothing means that the other end is closed.
  std::optional<Message> receive() const;
  /// Whether, within `wait`, `receive` has no need to block.
  bool isReadable(std::chrono::milliseconds wait) const;
  /// Whether the other end is, even if messages from it are left.
  bool isClosed() const;

private:
  bool transmit(const Message &message, bool waits) const;

  format::FileDescriptor socket;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_CHANNEL_H
