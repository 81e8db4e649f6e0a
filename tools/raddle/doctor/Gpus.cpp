// Checks the driver, each GPU, NCCL between them, and NVIDIA's libraries.

#include "tools/raddle/doctor/Checks.h"

#ifdef RADDLE_HAS_CUDA
#include "runtime/device/cuda/Driver.h"
#include "runtime/format/Tensor.h"
#include "tools/raddle/doctor/Probes.h"

#include <algorithm>
#endif

namespace raddle::cli {

#ifdef RADDLE_HAS_CUDA
using format::printBytes;

static std::string printVersion(size_t version) {
  return joinText(version / 10000, ".", version / 100 % 100, ".",
                  version % 100);
}

static Result<size_t> findVersion(const char *library, const char *function) {
  RADDLE_ASSIGN(void *address,
                runtime::createFunctionFinder()(library, function));
  return reinterpret_cast<size_t (*)()>(address)();
}

static Result<size_t> findNcclVersion() {
  ops::FunctionFinder find = runtime::createFunctionFinder();
#define RADDLE_LOOK_UP(name) RADDLE_TRY(find("libnccl.so.2", #name));
  RADDLE_NCCL_FUNCTIONS(RADDLE_LOOK_UP)
#undef RADDLE_LOOK_UP
  RADDLE_ASSIGN(void *address, find("libnccl.so.2", "ncclGetVersion"));
  int version = 0;
  reinterpret_cast<decltype(&ncclGetVersion)>(address)(&version);
  return static_cast<size_t>(version);
}

static void checkLibraries(const Demand &demand, Report &report) {
  auto check = [&](const char *name, const Result<size_t> &version,
                   bool isNeeded) {
    if (version.ok())
      report.add(Verdict::Ok, name, printVersion(*version));
    else if (isNeeded)
      report.add(Verdict::Failure, name, version.error(), "install it");
    else
      report.add(Verdict::Ok, name,
                 demand.plan ? "none, and the plan needs none"
                             : "none; only plans for GPUs use it");
  };
  auto calls = [&](auto isCall) {
    return demand.plan &&
           std::ranges::any_of(demand.plan->manifest().kernels(), isCall);
  };
  check("nccl", findNcclVersion(), demand.devices > 1);
  check("cublaslt", findVersion("libcublasLt.so.13", "cublasLtGetVersion"),
        calls(&format::Kernel::has_matmul));
  check("cudnn", findVersion("libcudnn.so.9", "cudnnGetVersion"),
        calls(&format::Kernel::has_attention) ||
            calls(&format::Kernel::has_convolution));
}

/// How many GPUs to try.
static int checkDriver(const Demand &demand, Report &report) {
  if (!demand.plan &&
      !runtime::createFunctionFinder()("libcuda.so.1", "cuInit").ok()) {
    report.add(Verdict::Ok, "driver", "none; only plans for GPUs use it");
    return 0;
  }
  auto answers = runProbes(probe::kDriver, 1, demand);
  if (!answers.ok()) {
    report.add(demand.plan ? Verdict::Failure : Verdict::Warning, "driver",
               answers.error(), "check nvidia-smi");
    return 0;
  }
  int count = 0;
  std::string version;
  std::getline(std::istringstream(answers->front()) >> count >> std::ws,
               version);
  int needed = demand.plan ? demand.localDevices : count;
  report.add(count < needed ? Verdict::Failure : Verdict::Ok, "driver",
             joinText(version, ", with ", count, " GPU(s)"),
             joinText("the plan needs ", needed,
                      " here, so check CUDA_VISIBLE_DEVICES and --nodes"));
  return count < needed ? 0 : needed;
}

static void checkDevices(const Demand &demand, int count, Report &report) {
  auto answers = runProbes(probe::kGpu, count, demand);
  if (!answers.ok())
    return report.add(Verdict::Failure, "gpu", answers.error(),
                      "check nvidia-smi, and take the host out of service");
  for (const std::string &answer : *answers) {
    uint64_t freeBytes = 0;
    std::string name;
    std::getline(std::istringstream(answer) >> freeBytes >> std::ws, name);
    std::string detail = joinText(name, " computes correctly, with ",
                                  printBytes(freeBytes), " free");
    if (demand.plan)
      detail += " for up to " + printBytes(demand.deviceBytes);
    // This GPU's stage of a pipeline may need less than the busiest.
    report.add(freeBytes >= demand.deviceBytes               ? Verdict::Ok
               : demand.plan->manifest().programs_size() > 1 ? Verdict::Warning
                                                             : Verdict::Failure,
               "gpu", detail,
               "end what else uses it, or translate for more devices");
  }
  if (count == 1)
    return;
  if (auto sums = runProbes(probe::kNccl, count, demand); sums.ok())
    report.add(Verdict::Ok, "collective",
               joinText(count, " GPUs summed correctly over NCCL"));
  else
    report.add(demand.plan ? Verdict::Failure : Verdict::Warning, "collective",
               sums.error(), "set NCCL_DEBUG=WARN to see NCCL's log");
}

void checkGpus(const Demand &demand, Report &report) {
  if (int count = checkDriver(demand, report); count > 0)
    checkDevices(demand, count, report);
  if (!demand.plan || !demand.plan->manifest().cuda_code().has_emulated())
    checkLibraries(demand, report);
}
#else
void checkGpus(const Demand &demand, Report &report) {
  report.add(demand.plan ? Verdict::Failure : Verdict::Ok, "driver",
             "this Raddle was built without CUDA",
             "build it with the CUDA toolkit in CUDA_HOME");
}
#endif

} // namespace raddle::cli
