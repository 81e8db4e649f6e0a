// Tests how hosts elect, fence and call each other, within one process.

#include "runtime/job/node/Term.h"
#include "runtime/job/node/Wire.h"
#include "test/unit/runtime/Fixture.h"

#include <sys/socket.h>

namespace raddle::test {
namespace {
using namespace runtime;
using namespace std::chrono_literals;

NodeSettings settingsOf(const std::string &name,
                        const std::string &token = "secret") {
  return {.name = name,
          .address = "127.0.0.1",
          .etcd = EtcdOptions(),
          .token = token,
          .prefix = "/raddle/job/",
          .lease = 10s,
          .socketTimeout = 10s};
}

Membership::View
awaitView(Membership &member,
          const std::function<bool(const Membership::View &)> &isWanted) {
  for (auto deadline = std::chrono::steady_clock::now() + 60s;
       !isWanted(member.view()) && std::chrono::steady_clock::now() < deadline;
       std::this_thread::sleep_for(5ms))
    member.hurry();
  return member.view();
}

class MembershipTest : public testing::Test {
protected:
  std::unique_ptr<Store> store = createEmbeddedStore();
  NodeSettings a = settingsOf("a"), b = settingsOf("b");
  Membership first{a, *store, {}}, second{b, *store, {}};
  int64_t term = first.view().coordinator.value().term;
};

TEST_F(MembershipTest, TheFirstHostCoordinates) {
  EXPECT_TRUE(first.view().coordinator.value().isSelf);
  EXPECT_EQ(second.view().coordinator.value().name, "a");
  EXPECT_THAT(take(second.listMembers()), ElementsAre("a", "b"));
}

TEST_F(MembershipTest, AnEarlierTermCanWriteNothing) {
  EXPECT_TRUE(take(first.writeRoster(term, "old")));
  first.resign();
  auto view = awaitView(second, [](const auto &each) {
    return each.coordinator && each.coordinator->isSelf;
  });
  EXPECT_GT(view.coordinator.value().term, term);
  EXPECT_FALSE(take(first.writeRoster(term, "stale")));
  EXPECT_FALSE(take(first.writeEnding(term, 7)));
  EXPECT_EQ(take(second.readRoster()), "old");
}

TEST_F(MembershipTest, AnEndingReachesTheHostsOfItsRunAlone) {
  ASSERT_TRUE(take(first.writeEnding(term, Error(Code::Io, "no disk"))));
  auto view = awaitView(
      second, [](const auto &each) { return each.ending.has_value(); });
  EXPECT_THAT(view.ending.value(), FailsWith(Code::Io, "says a: no disk"));
  NodeSettings c = settingsOf("c");
  EXPECT_FALSE(Membership(c, *store, {}).view().ending);
}

TEST(SwitchboardTest, OnlyACallerWithTheTokenIsServed) {
  NodeSettings own = settingsOf("a"), peer = settingsOf("b"),
               stranger = settingsOf("c", "guess");
  Switchboard listener(own);
  ASSERT_THAT(
      listener.open([](const Socket &caller) { return caller.sendValue(42); }),
      IsOk());
  Socket socket = take(
      Switchboard(peer).dial(listener.endpoint(), Switchboard::Purpose::Fetch));
  EXPECT_EQ(take(socket.receiveValue<int>()), 42);
  EXPECT_THAT(Switchboard(stranger).dial(listener.endpoint(),
                                         Switchboard::Purpose::Join),
              FailsWith(Code::InvalidArgument, "another token"));
  EXPECT_TRUE(listener.takeJoiners().empty());
}

TEST(WireTest, FramesLargerThanTheSocketArriveWholeAndInOrder) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  std::optional<Wire> sender(std::in_place, format::FileDescriptor(ends[0]));
  Wire receiver{format::FileDescriptor(ends[1])};
  std::string text(3 << 20, 'x');
  sender->send({5, {.kind = Message::Kind::Spans, .text = text, .epoch = 9}});
  sender->send(
      {.message = Message::failure(Error(Code::Io, "no disk").blame(2))});

  std::vector<Frame> frames;
  while (!receiver.isClosed()) {
    if (sender && sender->pump().empty() && sender->backlogBytes() == 0)
      sender.reset();
    std::ranges::move(receiver.pump(), std::back_inserter(frames));
  }
  ASSERT_EQ(frames.size(), 2);
  EXPECT_TRUE(frames[0].slot == 5 && frames[0].message.epoch == 9 &&
              frames[0].message.text == text);
  EXPECT_EQ(frames[1].message.error().suspect(), 2);
}

} // namespace
} // namespace raddle::test
