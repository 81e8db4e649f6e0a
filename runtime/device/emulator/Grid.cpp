// Resumes the threads of a block, warp by warp, between barriers and shuffles.

#include "runtime/device/emulator/Grid.h"

#include "runtime/device/emulator/AccessChecker.h"
#include "runtime/device/emulator/Fiber.h"

#include <algorithm>
#include <bit>

namespace raddle::emulator {

constexpr uint32_t kWarpSize = 32;

namespace {
struct Thread {
  enum class State { New, Ready, AtBarrier, AtShuffle, Exited };
  State state = State::New;
  uint32_t barrierSite = 0;
  /// A shuffle's lanes, the one of them to read, and the values out and in.
  uint32_t members = 0, source = 0, offered = 0, received = 0;
};
using State = Thread::State;

/// Each warp runs as far ahead of the others as the barriers allow.
class BlockRunner {
public:
  explicit BlockRunner(const Grid &grid)
      : grid(grid), checker(*grid.kernel, grid.parameters) {}

  Status run(uint32_t block, bool runsBackwards);
  static Hooks hooks();
  static void runThread();

private:
  Status runWarp(uint32_t first);
  Status completeShuffles(uint32_t first, std::span<Thread> warp);
  /// From the current thread's fiber.
  void waitAs(State state);

  uint32_t inOrder(uint32_t step, uint32_t count) const {
    return isBackwards ? count - 1 - step : step;
  }
  Error blame(uint32_t thread, const Error &error) const {
    return error.within("block ", blockIndex, ", thread ", thread);
  }

  const Grid &grid;
  AccessChecker checker;
  std::vector<Thread> threads;
  uint32_t blockIndex = 0, threadIndex = 0;
  bool isBackwards = false;
  Status fault;
};
} // namespace

static BlockRunner *running;
static std::vector<std::unique_ptr<Fiber>> fibers;

void BlockRunner::runThread() {
  running->grid.kernel->run(running->grid.parameters.data());
  running->threads[running->threadIndex].state = State::Exited;
}

void BlockRunner::waitAs(State state) {
  threads[threadIndex].state = state;
  fibers[threadIndex]->pause();
}

Hooks BlockRunner::hooks() {
  return {
      .threadIndex = [] { return running->threadIndex; },
      .blockIndex = [] { return running->blockIndex; },
      .barrier =
          [](uint32_t site) {
            running->threads[running->threadIndex].barrierSite = site;
            running->waitAs(State::AtBarrier);
          },
      .shuffle =
          [](uint32_t members, uint32_t value, uint32_t laneMask,
             uint32_t clamp) {
            Thread &thread = running->threads[running->threadIndex];
            uint32_t lane = running->threadIndex % kWarpSize;
            uint32_t segment = (clamp >> 8) % kWarpSize;
            uint32_t last = (lane & segment) | (clamp % kWarpSize & ~segment);
            uint32_t partner = lane ^ (laneMask % kWarpSize);
            thread.source = partner <= last ? partner : lane;
            thread.members = members;
            thread.offered = value;
            running->waitAs(State::AtShuffle);
            return thread.received;
          },
      .bound = [](uint32_t parameter,
                  uint64_t bytes) { running->checker.bound(parameter, bytes); },
      .access =
          [](const std::byte *address, int32_t region, uint32_t elementBytes,
             uint64_t lanes, uint32_t alignment, AccessKind kind) {
            if (Status status = running->checker.check(
                    {address, region, elementBytes, lanes, alignment, kind},
                    running->threadIndex);
                !status.ok())
              running->fault = std::move(status);
            // Never resumed, so the access does not happen.
            if (!running->fault.ok())
              running->waitAs(State::Exited);
          }};
}

Status BlockRunner::completeShuffles(uint32_t first, std::span<Thread> warp) {
  uint32_t waiting = 0;
  for (uint32_t lane = 0; lane < warp.size(); ++lane)
    waiting |= uint32_t(warp[lane].state == State::AtShuffle) << lane;
  for (uint32_t lane = 0; lane < warp.size(); ++lane) {
    Thread &thread = warp[lane];
    if (thread.state != State::AtShuffle)
      continue;
    uint32_t needed = thread.members | 1U << lane | 1U << thread.source;
    if (uint32_t missing = needed & ~(waiting & thread.members))
      return blame(first + lane,
                   Error(Code::Internal, "a shuffle needs lane ",
                         std::countr_zero(missing), ", which takes no part"));
    thread.received = warp[thread.source].offered;
    thread.state = State::Ready;
  }
  return {};
}

Status BlockRunner::runWarp(uint32_t first) {
  uint32_t laneCount = std::min(kWarpSize, grid.threads - first);
  std::span warp = std::span(threads).subspan(first, laneCount);
  do {
    for (uint32_t step = 0; step < laneCount; ++step) {
      threadIndex = first + inOrder(step, laneCount);
      if (threads[threadIndex].state == State::New)
        fibers[threadIndex]->start();
      else if (threads[threadIndex].state == State::Ready)
        fibers[threadIndex]->resume();
      if (!fault.ok())
        return blame(threadIndex, fault.error());
    }
    RADDLE_TRY(completeShuffles(first, warp));
  } while (std::ranges::count(warp, State::Ready, &Thread::state) > 0);
  return {};
}

Status BlockRunner::run(uint32_t block, bool runsBackwards) {
  blockIndex = block;
  isBackwards = runsBackwards;
  threads.assign(grid.threads, {});
  checker.beginBlock();
  uint32_t warpCount = (grid.threads + kWarpSize - 1) / kWarpSize;
  while (true) {
    for (uint32_t step = 0; step < warpCount; ++step)
      RADDLE_TRY(runWarp(inOrder(step, warpCount) * kWarpSize));
    auto waiter = std::ranges::find(threads, State::AtBarrier, &Thread::state);
    if (waiter == threads.end())
      return {};
    for (uint32_t index = 0; index < grid.threads; ++index) {
      Thread &thread = threads[index];
      if (thread.state != State::AtBarrier ||
          thread.barrierSite != waiter->barrierSite)
        return blame(index, Error(Code::Internal,
                                  "never reaches the barrier at which thread ",
                                  waiter - threads.begin(), " waits"));
      thread.state = State::Ready;
    }
    checker.passBarrier();
  }
}

Hooks gridHooks() { return BlockRunner::hooks(); }

Status run(const Grid &grid) {
  while (fibers.size() < grid.threads) {
    RADDLE_ASSIGN(auto fiber, Fiber::create(BlockRunner::runThread));
    fibers.push_back(std::move(fiber));
  }
  // Races in global memory are not detected, but a result that depends on the
  // order of the threads comes out wrong in every other block and launch.
  static uint32_t launchCount = 0;
  bool isOdd = ++launchCount % 2 == 1;
  BlockRunner runner(grid);
  running = &runner;
  for (uint32_t step = 0; step < grid.blocks; ++step)
    RADDLE_TRY(runner.run(isOdd ? grid.blocks - 1 - step : step,
                          isOdd == (step % 2 == 0)));
  return {};
}

} // namespace raddle::emulator
