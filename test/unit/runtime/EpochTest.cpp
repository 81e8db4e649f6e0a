// Ranks that keep their devices, and connect anew in each epoch.

#include "runtime/comm/EpochCommunicator.h"
#include "runtime/comm/Network.h"
#include "runtime/exec/Executor.h"
#include "test/unit/runtime/RanksFixture.h"

#include <malloc.h>

namespace raddle::test {
namespace {
using namespace format;
using namespace runtime;
using namespace std::literals;

constexpr int kRanks = 4;

/// A step sums `x` along both axes, in a gradient large enough to take many
/// messages, and its update adds the sum to the tensor.
void writeSummingPlan(const std::string &path, Target target) {
  TestPlan plan(path, {2, 2}, target);
  uint32_t one = plan.constant(1);
  uint32_t many = plan.constant(100'000);
  Buffer x = plan.input("x", F32, {one});
  Buffer zero = plan.floats({0});
  plan.stateTensor("w", {0});
  Buffer tensor = plan.variable(Variable::TENSOR, one, plan.constant(0));
  for (int axis : {0, 1})
    plan.program().mutable_variables(0)->add_replica_axes(axis);
  Buffer gradient = plan.variable(Variable::GRADIENT, many);
  plan.launch("add", one, {x, zero}, gradient);
  for (int axis : {0, 1})
    plan.collective(Collective::ALL_REDUCE, axis, many, gradient, gradient);
  plan.launch("add", one, {gradient, zero}, plan.output("y", F32, {one}));
  plan.hook(Hook::COMMIT);
  plan.launch("add", one, {tensor, gradient}, tensor);
  plan.hook(Hook::CHECKPOINT);
  ASSERT_THAT(plan.finish(), IsOk());
}

struct Meeting {
  std::vector<std::string> addresses = std::vector<std::string>(kRanks);
  std::barrier<> barrier{kRanks};
  std::atomic<int> arrivals = 0;
  std::array<FlightRecorder, kRanks> flights;
};

class Rank {
public:
  /// Ranks 0 and 1 are on one host, and 2 and 3 on `secondHost`.
  Rank(const PlanFile &plan, int number, Meeting &meeting,
       const std::string &secondHost)
      : number(number), flight(meeting.flights[number]), meeting(meeting),
        binding(plan.manifest(), number) {
    AddressExchange exchange = [number, &meeting](const std::string &own) {
      meeting.addresses[number] = own;
      meeting.barrier.arrive_and_wait();
      return meeting.addresses;
    };
    auto createTransport = [=, this] {
      auto created = createUcxTransport(number, exchange, 60s, &flight,
                                        number < 2 ? "first" : secondHost);
      transport = created.ok() ? created->get() : nullptr;
      return created;
    };
    UnconnectedBackend backend =
        take(openDevice(plan, {.rank = number,
                               .hangTimeout = 60s,
                               .exchange = exchange,
                               .createTransport = createTransport,
                               .flight = &flight}));
    connector = std::move(backend.connect);
    auto owned = std::make_unique<EpochCommunicator>(flight, true);
    communicator = owned.get();
    executor = take(Executor::create(plan, number, std::move(backend.device),
                                     std::move(owned)));
  }

  void connect() {
    flight.setInterrupted(false);
    communicator->reset(take(connector()));
  }

  void disconnect() {
    meet();
    transport = nullptr;
    communicator->reset();
    meet();
  }

  /// Waits for the others, who may be waiting for this rank's last bytes.
  void meet() {
    meetings += kRanks;
    for (++meeting.arrivals; meeting.arrivals < meetings;
         std::this_thread::sleep_for(100us))
      if (transport)
        transport->drain();
  }

  Status step(float x, const StepHooks &hooks = {}) {
    Tensor input("x", {x});
    RADDLE_TRY(binding.bindInputs(std::array{TensorView(input)}));
    const std::byte *address = input.bytes.data();
    return executor->train(binding, {&address, 1}, hooks);
  }

  /// The last rank takes no part, and ends the epoch once the others wait.
  void loseStep() {
    meet();
    if (number != kRanks - 1) {
      // A peer that has given up may be noticed before the epoch is.
      Status status = step(1000);
      ASSERT_FALSE(status.ok());
      EXPECT_THAT(status.error().code(),
                  testing::AnyOf(Code::Interrupted, Code::PeerLost));
      return;
    }
    for (int other = 0; other < number; ++other)
      while (meeting.flights[other].read().activity !=
             Pulse::Activity::AwaitingPeer)
        std::this_thread::sleep_for(100us);
    for (FlightRecorder &each : meeting.flights)
      each.setInterrupted(true);
  }

  float tensor() const {
    float value = 0;
    EXPECT_THAT(
        executor->readVariable(0, std::as_writable_bytes(std::span(&value, 1))),
        IsOk());
    return value;
  }

  const int number;
  FlightRecorder &flight;

private:
  Meeting &meeting;
  int meetings = 0;
  Connector connector;
  Transport *transport = nullptr;
  EpochCommunicator *communicator = nullptr;
  std::unique_ptr<Executor> executor;
  Binding binding;
};

/// What this process holds.
struct Holdings {
  static Holdings now() {
    Holdings held;
    std::filesystem::directory_iterator descriptors("/proc/self/fd");
    held.descriptors = std::distance(begin(descriptors), end(descriptors));
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
      held.segments += line.find("/SYSV") != std::string::npos;
    held.heapBytes = mallinfo2().uordblks + mallinfo2().hblkhd;
    return held;
  }

  ptrdiff_t descriptors = 0;
  int segments = 0;
  size_t heapBytes = 0;
};

class EpochTest : public RanksTest {
protected:
  void onEachRank(const std::function<void(Rank &)> &body,
                  const std::string &secondHost = "first") {
    writeSummingPlan(path("m.plan"), target());
    PlanFile plan = take(PlanFile::open(path("m.plan")));
    Meeting meeting;
    std::vector<std::jthread> threads;
    for (int number = 0; number < kRanks; ++number)
      threads.emplace_back([&, number] {
        Rank rank(plan, number, meeting, secondHost);
        EXPECT_NO_THROW(body(rank));
        rank.disconnect();
      });
  }
};

TEST_P(EpochTest, ManyInterruptedEpochsChangeAndLeakNothing) {
  constexpr int kWarmEpochs = 4;
  constexpr int kEpochs = 24;
  std::vector<Holdings> held;
  onEachRank([&](Rank &rank) {
    for (int epoch = 1; epoch <= kEpochs; ++epoch) {
      rank.connect();
      EXPECT_THAT(rank.step(1), IsOk());
      rank.loseStep();
      rank.disconnect();
      EXPECT_EQ(rank.tensor(), kRanks * epoch);
      rank.meet();
      if (rank.number == 0 && (epoch == kWarmEpochs || epoch == kEpochs))
        held.push_back(Holdings::now());
      rank.meet();
    }
  });
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[1].descriptors, held[0].descriptors);
  EXPECT_EQ(held[1].segments, 0);
  // Less than one message buffer for each connection that was made.
  EXPECT_LT(held[1].heapBytes, held[0].heapBytes + (256 << 10));
}

TEST_P(EpochTest, FirstStepOfAnEpochCanBeInterrupted) {
  onEachRank([](Rank &rank) {
    rank.connect();
    rank.loseStep();
    rank.disconnect();
    rank.connect();
    EXPECT_THAT(rank.step(2), IsOk());
    EXPECT_EQ(rank.tensor(), 2 * kRanks);
  });
}

TEST_P(EpochTest, ShieldedUpdateFinishesWithoutItsPeers) {
  onEachRank([](Rank &rank) {
    rank.connect();
    auto commit = [&](const std::byte *) -> Status {
      rank.meet();
      rank.flight.setInterrupted(true);
      rank.flight.setShielded(true);
      return rank.number == 0 ? Status() : FlightRecorder::interruption();
    };
    EXPECT_EQ(rank.step(3, {commit}).ok(), rank.number == 0);
    EXPECT_EQ(rank.tensor(), rank.number == 0 ? 3 * kRanks : 0);
  });
}

INSTANTIATE_TEST_SUITE_P(All, EpochTest, testing::Values("sysv", "tcp", "nccl"),
                         [](const auto &info) { return info.param; });

using HostsTest = EpochTest;

TEST_P(HostsTest, NeverShareMemory) {
  onEachRank(
      [](Rank &rank) {
        rank.connect();
        EXPECT_THAT(rank.step(1), FailsWith(Code::PeerLost, "lost contact"));
      },
      "second");
}

TEST_P(HostsTest, ReachEachOtherAtTheirAddresses) {
  auto settings = take(communicationDefaults({{"first", "127.0.0.1"}}));
  for (const auto &[name, value] : settings)
    if (name.starts_with("UCX_"))
      setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
  onEachRank(
      [](Rank &rank) {
        rank.connect();
        EXPECT_THAT(rank.step(1), IsOk());
        EXPECT_EQ(rank.tensor(), kRanks);
      },
      "second");
  unsetenv("UCX_TCP_AF_PRIO");
}

INSTANTIATE_TEST_SUITE_P(All, HostsTest, testing::Values("sysv"),
                         [](const auto &info) { return info.param; });

TEST(NetworkTest, LocalJobStaysOnLoopback) {
  auto settings = take(communicationDefaults());
  EXPECT_EQ(settings["UCX_TLS"], "sysv,self");
  EXPECT_EQ(settings["UCX_NET_DEVICES"], "lo");
  EXPECT_EQ(settings["NCCL_SOCKET_IFNAME"], "lo");
}

TEST(NetworkTest, AddressChoosesTheInterface) {
  auto settings = take(communicationDefaults({{"a", "127.0.0.2"}}));
  EXPECT_EQ(settings["UCX_TLS"], "sysv,self,tcp");
  EXPECT_EQ(settings["UCX_NET_DEVICES"], "lo");
  EXPECT_EQ(settings["NCCL_SOCKET_IFNAME"], "=lo");
  EXPECT_EQ(settings["NCCL_HOSTID"], "a");
}

TEST(NetworkTest, AddressMustBeThisHosts) {
  EXPECT_THAT(communicationDefaults({{"a", "255.255.255.255"}}),
              FailsWith(Code::InvalidArgument, "127.0.0.1 (lo)"));
  EXPECT_THAT(communicationDefaults({{"a", "node7"}}),
              FailsWith(Code::InvalidArgument, "not a numeric IP address"));
}

} // namespace
} // namespace raddle::test
