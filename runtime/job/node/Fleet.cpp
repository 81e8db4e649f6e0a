// A host is lost when its connection closes, or it is silent for a lease.

#include "runtime/job/node/Fleet.h"

#include <algorithm>

namespace raddle::runtime {

using Clock = std::chrono::steady_clock;
using Kind = Message::Kind;

void Fleet::send(const std::string &node, const Frame &frame) {
  if (auto member = joined.find(node); member != joined.end())
    member->second.wire.send(frame);
}

void Fleet::forgetSeat(const std::string &node, int slot) {
  if (auto member = joined.find(node); member != joined.end())
    std::erase_if(member->second.seats,
                  [&](const TakenSeat &seat) { return seat.slot == slot; });
}

Result<std::optional<Fleet::Event>>
Fleet::next(std::chrono::milliseconds wait) {
  if (events.empty())
    RADDLE_TRY(listen(wait));
  if (events.empty())
    return std::nullopt;
  Event event = std::move(events.front());
  events.pop_front();
  if (event.kind == Event::Kind::Lost)
    joined.erase(event.node);
  return event;
}

Status Fleet::listen(std::chrono::milliseconds wait) {
  constexpr double kLongestGapSeconds = 0.1;
  for (Socket &socket : term.switchboard.takeJoiners())
    callers.push_back({.wire = Wire(socket.release()), .heardAt = nowSeconds});
  std::vector<pollfd> entries;
  entries.reserve(joined.size() + callers.size());
  for (const auto &[node, member] : joined)
    entries.push_back(member.wire.pollEntry());
  for (const Member &caller : callers)
    entries.push_back(caller.wire.pollEntry());
  // This host's own agent is about to call.
  if (entries.empty())
    wait = std::chrono::milliseconds(1);
  if (poll(entries.data(), entries.size(), static_cast<int>(wait.count())) <
          0 &&
      errno != EINTR)
    return Error::fromErrno("cannot wait for the agents");
  std::chrono::duration<double> gap =
      Clock::now() - std::exchange(lastListened, Clock::now());
  nowSeconds += std::min(gap.count(), kLongestGapSeconds);
  RADDLE_TRY(term.check());

  for (auto entry = entries.begin(); auto &[node, member] : joined)
    if (short ready = entry++->revents) {
      // Room to write says nothing of the agent: its kernel made that.
      if (ready != POLLOUT)
        member.heardAt = nowSeconds;
      hear(node, member);
    }
  if (events.empty())
    RADDLE_TRY(findSilent());
  // A new member comes alone, since the others' events know nothing of it.
  for (auto caller = callers.begin();
       caller != callers.end() && events.empty();)
    caller = welcome(*caller) ? std::next(caller) : callers.erase(caller);
  return {};
}

void Fleet::lose(const std::string &node, const std::string &how) {
  events.push_back({Event::Kind::Lost, node, {.message = {Kind::Ended, how}}});
}

void Fleet::hear(const std::string &node, Member &member) {
  for (Frame &frame : member.wire.pump())
    events.push_back({Event::Kind::Heard, node, std::move(frame)});
  if (member.wire.isClosed())
    lose(node, "has closed its connection");
}

bool Fleet::welcome(Member &caller) {
  std::vector<Frame> frames = caller.wire.pump();
  if (frames.empty())
    return !caller.wire.isClosed();
  const Message &hello = frames.front().message;
  caller.greeting = hello.as<Greeting>();
  if (caller.greeting.fingerprint != term.settings.fingerprint) {
    caller.wire.send(
        {.message = Message::failure(Error(
             Code::InvalidArgument,
             "this host has another plan, other options or "
             "another version of Raddle than the coordinator, ",
             term.settings.name, "; run the same command on every host"))});
    return false;
  }
  if (caller.greeting.term != term.number || caller.wire.isClosed())
    return false;

  std::string rest = hello.textAfter<Greeting>();
  size_t seatBytes = caller.greeting.seatCount * sizeof(TakenSeat);
  caller.seats = unpackList<TakenSeat>(rest.substr(0, seatBytes));
  std::string node = rest.substr(seatBytes);
  // It will call again.
  if (joined.contains(node)) {
    lose(node, "has connected anew");
    return false;
  }
  caller.heardAt = nowSeconds;
  joined.emplace(node, std::move(caller));
  events.push_back({Event::Kind::Joined, node});
  for (Frame &frame : std::span(frames).subspan(1))
    events.push_back({Event::Kind::Heard, node, std::move(frame)});
  return false;
}

Status Fleet::findSilent() {
  auto limitSeconds = static_cast<double>(term.settings.lease.count());
  size_t quietCount = 0;
  for (const auto &[node, member] : joined) {
    if (node == term.settings.name)
      continue;
    quietCount += silentSeconds(node) > limitSeconds / 2;
    if (silentSeconds(node) > limitSeconds)
      lose(node, joinText("has been silent for ", limitSeconds, " s"));
  }
  // When most are, this host is the likelier to be cut off.
  if (!events.empty() && 2 * quietCount > joined.size())
    return term.resign();
  return {};
}

} // namespace raddle::runtime
