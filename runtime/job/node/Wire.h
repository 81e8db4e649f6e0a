// The connection between an agent and the coordinator.

#ifndef RADDLE_RUNTIME_JOB_NODE_WIRE_H
#define RADDLE_RUNTIME_JOB_NODE_WIRE_H

#include "runtime/job/Channel.h"

#include <poll.h>

namespace raddle::runtime {

/// To or from the worker in `slot`, or else the agent itself.
struct Frame {
  static constexpr int kAgent = -1;
  /// To each worker of the host that has a slot.
  static constexpr int kEverySlot = -2;

  int slot = kAgent;
  Message message;
};

/// Carries frames over a stream socket, and never blocks.
class Wire {
public:
  explicit Wire(format::FileDescriptor socket) : socket(std::move(socket)) {}

  void send(const Frame &frame);
  /// What `pump` waits for.
  pollfd pollEntry() const;
  /// Sends what it can of the backlog, and gives the frames that have arrived.
  std::vector<Frame> pump();

  /// Whether `pump` has given the last frame.
  bool isClosed() const { return hasClosed; }
  size_t backlogBytes() const { return outgoing.size(); }

private:
  void flush();

  format::FileDescriptor socket;
  std::string incoming;
  std::string outgoing;
  bool hasClosed = false;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_WIRE_H
