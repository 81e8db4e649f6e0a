// A worker starts as a spare, with no rank.

#include "runtime/job/node/WorkerPool.h"

#include "runtime/job/WorkerProtocol.h"

#include <algorithm>

namespace raddle::runtime {

using Kind = Message::Kind;

constexpr int kMaxLostSpares = 4;

WorkerPool::~WorkerPool() {
  // They die side by side, instead of each waiting for the last to be reaped.
  for (const Worker &worker : workers)
    worker.child.process.kill();
}

Result<WorkerPool::Workers::iterator> WorkerPool::start() {
  std::optional<HostIdentity> host;
  if (settings.hasPeers())
    host = {settings.name, settings.address};
  RADDLE_ASSIGN(
      WorkerProcess child,
      WorkerProcess::start(plan, settings.session, kNoRank, snapshots, host));
  return workers.insert(workers.end(), {std::move(child)});
}

Status WorkerPool::seat(int slot, int device, const Message &train) {
  dismiss(slot);
  auto worker = std::ranges::find_if(workers, [](const Worker &each) {
    return each.isSpare() && !each.child.channel.isClosed();
  });
  if (worker == workers.end()) {
    RADDLE_ASSIGN(worker, start());
  } else {
    lostSpares = 0;
  }
  // A process that starts would slow the recovery down.
  wantedSpares = 0;
  worker->slot = slot;
  worker->device = device;
  send(slot, train);
  tell({slot, Message::of(Kind::Seated, worker->child.process.id())});
  return {};
}

void WorkerPool::dismiss(int slot) {
  workers.remove_if([&](const Worker &worker) { return worker.slot == slot; });
}

Status WorkerPool::stock(int count) {
  wantedSpares = count;
  return replaceSpares();
}

Status WorkerPool::replaceSpares() {
  while (std::ranges::count_if(workers, &Worker::isSpare) < wantedSpares &&
         lostSpares < kMaxLostSpares) {
    RADDLE_ASSIGN(auto spare, start());
    tell({.message = Message::of(Kind::Seated, spare->child.process.id())});
  }
  return {};
}

void WorkerPool::send(int slot, const Message &message) {
  for (Worker &worker : workers)
    if (!worker.isSpare() &&
        (worker.slot == slot || slot == Frame::kEverySlot)) {
      worker.backlog.push_back(message);
      worker.flush();
    }
}

void WorkerPool::Worker::flush() {
  while (!backlog.empty() && child.channel.trySend(backlog.front()))
    backlog.pop_front();
}

std::vector<TakenSeat> WorkerPool::listSeats() const {
  std::vector<TakenSeat> seats;
  for (const Worker &worker : workers)
    if (!worker.isSpare())
      seats.push_back({worker.slot, worker.device, worker.child.process.id()});
  return seats;
}

void WorkerPool::addPollEntries(std::vector<pollfd> &entries) const {
  for (const Worker &worker : workers)
    entries.push_back(
        {worker.child.channel.descriptor().get(),
         static_cast<short>(worker.backlog.empty() ? POLLIN
                                                   : POLLIN | POLLOUT)});
}

void WorkerPool::reportEnd(Worker &worker, const std::string &finding) {
  std::string who = worker.isSpare()
                        ? joinText("(process ", worker.child.process.id(), ") ")
                        : "";
  std::string ending = worker.child.process.end();
  tell(
      {worker.slot, {Kind::Ended, who + (finding.empty() ? ending : finding)}});
  lostSpares += worker.isSpare();
}

bool WorkerPool::relayFrom(Worker &worker) {
  // One worker's backlog must not keep the others from being heard.
  constexpr int kMaxMessages = 256;
  worker.flush();
  const Channel &channel = worker.child.channel;
  for (int taken = 0; taken < kMaxMessages && channel.isReadable({}); ++taken) {
    std::optional<Message> message = channel.receive();
    if (!message || (worker.isSpare() && message->kind == Kind::Failed)) {
      reportEnd(worker, message ? "failed: " + message->text : "");
      return false;
    }
    worker.silentBeats = 0;
    if (!worker.isSpare())
      tell({worker.slot, *std::move(message)});
  }
  return true;
}

Status WorkerPool::relay() {
  for (auto worker = workers.begin(); worker != workers.end();)
    worker = relayFrom(*worker) ? std::next(worker) : workers.erase(worker);
  return replaceSpares();
}

Status WorkerPool::beat() {
  std::vector<int> runnable;
  for (auto worker = workers.begin(); worker != workers.end();) {
    bool wantsProcessor = isRunnable(worker->child.process.id());
    if (wantsProcessor && !worker->isSpare())
      runnable.push_back(worker->slot);
    if (!wantsProcessor && worker->isSpare() &&
        ++worker->silentBeats * settings.beat >
            settings.session.hangTimeout() + settings.beat) {
      reportEnd(*worker, joinText("stopped answering for ",
                                  settings.session.hangTimeoutSeconds, " s"));
      worker = workers.erase(worker);
    } else {
      ++worker;
    }
  }
  tell({.message = {Kind::Alive, packList(runnable)}});
  return replaceSpares();
}

} // namespace raddle::runtime
