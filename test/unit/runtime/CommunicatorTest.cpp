// What every communicator must do. Each rank is a thread.

#include "runtime/comm/Communicator.h"
#include "runtime/format/ElementType.h"
#include "test/unit/runtime/RanksFixture.h"

#include <cmath>
#include <latch>
#include <numeric>

namespace raddle::test {
namespace {
using namespace format;
using namespace runtime;
using namespace std::literals;

/// Differs by rank and position, and sums differently in each order.
float sample(int rank, int64_t position) {
  return std::sin(static_cast<float>(position + 1)) *
         std::pow(-7.3F, static_cast<float>(rank));
}

float sumOverRanks(int ranks, int64_t position) {
  float sum = sample(0, position);
  for (int rank = 1; rank < ranks; ++rank)
    sum += sample(rank, position);
  return sum;
}

template <typename T>
Result<std::vector<T>> perform(Communicator &communicator, CollectiveCall call,
                               const std::vector<T> &input,
                               size_t outputCount) {
  std::vector<T> output(outputCount);
  call.input = bytesOf(input).data();
  call.output = reinterpret_cast<std::byte *>(output.data());
  RADDLE_TRY(communicator.start(call));
  RADDLE_TRY(communicator.wait());
  return output;
}

template <typename T>
Result<std::vector<T>> allReduce(Communicator &communicator,
                                 CollectiveCall call,
                                 const std::vector<T> &input) {
  call.rows = 1;
  call.columns = std::ssize(input);
  return perform(communicator, call, input, input.size());
}

/// Takes calls on the host's memory to a GPU's communicator. A wait makes one
/// run of all the calls that have been started.
class StagedCommunicator final : public Communicator {
public:
  explicit StagedCommunicator(Backend backend) : backend(std::move(backend)) {}

  Status start(const CollectiveCall &call) override {
    calls.push_back(call);
    return checkSizes(call);
  }

  Status wait() override {
    if (calls.empty())
      return {};
    std::vector<CollectiveCall> batch = std::exchange(calls, {});
    std::vector<HostBytes> inputs;
    for (const CollectiveCall &call : batch) {
      inputs.emplace_back(call.input, call.inputBytes());
      inputs.emplace_back(call.output, call.outputBytes());
    }
    std::vector<CollectiveCall> staged = batch;
    auto steps = [&](const RunMemory &memory) -> Status {
      for (auto next = memory.inputs.begin(); CollectiveCall &call : staged) {
        call.output = const_cast<std::byte *>(next[call.input != call.output]);
        call.input = *std::exchange(next, next + 2);
        RADDLE_TRY(backend.communicator->start(call));
      }
      for (size_t count = 0; count < staged.size(); ++count)
        RADDLE_TRY(backend.communicator->wait());
      return {};
    };
    ++runs;
    RADDLE_TRY(
        backend.device->run({.symbols = {&runs, 1}, .inputs = inputs}, steps));
    // The emulator's memory is the host's.
    for (size_t index = 0; index < batch.size(); ++index)
      std::copy_n(staged[index].output, inputs[2 * index + 1].size(),
                  batch[index].output);
    return {};
  }

  Status send(const TransferCall &) override { return unsupported(); }
  Status receive(const TransferCall &) override { return unsupported(); }
  Status flush() override { return {}; }
  void abandon() override { calls.clear(); }

private:
  static Error unsupported() {
    return Error(Code::Unsupported, "transfers are tested with whole plans");
  }

  Backend backend;
  std::vector<CollectiveCall> calls;
  int64_t runs = 0;
};

class CommunicatorTest : public RanksTest {
protected:
  using Body = std::function<void(Communicator &, Group)>;

  void onEachRank(int ranks, const Body &body,
                  std::chrono::milliseconds timeout = 60s) {
    onMesh({ranks}, body, timeout);
  }

  /// The group that `body` gets is all the ranks.
  void onMesh(const std::vector<int> &mesh, const Body &body,
              std::chrono::milliseconds timeout = 60s) {
    ASSERT_THAT(TestPlan(path("m.plan"), mesh, target()).finish(), IsOk());
    PlanFile plan = take(PlanFile::open(path("m.plan")));
    int ranks = deviceCount(plan.manifest());
    auto adopt = [](Backend backend, int) -> std::unique_ptr<Communicator> {
      if (target() == Target::Cpu)
        return std::move(backend.communicator);
      return std::make_unique<StagedCommunicator>(std::move(backend));
    };
    onRanks(
        plan, adopt,
        [&](Communicator &communicator, int rank) {
          body(communicator, {.size = ranks, .self = rank});
        },
        timeout);
  }
};

/// What holds of the CPU's collectives, but not of NCCL's.
using UcxCommunicatorTest = CommunicatorTest;

TEST_P(CommunicatorTest, AllReduceSumsInRankOrder) {
  for (int ranks : {1, 2, 3, 5})
    onEachRank(ranks, [&](Communicator &communicator, Group group) {
      for (int count : {0, 1, 777, 270001}) {
        std::vector<float> input;
        std::vector<float> expected;
        for (int position = 0; position < count; ++position) {
          input.push_back(sample(group.self, position));
          expected.push_back(sumOverRanks(ranks, position));
        }
        EXPECT_TRUE(take(allReduce(communicator, {.group = group}, input)) ==
                    expected)
            << count;

        auto *both = reinterpret_cast<std::byte *>(input.data());
        ASSERT_THAT(communicator.start({.group = group,
                                        .rows = 1,
                                        .columns = count,
                                        .input = both,
                                        .output = both}),
                    IsOk());
        ASSERT_THAT(communicator.wait(), IsOk());
        EXPECT_TRUE(input == expected) << count << " in place";
      }
    });
}

TEST_P(CommunicatorTest, PartsMayBeUnevenOrEmpty) {
  constexpr int kRanks = 3;
  onEachRank(kRanks, [](Communicator &communicator, Group group) {
    for (auto [rows, columns, partColumns] : {std::tuple(1, 7, 3),
                                              {1, 6, 2},
                                              {4, 6, 2},
                                              {3, 4, 2},
                                              {2, 1, 4},
                                              {0, 5, 2},
                                              {50, 1001, 400},
                                              {301, 401, 150}}) {
      std::vector<float> whole;
      std::vector<float> sums;
      std::vector<float> ownSums;
      for (int position = 0; position < rows * columns; ++position) {
        whole.push_back(sample(group.self, position));
        sums.push_back(sumOverRanks(kRanks, position));
        if (position % columns / partColumns == group.self)
          ownSums.push_back(sums.back());
      }
      CollectiveCall call = {.kind = Collective::REDUCE_SCATTER,
                             .group = group,
                             .rows = rows,
                             .columns = columns,
                             .partColumns = partColumns};
      EXPECT_TRUE(take(perform(communicator, call, whole, ownSums.size())) ==
                  ownSums)
          << rows << "x" << columns;
      call.kind = Collective::ALL_GATHER;
      EXPECT_TRUE(take(perform(communicator, call, ownSums, sums.size())) ==
                  sums)
          << rows << "x" << columns;
    }
  });
}

TEST_P(CommunicatorTest, BucketsGiveTheSameSums) {
  constexpr int kRanks = 3;
  onEachRank(kRanks, [](Communicator &communicator, Group group) {
    constexpr std::pair<int, int> kShapes[] = {
        {1, 5}, {0, 3}, {1, 90'001}, {7, 11}, {1, 6}, {300, 250}, {1, 1}};
    for (Collective::Kind kind :
         {Collective::ALL_REDUCE, Collective::REDUCE_SCATTER,
          Collective::ALL_GATHER}) {
      std::vector<std::vector<float>> inputs, outputs, alone;
      std::vector<CollectiveCall> calls;
      for (auto [rows, columns] : kShapes) {
        CollectiveCall &call = calls.emplace_back(
            CollectiveCall{.kind = kind,
                           .group = group,
                           .rows = rows,
                           .columns = columns,
                           .partColumns = (columns + kRanks - 1) / kRanks});
        auto &input = inputs.emplace_back(call.inputBytes() / sizeof(float));
        for (size_t position = 0; position < input.size(); ++position)
          input[position] = sample(group.self, position + columns);
        auto &output = outputs.emplace_back(call.outputBytes() / sizeof(float));
        alone.push_back(
            take(perform(communicator, call, input, output.size())));
        call.input = bytesOf(input).data();
        call.output = reinterpret_cast<std::byte *>(output.data());
        call.joinsNext = calls.size() != std::size(kShapes);
      }
      for (const CollectiveCall &call : calls)
        ASSERT_THAT(communicator.start(call), IsOk());
      for (size_t count = 0; count < calls.size(); ++count)
        ASSERT_THAT(communicator.wait(), IsOk());
      EXPECT_TRUE(outputs == alone) << kind;
    }
  });
}

TEST_P(CommunicatorTest, AllToAllTransposesTheMatrices) {
  onEachRank(3, [](Communicator &communicator, Group group) {
    for (int rows : {0, 2, 100'000}) {
      auto matrices = [&](auto valueOf) {
        std::vector<int32_t> values;
        for (int member = 0; member < group.size; ++member)
          for (int position = 0; position < rows * 3; ++position)
            values.push_back(100 * position + valueOf(member));
        return values;
      };
      auto input = matrices([&](int to) { return 10 * group.self + to; });
      CollectiveCall call = {.kind = Collective::ALL_TO_ALL,
                             .type = I32,
                             .group = group,
                             .rows = rows,
                             .columns = 3};
      EXPECT_TRUE(take(perform(communicator, call, input, input.size())) ==
                  matrices([&](int from) { return 10 * from + group.self; }))
          << rows;
    }
  });
}

TEST_P(UcxCommunicatorTest, AllToAllSendsOnlyTheRowsThatMatter) {
  onEachRank(2, [](Communicator &communicator, Group group) {
    // Counts beyond the matrix mean none of it, and all of it.
    std::array<int64_t, 2> counts = {-5, 1};
    if (group.self == 1)
      counts = {99, 0};
    CollectiveCall call = {.kind = Collective::ALL_TO_ALL,
                           .group = group,
                           .rows = 2,
                           .columns = 1,
                           .counts = bytesOf(counts).data()};
    std::vector<float> expected = {0, 0, 1, 2};
    if (group.self == 1)
      expected = {3, 0, 0, 0};
    EXPECT_EQ(
        take(perform(communicator, call, std::vector<float>{1, 2, 3, 4}, 4)),
        expected);
  });
}

TEST_P(UcxCommunicatorTest, RankThatComputesHoldsUpNoPeer) {
  std::latch peerHasFinished(1);
  onEachRank(2, [&](Communicator &communicator, Group group) {
    std::vector<float> values(1'000'000, static_cast<float>(group.self + 1));
    std::vector<float> passed = values;
    auto *both = reinterpret_cast<std::byte *>(values.data());
    TransferCall transfer = {1 - group.self, 0,
                             std::as_writable_bytes(std::span(passed))};
    EXPECT_THAT(communicator.start({.group = group,
                                    .rows = 1,
                                    .columns = std::ssize(values),
                                    .input = both,
                                    .output = both}),
                IsOk());
    if (group.self == 0) {
      EXPECT_THAT(communicator.send(transfer), IsOk());
      communicator.carryOn();
      peerHasFinished.wait();
      EXPECT_THAT(communicator.wait(), IsOk());
    } else {
      EXPECT_THAT(communicator.receive(transfer), IsOk());
      EXPECT_THAT(communicator.wait(), IsOk());
      EXPECT_EQ(std::ranges::count(passed, 1), std::ssize(passed));
      peerHasFinished.count_down();
    }
    EXPECT_THAT(communicator.flush(), IsOk());
    EXPECT_EQ(std::ranges::count(values, 3), std::ssize(values));
  });
}

TEST_P(CommunicatorTest, ReducesEveryType) {
  onEachRank(3, [](Communicator &communicator, Group group) {
    for (ElementType type : {U8, I8, I16, I32, I64, F16, BF16, F32, F64})
      visitElementType(type, [&]<typename T>(T) {
        if constexpr (!std::is_same_v<T, bool>) {
          std::vector<T> input = {
              static_cast<T>(static_cast<float>(group.self + 1))};
          for (auto [reduction, expected] :
               {std::pair(Collective::SUM, 6), {Collective::MAX, 3}}) {
            T result = take(allReduce(
                communicator,
                {.reduction = reduction, .type = type, .group = group},
                input))[0];
            EXPECT_EQ(static_cast<float>(result), expected) << nameOf(type);
          }
        }
      });

    std::vector<uint8_t> flags = {0, group.self == 1, 1};
    EXPECT_THAT(
        take(allReduce(communicator, {.type = BOOL, .group = group}, flags)),
        ElementsAre(0, 1, 1));
  });
}

TEST_P(CommunicatorTest, ShortIntegersWrapAndKeepTheirSign) {
  onEachRank(2, [](Communicator &communicator, Group group) {
    std::vector<int16_t> terms = {30000, -1, 255, -32768, 1, 2};
    if (group.self == 1)
      terms = {30000, 1, 1, -5, 3, 4};
    EXPECT_THAT(
        take(allReduce(communicator, {.type = I16, .group = group}, terms)),
        ElementsAre(-5536, 0, 256, 32763, 4, 6));
    CollectiveCall call = {.kind = Collective::REDUCE_SCATTER,
                           .reduction = Collective::MAX,
                           .type = I16,
                           .group = group,
                           .rows = 2,
                           .columns = 3,
                           .partColumns = 2};
    std::vector<int16_t> expected = {30000, 1, -5, 3};
    if (group.self == 1)
      expected = {255, 4};
    EXPECT_EQ(take(perform(communicator, call, terms, expected.size())),
              expected);
  });
}

TEST_P(UcxCommunicatorTest, HalvesAreSummedInF32AndNanWins) {
  onEachRank(3, [](Communicator &communicator, Group group) {
    // Rounding after each addition would lose both ones.
    std::vector<BFloat16> halves = {BFloat16(group.self == 0 ? 256 : 1)};
    EXPECT_EQ(static_cast<float>(take(allReduce(
                  communicator, {.type = BF16, .group = group}, halves))[0]),
              258);
    std::vector<float> oneNan(3);
    oneNan[group.self] = NAN;
    EXPECT_THAT(
        take(allReduce(communicator,
                       {.reduction = Collective::MAX, .group = group}, oneNan)),
        testing::Each(testing::IsNan()));
  });
}

TEST_P(CommunicatorTest, CollectivesOnDifferentAxesMayBePendingTogether) {
  Manifest manifest;
  manifest.add_mesh()->set_extent(2);
  manifest.add_mesh()->set_extent(3);
  onMesh({2, 3}, [&](Communicator &communicator, Group all) {
    int32_t bit = 1 << all.self;
    std::array<int32_t, 2> sums = {};
    for (int axis : {0, 1})
      ASSERT_THAT(communicator.start(
                      {.type = I32,
                       .group = groupAlong(manifest, axis, all.self),
                       .rows = 1,
                       .columns = 1,
                       .input = reinterpret_cast<std::byte *>(&bit),
                       .output = reinterpret_cast<std::byte *>(&sums[axis])}),
                  IsOk());
    ASSERT_THAT(communicator.wait(), IsOk());
    EXPECT_EQ(sums[0], 0b001001 << (all.self % 3));
    ASSERT_THAT(communicator.wait(), IsOk());
    EXPECT_EQ(sums[1], all.self < 3 ? 0b000111 : 0b111000);
  });
}

TEST_P(CommunicatorTest, SilentPeerIsAnError) {
  auto body = [](Communicator &communicator, Group group) {
    // The second attempt shows that a failure lasts.
    for (int attempt = 0; group.self == 0 && attempt < 2; ++attempt) {
      auto result =
          allReduce(communicator, {.group = group}, std::vector<float>(100000));
      ASSERT_THAT(result, FailsWith(Code::PeerLost, "no answer"));
      // NCCL does not say whom it is waiting for.
      EXPECT_EQ(result.error().suspect().value_or(1), 1);
      EXPECT_EQ(result.error().suspect().has_value(), target() == Target::Cpu);
    }
  };
  onEachRank(2, body, /*timeout=*/1ms);
}

TEST_P(UcxCommunicatorTest, DisagreementOnSizeIsAnError) {
  onEachRank(
      2,
      [](Communicator &communicator, Group group) {
        // The warm-up leaves both ends connected, so both messages get through.
        take(allReduce(communicator, {.group = group}, std::vector<float>(1)));
        EXPECT_THAT(allReduce(communicator, {.group = group},
                              std::vector<float>(1 + group.self)),
                    FailsWith(Code::PeerLost, "lost contact"));
      },
      /*timeout=*/5s);
}

TEST_P(CommunicatorTest, PartsMustCoverTheWhole) {
  onEachRank(2, [](Communicator &communicator, Group group) {
    EXPECT_THAT(communicator.start({.kind = Collective::ALL_GATHER,
                                    .group = group,
                                    .rows = 1,
                                    .columns = 5,
                                    .partColumns = 2}),
                FailsWith(Code::Corrupt, "do not cover"));
  });
}

INSTANTIATE_TEST_SUITE_P(All, CommunicatorTest,
                         testing::Values("sysv", "tcp", "nccl"),
                         [](const auto &info) { return info.param; });
INSTANTIATE_TEST_SUITE_P(All, UcxCommunicatorTest,
                         testing::Values("sysv", "tcp"),
                         [](const auto &info) { return info.param; });

} // namespace
} // namespace raddle::test
