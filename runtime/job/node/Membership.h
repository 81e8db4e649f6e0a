// Keeps this host's lease, and takes part in the election of a coordinator.
//
// Under the job's prefix, the store holds:
//   nodes/NAME        while that host's lease lasts
//   job/coordinator   while its lease lasts; the key's revision is the term
//   job/ending        how the last run of the job ended
//   roster            which host has each slot, while a run is under way

#ifndef RADDLE_RUNTIME_JOB_NODE_MEMBERSHIP_H
#define RADDLE_RUNTIME_JOB_NODE_MEMBERSHIP_H

#include "runtime/job/node/NodeSettings.h"
#include "runtime/job/node/Socket.h"

#include <condition_variable>
#include <set>
#include <thread>

namespace raddle::runtime {

/// Safe on any thread. Training needs no store, so while the store is out of
/// reach the last view stands.
class Membership {
public:
  struct Coordinator {
    int64_t term = 0;
    std::string name;
    Endpoint endpoint;
    bool isSelf = false;
  };

  struct View {
    std::optional<Coordinator> coordinator;
    /// The last step, or the failure that ends this host's part.
    std::optional<Result<int64_t>> ending;
    /// It changes whenever this host has dropped out, and come back.
    Store::Lease lease = 0;
    /// Why the store did not answer, if it did not the last time.
    std::string trouble;
  };

  /// The references must outlive it. It has asked the store once on return.
  Membership(const NodeSettings &settings, Store &store, Endpoint endpoint);
  ~Membership();

  View view() const;
  /// Looks again soon, since the coordinator may have changed.
  void hurry();
  /// Gives up the term, and lets another host be first to ask for the next.
  void resign();

  Result<std::set<std::string>> listMembers() const;
  Result<std::string> readRoster() const;
  /// These two write only while `term` lasts, and say whether it does.
  Result<bool> writeRoster(int64_t term, const std::string &roster) const;
  Result<bool> writeEnding(int64_t term, const Result<int64_t> &ending) const;

private:
  using Clock = std::chrono::steady_clock;

  void look();
  Status renew(View &next);
  Status readJob(View &next);
  Result<bool> write(int64_t term, const char *key,
                     const std::string &value) const;
  /// The value of this host's keys.
  std::string describeSelf(Store::Lease lease) const;

  const NodeSettings &settings;
  Store &store;
  Endpoint endpoint;

  // Only `look` uses these.
  bool isRegistered = false;
  std::optional<Clock::time_point> nameTakenSince;
  /// That of an earlier run, which was there when this host came.
  std::optional<std::string> staleEnding;
  Clock::time_point abstainsUntil;

  mutable std::mutex mutex;
  std::condition_variable_any wake;
  View current;
  bool isHurried = false;
  bool isResigning = false;
  std::jthread keeper;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_MEMBERSHIP_H
