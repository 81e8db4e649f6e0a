// The coordinator's connections to the agents.

#ifndef RADDLE_RUNTIME_JOB_NODE_FLEET_H
#define RADDLE_RUNTIME_JOB_NODE_FLEET_H

#include "runtime/job/node/NodeProtocol.h"
#include "runtime/job/node/Term.h"
#include "runtime/job/node/Wire.h"

#include <deque>

namespace raddle::runtime {

class Fleet {
public:
  struct Event {
    enum class Kind : uint8_t { Joined, Heard, Lost };

    Kind kind = Kind::Heard;
    std::string node;
    /// For `Lost`, its text says how.
    Frame frame;
  };

  struct Member {
    Wire wire;
    Greeting greeting;
    /// Those that it had when it joined.
    std::vector<TakenSeat> seats;
    /// A reading of `nowSeconds`.
    double heardAt = 0;
  };

  /// `term` must outlive it.
  explicit Fleet(Term &term) : term(term) {}

  /// Waits at most `wait` for an event. Fails if the term has ended.
  Result<std::optional<Event>> next(std::chrono::milliseconds wait);
  /// A frame for a host that is lost is dropped.
  void send(const std::string &node, const Frame &frame);
  /// Takes the slot out of `Member::seats`.
  void forgetSeat(const std::string &node, int slot);

  /// Those for which there has been a `Joined`, and no `Lost`.
  const std::map<std::string, Member> &members() const { return joined; }
  double silentSeconds(const std::string &node) const {
    return nowSeconds - joined.at(node).heardAt;
  }

private:
  Status listen(std::chrono::milliseconds wait);
  void hear(const std::string &node, Member &member);
  /// Says whether the caller is still to greet.
  bool welcome(Member &caller);
  Status findSilent();
  void lose(const std::string &node, const std::string &how);

  Term &term;
  /// Of a long gap, during which nobody could be heard, only a little counts.
  double nowSeconds = 0;
  std::chrono::steady_clock::time_point lastListened;

  std::map<std::string, Member> joined;
  std::list<Member> callers;
  std::deque<Event> events;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_FLEET_H
