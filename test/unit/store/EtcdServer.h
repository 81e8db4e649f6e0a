// A real etcd on loopback, with throwaway certificates and data.

#ifndef RADDLE_TEST_UNIT_STORE_ETCDSERVER_H
#define RADDLE_TEST_UNIT_STORE_ETCDSERVER_H

#include "runtime/format/FileDescriptor.h"
#include "runtime/job/Process.h"
#include "runtime/job/store/Store.h"

#include <filesystem>
#include <functional>

namespace raddle::test {

/// A loopback port that is reserved, and refuses connections or ignores them.
struct Port {
  Port();
  void listen() const;
  std::string url() const { return joinText("https://127.0.0.1:", number); }

  format::FileDescriptor socket;
  int number = 0;
};

/// Polls. Throws after a time that only a hang reaches.
void waitUntil(const std::function<bool()> &condition);

/// Needs `etcd`, `etcdctl`, `openssl` and `setpriv` on PATH. A failure throws.
class EtcdServer {
public:
  struct Settings {
    bool hasAuthentication = true;
    /// It then trusts "client" and "named", which has a common name.
    bool wantsClientCertificate = false;
  };

  explicit EtcdServer(Settings settings);
  ~EtcdServer();

  /// One server for the tests that leave it as it was.
  static EtcdServer &shared();

  /// For a user who may read and write under /raddle/.
  runtime::EtcdOptions options() const;
  /// NAME.pem and NAME.key exist for "server", "client" and "named".
  std::string path(const std::string &name) const { return folder / name; }

  void kill() { process.reset(); }
  /// With the same data and port. Returns once it serves.
  void start();
  /// Runs `etcdctl ARGUMENTS` as root.
  bool control(const std::string &arguments) const;

private:
  bool run(const std::string &command) const;

  Settings settings;
  std::filesystem::path folder;
  Port clientPort, peerPort;
  std::optional<runtime::Process> process;
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_STORE_ETCDSERVER_H
