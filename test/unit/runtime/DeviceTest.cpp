// Tests the thread pool, and what every device must do.

#include "runtime/device/CpuDevice.h"
#include "runtime/device/HostCpu.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/job/Backend.h"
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
              FailsWith(Code::Unsupported, "cannot load the code"));
}

struct DeviceKind {
  const char *name;
  Target target;
  int threads;
};

class DeviceTest : public FolderTest,
                   public testing::WithParamInterface<DeviceKind> {
protected:
  enum Kernel : uint8_t { kExponential, kLookUp };

  void SetUp() override {
    if (requireTarget(GetParam().target); IsSkipped())
      return;
    TestPlan built(path("m.plan"), {}, GetParam().target);
    for (const char *kernel : {"exponential", "lookUp"})
      built.launch(kernel, built.constant(1), {}, built.allocate(0));
    ASSERT_THAT(built.finish(), IsOk());
    plan = take(format::PlanFile::open(path("m.plan")));
    device = take(openBackend(*plan, {.threads = GetParam().threads})).device;
  }

  /// Launches `kernel` on the weights and then `input`, into a float per task.
  Result<std::vector<float>> launch(Kernel kernel, int64_t tasks,
                                    std::vector<const std::byte *> weights,
                                    HostBytes input) {
    uint64_t outputBytes = tasks * sizeof(float);
    auto steps = [&](const RunMemory &memory) {
      std::vector<void *> buffers;
      weights.push_back(memory.inputs[0]);
      for (const std::byte *read : weights)
        buffers.push_back(const_cast<std::byte *>(read));
      buffers.push_back(memory.outputs);
      return device->launch(
          {plan->manifest().programs(0).steps(kernel).launch(), tasks,
           sizeof(float), buffers});
    };
    RADDLE_ASSIGN(std::byte * outputs, device->run({.symbols = {&tasks, 1},
                                                    .inputs = {&input, 1},
                                                    .outputBytes = outputBytes},
                                                   steps));
    return valuesOf<float>({outputs, outputBytes});
  }

  std::optional<format::PlanFile> plan;
  std::unique_ptr<Device> device;
};

TEST_P(DeviceTest, LaunchRunsEveryTaskWithPrivateScratch) {
  std::vector<float> x(200000);
  std::ranges::generate(
      x, [count = 0]() mutable { return static_cast<float>(count++ % 13); });
  std::vector<float> y =
      take(launch(kExponential, std::ssize(x), {}, bytesOf(x)));
  for (size_t index = 0; index < x.size(); ++index)
    ASSERT_EQ(y[index], std::exp(x[index]));
}

TEST_P(DeviceTest, FaultIsReportedOnce) {
  std::vector<float> table(4);
  auto weights = take(
      device->placeWeights(std::array{format::Recipe::view(bytesOf(table))}));
  std::vector<int64_t> ids(1000);
  ids.back() = 9;
  EXPECT_THAT(launch(kLookUp, 1000, weights, bytesOf(ids)),
              FailsWith(Code::InvalidArgument,
                        "index 9 is out of range for a dimension of size 4"));
  ids.back() = 3;
  EXPECT_THAT(launch(kLookUp, 1000, weights, bytesOf(ids)), IsOk());
}

TEST_P(DeviceTest, LargeWeightsArriveWhole) {
  std::vector<float> small = {1, 2, 3};
  std::vector<float> large(3'333'333);
  std::iota(large.begin(), large.end(), 0.0F);
  auto placed = take(device->placeWeights(std::array{
      format::Recipe::view(bytesOf(small)),
      format::Recipe::view(bytesOf(large)), format::Recipe::view({})}));
  // The emulator's memory is the host's.
  EXPECT_EQ(valuesOf<float>({placed[0], bytesOf(small).size()}), small);
  EXPECT_TRUE(valuesOf<float>({placed[1], bytesOf(large).size()}) == large);
}

TEST_P(DeviceTest, ArenaIsAlignedReusedAndBounded) {
  auto arenaFor = [&](int64_t sizeBytes) -> Result<std::byte *> {
    std::byte *arena = nullptr;
    RADDLE_TRY(device->run({.symbols = {&sizeBytes, 1},
                            .arenaBytes = static_cast<uint64_t>(sizeBytes)},
                           [&](const RunMemory &memory) {
                             arena = memory.arena;
                             return Status();
                           }));
    return arena;
  };
  std::byte *arena = take(arenaFor(1024));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(arena) % 64, 0U);
  EXPECT_EQ(take(arenaFor(64)), arena);
  EXPECT_THAT(arenaFor(int64_t{1} << 60),
              FailsWith(Code::OutOfMemory, "cannot allocate"));
}

INSTANTIATE_TEST_SUITE_P(
    All, DeviceTest,
    testing::Values(DeviceKind{"OneThread", Target::Cpu, 1},
                    DeviceKind{"FiveThreads", Target::Cpu, 5},
                    DeviceKind{"EmulatedCuda", Target::EmulatedCuda}),
    [](const auto &info) { return info.param.name; });

} // namespace
} // namespace raddle::test
