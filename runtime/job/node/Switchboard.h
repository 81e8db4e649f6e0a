// Connects this host's agent with the others, which must know the job's token.

#ifndef RADDLE_RUNTIME_JOB_NODE_SWITCHBOARD_H
#define RADDLE_RUNTIME_JOB_NODE_SWITCHBOARD_H

#include "runtime/job/node/NodeSettings.h"
#include "runtime/job/node/Socket.h"
#include "runtime/job/node/Tasks.h"

#include <functional>
#include <mutex>

namespace raddle::runtime {

/// Safe on any thread. On one machine it opens no port.
class Switchboard {
public:
  enum class Purpose : uint8_t { Join, Fetch };
  /// Called on a thread of the caller's own.
  using FetchServer = std::function<Status(const Socket &)>;

  /// `settings` must outlive it.
  explicit Switchboard(const NodeSettings &settings) : settings(settings) {}
  Status open(FetchServer server);

  const Endpoint &endpoint() const { return own; }

  /// Fails with `Code::PeerLost` if it is worth trying again.
  Result<Socket> dial(const Endpoint &peer, Purpose purpose);
  /// The agents that have dialled to join since the last call.
  std::vector<Socket> takeJoiners();

private:
  void acceptCallers(const std::stop_token &stop, const Socket &listener);
  Result<Purpose> admit(const Socket &caller) const;
  void noteJoiner(Socket socket);

  const NodeSettings &settings;
  Endpoint own;
  FetchServer serveFetch;

  std::mutex mutex;
  std::vector<Socket> joiners;
  std::jthread acceptor;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_SWITCHBOARD_H
