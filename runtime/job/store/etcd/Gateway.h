// Calls etcd's JSON gateway as a user, on whichever endpoint answers.

#ifndef RADDLE_RUNTIME_JOB_STORE_ETCD_GATEWAY_H
#define RADDLE_RUNTIME_JOB_STORE_ETCD_GATEWAY_H

#include "runtime/job/store/etcd/Https.h"

#include <atomic>
#include <nlohmann/json.hpp>

namespace raddle::runtime::etcd {

using Json = nlohmann::json;

/// Safe on any thread.
class Gateway {
public:
  explicit Gateway(EtcdOptions options) : options(std::move(options)) {}

  /// Posts to /v3/`method`, within the options' timeout. Gives null if the
  /// request names a lease that has ended. A request may be sent twice. Throws
  /// `Json::exception` if the answer has fields of the wrong type.
  Result<Json> call(const char *method, const Json &request);

private:
  struct Attempt {
    std::string endpoint;
    Https::Clock::time_point connectDeadline, deadline;
  };

  struct Reply;

  Result<Json> callAt(const Attempt &attempt, const char *method,
                      const Json &request);
  Result<Reply> post(const Attempt &attempt, const char *method,
                     const Json &request, const std::string &credential);
  Result<std::string> logIn(const Attempt &attempt);
  Error explain(const Reply &reply, const std::string &credential) const;
  std::string readToken();
  void writeToken(std::string fresh);

  const EtcdOptions options;
  Https https{options};
  /// The endpoint to try first.
  std::atomic<size_t> preferred = 0;
  std::atomic<int> unansweredCalls = 0;
  std::mutex mutex;
  /// Empty until the user has logged in.
  std::string token;
};

} // namespace raddle::runtime::etcd

#endif // RADDLE_RUNTIME_JOB_STORE_ETCD_GATEWAY_H
