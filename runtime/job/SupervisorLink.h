// A worker's end of its connection to the process that started it.

#ifndef RADDLE_RUNTIME_JOB_SUPERVISORLINK_H
#define RADDLE_RUNTIME_JOB_SUPERVISORLINK_H

#include "runtime/comm/Transport.h"
#include "runtime/device/Recorder.h"
#include "runtime/job/Channel.h"

#include <thread>

namespace raddle::runtime {

class SupervisorLink {
public:
  SupervisorLink(Channel channel, std::chrono::milliseconds hangTimeout);

  /// Safe on any thread.
  void send(const Message &message) const { channel.send(message); }
  /// Empties `recorder`.
  void sendSpans(Recorder &recorder) const;
  /// Blocks, but keeps the transport moving: a peer may be waiting for it.
  Result<Message> receive() const;
  bool hasMessage() const { return channel.isReadable({}); }
  /// Passes a moment as `receive` does.
  void idle() const;

  /// From now on, sends `Alive` several times in each hang timeout, provided
  /// that the calling thread has run since the last time. So a long step is no
  /// hang, while a deadlock or a read that never returns is one.
  void startHeartbeat();

  /// Set while the worker has one.
  Transport *transport = nullptr;

private:
  Channel channel;
  std::chrono::milliseconds beatInterval;
  std::jthread heartbeat;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SUPERVISORLINK_H
