// Tests the steps for which the host decides: branches, loops, binds, and calls
// of a plug-in.

#include "runtime/format/Mapping.h"
#include "runtime/job/Session.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;
using runtime::Session;

class ControlStepsTest : public FolderTest,
                         public testing::WithParamInterface<Target> {
protected:
  void SetUp() override { requireTarget(GetParam()); }

  /// A block of one kernel, which reads two of its inputs.
  uint32_t addBlock(const char *kernel, int first, int second) {
    plan.launch(
        kernel, n,
        {makeBuffer(Buffer::INPUT, first), makeBuffer(Buffer::INPUT, second)},
        makeBuffer(Buffer::OUTPUT, 0));
    Block &block = *plan.program().add_blocks();
    block.mutable_steps()->AddAllocated(
        plan.program().mutable_steps()->ReleaseLast());
    block.set_inputs(2);
    block.set_outputs(1);
    return plan.program().blocks_size() - 1;
  }

  void addShift() {
    Plugin &plugin = *plan.manifest.add_plugins();
    plugin.set_name("test");
    plugin.set_blob(plan.blob(
        take(Mapping::ofFile(buildFolder() / "lib/libRaddleTestPlugin.so"))
            .bytes()));
    plan.manifest.add_operators()->set_name("test::shift");
    Invocation &call =
        *plan.addStep({x}, {plan.output("y", F32, {n})}).mutable_invocation();
    int buffer = 0;
    for (Operand *tensor :
         {call.mutable_arguments()->add_items()->mutable_tensor(),
          call.add_results()}) {
      tensor->set_buffer(buffer++);
      tensor->set_type(F32);
      tensor->add_shape(n);
    }
    call.mutable_arguments()->add_items()->set_real(0.5);
  }

  Result<std::vector<float>> run(const std::vector<Tensor> &inputs) {
    if (!session) {
      RADDLE_TRY(plan.finish());
      RADDLE_ASSIGN(session, Session::open(path("m.plan"), {.threads = 2}));
    }
    RADDLE_ASSIGN(auto outputs, session->run(viewsOf(inputs)));
    return valuesOf<float>(outputs[0].bytes);
  }

  TestPlan plan{path("m.plan"), {}, GetParam()};
  uint32_t n = plan.extent("n", 0, 0);
  Buffer x = plan.input("x", F32, {n});
  std::unique_ptr<Session> session;
};

TEST_P(ControlStepsTest, BranchFollowsEachRunsCondition) {
  uint32_t doubles = addBlock("add", 0, 0), scales = addBlock("scale", 0, 1);
  Branch &branch =
      *plan.addStep({plan.input("c", BOOL, {}), x, plan.floats({10})},
                    {plan.output("y", F32, {n})})
           .mutable_branch();
  branch.set_then_block(doubles);
  branch.set_else_block(scales);
  auto condition = [](uint8_t holds) {
    return Tensor("c", BOOL, {}, std::vector{holds});
  };
  EXPECT_THAT(take(run({{"x", {1, 2}}, condition(1)})), ElementsAre(2, 4));
  EXPECT_THAT(take(run({{"x", {1, 2}}, condition(0)})), ElementsAre(10, 20));
}

TEST_P(ControlStepsTest, LoopCarriesItsResultAnyNumberOfTimes) {
  uint32_t body = addBlock("scale", 0, 1);
  Loop &loop =
      *plan.addStep({x, plan.floats({3})}, {plan.output("y", F32, {n})})
           .mutable_loop();
  loop.set_block(body);
  loop.set_carried(1);
  loop.set_count(plan.combine(Size::ADD, n, plan.constant(-1)));
  EXPECT_THAT(take(run({{"x", {5}}})), ElementsAre(5));
  EXPECT_THAT(take(run({{"x", {1, 2}}})), ElementsAre(3, 6));
  EXPECT_THAT(take(run({{"x", {1, 2, 0}}})), ElementsAre(9, 18, 0));
}

TEST_P(ControlStepsTest, BindSizesAnOutput) {
  uint32_t k = plan.coordinate(0);
  plan.manifest.mutable_symbols()->rbegin()->set_is_bound(true);
  plan.addStep({plan.input("k", I64, {})}, {}).mutable_bind()->set_symbol(1);
  plan.launch("add", k, {x, x}, plan.output("y", F32, {k}));
  auto first = [&](int64_t count) {
    return run({{"x", {1, 2, 3}}, {"k", I64, {}, std::vector{count}}});
  };
  EXPECT_THAT(take(first(1)), ElementsAre(2));
  EXPECT_THAT(first(-1), FailsWith(Code::InvalidArgument, "-1"));
  EXPECT_THAT(take(first(3)), ElementsAre(2, 4, 6));
  EXPECT_THAT(take(first(0)), IsEmpty());
}

TEST_P(ControlStepsTest, BlockThatRunsItselfIsRefused) {
  addBlock("add", 0, 1);
  Step &step = *plan.program().mutable_blocks(0)->mutable_steps(0);
  step.mutable_loop()->set_carried(1);
  step.mutable_loop()->set_count(n);
  EXPECT_THAT(run({{"x", {1}}}), FailsWith(Code::Internal, "block 0 is used"));
}

TEST_P(ControlStepsTest, PluginRunsAgainAfterItHasFailed) {
  addShift();
  EXPECT_THAT(run({{"x", {1, 2}}}),
              FailsWith(Code::InvalidArgument, "two is refused"));
  EXPECT_THAT(run({{"x", {1, 2, 3, 4, -5}}}),
              FailsWith(Code::InvalidArgument, "[i] >= 0"));
  EXPECT_THAT(take(run({{"x", {1, 2, 3, 4, 5}}})),
              ElementsAre(1.5, 2.5, 3.5, 4.5, 5.5));
}

TEST_P(ControlStepsTest, OperatorThatThePluginLacksIsNamed) {
  addShift();
  plan.manifest.mutable_operators(0)->set_name("test::other");
  Result<std::vector<float>> result = run({{"x", {1}}});
  ASSERT_FALSE(result.ok());
  EXPECT_THAT(result.error().message(), HasSubstr("test::other"));
}

INSTANTIATE_TEST_SUITE_P(, ControlStepsTest,
                         testing::Values(Target::Cpu, Target::EmulatedCuda),
                         testing::PrintToStringParamName());

} // namespace
} // namespace raddle::test
