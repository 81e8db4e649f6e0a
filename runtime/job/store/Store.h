// Where the hosts of a job find each other, and agree on who coordinates.

#ifndef RADDLE_RUNTIME_JOB_STORE_STORE_H
#define RADDLE_RUNTIME_JOB_STORE_STORE_H

#include "runtime/format/Status.h"

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

namespace raddle::runtime {

/// A linearisable map from text to text. It is safe on any thread. A call that
/// fails with `Code::PeerLost` could not reach the store in time, may or may
/// not have taken effect, and is worth repeating; no other failure is.
class Store {
public:
  /// Keys that are bound to a lease vanish with it. 0 is no lease.
  using Lease = int64_t;

  struct Entry {
    std::string key;
    std::string value;
    /// When the key was created. It rises with every change to the store.
    int64_t revision = 0;
  };

  virtual ~Store() = default;

  virtual Result<Lease> grant(std::chrono::seconds lifetime) = 0;
  /// Starts its lifetime again. False if it has ended.
  virtual Result<bool> renew(Lease lease) = 0;
  /// Accepts a lease that has ended.
  virtual Status revoke(Lease lease) = 0;

  /// In the order of their keys.
  virtual Result<std::vector<Entry>> list(const std::string &prefix) = 0;
  /// Does nothing if the key exists. Gives the entry that stands afterwards, or
  /// nothing if the lease has ended.
  virtual Result<std::optional<Entry>>
  create(const std::string &key, const std::string &value, Lease lease) = 0;
  /// Writes a key with no lease, but only while the key of `fence` has that
  /// revision. False if it has not.
  virtual Result<bool> putIf(const Entry &fence, const std::string &key,
                             const std::string &value) = 0;
};

/// For a job on one machine. It lives in this process.
std::unique_ptr<Store> createEmbeddedStore();

struct EtcdOptions {
  /// Each is https://HOST:PORT. The next is tried when one does not answer.
  std::vector<std::string> endpoints;
  /// PEM files. With no authority, the system's are trusted.
  std::string authorityPath, certificatePath, keyPath;
  std::string user, password;
  std::chrono::milliseconds callTimeout{1000};
};

/// Call it before a message quotes `endpoints`, which may hold a password.
inline Status checkHasNoCredentials(const std::string &endpoints) {
  if (endpoints.find('@') == std::string::npos)
    return {};
  return Error(Code::InvalidArgument, "an etcd endpoint cannot hold a user ",
               "or a password; set RADDLE_ETCD_USER and ",
               "RADDLE_ETCD_PASSWORD instead");
}

/// Loads the plug-in that links curl and OpenSSL. Contacts nothing yet.
Result<std::unique_ptr<Store>> createEtcdStore(const EtcdOptions &options);

/// HMAC-SHA256 of `message` under `token`, in hexadecimal. Loads the plug-in.
Result<std::string> signWithToken(const std::string &token,
                                  const std::string &message);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_STORE_STORE_H
