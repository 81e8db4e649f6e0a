// The conformance suite that every store passes.

#include "test/unit/runtime/Fixture.h"
#include "test/unit/store/EtcdServer.h"

#include <future>
#include <thread>

using namespace std::chrono_literals;

namespace raddle::test {
namespace {

using runtime::Store;

constexpr std::chrono::seconds kLong = 600s;

class StoreTest : public testing::TestWithParam<std::string> {
protected:
  StoreTest()
      : store(GetParam() == "embedded"
                  ? runtime::createEmbeddedStore()
                  : take(createEtcdStore(EtcdServer::shared().options()))) {}

  Store::Entry create(const std::string &name, const std::string &value,
                      Store::Lease lease = 0) {
    return take(store->create(root + name, value, lease)).value();
  }

  /// Each entry as NAME=VALUE.
  std::vector<std::string> list(const std::string &prefix = "") {
    std::vector<std::string> entries;
    for (const Store::Entry &entry : take(store->list(root + prefix)))
      entries.push_back(entry.key.substr(root.size()) + "=" + entry.value);
    return entries;
  }

  static inline int testCount = 0;
  const std::string root = joinText("/raddle/", ++testCount, "/");
  std::unique_ptr<Store> store;
};

TEST_P(StoreTest, ListsAPrefixInTheOrderOfBytes) {
  for (const char *name : {"b/2", "b0", "b/\xff", "a", "b/10", "b/\xff\xff"})
    create(name, "");

  EXPECT_THAT(list("b/"),
              ElementsAre("b/10=", "b/2=", "b/\xff=", "b/\xff\xff="));
  EXPECT_THAT(list("b/\xff"), ElementsAre("b/\xff=", "b/\xff\xff="));
  EXPECT_THAT(list("c"), IsEmpty());
}

TEST_P(StoreTest, KeepsAnyBytes) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte)
    bytes.push_back(static_cast<char>(byte));
  for (const std::string &value :
       {bytes, bytes + '\0', bytes + "==", std::string(300'000, '"')}) {
    std::string name = joinText(value.size(), bytes);
    create(name, value);
    EXPECT_TRUE(list(name) == std::vector{name + "=" + value});
  }
}

TEST_P(StoreTest, CreatingAgainGivesTheEntryThatStands) {
  Store::Entry first = create("key", "first");
  Store::Entry other = create("other", "");
  Store::Entry second = create("key", "second", take(store->grant(kLong)));

  EXPECT_EQ(second.key, root + "key");
  EXPECT_EQ(second.value, "first");
  EXPECT_EQ(second.revision, first.revision);
  EXPECT_GT(first.revision, 0);
  EXPECT_GT(other.revision, first.revision);
  EXPECT_EQ(take(store->list(first.key)).at(0).revision, first.revision);
}

TEST_P(StoreTest, ExactlyOneOfManyThreadsWinsAKey) {
  std::vector<std::future<Store::Entry>> rivals;
  for (int rival = 0; rival < 8; ++rival)
    rivals.push_back(std::async(std::launch::async, [this, rival] {
      return create("leader", joinText(rival), take(store->grant(kLong)));
    }));

  for (std::future<Store::Entry> &rival : rivals) {
    std::string winner = rival.get().value;
    EXPECT_THAT(list(), ElementsAre("leader=" + winner));
  }
}

TEST_P(StoreTest, RevokingRemovesOnlyThatLeasesKeys) {
  Store::Lease lease = take(store->grant(kLong));
  create("a", "1", lease);
  create("b", "2", take(store->grant(kLong)));
  create("c", "3", lease);
  create("d", "4");
  EXPECT_TRUE(take(store->renew(lease)));

  EXPECT_THAT(store->revoke(lease), IsOk());
  EXPECT_THAT(store->revoke(0), IsOk());

  EXPECT_THAT(list(), ElementsAre("b=2", "d=4"));
}

TEST_P(StoreTest, AnEndedLeaseIsOfNoUse) {
  Store::Lease lease = take(store->grant(kLong));
  ASSERT_THAT(store->revoke(lease), IsOk());

  EXPECT_THAT(store->revoke(lease), IsOk());
  EXPECT_FALSE(take(store->renew(lease)));
  EXPECT_FALSE(take(store->create(root + "key", "", lease)).has_value());
  EXPECT_THAT(list(), IsEmpty());
}

TEST_P(StoreTest, ALeaseLastsOnlyWhileItIsRenewed) {
  // Were it not renewed, this one would end first.
  Store::Lease kept = take(store->grant(2s));
  Store::Lease dropped = take(store->grant(3s));
  create("kept", "", kept);
  create("dropped", "", dropped);

  waitUntil([&] { return !take(store->renew(kept)) || list().size() < 2; });

  EXPECT_THAT(list(), ElementsAre("kept="));
  EXPECT_FALSE(take(store->renew(dropped)));
}

TEST_P(StoreTest, AFormerLeaderIsFencedOff) {
  Store::Lease lease = take(store->grant(kLong));
  Store::Entry former = create("leader", "same", lease);
  EXPECT_TRUE(take(store->putIf(former, root + "state", "1")));

  ASSERT_THAT(store->revoke(lease), IsOk());
  EXPECT_FALSE(take(store->putIf(former, root + "state", "2")));
  EXPECT_FALSE(take(store->putIf({former.key}, root + "state", "3")));
  Store::Entry current = create("leader", "same");
  EXPECT_FALSE(take(store->putIf(former, root + "state", "4")));
  EXPECT_THAT(list("state"), ElementsAre("state=1"));

  EXPECT_TRUE(take(store->putIf(current, root + "state", "5")));
  EXPECT_THAT(list("state"), ElementsAre("state=5"));
}

TEST_P(StoreTest, WritingAKeyKeepsItsRevisionAndDropsItsLease) {
  Store::Lease lease = take(store->grant(kLong));
  Store::Entry entry = create("key", "old", lease);

  EXPECT_TRUE(take(store->putIf(entry, entry.key, "new")));
  ASSERT_THAT(store->revoke(lease), IsOk());

  EXPECT_THAT(list(), ElementsAre("key=new"));
  EXPECT_EQ(take(store->list(root)).at(0).revision, entry.revision);
}

INSTANTIATE_TEST_SUITE_P(Stores, StoreTest, testing::Values("embedded", "etcd"),
                         [](const auto &info) { return info.param; });

} // namespace
} // namespace raddle::test
