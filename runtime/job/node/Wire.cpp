// Each frame is a fixed head, and then the text.

#include "runtime/job/node/Wire.h"

#include <array>
#include <sys/socket.h>
#include <unistd.h>

namespace raddle::runtime {
namespace {
struct Head {
  uint32_t textBytes;
  int slot;
  uint32_t epoch;
  /// Negative if there is none.
  int suspect;
  Code code;
  Message::Kind kind;
};
} // namespace

void Wire::send(const Frame &frame) {
  const Message &message = frame.message;
  Head head = {static_cast<uint32_t>(message.text.size()),
               frame.slot,
               message.epoch,
               message.suspect.value_or(-1),
               message.code,
               message.kind};
  bool wasBlocked = !outgoing.empty();
  outgoing += Message::of(message.kind, head, message.text).text;
  if (!wasBlocked)
    flush();
}

void Wire::flush() {
  ssize_t sentBytes =
      TEMP_FAILURE_RETRY(::send(socket.get(), outgoing.data(), outgoing.size(),
                                MSG_NOSIGNAL | MSG_DONTWAIT));
  if (sentBytes >= 0)
    outgoing.erase(0, sentBytes);
  else if (errno != EAGAIN) // Reading will find the end.
    outgoing.clear();
}

pollfd Wire::pollEntry() const {
  return {socket.get(),
          static_cast<short>(outgoing.empty() ? POLLIN : POLLIN | POLLOUT)};
}

std::vector<Frame> Wire::pump() {
  if (!outgoing.empty())
    flush();
  // One peer's backlog must not keep the others from being heard.
  std::array<char, 64 << 10> buffer;
  ssize_t readBytes = TEMP_FAILURE_RETRY(
      recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT));
  if (readBytes > 0)
    incoming.append(buffer.data(), readBytes);
  else if (readBytes == 0 || errno != EAGAIN)
    hasClosed = true;

  std::vector<Frame> frames;
  std::string_view rest = incoming;
  for (Head head; rest.size() >= sizeof(head);) {
    std::memcpy(&head, rest.data(), sizeof(head));
    if (rest.size() - sizeof(head) < head.textBytes)
      break;
    frames.push_back(
        {head.slot,
         {head.kind, std::string(rest.substr(sizeof(head), head.textBytes)),
          head.code,
          head.suspect < 0 ? std::nullopt : std::optional(head.suspect),
          head.epoch}});
    rest.remove_prefix(sizeof(head) + head.textBytes);
  }
  incoming.erase(0, incoming.size() - rest.size());
  return frames;
}

} // namespace raddle::runtime
