// Waits for the session.

#include "runtime/job/SupervisorLink.h"

#include "runtime/job/SpanMessages.h"

#include <algorithm>

namespace raddle::runtime {

using namespace std::chrono_literals;

SupervisorLink::SupervisorLink(const Channel &channel,
                               std::chrono::milliseconds hangTimeout)
    : channel(channel), longestNap(std::clamp(hangTimeout / 8, 1ms, 1000ms)) {}

void SupervisorLink::sendSpans(Recorder &recorder) const {
  for (const Message &message : encodeSpans(recorder.takeSpans()))
    send(message);
}

Result<Message> SupervisorLink::receive() const {
  for (auto nap = 1ms; !channel.isReadable(nap);
       nap = std::min(2 * nap, longestNap))
    if (transport)
      transport->drain();
  if (std::optional<Message> message = channel.receive())
    return *std::move(message);
  return Error(Code::Interrupted, "the supervisor has ended");
}

} // namespace raddle::runtime
