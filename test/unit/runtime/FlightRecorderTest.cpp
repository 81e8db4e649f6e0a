// Tests the flight recorder, and the communicator that writes it.

#include "runtime/comm/EpochCommunicator.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;
using Kind = Operation::Kind;

TEST(FlightRecorderTest, TellsTheLastOperationsInOrder) {
  FlightRecorder flight;
  EXPECT_EQ(flight.read().describe(), "was at work");
  flight.beginStep(7);
  flight.begin({Kind::AllGather, 2, 1});
  flight.begin({Kind::AllReduce, 4, 2});
  flight.begin({Kind::Send, 3, 3});
  flight.begin({Kind::Receive, 1, 4});
  EXPECT_THAT(flight.keepWaiting(/*peer=*/1), IsOk());
  EXPECT_THAT(flight.read().describe(),
              testing::MatchesRegex(
                  "was waiting for rank 1 in step 7, having begun "
                  "#2 all-reduce of 2 \\w+ among 4, #3 send of 3 \\w+ to rank "
                  "3, #4 receive of 4 \\w+ from rank 1"));

  flight.beginStep(8);
  EXPECT_THAT(flight.keepWaiting(/*peer=*/-1), IsOk());
  EXPECT_EQ(flight.read().describe(), "was waiting for its peers in step 8");
  flight.noteIdle();
  EXPECT_EQ(flight.read().describe(), "was idle in step 8");
}

TEST(FlightRecorderTest, WaitingIsNoProgress) {
  FlightRecorder flight;
  flight.noteProgress();
  uint64_t before = flight.read().progress;
  EXPECT_THAT(flight.keepWaiting(0), IsOk());
  flight.noteIdle();
  EXPECT_EQ(flight.read().progress, before);
  flight.beginStep(1);
  EXPECT_GT(flight.read().progress, before);
  EXPECT_EQ(flight.read().activity, Pulse::Activity::Working);
}

TEST(FlightRecorderTest, InterruptionOutlastsAShield) {
  FlightRecorder flight;
  flight.setShielded(true);
  flight.setInterrupted(true);
  EXPECT_THAT(flight.keepWaiting(0), IsOk());
  flight.setShielded(false);
  EXPECT_THAT(flight.keepWaiting(0), FailsWith(Code::Interrupted, "new epoch"));
  flight.setInterrupted(false);
  EXPECT_THAT(flight.keepWaiting(0), IsOk());
}

/// An all-reduce in a group of one, which needs no transport.
struct LoneSum {
  float input = 5;
  float output = 0;
  CollectiveCall call = {.rows = 1,
                         .columns = 1,
                         .input = reinterpret_cast<std::byte *>(&input),
                         .output = reinterpret_cast<std::byte *>(&output)};
};

TEST(EpochCommunicatorTest, RefusesPeersBetweenEpochs) {
  FlightRecorder flight;
  EpochCommunicator communicator(flight, /*notesOperations=*/true);
  communicator.reset(createCommunicator(nullptr));
  communicator.reset();
  auto isRefused = FailsWith(Code::PeerLost, "between two epochs");
  EXPECT_THAT(communicator.start(LoneSum().call), isRefused);
  EXPECT_THAT(communicator.send({}), isRefused);
  EXPECT_THAT(communicator.receive({}), isRefused);
  EXPECT_EQ(flight.read().operationCount, 0);

  // An update, which needs no peer, makes these calls.
  communicator.carryOn();
  EXPECT_THAT(communicator.flush(), IsOk());
  communicator.abandon();
  EXPECT_GT(flight.read().progress, 0);
}

TEST(EpochCommunicatorTest, NotesOnlyOperationsThatBeginAtOnce) {
  for (bool notes : {true, false}) {
    FlightRecorder flight;
    EpochCommunicator communicator(flight, notes);
    communicator.reset(createCommunicator(nullptr));
    LoneSum sum;
    ASSERT_THAT(communicator.start(sum.call), IsOk());
    ASSERT_THAT(communicator.wait(), IsOk());
    EXPECT_EQ(sum.output, 5);
    EXPECT_EQ(flight.read().operationCount, notes ? 1 : 0);
    EXPECT_EQ(flight.read().recent[0].sizeBytes, notes ? sizeof(float) : 0);
  }
}

} // namespace
} // namespace raddle::test
