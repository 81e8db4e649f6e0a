// Each end signs the other's challenge, so the token itself never travels.

#include "runtime/job/node/Switchboard.h"

#include <random>
#include <sys/socket.h>

namespace raddle::runtime {
namespace {
using Challenge = std::array<uint32_t, 4>;
using Signature = std::array<char, 64>;

struct Request {
  Challenge challenge;
  Signature signature;
  Switchboard::Purpose purpose;
};

/// Far more than the hosts that call at one moment.
constexpr size_t kMaxCallers = 1024;
} // namespace

static Challenge createChallenge() {
  std::random_device random;
  return {random(), random(), random(), random()};
}

static Result<Signature> sign(const std::string &token, const char *role,
                              const Challenge &challenge) {
  std::string message = role;
  for (uint32_t word : challenge)
    message += joinText(" ", word);
  RADDLE_ASSIGN(std::string text, signWithToken(token, message));
  Signature signature = {};
  text.copy(signature.data(), signature.size());
  return signature;
}

/// Takes as long wherever they differ.
static bool areEqual(const Signature &one, const Signature &other) {
  int difference = 0;
  for (size_t index = 0; index < one.size(); ++index)
    difference |= one[index] ^ other[index];
  return difference == 0;
}

Status Switchboard::open(FetchServer server) {
  if (!settings.hasPeers())
    return {};
  serveFetch = std::move(server);
  RADDLE_ASSIGN(Socket listener, Socket::listen(settings.address, own));
  acceptor = std::jthread(
      [this, listener = std::move(listener)](const std::stop_token &stop) {
        acceptCallers(stop, listener);
      });
  return {};
}

void Switchboard::acceptCallers(const std::stop_token &stop,
                                const Socket &listener) {
  std::stop_callback stopListening(stop, [&] { listener.shutDown(); });
  for (Tasks callers; !stop.stop_requested();) {
    Result<Socket> accepted = listener.accept();
    if (!accepted.ok() || callers.reap() >= kMaxCallers) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    callers.start([this, caller = *std::move(accepted)](
                      const std::stop_token &hangUp) mutable {
      {
        std::stop_callback end(hangUp, [&] { caller.shutDown(); });
        Result<Purpose> purpose = admit(caller);
        if (!purpose.ok() || *purpose == Purpose::Fetch) {
          // The caller reports a failure.
          if (purpose.ok())
            std::ignore = serveFetch(caller);
          caller.shutDown();
          return;
        }
      }
      noteJoiner(std::move(caller));
    });
  }
}

Result<Switchboard::Purpose> Switchboard::admit(const Socket &caller) const {
  caller.setTimeout(settings.lease);
  Challenge challenge = createChallenge();
  RADDLE_TRY(caller.sendValue(challenge));
  RADDLE_ASSIGN(auto request, caller.receiveValue<Request>());
  RADDLE_ASSIGN(Signature expected, sign(settings.token, "caller", challenge));
  if (!areEqual(request.signature, expected)) {
    // A stranger gets nothing to guess the token from.
    RADDLE_TRY(caller.sendValue(Signature()));
    return Error(Code::InvalidArgument, "a caller has another token");
  }
  RADDLE_ASSIGN(Signature answer,
                sign(settings.token, "listener", request.challenge));
  RADDLE_TRY(caller.sendValue(answer));
  caller.setTimeout(settings.socketTimeout);
  return request.purpose;
}

Result<Socket> Switchboard::dial(const Endpoint &peer, Purpose purpose) {
  if (peer == own && purpose == Purpose::Join) {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return Error::fromErrno("cannot create a socket for the agent");
    noteJoiner(Socket(format::FileDescriptor(ends[0])));
    return Socket(format::FileDescriptor(ends[1]));
  }

  RADDLE_ASSIGN(Socket socket, Socket::connect(peer, std::chrono::seconds(2)));
  RADDLE_ASSIGN(auto challenge, socket.receiveValue<Challenge>());
  Request request = {.challenge = createChallenge(), .purpose = purpose};
  RADDLE_ASSIGN(request.signature, sign(settings.token, "caller", challenge));
  RADDLE_TRY(socket.sendValue(request));
  RADDLE_ASSIGN(auto answer, socket.receiveValue<Signature>());
  RADDLE_ASSIGN(Signature expected,
                sign(settings.token, "listener", request.challenge));
  if (!areEqual(answer, expected))
    return Error(Code::InvalidArgument, "the host at ", peer.address(),
                 " has another token; give every host the same "
                 "RADDLE_JOB_TOKEN");
  socket.setTimeout(settings.socketTimeout);
  return socket;
}

void Switchboard::noteJoiner(Socket socket) {
  std::lock_guard lock(mutex);
  joiners.push_back(std::move(socket));
}

std::vector<Socket> Switchboard::takeJoiners() {
  std::lock_guard lock(mutex);
  return std::exchange(joiners, {});
}

} // namespace raddle::runtime
