// Tests binding and executing plans, on one device and on several.

#include "runtime/job/Session.h"
#include "test/unit/runtime/AllocationCount.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;
using runtime::Session;

class SessionTest
    : public FolderTest,
      public testing::WithParamInterface<std::tuple<Target, int>> {
protected:
  static Target target() { return std::get<Target>(GetParam()); }
  static int devices() { return std::get<int>(GetParam()); }

  void SetUp() override { requireTarget(target()); }

  TestPlan newPlan() { return TestPlan(path("m.plan"), {devices()}, target()); }

  void open(TestPlan &plan) {
    EXPECT_THAT(plan.finish(), IsOk());
    session = take(Session::open(path("m.plan"), {.threads = 2}));
  }

  void openLookUp() {
    writeLookUpPlan(path("m.plan"), devices(), target());
    session = take(Session::open(path("m.plan"), {.threads = 2}));
  }

  /// What the look-up plan gives for `id`.
  static float lookedUp(int id) {
    return static_cast<float>((id + 1) * devices() * (devices() + 1)) / 2 +
           0.5F;
  }

  Result<std::vector<float>> run(const std::vector<Tensor> &inputs) {
    RADDLE_ASSIGN(auto outputs, session->run(viewsOf(inputs)));
    return valuesOf<float>(outputs[0].bytes);
  }

  std::unique_ptr<Session> session;
};

TEST_P(SessionTest, OnePlanServesEverySize) {
  openLookUp();
  EXPECT_THAT(take(run(lookUpInputs({}))), IsEmpty());
  EXPECT_THAT(take(run(lookUpInputs({3, 0}))),
              ElementsAre(lookedUp(3), lookedUp(0)));
  EXPECT_EQ(take(run(lookUpInputs(std::vector<int64_t>(1000, 2)))),
            std::vector(1000, lookedUp(2)));
  EXPECT_THAT(take(run(lookUpInputs({1}))), ElementsAre(lookedUp(1)));
}

TEST_P(SessionTest, WarmRunAllocatesNothing) {
  if (target() == Target::EmulatedCuda && devices() == 1)
    GTEST_SKIP() << "the emulator allocates in this process";
  openLookUp();
  std::vector<Tensor> inputs = lookUpInputs({0, 1, 2, 3});
  std::vector<TensorView> views = viewsOf(inputs);
  ASSERT_THAT(session->run(views), IsOk());
  int64_t before = allocationCount;
  bool succeeded = session->run(views).ok();
  EXPECT_EQ(allocationCount - before, 0);
  EXPECT_TRUE(succeeded);
}

TEST_P(SessionTest, WrongInputIsNamed) {
  openLookUp();
  Tensor ids("ids", I64, {2}, std::vector<int64_t>{0, 1});
  Tensor x("x", {1, 2});
  EXPECT_THAT(
      run({ids, {"z", {1, 2}}}),
      isRefusedFor("input 'x' is missing, there is no input named 'z'; the "
                   "plan takes 'ids' as i64[n], 'x' as f32[n]"));
  EXPECT_THAT(run({ids, x, x}), isRefusedFor("'x' is given more than once"));
  EXPECT_THAT(run({{"ids", {0, 1}}, x}),
              isRefusedFor("'ids' has type f32, but the plan takes i64[n]"));
  EXPECT_THAT(run({ids, {"x", F32, {1, 2}, std::vector<float>(2)}}),
              isRefusedFor("'x' has shape [1, 2]"));
  EXPECT_THAT(run({ids, {"x", F32, {2}, std::vector<float>(1)}}),
              isRefusedFor("'x' has 4 bytes"));
  EXPECT_THAT(
      run({ids, {"x", {1, 2, 3}}}),
      isRefusedFor(
          "'x' has shape [3], but the plan takes f32[n], so dimension 0 "
          "must be 2 (n = 2, since input 'ids' has shape [2])"));
}

TEST_P(SessionTest, BrokenGuardQuotesTheShapesAndItsSource) {
  openLookUp();
  EXPECT_THAT(
      run(lookUpInputs(std::vector<int64_t>(1001))),
      AllOf(
          FailsWith(Code::InvalidArgument,
                    "n <= 1000 (n = 1001, since input 'ids' has shape [1001])"),
          FailsWith(Code::InvalidArgument, "model.py:3")));
}

TEST_P(SessionTest, IndexFaultFailsOnlyItsRun) {
  openLookUp();
  EXPECT_THAT(
      run(lookUpInputs({0, -77})),
      AllOf(FailsWith(Code::InvalidArgument,
                      "index -77 is out of range for a dimension of size 4"),
            FailsWith(Code::InvalidArgument, "model.py:7")));
  EXPECT_THAT(take(run(lookUpInputs({2}))), ElementsAre(lookedUp(2)));
}

TEST_P(SessionTest, EarliestFaultIsReported) {
  TestPlan plan = newPlan();
  uint32_t one = plan.constant(1);
  Buffer y = plan.output("y", F32, {});
  for (int64_t id : {0, 50, 60})
    plan.launch(
        "lookUp", one,
        {plan.floats({1, 2, 3, 4}), plan.weight({bytesOf(std::array{id})})}, y);
  open(plan);
  EXPECT_THAT(run({}), FailsWith(Code::InvalidArgument, "index 50"));
}

TEST_P(SessionTest, ShapesMayComeBack) {
  openLookUp();
  for (int round = 0; round < 3; ++round)
    for (int count = 0; count < 1000; count += 1 + count / (1 + 4 * round))
      ASSERT_EQ(take(run(lookUpInputs(std::vector<int64_t>(count, round)))),
                std::vector(count, lookedUp(round)));
}

TEST_P(SessionTest, OnlyAGpuHasItsOwnClock) {
  openLookUp();
  take(run(lookUpInputs({1})));
  EXPECT_EQ(session->report().runSeconds.has_value(), target() != Target::Cpu);
}

TEST_P(SessionTest, SymbolIsSolvedFromAScaledExtent) {
  TestPlan plan = newPlan();
  uint32_t k = plan.extent("k", 0, 0);
  plan.coordinate(0);
  plan.manifest.mutable_symbols(0)->mutable_from_input()->set_scale(2);
  plan.manifest.mutable_symbols(0)->mutable_from_input()->set_offset(1);
  plan.input(
      "x", F32,
      {plan.combine(Size::ADD, plan.combine(Size::MUL, plan.constant(2), k),
                    plan.constant(1))});
  plan.launch("copySymbols", plan.constant(1), {}, plan.output("k", I64, {}));
  open(plan);
  EXPECT_THAT(
      valuesOf<int64_t>(
          take(session->run(viewsOf({{"x", std::vector<float>(7)}})))[0].bytes),
      ElementsAre(3));
  EXPECT_THAT(run({{"x", std::vector<float>(6)}}),
              FailsWith(Code::InvalidArgument, "f32[2 * k + 1]"));
}

TEST_P(SessionTest, NestedRepeatsResolveTheirBuffers) {
  TestPlan plan = newPlan();
  uint32_t n = plan.extent("n", 0, 0);
  Buffer x = plan.input("x", F32, {n});
  Buffer y = plan.output("y", F32, {n});
  Buffer even = plan.allocate(n);
  Buffer odd = plan.allocate(n, {even});
  auto slot = TestPlan::slot;
  // Each outer iteration scales its source twice, by way of `odd`.
  plan.repeat({{x, plan.floats({2}), even}, {even, plan.floats({3}), y}}, [&] {
    plan.repeat({{slot(0), slot(1), odd}, {odd, slot(1), slot(2)}},
                [&] { plan.launch("scale", n, {slot(0), slot(1)}, slot(2)); });
  });
  open(plan);
  EXPECT_THAT(take(run({{"x", {1, -2}}})), ElementsAre(36, -72));
}

TEST_P(SessionTest, OutputsComeFromTheLastStage) {
  TestPlan plan = newPlan();
  uint32_t n = plan.extent("n", 0, 0);
  Buffer x = plan.input("x", F32, {n});
  Buffer y = plan.output("y", F32, {n});
  for (int stage = 0; stage < devices(); ++stage) {
    Buffer value = x;
    if (stage != 0) {
      plan.addStage();
      plan.receive(value = plan.allocate(n), n, stage - 1, stage - 1);
    }
    plan.launch("add", n, {value, x}, y);
    if (stage + 1 != devices())
      plan.send(y, n, stage + 1, stage);
  }
  open(plan);
  EXPECT_THAT(take(run({{"x", {1, -2}}})),
              ElementsAre(devices() + 1, -2 * (devices() + 1)));
}

TEST_P(SessionTest, InputsMayBeUnalignedOrTheLastOutputs) {
  TestPlan plan = newPlan();
  uint32_t n = plan.extent("n", 0, 0);
  Buffer x = plan.input("x", F32, {n});
  Buffer y = plan.output("y", F32, {n});
  plan.launch("scale", n, {x, plan.floats({10})}, y);
  plan.launch("add", n, {x, y}, y);
  open(plan);

  Tensor tensor("x", {1, 2});
  tensor.bytes.insert(tensor.bytes.begin(), std::byte{});
  TensorView input = tensor;
  input.bytes = input.bytes.subspan(1);
  for (int round = 0; round < 2; ++round) {
    input = take(session->run({&input, 1}))[0];
    input.name = "x";
  }
  EXPECT_THAT(valuesOf<float>(input.bytes), ElementsAre(121, 242));
}

TEST_P(SessionTest, AbsurdSizesAreRefused) {
  TestPlan plan = newPlan();
  uint32_t n = plan.extent("n", 0, 0);
  plan.input("x", F32, {n, plan.constant(0)});
  plan.output("y", F32, {plan.constant(0)});
  plan.allocate(plan.combine(Size::ADD, n, plan.constant(-2)));
  open(plan);
  auto runWith = [&](int64_t extent) {
    return run({{"x", F32, {extent, 0}, std::vector<float>()}});
  };
  EXPECT_THAT(runWith(1), FailsWith(Code::InvalidArgument, "too small"));
  EXPECT_THAT(runWith(int64_t{1} << 43),
              FailsWith(Code::OutOfMemory, "use smaller inputs"));
  EXPECT_THAT(runWith(int64_t{1} << 60),
              FailsWith(Code::InvalidArgument, "too large"));
  EXPECT_THAT(runWith(2), IsOk());
}

TEST_P(SessionTest, BoolInputHoldsOnlyZerosAndOnes) {
  TestPlan plan = newPlan();
  plan.input("mask", BOOL, {});
  open(plan);
  EXPECT_THAT(run({{"mask", BOOL, {}, std::vector<uint8_t>{255}}}),
              FailsWith(Code::InvalidArgument, "0 or 1"));
}

INSTANTIATE_TEST_SUITE_P(
    All, SessionTest,
    testing::Combine(testing::Values(Target::Cpu, Target::EmulatedCuda),
                     testing::Values(1, 2, 3)),
    [](const auto &info) {
      return joinText(testing::PrintToString(std::get<Target>(info.param)),
                      std::get<int>(info.param));
    });

} // namespace
} // namespace raddle::test
