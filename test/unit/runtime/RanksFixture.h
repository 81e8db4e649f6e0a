// Runs each rank of a plan on a thread of its own.

#ifndef RADDLE_TEST_UNIT_RUNTIME_RANKSFIXTURE_H
#define RADDLE_TEST_UNIT_RUNTIME_RANKSFIXTURE_H

#include "runtime/comm/UcxTransport.h"
#include "runtime/format/Manifest.h"
#include "runtime/job/Backend.h"
#include "test/unit/runtime/TestPlan.h"

#include <barrier>
#include <thread>
#include <ucs/config/global_opts.h>

namespace raddle::test {

/// The parameter is "nccl", or the value of UCX_TLS.
class RanksTest : public FolderTest,
                  public testing::WithParamInterface<const char *> {
protected:
  static Target target() {
    return GetParam() == std::string_view("nccl") ? Target::EmulatedCuda
                                                  : Target::Cpu;
  }

  void SetUp() override {
    requireTarget(target());
    for (auto [name, value] : runtime::kUcxDefaults)
      setenv(name, value, /*overwrite=*/1);
    setenv("UCX_TLS", GetParam(), /*overwrite=*/1);
    // UCX read this one when it was loaded.
    ucs_global_opts_set_value("LOG_LEVEL", "fatal");
  }

  void TearDown() override {
    for (auto [name, value] : runtime::kUcxDefaults)
      unsetenv(name);
  }

  /// `adopt(backend, rank)` makes what `body(that, rank)` takes. It lasts until
  /// every rank has finished.
  template <typename Adopt, typename Body>
  static void onRanks(const format::PlanFile &plan, Adopt adopt, Body body,
                      std::chrono::milliseconds timeout) {
    int ranks = deviceCount(plan.manifest());
    std::vector<std::string> addresses(ranks);
    std::barrier meeting(ranks);
    std::atomic<int> busyRanks = ranks;
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      threads.emplace_back([&, rank] {
        auto exchange = [&](const std::string &own) {
          addresses[rank] = own;
          meeting.arrive_and_wait();
          return addresses;
        };
        runtime::Transport *transport = nullptr;
        auto createTransport = [&] {
          auto owned =
              take(runtime::createUcxTransport(rank, exchange, timeout));
          transport = owned.get();
          return owned;
        };
        auto adopted =
            adopt(take(runtime::openBackend(plan, {rank, /*threads=*/1, timeout,
                                                   exchange, createTransport})),
                  rank);
        EXPECT_NO_THROW(body(*adopted, rank));
        for (--busyRanks; transport && busyRanks != 0;
             std::this_thread::yield())
          transport->drain();
        meeting.arrive_and_wait();
      });
  }
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_RUNTIME_RANKSFIXTURE_H
