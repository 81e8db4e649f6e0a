// Queues the supervisor's messages, and sends it the flight recorder.

#include "runtime/job/TrainingLink.h"

#include <algorithm>
#include <pthread.h>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = Message::Kind;

static std::atomic<bool> wantsStop = false;

void TrainingLink::requestStop() { wantsStop = true; }
bool TrainingLink::isStopRequested() { return wantsStop; }

TrainingLink::TrainingLink(const Channel &channel,
                           std::chrono::milliseconds hangTimeout)
    : channel(channel), beatInterval(std::clamp(hangTimeout / 8, 1ms, 1000ms)) {
  clockid_t workClock = 0;
  pthread_getcpuclockid(pthread_self(), &workClock);
  listener = std::jthread([this, workClock](const std::stop_token &stop) {
    listen(stop, workClock);
  });
}

void TrainingLink::listen(const std::stop_token &stop, clockid_t workClock) {
  for (Clock::time_point nextBeat; !stop.stop_requested();) {
    if (Clock::now() >= nextBeat) {
      timespec work = {};
      clock_gettime(workClock, &work);
      Pulse pulse = flight.read();
      pulse.workSeconds = static_cast<double>(work.tv_sec) +
                          static_cast<double>(work.tv_nsec) * 1e-9;
      channel.send(Message::of(Kind::Alive, pulse));
      nextBeat = Clock::now() + beatInterval;
    }
    if (!channel.isReadable(
            std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(
                              nextBeat - Clock::now()))))
      continue;
    std::optional<Message> message = channel.receive();
    if (!message)
      return;
    take(*std::move(message));
  }
}

void TrainingLink::take(Message message) {
  std::lock_guard lock(mutex);
  switch (message.kind) {
  case Kind::Stop:
    return requestStop();
  case Kind::Kept:
    lastKept = message.as<int64_t>();
    return;
  case Kind::Intervals:
    pace = message.as<Intervals>();
    return;
  case Kind::Halt:
    ++haltCount;
    lastKept = -1;
    flight.setInterrupted(true);
    [[fallthrough]];
  default:
    queue.push_back(std::move(message));
    arrival.notify_one();
  }
}

Intervals TrainingLink::intervals() const {
  std::lock_guard lock(mutex);
  return pace;
}

void TrainingLink::send(Message message, uint32_t epoch) const {
  message.epoch = epoch;
  channel.send(message);
}

void TrainingLink::idle() {
  flight.noteIdle();
  if (transport)
    transport->drain();
}

std::unique_lock<std::mutex> TrainingLink::awaitMessage() {
  for (auto nap = 1ms;; nap = std::min(2 * nap, beatInterval)) {
    idle();
    std::unique_lock lock(mutex);
    if (arrival.wait_for(lock, nap, [this] { return !queue.empty(); })) {
      flight.noteProgress();
      return lock;
    }
  }
}

Result<Message> TrainingLink::receive() {
  std::unique_lock lock = awaitMessage();
  if (queue.front().kind == Kind::Halt)
    return FlightRecorder::interruption();
  Message message = std::move(queue.front());
  queue.pop_front();
  return message;
}

Status TrainingLink::await(const std::function<bool()> &isDone) {
  for (; !isDone(); std::this_thread::sleep_for(1ms)) {
    if (isHalted())
      return FlightRecorder::interruption();
    idle();
  }
  flight.noteProgress();
  return {};
}

Message TrainingLink::enterNextEpoch() {
  while (receive().ok())
    continue;
  std::lock_guard lock(mutex);
  Message halt = std::move(queue.front());
  queue.pop_front();
  currentEpoch = halt.epoch;
  flight.setInterrupted(--haltCount != 0);
  return halt;
}

} // namespace raddle::runtime
