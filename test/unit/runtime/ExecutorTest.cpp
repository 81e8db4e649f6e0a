// Tests routines, variables, hooks and transfers, on every backend.

#include "runtime/exec/Executor.h"
#include "runtime/comm/ChannelDepths.h"
#include "runtime/exec/Footprint.h"
#include "test/unit/runtime/AllocationCount.h"
#include "test/unit/runtime/RanksFixture.h"

#include <random>

namespace raddle::test {
namespace {
using namespace format;
using namespace runtime;
using namespace std::literals;
using Floats = std::vector<float>;

/// Two stages of two replicas, with three microbatches in 1F1B order.
/// Microbatch m has 2 - m elements. The first stage sends `x + m`, and adds
/// that and the second's answer, which is twice it, to its gradient. `y` is the
/// gradient summed over the replicas, and the update adds it to the tensor.
void buildTrainingPlan(TestPlan &plan) {
  uint32_t microbatch = plan.microbatch(/*count=*/3);
  uint32_t two = plan.constant(2);
  uint32_t count = plan.combine(
      Size::ADD, two, plan.combine(Size::MUL, microbatch, plan.constant(-1)));
  Buffer x = plan.input("x", F32, {two});
  Buffer y = plan.output("y", F32, {two});
  Buffer zero = plan.floats({0, 0});
  plan.stateTensor("w", {100, 200, 300});

  Buffer tensor = plan.variable(Variable::TENSOR, two, plan.constant(1));
  plan.program().mutable_variables(0)->add_replica_axes(1);
  Buffer gradient = plan.variable(Variable::GRADIENT, two);
  Buffer kept;
  int start = plan.routine(
      "start", [&] { plan.launch("scale", two, {x, zero}, gradient); });
  int chunk = plan.routine(
      "chunk",
      [&] {
        kept = plan.keep(count);
        plan.launch("shift", count, {x}, kept);
        plan.send(kept, count, /*stage=*/1, /*channel=*/0);
      },
      [&] {
        Buffer answer = plan.allocate(count);
        plan.receive(answer, count, /*stage=*/1, /*channel=*/1);
        plan.launch("add", count, {gradient, kept}, gradient);
        plan.launch("add", count, {gradient, answer}, gradient);
        plan.collective(Collective::ALL_REDUCE, 1, two, gradient, gradient)
            .set_is_last_only(true);
      });
  int report = plan.routine(
      "report", [&] { plan.launch("add", two, {gradient, zero}, y); });
  int update = plan.routine(
      "update", [&] { plan.launch("add", two, {tensor, gradient}, tensor); });
  int evaluate = plan.routine("evaluate",
                              [&] { plan.launch("add", two, {tensor, x}, y); });
  plan.call(start);
  for (auto [number, resumes] : {std::pair(0, false),
                                 {1, false},
                                 {0, true},
                                 {2, false},
                                 {1, true},
                                 {2, true}})
    plan.call(chunk, number, /*frame=*/number % 2, resumes);
  plan.call(report);
  plan.hook(Hook::COMMIT);
  plan.call(update);
  plan.hook(Hook::CHECKPOINT);
  plan.program().add_evaluation()->mutable_call()->set_routine(evaluate);

  plan.addStage();
  plan.variable(Variable::TENSOR, plan.constant(1), plan.constant(0));
  plan.program().mutable_variables(0)->set_is_copy(true);
  chunk = plan.routine(
      "chunk",
      [&] {
        kept = plan.keep(count);
        plan.receive(kept, count, /*stage=*/0, /*channel=*/0);
      },
      [&] {
        Buffer answer = plan.allocate(count);
        plan.launch("add", count, {kept, kept}, answer);
        plan.send(answer, count, /*stage=*/0, /*channel=*/1);
      });
  for (int number = 0; number < 3; ++number)
    for (bool resumes : {false, true})
      plan.call(chunk, number, /*frame=*/0, resumes);
  plan.hook(Hook::COMMIT);
  plan.hook(Hook::CHECKPOINT);
}

/// One rank, with its one input bound.
struct Rank {
  Rank(const PlanFile &plan, Backend backend, int number)
      : executor(take(Executor::create(plan, number, std::move(backend.device),
                                       std::move(backend.communicator)))),
        binding(plan.manifest(), number) {}

  std::span<const std::byte *const> bind(const Floats &x) {
    input.emplace("x", x);
    EXPECT_THAT(binding.bindInputs(std::array{TensorView(*input)}), IsOk());
    address = input->bytes.data();
    return {&address, 1};
  }

  Floats output(const std::byte *block, int index = 0) const {
    const PortBlock::Entry &entry = binding.outputs().entries[index];
    return valuesOf<float>({block + entry.offsetBytes, entry.sizeBytes});
  }

  Floats variable(int index) const {
    std::vector<std::byte> bytes(executor->boxes()[index].sizeBytes);
    EXPECT_THAT(executor->readVariable(index, bytes), IsOk());
    return valuesOf<float>(bytes);
  }

  std::unique_ptr<Executor> executor;
  Binding binding;
  std::optional<Tensor> input;
  const std::byte *address = nullptr;
};

class ExecutorTest : public RanksTest {
protected:
  TestPlan newPlan(const std::vector<int> &mesh) {
    return TestPlan(path("m.plan"), mesh, target());
  }

  void onEachRank(TestPlan &built, const std::function<void(Rank &, int)> &body,
                  std::chrono::milliseconds timeout = 60s) {
    ASSERT_THAT(built.finish(), IsOk());
    plan = take(PlanFile::open(path("m.plan")));
    auto adopt = [&](Backend backend, int number) {
      return std::make_unique<Rank>(*plan, std::move(backend), number);
    };
    onRanks(*plan, adopt, body, timeout);
  }

  void onEachTrainingRank(const std::function<void(Rank &, int)> &body) {
    TestPlan built = newPlan({2, 2});
    buildTrainingPlan(built);
    onEachRank(built, body);
  }

  std::optional<PlanFile> plan;
};

TEST_P(ExecutorTest, TrainingStepCommitsUpdatesAndSaves) {
  onEachTrainingRank([&](Rank &rank, int number) {
    bool isFirstStage = number < 2;
    const VariableBox &box = rank.executor->boxes()[0];
    EXPECT_EQ(box.isSaved, number == 0);
    EXPECT_THAT(rank.variable(0), testing::Each(0));
    ASSERT_THAT(rank.executor->writeVariable(
                    0, box.cutFrom(take(plan->firstValues("")).at(0))),
                IsOk());

    std::vector<Floats> seen;
    StepHooks hooks = {.commit =
                           [&](const std::byte *outputs) {
                             seen.push_back(rank.output(outputs));
                             seen.push_back(rank.variable(0));
                             return Status();
                           },
                       .checkpoint =
                           [&] {
                             seen.push_back(rank.variable(0));
                             return Status();
                           }};
    for (const Floats &x : {Floats{1, 10}, Floats{2, 20}})
      ASSERT_THAT(rank.executor->train(rank.binding, rank.bind(x), hooks),
                  IsOk());
    std::byte *outputs =
        take(rank.executor->evaluate(rank.binding, rank.bind({1, 2})));
    if (!isFirstStage)
      return;
    // Two replicas each add three times (x + m), for m = 0 and then 1.
    EXPECT_EQ(seen, (std::vector<Floats>{{18, 60},
                                         {200, 300},
                                         {218, 360},
                                         {30, 120},
                                         {218, 360},
                                         {248, 480}}));
    EXPECT_THAT(rank.output(outputs), ElementsAre(249, 482));
  });
}

TEST_P(ExecutorTest, RefusedCommitLeavesTheStateAndTheExecutor) {
  onEachTrainingRank([&](Rank &rank, int number) {
    StepHooks refusing = {
        .commit =
            [](const std::byte *) { return Error(Code::Interrupted, "no"); },
        .checkpoint = [] { return Error(Code::Internal, "unreachable"); }};
    EXPECT_THAT(
        rank.executor->train(rank.binding, rank.bind({1, 10}), refusing),
        FailsWith(Code::Interrupted, "no"));
    EXPECT_THAT(rank.variable(0), testing::Each(0));
    ASSERT_THAT(rank.executor->train(rank.binding, rank.bind({1, 10}), {}),
                IsOk());
    EXPECT_EQ(rank.variable(0), number < 2 ? (Floats{18, 60}) : Floats{0});
    EXPECT_THAT(rank.executor->run(rank.binding, rank.bind({1, 10})),
                FailsWith(Code::InvalidArgument, "raddle train"));
  });
}

TEST_P(ExecutorTest, VariableTakesValuesOfItsShapeInAnyType) {
  onEachTrainingRank([&](Rank &rank, int number) {
    std::vector<int16_t> values = {3, -4};
    Status written = rank.executor->writeVariable(
        0, Recipe::bytes(bytesOf(values), I16, {2}));
    if (number < 2)
      EXPECT_THAT(rank.variable(0), ElementsAre(3, -4));
    else
      EXPECT_THAT(written, FailsWith(Code::InvalidArgument, "shape [2]"));
  });
}

TEST_P(ExecutorTest, WarmTrainingStepAllocatesNothing) {
  if (target() != Target::Cpu)
    GTEST_SKIP() << "the emulator allocates in this process";
  TestPlan built = newPlan({1});
  uint32_t count =
      built.combine(Size::ADD, built.microbatch(2), built.constant(1));
  Buffer x = built.input("x", F32, {built.constant(2)});
  built.stateTensor("w", {0});
  Buffer kept;
  int chunk = built.routine(
      "chunk",
      [&] { built.launch("shift", count, {x}, kept = built.keep(count)); },
      [&] {
        built.collective(Collective::ALL_REDUCE, 0, count, kept,
                         built.allocate(count));
      });
  for (bool resumes : {false, true})
    for (int number : {0, 1})
      built.call(chunk, number, number, resumes);
  built.hook(Hook::COMMIT);
  built.hook(Hook::CHECKPOINT);
  onEachRank(built, [](Rank &rank, int) {
    auto inputs = rank.bind({1, 2});
    StepHooks hooks = {[](const std::byte *) { return Status(); },
                       [] { return Status(); }};
    ASSERT_THAT(rank.executor->train(rank.binding, inputs, hooks), IsOk());
    int64_t before = allocationCount;
    bool succeeded = rank.executor->train(rank.binding, inputs, hooks).ok();
    EXPECT_EQ(allocationCount - before, 0);
    EXPECT_TRUE(succeeded);
  });
}

TEST_P(ExecutorTest, MicrobatchesFillTheirOwnColumns) {
  // Two rows of three columns, in parts of two, one and no columns.
  TestPlan built = newPlan({});
  uint32_t left = built.combine(
      Size::ADD, built.constant(4),
      built.combine(Size::MUL, built.microbatch(3), built.constant(-2)));
  Buffer x = built.input("x", F32, {built.constant(4)});
  Buffer y = built.output("y", F32, {built.constant(6)});
  int chunk = built.routine("chunk", [&] {
    Buffer part = built.allocate(left);
    built.launch("shift", left, {x}, part);
    Collective &gather =
        built.collective(Collective::ALL_GATHER, 0, built.constant(3), part, y);
    gather.set_rows(built.constant(2));
    gather.set_part_columns(built.constant(2));
    gather.set_is_over_microbatches(true);
  });
  for (int number = 0; number < 3; ++number)
    built.call(chunk, number);
  onEachRank(built, [](Rank &rank, int) {
    EXPECT_THAT(rank.output(take(rank.executor->run(
                    rank.binding, rank.bind({10, 20, 30, 40})))),
                ElementsAre(10, 20, 11, 30, 40, 21));
  });
}

TEST_P(ExecutorTest, StagesMaySendFirstAndReceiveInAnotherOrder) {
  TestPlan built = newPlan({2});
  uint32_t n = built.extent("n", 0, 0);
  Buffer x = built.input("x", F32, {n});
  Buffers outputs;
  for (const char *name : {"a", "b", "c", "d"})
    outputs.push_back(built.output(name, F32, {n}));
  for (int stage : {0, 1}) {
    if (stage == 1)
      built.addStage();
    Buffer own = built.allocate(n);
    built.collective(Collective::ALL_REDUCE, 0, n, x, own);
    built.repeat({{}, {}}, [&] {
      // The buffer changes after each send.
      for (int channel : {0, 0, 0, 1}) {
        built.launch("add", built.constant(1), {own, x}, own);
        built.send(own, n, 1 - stage, 2 * stage + channel);
      }
      for (int index : {3, 0, 1, 2})
        built.receive(outputs[index], n, 1 - stage,
                      2 * (1 - stage) + index / 3);
    });
  }
  onEachRank(built, [](Rank &rank, int number) {
    for (size_t count : {1, 300'000, 5}) {
      std::byte *block =
          take(rank.executor->run(rank.binding, rank.bind(Floats(count, 1))));
      for (int index = 0; number == 1 && index < 4; ++index) {
        Floats expected(count, 2);
        expected[0] = 7 + index;
        EXPECT_TRUE(rank.output(block, index) == expected) << count;
      }
    }
  });
  EXPECT_EQ(findChannelDepths(plan->manifest()).at({0, 1, 0}), 3U);
}

TEST_P(ExecutorTest, ChannelIsOnlyAsDeepAsItMustBe) {
  for (bool meetsFirst : {false, true}) {
    TestPlan built = newPlan({2});
    uint32_t one = built.constant(1);
    Buffer x = built.input("x", F32, {one});
    Buffer y = built.output("y", F32, {one});
    std::vector<Buffers> fiveTimes(5);
    auto meet = [&] { built.collective(Collective::ALL_REDUCE, 0, one, x, y); };
    Buffer own = built.allocate(one);
    built.launch("add", one, {x, x}, own);
    built.repeat(fiveTimes, [&] {
      built.launch("add", one, {own, x}, own);
      built.send(own, one, 1, 0);
    });
    meet();
    built.addStage();
    if (meetsFirst)
      meet();
    else
      built.launch("add", one, {x, x}, y);
    own = built.allocate(one);
    built.repeat(fiveTimes, [&] {
      built.receive(own, one, 0, 0);
      built.launch("add", one, {y, own}, y);
    });
    if (!meetsFirst)
      built.collective(Collective::ALL_REDUCE, 0, one, x, own);
    onEachRank(built, [](Rank &rank, int number) {
      std::byte *block = take(rank.executor->run(rank.binding, rank.bind({1})));
      if (number == 1)
        EXPECT_THAT(rank.output(block), ElementsAre(2 + 3 + 4 + 5 + 6 + 7));
    });
    EXPECT_EQ(findChannelDepths(plan->manifest()).at({0, 1, 0}),
              meetsFirst ? 5 : kMinChannelDepth);
  }
}

TEST_P(ExecutorTest, SilentSenderIsAnError) {
  TestPlan built = newPlan({2});
  uint32_t one = built.constant(1);
  built.send(built.input("x", F32, {one}), one, 1, 0);
  built.addStage();
  built.receive(built.output("y", F32, {one}), one, 0, 0);
  auto body = [](Rank &rank, int number) {
    if (number == 1)
      EXPECT_THAT(rank.executor->run(rank.binding, rank.bind({1})),
                  FailsWith(Code::PeerLost, "no answer"));
  };
  onEachRank(built, body, /*timeout=*/1ms);
}

TEST_P(ExecutorTest, CollectiveMustFitItsBuffers) {
  TestPlan built = newPlan({1});
  built.collective(Collective::ALL_REDUCE, 0, built.constant(1000),
                   built.input("x", F32, {built.constant(1)}),
                   built.allocate(built.constant(1000)));
  onEachRank(built, [](Rank &rank, int) {
    EXPECT_THAT(
        rank.executor->run(rank.binding, rank.bind({1})),
        FailsWith(Code::Corrupt, "moves 4000 bytes, but its buffer has 4"));
  });
}

TEST_P(ExecutorTest, RecordsOnlyWhatItCanTime) {
  onEachTrainingRank([](Rank &rank, int number) {
    Recorder recorder(number);
    rank.executor->recordTo(&recorder);
    ASSERT_THAT(rank.executor->train(rank.binding, rank.bind({1, 2}), {}),
                IsOk());
    rank.executor->recordTo(nullptr);
    ASSERT_THAT(rank.executor->train(rank.binding, rank.bind({1, 2}), {}),
                IsOk());
    std::map<std::string, int> counts;
    std::vector<int> backwardOrder;
    for (const cluster::Trace::Span &span : recorder.takeSpans()) {
      ++counts[span.category];
      EXPECT_EQ(span.rank, number);
      if (span.name == "chunk backward")
        backwardOrder.push_back(span.microbatch.value_or(-1));
    }
    using Counts = decltype(counts);
    if (target() != Target::Cpu) {
      EXPECT_EQ(counts, (Counts{{"step", 2}}));
    } else if (number < 2) {
      EXPECT_THAT(backwardOrder, ElementsAre(0, 1, 2));
      EXPECT_EQ(counts, (Counts{{"step", 2},
                                {"call", 9},
                                {"kernel", 12},
                                {"transfer", 6},
                                {"collective", 1},
                                {"wait", 1}}));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(All, ExecutorTest,
                         testing::Values("sysv", "tcp", "nccl"),
                         [](const auto &info) { return info.param; });

class TrainingManifestTest : public FolderTest {
protected:
  TrainingManifestTest() {
    TestPlan built(path("m.plan"), {2, 2});
    buildTrainingPlan(built);
    EXPECT_THAT(built.finish(), IsOk());
    manifest = take(PlanFile::open(path("m.plan"))).manifest();
  }

  Manifest manifest;
};

TEST_F(TrainingManifestTest, FootprintIsOfTheBusiestStage) {
  Footprint busiest = take(busiestFootprint(manifest));
  EXPECT_EQ(busiest.launches, 12U);
  EXPECT_EQ(busiest.collectives, 1U);
  EXPECT_EQ(busiest.sends, 3U);
  // The zeros and the tensor, but not the tensor's first value.
  EXPECT_EQ(busiest.weightBytes, 16U);
  EXPECT_EQ(busiest.gradientBytes, 8U);
  EXPECT_EQ(busiest.optimizerBytes, 0U);
  EXPECT_EQ(busiest.activationBytes, 2 * kBufferAlignmentBytes);
  EXPECT_EQ(busiest.arenaBytes, 3 * kBufferAlignmentBytes);

  writeLookUpPlan(path("m.plan"));
  EXPECT_EQ(
      take(busiestFootprint(take(PlanFile::open(path("m.plan"))).manifest()))
          .arenaBytes,
      std::nullopt);
}

TEST_F(TrainingManifestTest, InvalidProgramsAreRefused) {
  Manifest m;
  auto program = [&] { return m.mutable_programs(0); };
  auto top = [&](int index) { return program()->mutable_steps(index); };
  auto forward = [&](int index) {
    return program()->mutable_routines(1)->mutable_steps(index);
  };
  auto backward = [&](int index) {
    return program()->mutable_routines(1)->mutable_resumed_steps(index);
  };
  auto tensor = [&] { return m.mutable_training()->mutable_tensors(0); };
  std::pair<const char *, std::function<void()>> cases[] = {
      {"3 programs", [&] { m.add_programs(); }},
      {"0 programs", [&] { m.clear_programs(); }},
      {"routine 9", [&] { top(0)->mutable_call()->set_routine(9); }},
      {"microbatch 3", [&] { top(0)->mutable_call()->set_microbatch(3); }},
      {"frame 3", [&] { top(0)->mutable_call()->set_frame(3); }},
      {"does not hold", [&] { top(3)->mutable_call()->set_frame(1); }},
      {"before its step has committed", [&] { *top(0) = *top(9); }},
      {"out of order", [&] { *top(8) = *top(10); }},
      {"suit its mode", [&] { program()->mutable_steps()->RemoveLast(); }},
      {"has a call or a hook", [&] { *forward(0) = *top(0); }},
      {"kept buffer 1", [&] { forward(0)->mutable_writes(0)->set_index(1); }},
      {"kept buffer 0", [&] { *top(0) = *forward(0); }},
      {"variable 5", [&] { backward(1)->mutable_writes(0)->set_index(5); }},
      {"stage 2", [&] { forward(1)->mutable_send()->set_stage(2); }},
      {"to itself", [&] { forward(1)->mutable_send()->set_stage(0); }},
      {"differ in number", [&] { forward(1)->mutable_send()->set_channel(4); }},
      {"one read", [&] { forward(1)->clear_reads(); }},
      {"unlike it",
       [&] { backward(3)->mutable_collective()->set_joins_next(true); }},
      {"only an all-gather",
       [&] {
         backward(3)->mutable_collective()->set_is_over_microbatches(true);
       }},
      {"unequal numbers", [&] { *backward(4) = *backward(1); }},
      {"depends on the microbatch",
       [&] { m.mutable_inputs(0)->set_shape(0, 0); }},
      {"variable's size",
       [&] { program()->mutable_variables(0)->set_shape(0, 0); }},
      {"state tensor 1",
       [&] { program()->mutable_variables(0)->set_tensor(1); }},
      {"extents and starts",
       [&] { program()->mutable_variables(0)->clear_start(); }},
      {"mesh axis 2",
       [&] { program()->mutable_variables(0)->add_replica_axes(2); }},
      {"not the whole", [&] { tensor()->set_shape(0, 4); }},
      {"no name", [&] { tensor()->clear_names(); }},
      {"misplaced setting",
       [&] { m.mutable_inputs(0)->set_setting(Port::LOSS); }},
      {"wrong type", [&] { m.mutable_inputs(0)->set_setting(Port::STEP); }},
  };
  for (const auto &[complaint, spoil] : cases) {
    m = manifest;
    spoil();
    EXPECT_THAT(validate(m, UINT32_MAX), FailsWith(Code::Corrupt, complaint));
  }

  m = manifest;
  program()->mutable_variables(0)->set_start(0, m.inputs(0).shape(0));
  EXPECT_THAT(boxesOf(m, 0), FailsWith(Code::Corrupt, "outside that tensor"));
}

TEST_F(TrainingManifestTest, DamageIsRefusedOrHarmless) {
  std::string intact = manifest.SerializeAsString();
  std::mt19937 random(1);
  int refused = 0;
  int accepted = 0;
  // Protobuf logs each string that is not UTF-8.
  testing::internal::CaptureStderr();
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = intact;
    bytes[random() % bytes.size()] =
        static_cast<char>(random() % (trial % 2 ? 8 : 256));
    Manifest damaged;
    if (damaged.ParseFromString(bytes))
      ++(validate(damaged, UINT32_MAX).ok() && busiestFootprint(damaged).ok()
             ? accepted
             : refused);
  }
  testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, 100);
  EXPECT_GT(accepted, 100);
}

} // namespace
} // namespace raddle::test
