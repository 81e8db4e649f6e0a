// Tests the thread pool, and what every device must do.

#include "runtime/device/CpuDevice.h"
#include "runtime/device/HostCpu.h"
#include "runtime/device/ThreadPool.h"
#include "test/unit/runtime/TestPlan.h"

#include <cmath>
#include <latch>
#include <numeric>
#include <sched.h>

namespace raddle::test {
namespace {
using namespace runtime;

TEST(ThreadPoolTest, RunsEveryTaskOnceLoopAfterLoop) {
  for (int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 3000; ++loop) {
      std::vector<int> visits(loop % 67);
      pool.run(std::ssize(visits), [&](int thread, int64_t first, int64_t end) {
        for (int64_t task = first; task < end; ++task)
          visits.at(task) += thread < threads;
      });
      ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
    }
  }
}

TEST(ThreadPoolTest, EveryThreadTakesPart) {
  constexpr int kThreads = 4;
  ThreadPool pool(kThreads);
  std::latch together(kThreads);
  std::array<int, kThreads> calls = {};
  pool.run(kThreads, [&](int thread, int64_t, int64_t) {
    ++calls[thread];
    together.arrive_and_wait();
  });
  EXPECT_THAT(calls, testing::Each(1));
}

TEST(HostCpuTest, CoreCountFollowsTheAffinityMask) {
  std::thread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(usableCoreCount(), 1);
  }).join();
}

#if defined(__x86_64__)
TEST(HostCpuTest, FeaturesAgreeWithTheCompilersDetection) {
  auto has = [](std::string_view feature) {
    return checkHostCanRun("x86_64-unknown-linux-gnu", "test", {feature}).ok();
  };
#define EXPECT_AGREES(name)                                                    \
  EXPECT_EQ(has(name), __builtin_cpu_supports(name) != 0) << name
  EXPECT_AGREES("sse4.2");
  EXPECT_AGREES("sse4a");
  EXPECT_AGREES("avx2");
  EXPECT_AGREES("fma");
  EXPECT_AGREES("fma4");
  EXPECT_AGREES("bmi2");
  EXPECT_AGREES("avx512f");
  EXPECT_AGREES("avx512vl");
  EXPECT_AGREES("avx512vnni");
  EXPECT_AGREES("avx512bf16");
}
#endif

using CpuDeviceTest = FolderTest;

TEST_F(CpuDeviceTest, UnrunnableCodeIsRefusedByName) {
  auto load = [&](const std::function<void(TestPlan &)> &change) {
    TestPlan plan(path("m.plan"));
    change(plan);
    EXPECT_THAT(plan.finish(), IsOk());
    return createCpuDevice(take(format::PlanFile::open(path("m.plan"))), 1);
  };
  EXPECT_THAT(load([](TestPlan &plan) {
                plan.manifest.mutable_cpu_code()->set_triple(
                    "riscv64-unknown-linux-gnu");
              }),
              FailsWith(Code::Unsupported, "m.plan: the plan is for riscv64"));
  EXPECT_THAT(load([](TestPlan &plan) {
                plan.manifest.mutable_cpu_code()->add_features("warp-drive");
              }),
              FailsWith(Code::Unsupported, "lacks warp-drive"));
  EXPECT_THAT(load([](TestPlan &plan) {
                plan.launch("absent", plan.constant(1), {}, plan.allocate(0));
              }),
              FailsWith(Code::Corrupt, "kernel 'absent'"));
  EXPECT_THAT(load([](TestPlan &plan) {
                plan.floats({1});
                plan.manifest.mutable_cpu_code()->set_blob(1);
              }),
              FailsWith(Code::Unsupported, "cannot load the kernels"));
}

struct DeviceKind {
  const char *name;
  std::function<Result<std::unique_ptr<Device>>(const format::PlanFile &)>
      create;
};

class DeviceTest : public FolderTest,
                   public testing::WithParamInterface<DeviceKind> {
protected:
  enum Kernel : uint8_t { kExponential, kLookUp };

  void SetUp() override {
    TestPlan plan(path("m.plan"));
    for (const char *kernel : {"exponential", "lookUp"})
      plan.launch(kernel, plan.constant(1), {}, plan.allocate(0));
    ASSERT_THAT(plan.finish(), IsOk());
    device =
        take(GetParam().create(take(format::PlanFile::open(path("m.plan")))));
  }

  template <typename T> void *place(const std::vector<T> &values) {
    return const_cast<std::byte *>(take(device->placeWeight(bytesOf(values))));
  }

  std::unique_ptr<Device> device;
};

TEST_P(DeviceTest, LaunchRunsEveryTaskWithPrivateScratch) {
  std::vector<float> x(200000);
  std::ranges::generate(
      x, [count = 0]() mutable { return static_cast<float>(count++ % 13); });
  std::byte *y = take(device->reserveArena(bytesOf(x).size()));
  std::array<void *, 2> buffers = {place(x), y};
  EXPECT_EQ(take(device->launch(
                     {kExponential, std::ssize(x), sizeof(float), buffers}))
                .site,
            0);
  std::vector<float> result = valuesOf<float>({y, bytesOf(x).size()});
  for (size_t index = 0; index < x.size(); ++index)
    ASSERT_EQ(result[index], std::exp(x[index]));
}

TEST_P(DeviceTest, FaultIsReportedOnce) {
  std::vector<float> table(4);
  std::vector<int64_t> ids(1000);
  ids.back() = 9;
  std::array<void *, 3> buffers = {
      place(table), place(ids),
      take(device->reserveArena(ids.size() * sizeof(float)))};
  KernelFault fault = take(device->launch({kLookUp, 1000, 0, buffers}));
  EXPECT_EQ(std::tuple(fault.site, fault.index, fault.extent),
            std::tuple(1, 9, 4));
  EXPECT_EQ(take(device->launch({kLookUp, 999, 0, buffers})).site, 0);
}

TEST_P(DeviceTest, ArenaIsAlignedReusedAndBounded) {
  std::byte *arena = take(device->reserveArena(1000));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(arena) % 64, 0U);
  EXPECT_EQ(take(device->reserveArena(10)), arena);
  EXPECT_THAT(device->reserveArena(uint64_t{1} << 60),
              FailsWith(Code::OutOfMemory, "cannot allocate"));
}

INSTANTIATE_TEST_SUITE_P(
    All, DeviceTest,
    testing::Values(
        DeviceKind{"OneThread",
                   [](auto &plan) { return createCpuDevice(plan, 1); }},
        DeviceKind{"FiveThreads",
                   [](auto &plan) { return createCpuDevice(plan, 5); }}),
    [](const auto &info) { return info.param.name; });

} // namespace
} // namespace raddle::test
