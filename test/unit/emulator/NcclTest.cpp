// The stand-in for NCCL, with a thread for each rank.

#include "test/unit/emulator/EmulatedGpu.h"

#include <nccl.h>

#include <latch>
#include <thread>

namespace raddle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Rank : EmulatedGpu {
  Rank(int rank, int rankCount, ncclUniqueId id) : EmulatedGpu(rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    finish(ncclCommInitRankConfig(&communicator, rankCount, id, rank, &config));
  }
  ~Rank() { EXPECT_EQ(ncclCommAbort(communicator), ncclSuccess); }

  void finish(ncclResult_t state) const {
    while (state == ncclInProgress) {
      std::this_thread::yield();
      ASSERT_EQ(ncclCommGetAsyncError(communicator, &state), ncclSuccess);
    }
    EXPECT_EQ(state, ncclSuccess) << ncclGetLastError(communicator);
  }

  ncclComm_t communicator = nullptr;
};

void onRanks(int rankCount, const std::function<void(Rank &)> &body) {
  ncclUniqueId id;
  ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  std::vector<std::thread> threads;
  for (int number = 0; number < rankCount; ++number)
    threads.emplace_back([=] {
      Rank rank(number, rankCount, id);
      body(rank);
    });
  for (std::thread &thread : threads)
    thread.join();
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

TEST(NcclTest, CollectivesRunInTheirStreamsOrder) {
  onRanks(3, [](Rank &rank) {
    auto own = static_cast<float>(rank.device);
    CUdeviceptr whole = rank.upload({own, 10 * own, -own});
    CUdeviceptr part = Rank::allocate(1);
    rank.finish(ncclReduceScatter(pointer(whole), pointer(part), 1, ncclFloat,
                                  ncclMax, rank.communicator, rank.stream));
    rank.finish(ncclAllGather(pointer(part), pointer(whole), 1, ncclFloat,
                              rank.communicator, rank.stream));
    rank.finish(ncclAllReduce(pointer(whole), pointer(whole), 3, ncclFloat,
                              ncclSum, rank.communicator, rank.stream));
    EXPECT_THAT(rank.download(whole, 3), ElementsAre(6, 60, 0));
  });
}

TEST(NcclTest, SendHoldsUpItsStreamUntilThePeerReceives) {
  std::latch hasPolled(1);
  onRanks(2, [&](Rank &rank) {
    CUdeviceptr value = rank.upload({7.0F * rank.device});
    if (rank.device == 1) {
      rank.finish(ncclSend(pointer(value), 1, ncclFloat, 0, rank.communicator,
                           rank.stream));
      EXPECT_EQ(cuStreamQuery(rank.stream), CUDA_ERROR_NOT_READY);
      hasPolled.count_down();
    } else {
      hasPolled.wait();
      rank.finish(ncclRecv(pointer(value), 1, ncclFloat, 1, rank.communicator,
                           rank.stream));
    }
    EXPECT_THAT(rank.download(value, 1), ElementsAre(7));
  });
}

TEST(NcclTest, LostPeerHoldsUpTheStreamAndIsReported) {
  onRanks(2, [](Rank &rank) {
    if (rank.device == 0)
      return;
    void *values = pointer(Rank::allocate(1));
    rank.finish(ncclAllReduce(values, values, 1, ncclFloat, ncclSum,
                              rank.communicator, rank.stream));
    ncclResult_t state = ncclSuccess;
    while (state == ncclSuccess) {
      ASSERT_EQ(cuStreamQuery(rank.stream), CUDA_ERROR_NOT_READY);
      ncclCommGetAsyncError(rank.communicator, &state);
    }
    EXPECT_EQ(state, ncclRemoteError);
  });
}

TEST(NcclTest, RanksMustAgreeOnTheCollective) {
  onRanks(2, [](Rank &rank) {
    void *values = pointer(Rank::allocate(2));
    rank.finish(ncclAllReduce(values, values, 1 + rank.device, ncclFloat,
                              ncclSum, rank.communicator, rank.stream));
    EXPECT_THAT(describe(cuStreamSynchronize(rank.stream)),
                HasSubstr("different collectives"));
  });
}

} // namespace
} // namespace raddle
