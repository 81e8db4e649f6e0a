// Tests what is particular to the CUDA device, on an emulator with some of its
// functions replaced.

#include "runtime/device/cuda/CudaDevice.h"
#include "runtime/comm/NcclCommunicator.h"
#include "runtime/exec/Executor.h"
#include "runtime/job/Siblings.h"
#include "test/unit/runtime/TestPlan.h"

#include <map>

namespace raddle::test {
namespace {
using namespace format;
using namespace runtime;
using namespace std::literals;

/// The symbol behind one of cuda.h's macros.
#define SYMBOL(name) QUOTE(name)
#define QUOTE(name) #name
#define ORIGINAL(name)                                                         \
  reinterpret_cast<decltype(&name)>(take(emulator()("", SYMBOL(name))))

ops::FunctionFinder emulator() {
  return createFunctionFinder(
      take(findSiblingLibrary("libraddle-cuda-emulator.so")));
}

/// What the replaced functions say, and what they have seen.
struct {
  int driverVersion = CUDA_VERSION;
  int gpus = 1;
  int computeCapability = 90;
  int maxBlocks = INT32_MAX;
  size_t freeBytes = 1 << 30;
  int captures = 0;
  int liveGraphs = 0;
  std::string image;
} machine;

class CudaDeviceTest : public FolderTest {
protected:
  CudaDeviceTest() {
    machine = {};
    replace(SYMBOL(cuDriverGetVersion), [](int *version) {
      *version = machine.driverVersion;
      return CUDA_SUCCESS;
    });
    replace(SYMBOL(cuDeviceGetCount), [](int *count) {
      *count = machine.gpus;
      return CUDA_SUCCESS;
    });
    replace(SYMBOL(cuDeviceGetAttribute),
            [](int *value, CUdevice_attribute asked, CUdevice) {
              *value = asked == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X
                           ? machine.maxBlocks
                       : asked == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                           ? machine.computeCapability / 10
                           : machine.computeCapability % 10;
              return CUDA_SUCCESS;
            });
    replace(SYMBOL(cuMemGetInfo), [](size_t *free, size_t *total) {
      *free = machine.freeBytes;
      *total = size_t{2} << 30;
      return CUDA_SUCCESS;
    });
    replace(SYMBOL(cuMemAlloc), [](CUdeviceptr *address, size_t sizeBytes) {
      return sizeBytes > machine.freeBytes
                 ? CUDA_ERROR_OUT_OF_MEMORY
                 : ORIGINAL(cuMemAlloc)(address, sizeBytes);
    });
    replace(SYMBOL(cuGraphInstantiateWithFlags),
            [](CUgraphExec *made, CUgraph graph, unsigned long long flags) {
              ++machine.captures;
              ++machine.liveGraphs;
              return ORIGINAL(cuGraphInstantiateWithFlags)(made, graph, flags);
            });
    replace(SYMBOL(cuGraphExecDestroy), [](CUgraphExec graph) {
      --machine.liveGraphs;
      return ORIGINAL(cuGraphExecDestroy)(graph);
    });
    writeLookUpPlan(path("m.plan"), /*devices=*/1, Target::EmulatedCuda);
  }

  template <typename Lambda> void replace(const char *symbol, Lambda lambda) {
    replaced[symbol] = reinterpret_cast<void *>(+lambda);
  }

  Status open() {
    executor.reset();
    plan = take(PlanFile::open(path("m.plan")));
    ops::FunctionFinder find = [this](const char *library,
                                      const char *symbol) -> Result<void *> {
      if (replaced.contains(symbol))
        return replaced[symbol];
      return emulator()(library, symbol);
    };
    RADDLE_ASSIGN(auto device, CudaDevice::create(*plan, /*ordinal=*/0, find));
    queue = &device->queue();
    RADDLE_ASSIGN(auto communicator,
                  createNcclCommunicator(*queue, find, {}, nullptr, {}));
    RADDLE_ASSIGN(executor,
                  Executor::create(*plan, /*rank=*/0, std::move(device),
                                   std::move(communicator)));
    return {};
  }

  /// Runs the look-up plan on `count` ids, and returns how often it captured.
  Result<int> run(size_t count) {
    std::vector<Tensor> inputs = lookUpInputs(std::vector<int64_t>(count, 2));
    Binding binding(plan->manifest(), /*rank=*/0);
    RADDLE_TRY(binding.bindInputs(viewsOf(inputs)));
    int before = machine.captures;
    RADDLE_ASSIGN(std::byte * outputs,
                  executor->run(binding, std::array<const std::byte *, 2>{
                                             inputs[1].bytes.data(),
                                             inputs[0].bytes.data()}));
    EXPECT_EQ(valuesOf<float>({outputs, count * sizeof(float)}),
              std::vector(count, 3.5F));
    return machine.captures - before;
  }

  std::map<std::string, void *> replaced;
  std::optional<PlanFile> plan;
  std::unique_ptr<Executor> executor;
  GraphQueue *queue = nullptr;
};

TEST_F(CudaDeviceTest, KeepsTheGraphsUsedLast) {
  ASSERT_THAT(open(), IsOk());
  constexpr size_t kLargest = 1000;
  EXPECT_EQ(take(run(kLargest)), 1);
  for (size_t count = 0; count < GraphQueue::kMaxGraphs; ++count) {
    EXPECT_EQ(take(run(count)), 1);
    EXPECT_EQ(take(run(kLargest)), 0);
  }
  EXPECT_EQ(machine.liveGraphs, int{GraphQueue::kMaxGraphs});
  EXPECT_EQ(take(run(1)), 0);
  EXPECT_EQ(take(run(0)), 1);
  executor.reset();
  EXPECT_EQ(machine.liveGraphs, 0);
}

TEST_F(CudaDeviceTest, LargerArenaDropsTheGraphs) {
  ASSERT_THAT(open(), IsOk());
  take(run(2));
  take(run(1000));
  EXPECT_EQ(machine.liveGraphs, 1);
  EXPECT_EQ(take(run(2)), 1);
}

TEST_F(CudaDeviceTest, RanksDropTheirGraphsTogether) {
  struct Peer : GraphQueue::Peers {
    Status await(CUstream stream) override {
      EXPECT_EQ(ORIGINAL(cuStreamSynchronize)(stream), CUDA_SUCCESS);
      return {};
    }
    Result<bool> holdsAnywhere(bool holds) override {
      votes.push_back(holds);
      return holds || hasDropped;
    }
    bool hasDropped = false;
    std::vector<bool> votes;
  } peer;
  ASSERT_THAT(open(), IsOk());
  queue->setPeers(&peer);
  for (size_t count : {2, 1000, 3, 3})
    take(run(count));
  EXPECT_THAT(peer.votes, ElementsAre(false, true, false));
  peer.hasDropped = true;
  take(run(4));
  EXPECT_EQ(machine.liveGraphs, 1);
}

TEST_F(CudaDeviceTest, FailedCaptureLeavesTheDeviceUsable) {
  replace(SYMBOL(cuMemcpyDtoDAsync),
          [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
            return bytes == 7 * sizeof(float)
                       ? CUDA_ERROR_INVALID_VALUE
                       : ORIGINAL(cuMemcpyDtoDAsync)(to, from, bytes, stream);
          });
  ASSERT_THAT(open(), IsOk());
  EXPECT_THAT(run(7), FailsWith(Code::Internal, "cuMemcpyDtoDAsync failed with "
                                                "CUDA_ERROR_INVALID_VALUE"));
  EXPECT_THAT(run(6), IsOk());
}

TEST_F(CudaDeviceTest, CubinSuitsItsOwnMajorVersionAndPtxLaterOnes) {
  TestPlan built(path("m.plan"));
  CudaCode &code = *built.manifest.mutable_cuda_code();
  code.set_chip("sm_86");
  code.set_ptx(built.blob(bytesOf("PTX"sv)));
  code.set_cubin(built.blob(bytesOf("cubin"sv)));
  built.launch("add", built.constant(1), {}, built.allocate(0));
  ASSERT_THAT(built.finish(), IsOk());
  replace(SYMBOL(cuModuleLoadData), [](CUmodule *, const void *image) {
    machine.image = static_cast<const char *>(image);
    return CUDA_ERROR_INVALID_IMAGE;
  });

  for (auto [chip, image] :
       {std::pair(86, "cubin"), {90, "PTX"}, {89, "cubin"}, {120, "PTX"}}) {
    machine.computeCapability = chip;
    EXPECT_THAT(open(),
                FailsWith(Code::Unsupported, "cannot load the kernels"));
    EXPECT_EQ(machine.image, image) << chip;
  }
  machine.computeCapability = 80;
  EXPECT_THAT(open(),
              AllOf(FailsWith(Code::Unsupported, "is for sm_86"),
                    FailsWith(Code::Unsupported, "--target cuda:sm_80")));
}

TEST_F(CudaDeviceTest, MixedPlanLoadsTheCodeThatFitsTheGpu) {
  TestPlan built(path("m.plan"));
  for (std::string_view chip : {"sm_86", "sm_100", "sm_80"}) {
    CudaCode *code = built.manifest.mutable_cuda_code();
    if (!code->chip().empty())
      code = code->add_others();
    code->set_chip(chip);
    code->set_cubin(built.blob(bytesOf(chip)));
    code->set_ptx(code->cubin());
  }
  built.launch("add", built.constant(1), {}, built.allocate(0));
  ASSERT_THAT(built.finish(), IsOk());
  replace(SYMBOL(cuModuleLoadData), [](CUmodule *, const void *image) {
    machine.image = static_cast<const char *>(image);
    return CUDA_ERROR_INVALID_IMAGE;
  });

  for (auto [chip, image] :
       {std::pair(80, "sm_80"), {90, "sm_86"}, {100, "sm_100"}}) {
    machine.computeCapability = chip;
    EXPECT_THAT(open(),
                FailsWith(Code::Unsupported, "cannot load the kernels"));
    EXPECT_EQ(machine.image, image) << chip;
  }
  machine.computeCapability = 75;
  EXPECT_THAT(open(), FailsWith(Code::Unsupported, "is for sm_80"));
}

TEST_F(CudaDeviceTest, UnsuitableMachineIsExplained) {
  writeLookUpPlan(path("m.plan"), /*devices=*/2, Target::EmulatedCuda);
  EXPECT_THAT(open(), FailsWith(Code::Unsupported,
                                "needs 2 GPU(s), but the driver offers 1"));
  replace(SYMBOL(cuInit), [](unsigned) { return CUDA_ERROR_NO_DEVICE; });
  EXPECT_THAT(open(), FailsWith(Code::Unsupported, "driver offers no GPU"));
  machine.driverVersion = 12040;
  EXPECT_THAT(open(),
              FailsWith(Code::Unsupported, "driver supports CUDA 12.4"));
  replace(SYMBOL(cuDriverGetVersion),
          [](int *) { return CUDA_ERROR_STUB_LIBRARY; });
  EXPECT_THAT(open(), FailsWith(Code::Unsupported, "the toolkit's stub"));
}

TEST_F(CudaDeviceTest, MissingLibraryOrFunctionIsNamed) {
  EXPECT_THAT(createFunctionFinder()("libabsent.so.9", "f"),
              FailsWith(Code::Unsupported, "needs libabsent.so.9"));
  EXPECT_THAT(emulator()("libcuda.so.1", "cuAbsent"),
              FailsWith(Code::Unsupported, "lacks the function cuAbsent"));
}

TEST_F(CudaDeviceTest, TooLargeAGridFailsOnlyItsRun) {
  machine.maxBlocks = 100;
  ASSERT_THAT(open(), IsOk());
  EXPECT_THAT(run(101), FailsWith(Code::InvalidArgument,
                                  "'lookUp' needs a grid of 101 blocks"));
  EXPECT_THAT(run(100), IsOk());
}

TEST_F(CudaDeviceTest, TooLittleMemoryIsQuantified) {
  machine.freeBytes = 100;
  EXPECT_THAT(open(), FailsWith(Code::OutOfMemory,
                                "256 bytes of GPU memory for the weights"));
  machine.freeBytes = 2048;
  ASSERT_THAT(open(), IsOk());
  take(run(1));
  EXPECT_THAT(run(512),
              AllOf(FailsWith(Code::OutOfMemory, "cannot allocate 12.0 KiB"),
                    FailsWith(Code::OutOfMemory,
                              "2.0 KiB free of 2.0 GiB; use smaller inputs")));
  EXPECT_THAT(run(1), IsOk());
}

} // namespace
} // namespace raddle::test
