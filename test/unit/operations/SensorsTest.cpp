// Tests sensors and clocks on a made-up sysfs tree and a made-up NVML.

#include "runtime/telemetry/Sensors.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace telemetry;

class SensorsTest : public FolderTest {
protected:
  SensorsTest() {
    setenv("RADDLE_SYSFS", folder.c_str(), 1);
    setenv("FAKE_NVML", folder.c_str(), 1);
    setenv("RADDLE_NVML", FAKE_NVML_LIBRARY, 1);
  }

  void put(const std::string &name, const auto &value) {
    std::filesystem::create_directories((folder / name).parent_path());
    writeText(path(name), joinText(value, '\n'));
  }

  void addZone(const std::string &zone, const char *name, int microjoules) {
    put("class/powercap/" + zone + "/name", name);
    put("class/powercap/" + zone + "/energy_uj", microjoules);
    put("class/powercap/" + zone + "/max_energy_range_uj", 10'000'000);
  }

  const std::string policy = "devices/system/cpu/cpufreq/policy0/";
};

TEST_F(SensorsTest, RaplCountsEachJouleOnceAndAcrossAWrap) {
  auto setAll = [&](int microjoules) {
    for (auto [zone, name] : {std::pair("intel-rapl:0", "package-0"),
                              {"intel-rapl:0:0", "core"},
                              {"intel-rapl:0:1", "dram"},
                              {"intel-rapl:1", "psys"},
                              {"intel-rapl-mmio:0", "package-0"}})
      addZone(zone, name, microjoules);
  };
  setAll(9'000'000);
  put("class/hwmon/hwmon2/name", "k10temp");
  put("class/hwmon/hwmon2/temp1_input", 54500);
  put(policy + "scaling_cur_freq", 2'400'000);
  auto sensors = openSysfsSensors();
  EXPECT_EQ(sensors->read().joules, 0);
  setAll(2'000'000);
  Reading reading = sensors->read();
  EXPECT_EQ(reading.joules, 2 * 3);
  EXPECT_EQ(reading.celsius, 54.5);
  EXPECT_EQ(reading.megahertz, 2400);
}

// Root may open any file, so a missing one stands for one without permission.
TEST_F(SensorsTest, WhatCannotBeOpenedGivesNoFigureAndNoChange) {
  addZone("intel-rapl:0", "package-0", 1);
  put("class/powercap/intel-rapl:1/name", "package-1");
  put(policy + "scaling_cur_freq", 1);
  auto sensors = openSysfsSensors();
  EXPECT_EQ(sensors->read().joules, std::nullopt);
  EXPECT_THAT(sensors->limitClock(0.8),
              FailsWith(Code::Io, "scaling_max_freq"));
}

TEST_F(SensorsTest, OneJobAtATimeLowersTheHostsClockAndRestoresIt) {
  put(policy + "scaling_max_freq", 3'000'000);
  put(policy + "scaling_min_freq", 2'000'000);
  auto first = openSysfsSensors(), second = openSysfsSensors();
  EXPECT_THAT(first->limitClock(0.9), IsOk());
  EXPECT_EQ(readText(path(policy + "scaling_max_freq")), "2700000\n");
  EXPECT_THAT(second->limitClock(0.6),
              FailsWith(Code::Interrupted, "another job"));
  first.reset();
  EXPECT_THAT(second->limitClock(0.6), IsOk());
  EXPECT_EQ(readText(path(policy + "scaling_max_freq")), "2000000\n");
  second->restoreClock();
  EXPECT_EQ(readText(path(policy + "scaling_max_freq")), "3000000\n");
}

TEST_F(SensorsTest, GpuEnergyGoesOnAfterItsCounterRestarts) {
  auto sensors = openNvmlSensors(0, /*isEmulated=*/true);
  EXPECT_EQ(sensors->read().joules, std::nullopt);
  for (auto [counter, joules] : {std::pair(5000, 0), {7000, 2}, {1000, 3}}) {
    put("millijoules", counter);
    EXPECT_EQ(sensors->read().joules, joules);
  }
}

TEST_F(SensorsTest, SharedOrForbiddenGpuKeepsItsClock) {
  for (auto [name, value, cause] : {std::tuple("processes", 2, "shared"),
                                    {"displays", 1, "shared"},
                                    {"mig", 1, "shared"},
                                    {"root", 0, "root"}}) {
    put(name, value);
    EXPECT_THAT(openNvmlSensors(0, true)->limitClock(0.8),
                FailsWith(Code::Unsupported, cause));
    std::filesystem::remove(path(name));
  }
  EXPECT_THAT(listFolder(), IsEmpty());
}

TEST_F(SensorsTest, GpuIsGivenBackWhenAnotherProcessComes) {
  auto sensors = openNvmlSensors(0, true);
  EXPECT_THAT(sensors->limitClock(0.8), IsOk());
  put("processes", 2);
  EXPECT_THAT(sensors->limitClock(0.8), FailsWith(Code::Unsupported, "shared"));
  EXPECT_EQ(readText(path("calls")), "lock 1128\nreset\n");
}

} // namespace
} // namespace raddle::test
