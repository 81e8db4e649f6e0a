// Tests libraddle through its public header.

#include "test/unit/runtime/TestPlan.h"

#include <raddle/raddle.h>

extern "C" raddle_status lookUpFromC(const char *path, int64_t id,
                                     float *result);

namespace raddle::test {
namespace {
using CApiTest = FolderTest;
using testing::StrEq;

TEST_F(CApiTest, RunsPlansForOneAndTwoDevices) {
  for (auto [devices, expected] : {std::pair(1, 3.5F), {2, 9.5F}}) {
    writeLookUpPlan(path("m.plan"), devices);
    float result = 0;
    ASSERT_EQ(lookUpFromC(path("m.plan").c_str(), 2, &result), RADDLE_OK)
        << raddle_last_error();
    EXPECT_EQ(result, expected);
    EXPECT_EQ(lookUpFromC(path("m.plan").c_str(), 55, &result),
              RADDLE_INVALID_ARGUMENT);
    EXPECT_THAT(raddle_last_error(), HasSubstr("index 55"));
  }
}

TEST_F(CApiTest, DescribesInputsAndOutputs) {
  TestPlan plan(path("m.plan"));
  plan.input("x", format::BF16, {plan.extent("n", 0, 0), plan.constant(8)});
  ASSERT_THAT(plan.finish(), IsOk());
  raddle_session *session = nullptr;
  ASSERT_EQ(raddle_open(path("m.plan").c_str(), nullptr, &session), RADDLE_OK);

  size_t count = 0;
  const raddle_tensor *inputs = raddle_inputs(session, &count);
  ASSERT_EQ(count, 1U);
  EXPECT_THAT(inputs->name, StrEq("x"));
  EXPECT_EQ(inputs->type, RADDLE_BF16);
  EXPECT_THAT(std::span(inputs->shape, inputs->rank),
              ElementsAre(RADDLE_DYNAMIC, 8));
  raddle_outputs(session, &count);
  EXPECT_EQ(count, 0U);
  raddle_close(session);
}

TEST_F(CApiTest, MisuseIsAnError) {
  std::string plan = path("m.plan");
  raddle_session *session = nullptr;
  EXPECT_EQ(raddle_open(nullptr, nullptr, &session), RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(raddle_open(plan.c_str(), nullptr, &session), RADDLE_IO_ERROR);
  writeText(plan, "junk");
  EXPECT_EQ(raddle_open(plan.c_str(), nullptr, &session), RADDLE_CORRUPT);
  writeLookUpPlan(plan);
  for (raddle_options options : {raddle_options{},
                                 {sizeof(raddle_options), -1},
                                 {sizeof(raddle_options), 0, -1}})
    EXPECT_EQ(raddle_open(plan.c_str(), &options, &session),
              RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(session, nullptr);

  const raddle_tensor *outputs = nullptr;
  raddle_tensor nameless = {};
  EXPECT_EQ(raddle_run(session, nullptr, 0, &outputs, nullptr),
            RADDLE_INVALID_ARGUMENT);
  ASSERT_EQ(raddle_open(plan.c_str(), nullptr, &session), RADDLE_OK);
  EXPECT_EQ(raddle_run(session, &nameless, 1, &outputs, nullptr),
            RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(outputs, nullptr);
  raddle_close(session);
}

} // namespace
} // namespace raddle::test
