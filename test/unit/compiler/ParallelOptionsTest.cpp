// Reads --devices and --parallel, and tells wrong usage from refusals.

#include "passes/search/ParallelOptions.h"

#include <gtest/gtest.h>

namespace raddle {
namespace {

/// "N devices: PINS", or the kind of the error and its text.
std::string outcome(std::optional<int64_t> devices, StringRef parallel) {
  llvm::Expected<ParallelOptions> options =
      parseParallelOptions(devices, parallel);
  if (options)
    return std::to_string(options->devices) +
           " devices: " + options->pinsAsText();
  std::string text;
  llvm::handleAllErrors(
      options.takeError(), [&](const ParallelOptionsError &error) {
        text = (error.isWrongUsage ? "usage: " : "refused: ") + error.message();
      });
  return text;
}

TEST(ParallelOptions, ThePinnedAxesGiveTheDeviceCount) {
  EXPECT_EQ(outcome({}, ""), "1 devices: ");
  EXPECT_EQ(outcome({}, "tp=3, dp=2"), "6 devices: dp=2,tp=3");
  EXPECT_EQ(outcome(8, "tp=2"), "8 devices: tp=2");
}

TEST(ParallelOptions, AnyTechniqueMayBePinnedOff) {
  EXPECT_EQ(outcome(2, "pp=1,zero=0,recompute=none"),
            "2 devices: pp=1,zero=0,recompute=none");
}

TEST(ParallelOptions, AMalformedRequestIsWrongUsage) {
  for (StringRef pins :
       {"tp", "tp=", "tp=two", "tp=0", "tp=-2", "tp=2,", "xp=2", "tp=2,tp=2",
        "sp=2", "recompute=1", "dp=1048576,tp=1048576,pp=1048576,cp=1048576"})
    EXPECT_TRUE(outcome({}, pins).starts_with("usage: ")) << pins.str();
  EXPECT_TRUE(outcome(0, "").starts_with("usage: "));
}

TEST(ParallelOptions, ThePinsMustFitTheDevices) {
  EXPECT_EQ(outcome(3, "tp=2"), "usage: --parallel tp=2 needs a multiple of 2 "
                                "devices, but there are 3");
  EXPECT_EQ(
      outcome(8, "dp=2,tp=2,pp=1,cp=1"),
      "usage: --parallel dp=2,tp=2,pp=1,cp=1 needs 4 devices, but there are 8");
}

TEST(ParallelOptions, ExpertsLieWithinTheDataAxis) {
  EXPECT_EQ(outcome({}, "ep=2,pp=3"), "6 devices: pp=3,ep=2");
  EXPECT_EQ(outcome({}, "dp=3,ep=2"),
            "usage: --parallel dp=3,ep=2: ep must divide dp");
}

} // namespace
} // namespace raddle
