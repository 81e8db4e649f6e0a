// A worker's end of its connection to the session that started it.

#ifndef RADDLE_RUNTIME_JOB_SUPERVISORLINK_H
#define RADDLE_RUNTIME_JOB_SUPERVISORLINK_H

#include "runtime/comm/Transport.h"
#include "runtime/device/Recorder.h"
#include "runtime/job/Channel.h"

namespace raddle::runtime {

class SupervisorLink {
public:
  /// `channel` must outlive it.
  SupervisorLink(const Channel &channel, std::chrono::milliseconds hangTimeout);

  void send(const Message &message) const { channel.send(message); }
  /// Empties `recorder`.
  void sendSpans(Recorder &recorder) const;
  /// Blocks, but keeps the transport moving: a peer may be waiting for it.
  Result<Message> receive() const;

  /// Set while the worker has one.
  Transport *transport = nullptr;

private:
  const Channel &channel;
  std::chrono::milliseconds longestNap;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SUPERVISORLINK_H
