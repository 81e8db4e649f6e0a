// Each message is one packet: a fixed head, and then the text.

#include "runtime/job/Channel.h"

#include <algorithm>
#include <array>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace raddle::runtime {
namespace {
constexpr size_t kMaxTextBytes = 32 << 10;

struct Packet {
  Message::Kind kind;
  Code code;
  /// Negative if there is none.
  int suspect;
  uint32_t epoch;
  std::array<char, kMaxTextBytes> text;
};
constexpr size_t kHeadBytes = offsetof(Packet, text);
} // namespace

Result<std::pair<Channel, Channel>> Channel::createPair() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return Error::fromErrno("cannot create a socket for a worker");
  return std::pair(Channel(format::FileDescriptor(ends[0])),
                   Channel(format::FileDescriptor(ends[1])));
}

bool Channel::transmit(const Message &message, bool waits) const {
  Packet packet = {message.kind, message.code, message.suspect.value_or(-1),
                   message.epoch};
  size_t textBytes = message.text.copy(packet.text.data(), packet.text.size());
  int flags = MSG_NOSIGNAL | (waits ? 0 : MSG_DONTWAIT);
  return TEMP_FAILURE_RETRY(::send(socket.get(), &packet,
                                   kHeadBytes + textBytes, flags)) >= 0 ||
         errno != EAGAIN;
}

bool Channel::isReadable(std::chrono::milliseconds wait) const {
  pollfd entry = {socket.get(), POLLIN};
  return poll(&entry, 1, static_cast<int>(wait.count())) > 0;
}

bool Channel::isClosed() const {
  pollfd entry = {socket.get(), POLLRDHUP};
  return poll(&entry, 1, 0) > 0;
}

std::optional<Message> Channel::receive() const {
  Packet packet;
  // An end that closes with messages unread causes one error, which comes
  // before the messages that it sent.
  ssize_t sizeBytes = 0;
  do
    sizeBytes = recv(socket.get(), &packet, sizeof(packet), 0);
  while (sizeBytes < 0 && (errno == EINTR || errno == ECONNRESET));
  if (std::cmp_less(sizeBytes, kHeadBytes))
    return std::nullopt;
  return Message{
      packet.kind, std::string(packet.text.data(), sizeBytes - kHeadBytes),
      packet.code,
      packet.suspect < 0 ? std::nullopt : std::optional(packet.suspect),
      packet.epoch};
}

} // namespace raddle::runtime
