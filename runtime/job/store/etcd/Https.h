// POST requests over verified TLS, on connections that are kept open.

#ifndef RADDLE_RUNTIME_JOB_STORE_ETCD_HTTPS_H
#define RADDLE_RUNTIME_JOB_STORE_ETCD_HTTPS_H

#include "runtime/job/store/Store.h"

#include <curl/curl.h>
#include <mutex>

namespace raddle::runtime::etcd {

/// Safe on any thread. It uses no proxy and follows no redirect.
class Https {
public:
  using Clock = std::chrono::steady_clock;

  struct Request {
    std::string url;
    std::vector<std::string> headers;
    std::string body;
    /// For the connection and its handshake, and for the whole exchange.
    Clock::time_point connectDeadline, deadline;
  };

  struct Response {
    long status = 0;
    std::string body;
  };

  /// Checks the endpoints and the PEM files, and starts curl.
  static Status prepare(const EtcdOptions &options);

  /// `options` must outlive this.
  explicit Https(const EtcdOptions &options) : options(options) {}

  /// Fails with `Code::InvalidArgument` if TLS is set up wrongly, and otherwise
  /// with `Code::PeerLost`.
  Result<Response> post(const Request &request);

private:
  using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

  Handle takeHandle();
  Status configure(CURL *handle) const;

  const EtcdOptions &options;
  std::mutex mutex;
  /// Each holds its open connections.
  std::vector<Handle> idleHandles;
};

} // namespace raddle::runtime::etcd

#endif // RADDLE_RUNTIME_JOB_STORE_ETCD_HTTPS_H
