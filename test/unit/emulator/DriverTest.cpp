// The emulated driver shows up the mistakes that a real one may forgive.

#include "test/unit/emulator/EmulatedGpu.h"

#include <future>

namespace raddle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

struct DriverTest : testing::Test, EmulatedGpu {
  DriverTest() {
    EXPECT_CU(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    EXPECT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  }

  void makeWait(CUstream waiter, CUstream awaited) const {
    EXPECT_CU(cuEventRecord(event, awaited));
    EXPECT_CU(cuStreamWaitEvent(waiter, event, 0));
  }
  void beginCapture() const {
    EXPECT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  }
  CUresult copyOn(CUstream on) const {
    return cuMemcpyDtoDAsync(target, source, sizeof(float), on);
  }

  CUstream side = nullptr;
  CUevent event = nullptr;
  CUgraph graph = nullptr;
  CUdeviceptr source = upload({7}), target = allocate(1);
};

TEST_F(DriverTest, WorkThatNothingWaitsForDoesNotHappen) {
  EXPECT_CU(copyOn(side));
  EXPECT_THAT(download(target, 1), ElementsAre(IsNan()));

  makeWait(stream, side);
  EXPECT_THAT(download(target, 1), ElementsAre(7));
}

TEST_F(DriverTest, CopyStaysWithinItsAllocation) {
  EXPECT_EQ(cuMemcpyDtoDAsync(target, source, 5, stream),
            CUDA_ERROR_INVALID_VALUE);
}

TEST_F(DriverTest, UseAfterFreeFailsEveryLaterCall) {
  EXPECT_CU(copyOn(stream));
  EXPECT_CU(cuMemFree(source));

  EXPECT_THAT(describe(cuStreamSynchronize(stream)), HasSubstr("was freed"));
  EXPECT_EQ(cuMemAlloc(&source, 4), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(DriverTest, MemoryRunsOut) {
  size_t freeBytes = 0, totalBytes = 0;
  EXPECT_CU(cuMemGetInfo(&freeBytes, &totalBytes));
  EXPECT_EQ(totalBytes - freeBytes, 2 * sizeof(float));
  EXPECT_EQ(cuMemAlloc(&source, freeBytes + 1), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(DriverTest, GraphRunsBothStreamsAtEachLaunch) {
  beginCapture();
  makeWait(side, stream);
  EXPECT_CU(copyOn(side));
  makeWait(stream, side);
  EXPECT_CU(cuMemsetD8Async(source, 0, sizeof(float), stream));
  EXPECT_CU(cuStreamEndCapture(stream, &graph));
  CUgraphExec instance = nullptr;
  EXPECT_CU(cuGraphInstantiateWithFlags(&instance, graph, 0));
  EXPECT_THAT(download(target, 1), ElementsAre(IsNan()));

  for (float expected : {7, 0}) {
    EXPECT_CU(cuGraphLaunch(instance, stream));
    EXPECT_THAT(download(target, 1), ElementsAre(expected));
  }
}

TEST_F(DriverTest, CaptureMustJoinWhatItForked) {
  beginCapture();
  makeWait(side, stream);
  EXPECT_CU(copyOn(side));
  EXPECT_EQ(cuStreamEndCapture(stream, &graph),
            CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_F(DriverTest, ForbiddenCallsSpoilACapture) {
  EXPECT_CU(cuEventRecord(event, side));
  std::function<CUresult()> calls[] = {
      [&] { return cuMemAlloc(&target, 4); },
      [&] { return cuStreamSynchronize(stream); },
      [&] { return cuStreamWaitEvent(stream, event, 0); }};
  for (const auto &call : calls) {
    beginCapture();
    EXPECT_NE(call(), CUDA_SUCCESS);
    EXPECT_EQ(cuStreamEndCapture(stream, &graph),
              CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(DriverTest, EachThreadNeedsAContext) {
  CUresult result = std::async([&] { return copyOn(stream); }).get();
  EXPECT_EQ(result, CUDA_ERROR_INVALID_CONTEXT);
}

} // namespace
} // namespace raddle
