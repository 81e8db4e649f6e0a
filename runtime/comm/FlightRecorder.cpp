// Keeps a step's last operations, and puts them into words.

#include "runtime/comm/FlightRecorder.h"

#include "runtime/format/Tensor.h"

namespace raddle::runtime {

std::string Operation::describe() const {
  constexpr std::pair<const char *, const char *> kWords[] = {
      {"all-reduce", "among"},     {"all-gather", "among"},
      {"reduce-scatter", "among"}, {"all-to-all", "among"},
      {"send", "to rank"},         {"receive", "from rank"}};
  auto [name, preposition] = kWords[static_cast<int>(kind)];
  return joinText(name, " of ", format::printBytes(sizeBytes), " ", preposition,
                  " ", party);
}

std::string Pulse::describe() const {
  std::string text = activity == Activity::Working ? "was at work"
                     : activity == Activity::Idle  ? "was idle"
                     : awaitedPeer < 0
                         ? "was waiting for its peers"
                         : joinText("was waiting for rank ", awaitedPeer);
  if (step != 0)
    text += joinText(" in step ", step);
  uint64_t first =
      operationCount - std::min<uint64_t>(operationCount, recent.size());
  for (uint64_t number = first; number < operationCount; ++number)
    text += joinText(number == first ? ", having begun #" : ", #", number + 1,
                     " ", recent[number % recent.size()].describe());
  return text;
}

void FlightRecorder::countTime() {
  Clock::time_point since = std::exchange(countedUntil, Clock::now());
  if (activity == Pulse::Activity::Working)
    busyTime += countedUntil - since;
  else if (activity == Pulse::Activity::AwaitingPeer)
    awaitedTime += countedUntil - since;
}

void FlightRecorder::beginStep(int64_t step) {
  noteProgress();
  countTime();
  std::lock_guard lock(mutex);
  history = {.step = step, .busySeconds = busyTime.count()};
}

void FlightRecorder::begin(const Operation &operation) {
  noteProgress();
  std::lock_guard lock(mutex);
  history.recent[history.operationCount++ % history.recent.size()] = operation;
}

Status FlightRecorder::keepWaiting(int peer) {
  awaitedPeer.store(peer, std::memory_order_relaxed);
  turnTo(Pulse::Activity::AwaitingPeer);
  return checkInterrupted();
}

Pulse FlightRecorder::read() const {
  std::lock_guard lock(mutex);
  Pulse pulse = history;
  pulse.progress = progress;
  pulse.activity = activity;
  pulse.awaitedPeer = awaitedPeer;
  return pulse;
}

} // namespace raddle::runtime
