// Tests the model of clocks against a published sweep, and the policies on a
// device that follows a model.

#include "runtime/cluster/Power.h"
#include "runtime/telemetry/RankMeter.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace telemetry;
using cluster::powerAt;
using cluster::slowdownAt;

// A forward and a backward pass of a GPT-3 175B stage on an A100, as measured
// for Perseus (Chung et al., SOSP 2024): gpt3-175b+a100_sxm_bf16.csv in
// ml-energy/zeus.
TEST(PowerTest, FollowsThePublishedSweepOfAnA100) {
  struct Point {
    double megahertz, milliseconds, joules;
  };
  constexpr Point kSweep[] = {
      {1410, 143.12, 68.39}, {1380, 143.45, 68.50}, {1350, 144.59, 65.90},
      {1305, 147.97, 63.38}, {1260, 152.36, 59.01}, {1215, 157.23, 55.84},
      {1170, 162.68, 53.34}, {1125, 168.44, 51.80}, {1080, 175.13, 49.85},
      {1035, 182.09, 50.34}, {990, 190.13, 50.61},  {945, 198.99, 50.78},
      {900, 206.98, 51.13},  {855, 218.30, 51.88}};
  for (auto [megahertz, milliseconds, joules] : kSweep) {
    double clock = megahertz / kSweep[0].megahertz;
    EXPECT_NEAR(slowdownAt(clock) * kSweep[0].milliseconds / milliseconds, 1,
                0.02)
        << megahertz;
    EXPECT_NEAR(slowdownAt(clock) * powerAt(clock) * kSweep[0].joules / joules,
                1, 0.02)
        << megahertz;
  }
}

struct Device {
  double clock = 1, joules = 0;
  Status refusal;
};

struct DeviceSensors final : Sensors {
  explicit DeviceSensors(Device &device) : device(device) {}
  Reading read() override { return {device.joules}; }
  Status limitClock(double clock) override {
    RADDLE_TRY(device.refusal);
    device.clock = clock;
    return {};
  }
  void restoreClock() override { device.clock = 1; }

  Device &device;
};

class PolicyTest : public testing::Test {
protected:
  /// A minute of steps, of which the share `onClock` goes with the clock.
  Status run(const Governor::Settings &settings, double onClock) {
    RankMeter meter(std::make_unique<DeviceSensors>(device), {settings},
                    [&](const std::string &text) { warnings.push_back(text); });
    meter.resume();
    for (int count = 0; count < 200; ++count) {
      last = {.seconds = 0.3 * std::lerp(1, 1 / device.clock, onClock)};
      device.joules += 400 * powerAt(device.clock) * last.seconds;
      RADDLE_TRY(meter.sign(last));
    }
    return {};
  }

  Device device;
  Signature last;
  std::vector<std::string> warnings;
};

TEST_F(PolicyTest, MonitorOnlyMeasures) {
  device.refusal = Error(Code::Internal, "it asked for a clock");
  EXPECT_THAT(run({}, 1), IsOk());
  EXPECT_NEAR(last.watts, 400, 1e-6);
  EXPECT_FALSE(last.isEstimate);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(PolicyTest, MinEnergyGoesAsLowAsTheSlowdownAllows) {
  for (auto [onClock, clock] : {std::pair(1.0, 1.0), {0.4, 0.9}, {0.0, 0.6}}) {
    device = {};
    EXPECT_THAT(run({Policy::MinEnergy}, onClock), IsOk());
    EXPECT_NEAR(device.clock, clock, 1e-9) << onClock;
  }
}

TEST_F(PolicyTest, MinTimeRaisesTheClockOnlyWhereItPays) {
  for (auto [onClock, clock] : {std::pair(0.95, 1.0), {0.3, 0.8}}) {
    EXPECT_THAT(run({Policy::MinTime}, onClock), IsOk());
    EXPECT_NEAR(device.clock, clock, 1e-9) << onClock;
  }
}

TEST_F(PolicyTest, CapIsKeptClosely) {
  EXPECT_THAT(run({.capWatts = 300}, 1), IsOk());
  EXPECT_THAT(last.watts, AllOf(testing::Le(300), testing::Gt(280)));
  EXPECT_THAT(run({.capWatts = 100}, 1), IsOk());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("even at the lowest clock")));
}

TEST_F(PolicyTest, WithNoPermissionAPolicyWarnsAndACapFails) {
  device.refusal = Error(Code::Unsupported, "only root");
  EXPECT_THAT(run({Policy::MinEnergy}, 0), IsOk());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("only root")));
  EXPECT_THAT(run({.capWatts = 300}, 1),
              FailsWith(Code::Unsupported, "only root"));
}

} // namespace
} // namespace raddle::test
