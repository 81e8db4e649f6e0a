// What is particular to etcd: TLS, users, endpoints and restarts.

#include "test/unit/runtime/Fixture.h"
#include "test/unit/store/EtcdServer.h"

using namespace std::chrono_literals;

namespace raddle::test {
namespace {

using runtime::EtcdOptions;
using runtime::Store;

Status probe(const EtcdOptions &options, const char *prefix = "/raddle/") {
  RADDLE_ASSIGN(std::unique_ptr<Store> store, createEtcdStore(options));
  RADDLE_TRY(store->list(prefix));
  return {};
}

class EtcdTest : public testing::Test {
protected:
  EtcdServer &server = EtcdServer::shared();
  EtcdOptions options = server.options();
};

TEST_F(EtcdTest, RefusesEndpointsThatAreNotPlainHttps) {
  for (const char *endpoint :
       {"http://127.0.0.1:1", "127.0.0.1:1", "", "https://127.0.0.1",
        "https://127.0.0.1:1/v3", "https://127.0.0.1:65536"}) {
    options.endpoints = {endpoint};
    EXPECT_THAT(createEtcdStore(options), isRefusedFor("https://HOST:PORT"));
  }
  options.endpoints = {};
  EXPECT_THAT(createEtcdStore(options), isRefusedFor("no etcd endpoint"));
}

TEST_F(EtcdTest, RefusesIncompleteOptions) {
  options.password = "";
  EXPECT_THAT(createEtcdStore(options), isRefusedFor("RADDLE_ETCD_PASSWORD"));
  options.authorityPath = server.path("missing.pem");
  EXPECT_THAT(createEtcdStore(options), FailsWith(Code::Io, "missing.pem"));
  options.keyPath = server.path("client.key");
  EXPECT_THAT(createEtcdStore(options), isRefusedFor("together"));
}

TEST_F(EtcdTest, NeverQuotesAPassword) {
  options.password = "not-the-password";
  Status wrong = probe(options);
  options.endpoints[0].insert(strlen("https://"), "me:not-the-password@");
  Status misplaced = probe(options);

  for (const Status &status : {wrong, misplaced}) {
    ASSERT_THAT(status, isRefusedFor("RADDLE_ETCD_PASSWORD"));
    EXPECT_THAT(status.error().message(),
                testing::Not(HasSubstr(options.password)));
  }
}

TEST_F(EtcdTest, VerifiesTheServersAuthorityAndName) {
  for (const std::string &authority : {server.path("client.pem"), {}}) {
    options.authorityPath = authority;
    EXPECT_THAT(probe(options), isRefusedFor("--etcd-ca"));
  }
  options = server.options();
  std::string &url = options.endpoints[0];
  url = "https://localhost" + url.substr(url.rfind(':'));
  EXPECT_THAT(probe(options), isRefusedFor("must name the endpoint's host"));
}

TEST_F(EtcdTest, NamesAMissingPermission) {
  EXPECT_THAT(probe(options, "/other/"), isRefusedFor("readwrite"));
}

TEST_F(EtcdTest, IgnoresTheEnvironmentsProxy) {
  Port closed;
  ASSERT_EXIT(
      {
        setenv("https_proxy", closed.url().c_str(), /*replace=*/1);
        unsetenv("no_proxy");
        unsetenv("NO_PROXY");
        _exit(!probe(options).ok());
      },
      testing::ExitedWithCode(0), "");
}

TEST_F(EtcdTest, PassesOverEndpointsThatRefuseOrKeepSilent) {
  Port closed, silent;
  silent.listen();
  options.endpoints = {closed.url(), silent.url(), options.endpoints[0]};
  options.callTimeout = 2s;
  std::unique_ptr<Store> store = take(createEtcdStore(options));

  waitUntil([&] { return store->list("/raddle/").ok(); });
}

TEST_F(EtcdTest, ASilentServerMissesTheDeadline) {
  Port silent;
  silent.listen();
  options.endpoints = {silent.url()};
  options.callTimeout = 100ms;

  EXPECT_THAT(probe(options), FailsWith(Code::PeerLost, silent.url()));
}

TEST(EtcdServerTest, KeysAndLeasesOutliveARestartAndTheToken) {
  EtcdServer server({});
  std::unique_ptr<Store> store = take(createEtcdStore(server.options()));
  Store::Lease lease = take(store->grant(600s));
  Store::Entry leader = take(store->create("/raddle/a", "1", lease)).value();

  server.kill();
  EXPECT_THAT(store->renew(lease), FailsWith(Code::PeerLost, "etcd at"));
  server.start();
  EXPECT_TRUE(take(store->renew(lease)));
  EXPECT_TRUE(take(store->putIf(leader, "/raddle/b", "2")));

  // This ends every token.
  ASSERT_TRUE(server.control("auth disable") && server.control("auth enable"));
  EXPECT_EQ(take(store->list("/raddle/")).size(), 2u);
}

TEST(EtcdServerTest, RefusesAServerWithoutAuthentication) {
  EtcdServer server({.hasAuthentication = false});

  EXPECT_THAT(probe(server.options()), isRefusedFor("auth enable"));
}

TEST(EtcdServerTest, PresentsAClientCertificate) {
  EtcdServer server({.wantsClientCertificate = true});
  auto probeWith = [&](const char *certificate, const char *key) {
    EtcdOptions options = server.options();
    options.certificatePath = server.path(certificate);
    options.keyPath = server.path(key);
    return probe(options);
  };

  EXPECT_THAT(probeWith("client.pem", "client.key"), IsOk());
  EXPECT_THAT(probeWith("client.pem", "named.key"), isRefusedFor("--etcd-key"));
  EXPECT_THAT(probeWith("named.pem", "named.key"), isRefusedFor("common name"));
  // The server's alert races with its closing of the connection.
  waitUntil([&] {
    return testing::Value(probe(server.options()), isRefusedFor("--etcd-cert"));
  });
}

TEST(TokenTest, SignsAsRfc4231Does) {
  EXPECT_EQ(
      take(runtime::signWithToken("Jefe", "what do ya want for nothing?")),
      "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

} // namespace
} // namespace raddle::test
