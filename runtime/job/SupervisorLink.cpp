// Waits for the supervisor, and shows it that the worker makes progress.

#include "runtime/job/SupervisorLink.h"

#include "runtime/job/SpanMessages.h"

#include <algorithm>
#include <pthread.h>

namespace raddle::runtime {

using namespace std::chrono_literals;

SupervisorLink::SupervisorLink(Channel channel,
                               std::chrono::milliseconds hangTimeout)
    : channel(std::move(channel)),
      beatInterval(std::clamp(hangTimeout / 8, 1ms, 1000ms)) {}

void SupervisorLink::sendSpans(Recorder &recorder) const {
  for (const Message &message : encodeSpans(recorder.takeSpans()))
    send(message);
}

Result<Message> SupervisorLink::receive() const {
  for (auto nap = 1ms; !channel.isReadable(nap);
       nap = std::min(2 * nap, beatInterval))
    if (transport)
      transport->drain();
  if (std::optional<Message> message = channel.receive())
    return *std::move(message);
  return Error(Code::Interrupted, "the supervisor has ended");
}

void SupervisorLink::idle() const {
  if (transport)
    transport->drain();
  std::this_thread::sleep_for(1ms);
}

void SupervisorLink::startHeartbeat() {
  clockid_t workClock = 0;
  pthread_getcpuclockid(pthread_self(), &workClock);
  heartbeat = std::jthread([this, workClock](const std::stop_token &stop) {
    for (timespec last = {}, now = {}; !stop.stop_requested(); last = now) {
      clock_gettime(workClock, &now);
      if (now.tv_sec != last.tv_sec || now.tv_nsec != last.tv_nsec)
        send({Message::Kind::Alive});
      std::this_thread::sleep_for(beatInterval);
    }
  });
}

} // namespace raddle::runtime
