// Turns the agents' frames into the coming and going of workers.

#include "runtime/job/node/Crew.h"

#include "runtime/job/node/RosterRecord.h"

#include <algorithm>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Event = Fleet::Event;
using Kind = Message::Kind;

std::string Crew::whereIs(const std::string &node) const {
  return term.settings.hasPeers() ? " on " + node : "";
}

Status Crew::awaitMembers(std::set<std::string> awaited) {
  RADDLE_ASSIGN(std::set<std::string> alive,
                term.persist([&] { return term.membership.listMembers(); }));
  std::erase_if(awaited,
                [&](const std::string &node) { return !alive.contains(node); });
  // They learn of a new term within a quarter of a lease.
  for (Clock::time_point deadline = Clock::now() + term.settings.lease;
       !awaited.empty() && Clock::now() < deadline;) {
    RADDLE_ASSIGN(std::optional<Event> event, fleet.next(20ms));
    if (event && event->kind == Event::Kind::Joined)
      awaited.erase(event->node);
    else if (event && event->frame.message.kind == Kind::Ended)
      fleet.forgetSeat(event->node, event->frame.slot);
  }
  return {};
}

Result<bool> Crew::gather(int devices) {
  RADDLE_ASSIGN(writtenRoster,
                term.persist([&] { return term.membership.readRoster(); }));
  RosterRecord record = RosterRecord::parse(writtenRoster);
  auto slots = static_cast<int>(record.nodes.size());
  RADDLE_TRY(awaitMembers(record.members));
  RADDLE_TRY(term.writeRoster(writtenRoster));
  if (term.settings.hasPeers()) {
    observer.notice("this host coordinates the job");
    RADDLE_TRY(log.coordinator(term.settings.name));
  }

  seats.quarantined = record.quarantined;
  seats.resize(slots);
  workers.assign(slots, {});
  std::vector<std::string> newcomers;
  for (const auto &[node, member] : nodes()) {
    // Of any other host, the job has lost track.
    if (member.greeting.layoutDevices != slots ||
        !record.members.contains(node) || slots == 0) {
      newcomers.push_back(node);
      continue;
    }
    seats.join(node, member.greeting.devices);
    for (const TakenSeat &seat : member.seats)
      if (record.nodes[seat.slot] == node) {
        seats.assign(seat.slot, {node, seat.device});
        workers[seat.slot].pid = seat.pid;
      } else {
        fleet.send(node, {seat.slot, {Kind::Dismiss}});
      }
  }
  for (int slot = 0; slot < slots; ++slot)
    if (const std::string &node = record.nodes[slot];
        !node.empty() && !seats.isFilled(slot)) {
      std::string cause = joinText("the worker for rank ", slot, whereIs(node),
                                   " was lost with the last coordinator");
      observer.notice(cause);
      RADDLE_TRY(log.fault(slot, node, cause));
    }
  if (newcomers.size() == nodes().size())
    reset(devices);
  else
    for (const std::string &node : newcomers)
      admit(node);
  RADDLE_TRY(writeRoster());
  return slots != 0;
}

void Crew::reset(int devices) {
  seats.resize(devices);
  workers.assign(devices, {});
  leavers.clear();
  for (const auto &[node, member] : nodes())
    admit(node);
}

void Crew::admit(const std::string &node) {
  seats.join(node, nodes().at(node).greeting.devices);
  if (seats.slotCount() != 0)
    sendToNode(node, Message::of(Kind::Reset, seats.slotCount()));
}

uint32_t Crew::newestEpoch() const {
  uint32_t newest = 0;
  for (const auto &[node, member] : nodes())
    newest = std::max(newest, member.greeting.epoch);
  return newest;
}

Status Crew::writeRoster() {
  std::string roster = RosterRecord::of(seats).print();
  if (roster != writtenRoster)
    RADDLE_TRY(term.writeRoster(roster));
  writtenRoster = roster;
  return {};
}

Result<std::vector<int>> Crew::fill() {
  std::vector<int> filled;
  if (seats.capacity() < seats.slotCount())
    return filled;
  for (int slot = 0; slot < seats.slotCount(); ++slot) {
    std::string before = seats.seatOf(slot).node;
    if (seats.isFilled(slot) || !seats.place(slot))
      continue;
    if (seats.seatOf(slot).node != before)
      workers[slot] = {};
    filled.push_back(slot);
  }
  if (!filled.empty())
    RADDLE_TRY(writeRoster());
  for (int slot : filled) {
    workers[slot] = {.unansweredSeats = workers[slot].unansweredSeats + 1};
    send(slot, Message::of(Kind::Seat, SeatOrder{seats.seatOf(slot).device,
                                                 assignment.start}));
  }
  return filled;
}

void Crew::stock() {
  for (const auto &[node, member] : nodes())
    if (!seats.quarantined.contains(node) || !seats.slotsOn(node).empty())
      sendToNode(node, {Kind::Stock});
}

void Crew::post(const std::string &node, Frame frame) {
  frame.message.epoch = epoch;
  fleet.send(node, frame);
}

void Crew::send(int slot, const Message &message) {
  if (seats.isFilled(slot))
    post(seats.seatOf(slot).node, {slot, message});
}

void Crew::broadcast(const Message &message) {
  for (const auto &[node, member] : nodes())
    post(node, {Frame::kEverySlot, message});
}

void Crew::dismiss(int slot) {
  send(slot, {Kind::Dismiss});
  seats.vacate(slot);
  leavers.erase(slot);
}

Result<std::string> Crew::blame(int slot, const std::string &finding) {
  std::string node = seats.seatOf(slot).node;
  std::string cause = joinText("the worker for rank ", slot, " (process ",
                               workers[slot].pid, whereIs(node), ") ", finding);
  dismiss(slot);
  observer.notice(cause);
  RADDLE_TRY(log.fault(slot, node, cause));
  RADDLE_TRY(chargeFault(node));
  return cause;
}

Status Crew::chargeFault(const std::string &node) {
  std::chrono::duration<double> now = Clock::now().time_since_epoch();
  if (!seats.noteFault(node, committedStep, now.count()))
    return {};
  for (int slot : seats.slotsOn(node))
    leavers.insert(slot);
  observer.notice(node + " keeps failing, so it is in quarantine");
  return log.quarantine(node);
}

void Crew::retire(int slot, int neededDevices) {
  const Roster::Seat &seat = seats.seatOf(slot);
  if (seats.retire(seat, neededDevices))
    observer.notice(joinText("device ", seat.device, whereIs(seat.node),
                             " is no longer used"));
}

bool Crew::isExcused(int slot) const {
  return !seats.isFilled(slot) || workers[slot].isRunnable ||
         fleet.silentSeconds(seats.seatOf(slot).node) >
             assignment.options.hangTimeoutSeconds / 2;
}

Status Crew::listen(std::chrono::milliseconds wait, Listener &listener) {
  RADDLE_ASSIGN(std::optional<Event> event, fleet.next(wait));
  if (!event)
    return {};
  if (event->kind == Event::Kind::Lost)
    return loseNode(event->node, event->frame.message.text, listener);
  if (event->kind == Event::Kind::Heard)
    return event->frame.slot == Frame::kAgent
               ? hearFromAgent(event->node, event->frame.message, listener)
               : hearFromSlot(*event, listener);
  admit(event->node);
  if (!seats.isWhole())
    return {};
  RADDLE_TRY(writeRoster());
  observer.notice(event->node + " has joined as a spare host");
  sendToNode(event->node, {Kind::Stock});
  return {};
}

Status Crew::hearFromSlot(const Event &event, Listener &listener) {
  const auto &[slot, message] = event.frame;
  if (slot >= seats.slotCount() || seats.seatOf(slot).node != event.node)
    return {};
  Worker &worker = workers[slot];
  if (message.kind == Kind::Seated && worker.unansweredSeats != 0) {
    --worker.unansweredSeats;
    worker.pid = message.as<pid_t>();
    return log.worker(slot, event.node, worker.pid);
  }
  if (!seats.isFilled(slot) || worker.unansweredSeats != 0)
    return {};
  if (message.kind != Kind::Ended)
    return listener.hearWorker(slot, message);
  RADDLE_ASSIGN(std::string cause, blame(slot, message.text));
  return listener.onWorkerLost(slot, cause);
}

Status Crew::hearFromAgent(const std::string &node, const Message &message,
                           Listener &listener) {
  switch (message.kind) {
  case Kind::Alive: {
    auto runnable = unpackList<int>(message.text);
    for (int slot : seats.slotsOn(node))
      workers[slot].isRunnable = workers[slot].unansweredSeats != 0 ||
                                 std::ranges::count(runnable, slot) != 0;
    return {};
  }
  case Kind::Seated:
    return log.worker(std::nullopt, node, message.as<pid_t>());
  case Kind::Ended: {
    std::string cause = joinText("a spare", whereIs(node), " ", message.text);
    observer.notice(cause);
    return log.fault(std::nullopt, node, cause);
  }
  case Kind::Failed:
    // Any other is about to be lost, which the job can survive.
    if (node == term.settings.name)
      return term.settings.hasPeers() ? term.resign() : message.error();
    observer.notice(joinText("the agent on ", node, " failed: ", message.text));
    return {};
  default:
    return listener.hearAgent(node, message);
  }
}

Status Crew::loseNode(const std::string &node, const std::string &how,
                      Listener &listener) {
  std::vector<int> slots = seats.leave(node);
  std::string cause = joinText("the host ", node, " ", how);
  if (!slots.empty())
    RADDLE_TRY(writeRoster());
  observer.notice(cause);
  if (slots.empty())
    return listener.onIdleNodeLost(node);
  for (int slot : slots) {
    workers[slot] = {};
    leavers.erase(slot);
    RADDLE_TRY(log.fault(slot, node, cause));
  }
  RADDLE_TRY(chargeFault(node));
  return listener.onWorkerLost(slots.front(), cause);
}

} // namespace raddle::runtime
