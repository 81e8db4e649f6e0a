// One host's time as the coordinator of a job.

#ifndef RADDLE_RUNTIME_JOB_NODE_TERM_H
#define RADDLE_RUNTIME_JOB_NODE_TERM_H

#include "runtime/job/node/Membership.h"
#include "runtime/job/node/Switchboard.h"

namespace raddle::runtime {

struct Term {
  const NodeSettings &settings;
  Membership &membership;
  Switchboard &switchboard;
  int64_t number = 0;
  /// Once it is, how the coordinator's work ended means nothing to the job.
  bool isLost = false;

  /// Fails if the store has shown that the term is over.
  Status check();
  /// Ends it, for the job to elect another host.
  Error resign();

  /// Repeats `call`, which returns a `Result`, while the store is out of reach.
  template <typename Call> auto persist(const Call &call) -> decltype(call()) {
    auto deadline = std::chrono::steady_clock::now() + settings.patience;
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      auto result = call();
      if (result.ok() || result.error().code() != Code::PeerLost)
        return result;
      if (std::chrono::steady_clock::now() > deadline)
        return result.error().within("this host has not reached etcd for ",
                                     settings.patience.count(), " s");
    }
  }

  /// Fails unless the term still lasts. A coordinator that is cut off cannot
  /// tell that from the loss of the others, so it does this before it acts.
  Status writeRoster(const std::string &roster);

private:
  Error lose();
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_TERM_H
