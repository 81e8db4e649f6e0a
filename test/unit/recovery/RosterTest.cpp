// Tests where slots are placed, and which hosts are shunned.

#include "runtime/job/node/RosterRecord.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;

/// Hosts a and b have two slots each.
class RosterTest : public testing::Test {
protected:
  RosterTest() {
    roster.resize(4);
    roster.join("a", 2);
    roster.join("b", 2);
    for (int slot = 0; slot < 4; ++slot)
      roster.place(slot);
  }

  /// Says whether the last of them brings quarantine.
  bool failThrice(const std::string &node, int64_t stepsApart = 1,
                  double secondsApart = 1) {
    EXPECT_FALSE(roster.noteFault(node, 0, 0));
    EXPECT_FALSE(roster.noteFault(node, stepsApart, secondsApart));
    return roster.noteFault(node, 2 * stepsApart, 2 * secondsApart);
  }

  Roster roster;
};

TEST_F(RosterTest, ASlotReturnsToItsSeatOrTakesAFreeOne) {
  roster.join("0", 2);
  roster.vacate(3);
  ASSERT_TRUE(roster.place(3));
  EXPECT_EQ(roster.seatOf(3), (Roster::Seat{"b", 1}));
  EXPECT_THAT(roster.leave("a"), ElementsAre(0, 1));
  EXPECT_TRUE(roster.place(0) && roster.place(1));
  EXPECT_THAT(roster.slotsOn("0"), ElementsAre(0, 1));
  roster.leave("b");
  EXPECT_FALSE(roster.place(2));
}

TEST_F(RosterTest, AHostThatIsNeededIsNeverQuarantined) {
  EXPECT_FALSE(failThrice("a"));
}

TEST_F(RosterTest, AQuarantinedHostIsTheLastResort) {
  roster.join("c", 2);
  ASSERT_TRUE(failThrice("a"));
  EXPECT_FALSE(failThrice("b"));
  roster.vacate(0);
  ASSERT_TRUE(roster.place(0));
  EXPECT_EQ(roster.seatOf(0).node, "c");
  roster.leave("c");
  ASSERT_TRUE(roster.place(0));
  EXPECT_EQ(roster.seatOf(0).node, "a");
}

TEST_F(RosterTest, FaultsAtOneStepOrHoursApartBringNoQuarantine) {
  roster.join("c", 2);
  EXPECT_FALSE(failThrice("a", /*stepsApart=*/0));
  EXPECT_FALSE(failThrice("b", 1, Roster::kFaultWindowSeconds));
}

TEST_F(RosterTest, ADeviceIsRetiredOnlyIfItCanBeSpared) {
  EXPECT_FALSE(roster.retire({"a", 0}, 4));
  EXPECT_TRUE(roster.retire({"a", 0}, 3));
  roster.vacate(0);
  EXPECT_FALSE(roster.place(0));
  EXPECT_EQ(roster.capacity(), 3);
}

TEST_F(RosterTest, TheRecordReadsBack) {
  roster.vacate(1);
  roster.quarantined = {"z"};
  RosterRecord record = RosterRecord::parse(RosterRecord::of(roster).print());
  EXPECT_THAT(record.nodes, ElementsAre("a", "", "b", "b"));
  EXPECT_THAT(record.members, ElementsAre("a", "b"));
  EXPECT_THAT(record.quarantined, ElementsAre("z"));
  EXPECT_THAT(RosterRecord::parse("{\"slots\": 3}").nodes, IsEmpty());
}

} // namespace
} // namespace raddle::test
