// Each rank connects to the lower ones, and accepts the higher ones.

#include "runtime/device/emulator/Peers.h"

#include <algorithm>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace raddle::emulator {

using format::FileDescriptor;

namespace {
/// The first thing that a rank sends to a lower one.
struct Greeting {
  int rank, rankCount;
  Peers::Device device;
};
} // namespace

static FileDescriptor openSocket() {
  return FileDescriptor(
      socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// Calls `bind` or `connect` with the address of `rank`.
static bool reach(int (*call)(int, const sockaddr *, socklen_t),
                  const FileDescriptor &socket, const std::string &name,
                  int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  joinText(name, "-", rank)
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<sockaddr *>(&address),
              sizeof address) == 0;
}

/// Any user can reach an abstract socket.
static bool isOwnUser(const FileDescriptor &link) {
  ucred peer{};
  socklen_t sizeBytes = sizeof peer;
  return getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &sizeBytes) ==
             0 &&
         peer.uid == geteuid();
}

Result<Peers> Peers::listen(std::string name, int rank, int rankCount,
                            Device device) {
  Peers peers;
  peers.name = std::move(name);
  peers.ownRank = rank;
  peers.device = device;
  peers.links.resize(rankCount);
  peers.listener = openSocket();
  if (!reach(::bind, peers.listener, peers.name, rank) ||
      ::listen(peers.listener.get(), rankCount) != 0)
    return Error::fromErrno("rank ", rank, " cannot listen for its peers");
  return peers;
}

Status Peers::acceptHigherRanks() {
  while (FileDescriptor link{
      accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    if (!isOwnUser(link))
      continue;
    // It follows the connection at once.
    Greeting peer{};
    if (recv(link.get(), &peer, sizeof peer, MSG_WAITALL) != sizeof peer)
      return Error(Code::PeerLost, "a rank left while it was connecting");
    if (peer.rankCount != rankCount() || peer.rank <= ownRank ||
        peer.rank >= rankCount())
      return Error(Code::InvalidArgument, "the ranks disagree on their count");
    if (peer.device == device)
      return Error(Code::InvalidArgument, "ranks ", ownRank, " and ", peer.rank,
                   " both use device ", device.ordinal);
    links[peer.rank] = std::move(link);
  }
  return {};
}

Result<bool> Peers::connect() {
  for (int peer = 0; peer < ownRank; ++peer) {
    if (links[peer])
      continue;
    FileDescriptor link = openSocket();
    if (!link)
      return Error::fromErrno("cannot open a socket");
    Greeting greeting{ownRank, rankCount(), device};
    if (reach(::connect, link, name, peer) && isOwnUser(link) &&
        send(link.get(), &greeting, sizeof greeting, MSG_NOSIGNAL) > 0)
      links[peer] = std::move(link);
  }
  RADDLE_TRY(acceptHigherRanks());
  return std::ranges::count_if(links, [](const FileDescriptor &link) {
           return bool(link);
         }) == rankCount() - 1;
}

Exchange Peers::begin(const std::vector<std::byte> &message,
                      std::optional<int> only) const {
  std::vector<size_t> progress(rankCount());
  for (int rank = 0; rank < rankCount(); ++rank)
    if (rank == ownRank || rank != only.value_or(rank))
      progress[rank] = message.size();
  return {std::vector(rankCount(), message), progress, progress};
}

Result<bool> Peers::advance(Exchange &exchange) const {
  std::vector<std::byte> &own = exchange.messages[ownRank];
  bool isDone = true;
  for (int peer = 0; peer < rankCount(); ++peer) {
    // Moves bytes until the socket would block. False if it is closed.
    auto transfer = [&](auto call, std::byte *data, size_t &doneBytes) {
      while (doneBytes < own.size()) {
        ssize_t count =
            call(links[peer].get(), data + doneBytes, own.size() - doneBytes,
                 MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count <= 0) {
          isDone = false;
          return count < 0 && (errno == EAGAIN || errno == EINTR);
        }
        doneBytes += count;
      }
      return true;
    };
    if (!transfer(::send, own.data(), exchange.sentBytes[peer]) ||
        !transfer(::recv, exchange.messages[peer].data(),
                  exchange.receivedBytes[peer]))
      return Error(Code::PeerLost, "rank ", peer, " closed its connection");
  }
  return isDone;
}

} // namespace raddle::emulator
