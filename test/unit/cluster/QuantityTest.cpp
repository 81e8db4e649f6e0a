// Numbers with units.

#include "runtime/cluster/Quantity.h"

#include <gmock/gmock.h>

namespace raddle::cluster {
namespace {

using enum Measure;

TEST(QuantityTest, UnitsScaleTheNumber) {
  const std::tuple<const char *, Measure, double> cases[] = {
      {"80GB", Bytes, 80e9},
      {"80 GiB", Bytes, 80.0 * (1 << 30)},
      {"80\u00a0GIB", Bytes, 80.0 * (1 << 30)},
      {"512 KB", Bytes, 512e3},
      {"400 Gb/s", BytesPerSecond, 50e9},
      {"400 GB/s", BytesPerSecond, 400e9},
      {"400Gbps", BytesPerSecond, 50e9},
      {"400 gbit / s", BytesPerSecond, 50e9},
      {"3.35 TB/s", BytesPerSecond, 3.35e12},
      {"989 TFLOPs", FlopsPerSecond, 989e12},
      {"1.5e3 tflop/s", FlopsPerSecond, 1.5e15},
      {"20\u00b5s", Seconds, 20e-6},
      {"700W", Watts, 700},
      {"1.2 kw", Watts, 1200},
      {"$48/day", PricePerHour, 2},
      {"8766/year", FailuresPerHour, 1},
      {"80 %", Share, 0.8},
      {"0.8", Share, 0.8}};
  for (auto [text, measure, expected] : cases) {
    Result<double> value = parseQuantity(text, measure);
    ASSERT_TRUE(value.ok()) << value.error().message();
    EXPECT_DOUBLE_EQ(*value, expected) << text;
  }
}

TEST(QuantityTest, WhatCouldBeMisreadIsRefused) {
  const std::tuple<const char *, Measure, const char *> cases[] = {
      {"80", Bytes, "needs a unit, as in 80 GiB"},
      {"80G", Bytes, "not of the form 80 GiB"},
      {"80 Gb", Bytes, "is in bits; for bytes, write GB"},
      {"80 GB/s", Bytes, "not of the form"},
      {"400 gb/s", BytesPerSecond, "write GB/s or Gb/s"},
      {"400 GBPS", BytesPerSecond, "write GBps or Gbps"},
      {"400 GB", BytesPerSecond, "not of the form"},
      {"1,000 W", Watts, "has a comma"},
      {"1 000 W", Watts, "not of the form"},
      {"700 mW", Watts, "not of the form"},
      {"-700 W", Watts, "is negative"},
      {"nan W", Watts, "out of range"},
      {"1e300 W", Watts, "out of range"},
      {"2.50", PricePerHour, "needs a unit"},
      {"80", Share, "more than the whole"}};
  for (auto [text, measure, message] : cases) {
    Result<double> value = parseQuantity(text, measure);
    ASSERT_FALSE(value.ok()) << text;
    EXPECT_THAT(value.error().message(), testing::HasSubstr(message));
  }
}

TEST(QuantityTest, PrintingTakesTheLargestUnitThatIsFilled) {
  EXPECT_EQ(printQuantity(3.0 * (1 << 29), Bytes), "1.5 GiB");
  EXPECT_EQ(printQuantity(12.3456e9, BytesPerSecond), "12.35 GB/s");
  EXPECT_EQ(printQuantity(0.5e-9, Seconds), "0.5 ns");
  EXPECT_EQ(printQuantity(0.8, Share), "80%");
}

} // namespace
} // namespace raddle::cluster
