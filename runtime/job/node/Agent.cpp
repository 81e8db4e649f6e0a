// Follows the coordinator, and relays between it and the workers.

#include "runtime/job/node/Agent.h"

#include "runtime/job/TrainingProtocol.h"

#include <sys/eventfd.h>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Kind = Message::Kind;

/// Past this, the workers wait for the coordinator to catch up.
constexpr size_t kMaxBacklogBytes = 16 << 10;

Status Agent::start(Switchboard &lines, Membership &members) {
  switchboard = &lines;
  membership = &members;
  alarm = format::FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!alarm)
    return Error::fromErrno("cannot start the agent");
  thread = std::jthread([this](const std::stop_token &stop) {
    std::stop_callback interrupt(stop, [this] { wakeUp(); });
    Status status;
    try {
      while (status.ok() && !stop.stop_requested())
        status = work();
    } catch (const std::exception &exception) {
      status = Error(Code::Internal, "the agent failed: ", exception.what());
    }
    fetches.stop();
    workers.reset();
    {
      std::lock_guard lock(mutex);
      shared.failure = status;
    }
    if (!status.ok())
      tell({.message = Message::failure(status.error())});
    wire.reset();
  });
  return {};
}

void Agent::stop() { thread = {}; }

void Agent::wakeUp() const { eventfd_write(alarm.get(), 1); }

Agent::State Agent::state() const {
  std::lock_guard lock(mutex);
  return shared;
}

void Agent::tell(const Frame &frame) {
  if (wire)
    wire->send(frame);
}

Status Agent::work() {
  RADDLE_TRY(follow());
  bool relays = wire && workers && wire->backlogBytes() < kMaxBacklogBytes;
  std::vector<pollfd> entries = {{alarm.get(), POLLIN}};
  if (wire)
    entries.push_back(wire->pollEntry());
  if (relays)
    workers->addPollEntries(entries);
  auto wait = std::chrono::ceil<std::chrono::milliseconds>(
      wire ? nextBeat - Clock::now() : 50ms);
  poll(entries.data(), entries.size(),
       static_cast<int>(std::clamp(wait, 0ms, 100ms).count()));
  eventfd_t ignored = 0;
  if (entries.front().revents != 0)
    eventfd_read(alarm.get(), &ignored);
  if (!wire)
    return {};

  for (const Frame &frame : wire->pump())
    RADDLE_TRY(obey(frame));
  if (relays)
    RADDLE_TRY(workers->relay());
  std::unique_lock lock(mutex);
  for (const Message &result : std::exchange(fetchResults, {}))
    tell({.message = result});
  lock.unlock();

  if (Clock::now() < nextBeat)
    return {};
  nextBeat = Clock::now() + settings.beat;
  fetches.reap();
  if (wantsStop)
    tell({.message = {Kind::Stop}});
  if (relays)
    return workers->beat();
  if (wire->backlogBytes() == 0)
    tell({.message = {Kind::Alive}});
  return {};
}

Status Agent::follow() {
  Membership::View view = membership->view();
  // This is the fence: the orders of an earlier term are no longer heard.
  if (wire && (wire->isClosed() || view.lease != lease || !view.coordinator ||
               view.coordinator->term != term)) {
    wire.reset();
    std::lock_guard lock(mutex);
    shared.aloneSince = Clock::now();
  }
  if (wire)
    return {};
  membership->hurry();
  if (!view.coordinator || view.ending || Clock::now() < nextBeat)
    return {};

  Result<Socket> socket =
      switchboard->dial(view.coordinator->endpoint, Switchboard::Purpose::Join);
  if (!socket.ok() && socket.error().code() != Code::PeerLost)
    return socket.error();
  nextBeat = Clock::now() + 100ms;
  std::lock_guard lock(mutex);
  if (!socket.ok()) {
    shared.trouble = socket.error().message();
    return {};
  }
  shared = {};
  wire.emplace(socket->release());
  term = view.coordinator->term;
  lease = view.lease;
  greet();
  return {};
}

void Agent::greet() {
  std::vector<TakenSeat> seats;
  if (workers)
    seats = workers->listSeats();
  Greeting greeting = {settings.fingerprint,
                       term,
                       switchboard->endpoint(),
                       settings.devices,
                       vault ? vault->layoutDevices() : 0,
                       epoch,
                       static_cast<uint32_t>(seats.size())};
  tell({.message = Message::of(Kind::Hello, greeting,
                               packList(seats) + settings.name)});
}

Status Agent::obey(const Frame &frame) {
  const Message &message = frame.message;
  epoch = std::max(epoch, message.epoch);
  if (message.kind == Kind::Failed)
    return message.error();
  if (message.kind == Kind::Reset)
    return reset(message.as<int>());
  if (!workers)
    return Error(Code::Internal, "the coordinator has named no layout");
  switch (message.kind) {
  case Kind::Seat:
    return seat(frame.slot, message.as<SeatOrder>());
  case Kind::Dismiss:
    workers->dismiss(frame.slot);
    break;
  case Kind::Stock:
    return workers->stock(options.spares);
  case Kind::Survey:
    fetches.stop();
    tell({.message = {.kind = Kind::Holdings,
                      .text = packList(vault->survey(message.as<int64_t>())),
                      .epoch = message.epoch}});
    break;
  case Kind::Fetch:
    fetch(message);
    break;
  default:
    workers->send(frame.slot, message);
  }
  return {};
}

Status Agent::reset(int layoutDevices) {
  fetches.stop();
  workers.reset();
  RADDLE_ASSIGN(format::PlanFile layout, plan.layout(layoutDevices));
  RADDLE_ASSIGN(SnapshotVault empty, SnapshotVault::create(layout.manifest()));
  std::lock_guard lock(mutex);
  vault = std::make_shared<const SnapshotVault>(std::move(empty));
  workers.emplace(plan, settings, vault->descriptor(),
                  [this](const Frame &frame) { tell(frame); });
  return {};
}

Status Agent::seat(int slot, const SeatOrder &order) {
  Assignment assignment = {options, order.start};
  if (settings.hasPeers())
    RADDLE_TRY(assignment.options.set("node-name", settings.name));
  return workers->seat(slot, order.device,
                       assignment.encode({slot, vault->layoutDevices(),
                                          order.device, settings.devices}));
}

void Agent::fetch(const Message &order) {
  fetches.start([this, order, target = vault](const std::stop_token &stop) {
    auto copy = [&]() -> Status {
      RADDLE_ASSIGN(Socket source,
                    switchboard->dial(order.as<FetchOrder>().source,
                                      Switchboard::Purpose::Fetch));
      std::stop_callback cancel(stop, [&] { source.shutDown(); });
      return target->fetch(source, order.as<FetchOrder>(),
                           unpackList<uint32_t>(order.textAfter<FetchOrder>()));
    };
    Status status = copy();
    std::lock_guard lock(mutex);
    fetchResults.push_back({.kind = Kind::Fetched,
                            .text = status.ok() ? "" : status.error().message(),
                            .epoch = order.epoch});
    wakeUp();
  });
}

Status Agent::serveFetch(const Socket &caller) const {
  std::unique_lock lock(mutex);
  std::shared_ptr<const SnapshotVault> source = vault;
  lock.unlock();
  return source ? source->serve(caller) : Status();
}

} // namespace raddle::runtime
