// Starts etcd, and sets up its TLS and its users.

#include "test/unit/store/EtcdServer.h"

#include "test/unit/runtime/Fixture.h"

#include <arpa/inet.h>
#include <sys/wait.h>
#include <thread>

using namespace std::chrono_literals;

namespace raddle::test {

constexpr const char *kPassword = "hunter2-is-secret";

Port::Port() : socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  // With this, etcd may bind the port too, while no other process is given it.
  int yes = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto *generic = reinterpret_cast<sockaddr *>(&address);
  if (bind(socket.get(), generic, size) != 0 ||
      getsockname(socket.get(), generic, &size) != 0)
    throw std::runtime_error("no loopback port is free");
  number = ntohs(address.sin_port);
}

void Port::listen() const { ::listen(socket.get(), SOMAXCONN); }

void waitUntil(const std::function<bool()> &condition) {
  auto deadline = std::chrono::steady_clock::now() + 60s;
  for (; !condition(); std::this_thread::sleep_for(50ms))
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the condition never came true");
}

static void requireOnPath(const char *program) {
  if (std::system(joinText("command -v ", program, " >/dev/null").c_str()) != 0)
    throw std::runtime_error(joinText(
        "'", program, "' is not on PATH; run the tests with ./dev exec"));
}

static bool hasEnded(const runtime::Process &process) {
  siginfo_t ending = {};
  waitid(P_PID, process.id(), &ending, WEXITED | WNOHANG | WNOWAIT);
  return ending.si_pid != 0;
}

EtcdServer::EtcdServer(Settings settings) : settings(settings) {
  for (const char *program : {"etcd", "etcdctl", "openssl", "setpriv"})
    requireOnPath(program);
  std::string pattern = testing::TempDir() + "raddle-etcd-XXXXXX";
  folder = mkdtemp(pattern.data());
  bool isReady = true;
  for (auto [name, subject] : {std::pair("server", "/O=server"),
                               {"client", "/O=client"},
                               {"named", "/CN=named"}})
    isReady &= run(joinText(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes",
        " -addext subjectAltName=IP:127.0.0.1 -subj ", subject, " -keyout ",
        name, ".key -out ", name, ".pem"));
  isReady = isReady && run("cat server.pem client.pem named.pem >trusted.pem");
  if (isReady)
    start();
  if (settings.hasAuthentication)
    for (const std::string &arguments : std::vector<std::string>{
             "user add root:root", "user grant-role root root", "role add jobs",
             "role grant-permission jobs --prefix readwrite /raddle/",
             joinText("user add trainer:", kPassword),
             "user grant-role trainer jobs", "auth enable"})
      isReady = isReady && control(arguments);
  if (!isReady)
    throw std::runtime_error("cannot set up etcd:\n" + readText(path("log")));
}

EtcdServer::~EtcdServer() {
  kill();
  std::filesystem::remove_all(folder);
}

EtcdServer &EtcdServer::shared() {
  static EtcdServer server({});
  return server;
}

runtime::EtcdOptions EtcdServer::options() const {
  return {.endpoints = {clientPort.url()},
          .authorityPath = path("server.pem"),
          .user = "trainer",
          .password = kPassword,
          .callTimeout = 60s};
}

void EtcdServer::start() {
  std::string peer = joinText("http://127.0.0.1:", peerPort.number);
  std::string script = joinText(
      "cd \"$0\" && exec etcd --data-dir data --bcrypt-cost 4",
      " --heartbeat-interval 10 --election-timeout 100",
      " --cert-file server.pem --key-file server.key --listen-client-urls ",
      clientPort.url(), " --advertise-client-urls ", clientPort.url(),
      " --listen-peer-urls ", peer, " --initial-advertise-peer-urls ", peer,
      " --initial-cluster default=", peer,
      settings.wantsClientCertificate
          ? " --client-cert-auth --trusted-ca-file trusted.pem"
          : "",
      " >>log 2>&1");
  // The server dies with this process, even if that crashes.
  process.emplace(
      take(runtime::Process::spawn({{"/usr/bin/env", "setpriv", "--pdeathsig",
                                     "KILL", "sh", "-c", script, folder}})));
  waitUntil([&] {
    if (hasEnded(*process))
      throw std::runtime_error("etcd has ended:\n" + readText(path("log")));
    return control("get /");
  });
}

bool EtcdServer::control(const std::string &arguments) const {
  return run(joinText("etcdctl --user root:root --cacert server.pem",
                      " --cert client.pem --key client.key --endpoints ",
                      clientPort.url(), " ", arguments));
}

bool EtcdServer::run(const std::string &command) const {
  std::string script =
      joinText("cd '", folder.string(), "' && (", command, ") >>log 2>&1");
  return std::system(script.c_str()) == 0;
}

} // namespace raddle::test
