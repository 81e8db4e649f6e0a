// Checks the processor, the memory and the system's limits.

#include "tools/raddle/doctor/Checks.h"

#include "runtime/device/CpuDevice.h"
#include "runtime/device/HostCpu.h"
#include "runtime/format/Tensor.h"

#include <filesystem>
#include <sys/resource.h>
#include <sys/shm.h>

namespace raddle::cli {

using format::printBytes;

void checkProcessor(const Demand &demand, Report &report) {
  int cores = runtime::usableCoreCount();
  std::string detail =
      joinText(runtime::processorName(), ", ", cores, " usable core(s)");
  if (demand.plan && !demand.isForGpus()) {
    auto device = runtime::createCpuDevice(*demand.plan, /*threads=*/1);
    if (!device.ok())
      return report.add(Verdict::Failure, "cpu", device.error(),
                        "translate the model again with another --cpu");
    detail += ", has all that the plan's code needs";
  }
  report.add(cores < demand.localDevices ? Verdict::Warning : Verdict::Ok,
             "cpu", detail,
             joinText("give its ", demand.localDevices,
                      " devices a core each, or they will take turns"));
}

void checkMemory(const Demand &demand, Report &report) {
  uint64_t usableBytes = runtime::usableMemoryBytes();
  std::string detail = printBytes(usableBytes) + " usable";
  if (!demand.plan)
    return report.add(Verdict::Ok, "memory", detail);

  const format::Manifest &manifest = demand.plan->manifest();
  uint64_t deviceBytes = demand.isForGpus() ? 0 : demand.deviceBytes;
  // A save copies this host's share of the state.
  uint64_t neededBytes =
      (deviceBytes + demand.stateBytes / demand.devices) * demand.localDevices;
  // The other stages of a pipeline may need less than the busiest, and in
  // inference the weights are pages of a file.
  uint64_t certainBytes = !manifest.has_training()        ? 0
                          : manifest.programs_size() == 1 ? neededBytes
                                                          : deviceBytes;
  report.add(certainBytes > usableBytes  ? Verdict::Failure
             : neededBytes > usableBytes ? Verdict::Warning
                                         : Verdict::Ok,
             "memory",
             joinText(detail, ", and the plan needs about ",
                      printBytes(neededBytes),
                      demand.countsActivations || demand.isForGpus()
                          ? ""
                          : " and its activations"),
             "ask for more memory, or translate for more hosts or a smaller "
             "batch");
}

/// NCCL passes data between GPUs through it when they cannot reach each other.
static void checkDevShm(Report &report) {
  constexpr uint64_t kAdvisedBytes = 1 << 30;
  std::error_code failure;
  uint64_t freeBytes = std::filesystem::space("/dev/shm", failure).available;
  if (failure)
    freeBytes = 0;
  report.add(freeBytes < kAdvisedBytes ? Verdict::Warning : Verdict::Ok,
             "shared-memory", "/dev/shm has " + printBytes(freeBytes) + " free",
             "give NCCL 1 GiB there, as `docker run --shm-size=1g` does");
}

/// UCX passes data between workers through them.
static void checkSystemVSegments(const Demand &demand, Report &report) {
  constexpr int64_t kSegmentsPerDevice = 16;
  constexpr uint64_t kSegmentBytes = 32 << 20;
  shminfo limits = {};
  shm_info use = {};
  shmctl(0, IPC_INFO, reinterpret_cast<shmid_ds *>(&limits));
  shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds *>(&use));
  int64_t freeSegments = static_cast<int64_t>(limits.shmmni) - use.used_ids;
  bool isSmall = limits.shmmax < kSegmentBytes;
  report.add(
      isSmall || freeSegments < kSegmentsPerDevice * demand.localDevices
          ? Verdict::Warning
          : Verdict::Ok,
      "shared-memory",
      joinText(freeSegments, " System V segments are free",
               isSmall ? ", of at most " + printBytes(limits.shmmax) : ""),
      "raise kernel.shmmni and kernel.shmmax with sysctl");
}

void checkLimits(const Demand &demand, Report &report) {
  if (!demand.isForGpus())
    checkSystemVSegments(demand, report);
  else if (demand.localDevices > 1)
    checkDevShm(report);

  // A worker may hold connections to every other.
  rlim_t advised = 64 + 4 * static_cast<rlim_t>(demand.devices);
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  report.add(files.rlim_cur < advised ? Verdict::Warning : Verdict::Ok,
             "descriptors",
             joinText("a process may open ", files.rlim_cur, " files"),
             joinText("raise that to ", advised, " with `ulimit -n`"));
}

} // namespace raddle::cli
