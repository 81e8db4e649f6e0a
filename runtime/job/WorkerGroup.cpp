// Starts the workers, introduces them to each other, and finds the cause when
// one fails.

#include "runtime/job/WorkerGroup.h"

#include "runtime/format/Manifest.h"
#include "runtime/job/SpanMessages.h"
#include "runtime/job/WorkerProtocol.h"

#include <algorithm>
#include <climits>
#include <ctime>
#include <set>

namespace raddle::runtime {

using namespace std::chrono_literals;

/// Loading a program on a busy machine can outlast a short hang timeout.
constexpr std::chrono::milliseconds kMinStartTimeout = 60s;
/// How long the report of a lost peer waits for news of why it was lost.
constexpr std::chrono::milliseconds kCauseTimeout = 1s;

Result<std::unique_ptr<WorkerGroup>>
WorkerGroup::start(const format::PlanFile &plan, const SessionOptions &options,
                   const Mailbox &mailbox) {
  std::chrono::milliseconds hangTimeout = options.hangTimeout();
  std::unique_ptr<WorkerGroup> group(new WorkerGroup(hangTimeout));
  for (int rank = 0; rank < deviceCount(plan.manifest()); ++rank) {
    RADDLE_ASSIGN(
        WorkerProcess worker,
        WorkerProcess::start(plan, options, rank, mailbox.descriptor()));
    group->workers.push_back({std::move(worker)});
  }

  std::chrono::milliseconds patience = std::max(hangTimeout, kMinStartTimeout);
  RADDLE_TRY(group->awaitReplies(Clock::now() + patience, patience));
  for (const Worker &peer : group->workers)
    group->broadcast({Message::Kind::Address, peer.reply});
  RADDLE_TRY(group->awaitReplies(Clock::now() + patience, patience));
  return group;
}

WorkerGroup::~WorkerGroup() {
  // They die side by side, instead of each waiting for the last to be reaped.
  for (const Worker &worker : workers)
    worker.process.kill();
}

void WorkerGroup::broadcast(const Message &message) const {
  for (const Worker &worker : workers)
    worker.channel.send(message);
}

Status WorkerGroup::run(cluster::Trace *trace) {
  runTrace = trace;
  broadcast({trace ? Message::Kind::TracedRun : Message::Kind::Run});
  RADDLE_TRY(awaitFirstWord());
  return awaitReplies(Clock::time_point::max(), hangTimeout);
}

void WorkerGroup::expectAll() {
  awaited.clear();
  for (const Worker &worker : workers)
    awaited.push_back({worker.channel.descriptor().get(), POLLIN});
}

static std::chrono::nanoseconds processorTimeOf(pid_t pid) {
  clockid_t clock = 0;
  timespec spent = {};
  if (clock_getcpuclockid(pid, &clock) == 0)
    clock_gettime(clock, &spent);
  return std::chrono::seconds(spent.tv_sec) +
         std::chrono::nanoseconds(spent.tv_nsec);
}

Status WorkerGroup::awaitFirstWord() {
  expectAll();
  auto wait = static_cast<int>(
      std::clamp<std::chrono::milliseconds>(hangTimeout / 4, 1ms, 1s).count());
  std::chrono::nanoseconds lastSpent = {};
  for (Clock::time_point ranAt = Clock::now();
       Clock::now() - ranAt <= hangTimeout;) {
    int ready = poll(awaited.data(), awaited.size(), wait);
    if (ready > 0)
      return {};
    if (ready < 0 && errno != EINTR)
      return Error::fromErrno("cannot wait for the workers");
    // Even a worker that waits for a peer or for a GPU wakes to look.
    std::chrono::nanoseconds spent = {};
    bool isAnyRunnable = false;
    for (const Worker &worker : workers) {
      spent += processorTimeOf(worker.process.id());
      isAnyRunnable = isAnyRunnable || isRunnable(worker.process.id());
    }
    if (std::exchange(lastSpent, spent) != spent || isAnyRunnable)
      ranAt = Clock::now();
  }
  return blameSilence(/*rank=*/0,
                      Error(Code::PeerLost, "as did all the others"));
}

/// Whether the error of `rank` is its own, not the effect of another's.
static bool isCause(const Error &error, int rank) {
  return error.suspect() ? error.suspect() == rank
                         : error.code() != Code::PeerLost;
}

Status WorkerGroup::awaitReplies(Clock::time_point deadline,
                                 std::chrono::milliseconds patience) {
  expectAll();
  Status symptom;
  auto isAwaited = [](const pollfd &entry) { return entry.fd >= 0; };
  while (std::ranges::any_of(awaited, isAwaited)) {
    auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    int ready =
        poll(awaited.data(), awaited.size(),
             static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX)));
    if (ready < 0 && errno != EINTR)
      return Error::fromErrno("cannot wait for the workers");
    if (ready == 0 && left <= 0ms) {
      // Its peers have answered or given up, so the silent worker is the cause.
      auto rank = static_cast<int>(std::ranges::find_if(awaited, isAwaited) -
                                   awaited.begin());
      if (!symptom.ok() &&
          isAwaited(awaited[symptom.error().suspect().value_or(rank)]))
        rank = symptom.error().suspect().value_or(rank);
      return blameSilence(rank, symptom);
    }

    for (int rank = 0; ready > 0 && rank < std::ssize(awaited); ++rank) {
      if (awaited[rank].revents == 0)
        continue;
      Result<Message> reply = receive(rank);
      if (reply.ok() && reply->kind == Message::Kind::Spans && runTrace)
        decodeSpans(*reply, *runTrace);
      if (reply.ok() && reply->kind != Message::Kind::Done &&
          reply->kind != Message::Kind::Address)
        continue;
      awaited[rank].fd = -1;
      if (reply.ok())
        workers[rank].reply = std::move(reply->text);
      else if (isCause(reply.error(), rank))
        return reply.error();
      else if (symptom.ok())
        symptom = reply.error();
      deadline = std::min(
          deadline, Clock::now() + (reply.ok() ? patience : kCauseTimeout));
    }
  }
  return symptom;
}

Error WorkerGroup::blameSilence(int rank, const Status &symptom) const {
  return Error(Code::PeerLost, describe(rank), " stopped answering",
               symptom.ok() ? "" : " (" + symptom.error().message() + ")",
               "; if it is only slow, raise the hang timeout")
      .blame(rank);
}

Result<Message> WorkerGroup::receive(int rank) {
  Worker &worker = workers[rank];
  std::optional<Message> message = worker.channel.receive();
  if (!message) {
    std::string name = describe(rank);
    return Error(Code::PeerLost, name, " ", worker.process.end()).blame(rank);
  }
  if (message->kind == Message::Kind::Failed)
    return message->error();
  return *std::move(message);
}

std::string WorkerGroup::describe(int rank) const {
  return joinText("the worker for rank ", rank, " (process ",
                  workers[rank].process.id(), ")");
}

std::vector<pid_t> WorkerGroup::processIds() const {
  std::vector<pid_t> ids;
  ids.reserve(workers.size());
  for (const Worker &worker : workers)
    ids.push_back(worker.process.id());
  return ids;
}

DeviceReport WorkerGroup::report() const {
  std::optional<double> longest;
  std::set<uint32_t> fallbacks;
  for (const Worker &worker : workers) {
    DeviceReport report = decodeReport(worker.reply);
    longest = std::max(longest, report.runSeconds);
    fallbacks.insert(report.fallbacks.begin(), report.fallbacks.end());
  }
  return {longest, {fallbacks.begin(), fallbacks.end()}};
}

} // namespace raddle::runtime
