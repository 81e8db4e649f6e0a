// Tests which programs can finish a step whose commit they did not see.

#include "runtime/exec/LateCommit.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;

class LateCommitTest : public FolderTest {
protected:
  LateCommitTest() {
    plan.manifest.mutable_inputs(0)->set_setting(Port::VOTES);
  }

  Collective &sum(const Buffer &buffer) {
    return plan.collective(Collective::ALL_REDUCE, 0, one, buffer, buffer);
  }

  /// As in a compiled plan, the votes are packed with the other totals first.
  void sumVotes() {
    Buffer totals = plan.allocate(one);
    plan.launch("pack", one, {votes}, totals);
    sum(totals);
  }

  void write(const Buffer &buffer) { plan.launch("write", one, {}, buffer); }

  Buffer scalar() {
    Buffer buffer = plan.variable(Variable::TEMPORARY, one);
    Variable &variable = *plan.program().mutable_variables()->rbegin();
    variable.set_type(F64);
    variable.clear_shape();
    return buffer;
  }

  std::optional<runtime::LateCommit> find() {
    plan.hook(Hook::COMMIT);
    write(gradient);
    plan.hook(Hook::CHECKPOINT);
    return runtime::findLateCommit(plan.manifest, plan.program());
  }

  TestPlan plan{path("m.plan"), {2}};
  uint32_t one = plan.constant(1);
  Buffer votes = plan.input("votes", F64, {one});
  Buffer gradient = plan.variable(Variable::GRADIENT, one);
};

TEST_F(LateCommitTest, GradientsThatAreSummedFirstAreWhole) {
  sum(gradient);
  sumVotes();
  auto late = find();
  ASSERT_TRUE(late);
  EXPECT_FALSE(late->normVariable);
}

TEST_F(LateCommitTest, NormIsFoundInTheLastCall) {
  Buffer norm = scalar();
  plan.call(plan.routine("backward", [&] { sum(gradient); }));
  plan.call(plan.routine("reduce", [&] {
    sumVotes();
    write(norm);
  }));
  auto late = find();
  ASSERT_TRUE(late);
  EXPECT_EQ(late->normVariable, norm.index());
}

TEST_F(LateCommitTest, GradientAfterTheVotesMayBeMissing) {
  sumVotes();
  sum(gradient);
  EXPECT_FALSE(find());
}

TEST_F(LateCommitTest, GradientInTheBucketOfTheVotesMayBeMissing) {
  sum(gradient).set_joins_next(true);
  plan.program().mutable_steps()->RemoveLast();
  plan.collective(Collective::ALL_REDUCE, 0, one, votes, plan.allocate(one));
  EXPECT_FALSE(find());
}

TEST_F(LateCommitTest, OnlyOneScalarCanBeTheNorm) {
  sumVotes();
  write(scalar());
  write(scalar());
  EXPECT_FALSE(find());
}

TEST_F(LateCommitTest, RepeatAfterTheVotesMayWriteAnything) {
  sumVotes();
  plan.repeat({{gradient}}, [&] { write(TestPlan::slot(0)); });
  EXPECT_FALSE(find());
}

TEST_F(LateCommitTest, CallAfterTheVotesMayWriteAnything) {
  plan.call(plan.routine("reduce", [&] { sumVotes(); }));
  plan.call(plan.routine("more", [&] { write(gradient); }));
  EXPECT_FALSE(find());
}

TEST_F(LateCommitTest, RankThatIsAloneHasNobodyToLearnFrom) {
  plan.launch("pack", one, {votes}, plan.allocate(one));
  EXPECT_FALSE(find());
}

} // namespace
} // namespace raddle::test
