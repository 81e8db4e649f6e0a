// Shares each launch's tasks among the threads of a pool.

#include "runtime/device/CpuDevice.h"

#include "runtime/checkpoint/StreamingCopy.h"
#include "runtime/device/Fault.h"
#include "runtime/device/HostCpu.h"
#include "runtime/device/SharedLibrary.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

namespace {
class CpuDevice final : public Device {
public:
  explicit CpuDevice(int threads) : pool(threads), faults(threads) {}

  Status load(const format::PlanFile &plan) {
    // Each token reads every weight, which is faster from huge pages than from
    // a mapped file. A copy cannot be paged out, so it must fit with ease.
    if (plan.manifest().has_generation())
      mostCopiedBytes = usableMemoryBytes() / 4 / deviceCount(plan.manifest());
    if (!plan.manifest().has_cpu_code())
      return {};
    const format::CpuCode &code = plan.manifest().cpu_code();
    RADDLE_TRY(
        checkHostCanRun(code.triple(), code.cpu(),
                        {code.features().begin(), code.features().end()}));
    RADDLE_ASSIGN(library, SharedLibrary::load(plan.blob(code.blob())));
    bool runsWide = checkHostCanRun(code.triple(), code.cpu(),
                                    {code.wide_features().begin(),
                                     code.wide_features().end()})
                        .ok();
    for (const format::Kernel &kernel : plan.manifest().kernels()) {
      void *function =
          runsWide ? library->find(kernel.name() + kWideSuffix) : nullptr;
      if (!function)
        function = library->find(kernel.name());
      if (!function)
        return Error(Code::Corrupt, "the code lacks the kernel '",
                     kernel.name(), "'; translate the model again");
      kernels.push_back(reinterpret_cast<CpuKernel>(function));
    }
    return {};
  }

  Result<std::vector<const std::byte *>>
  placeWeights(std::span<const format::Recipe> weights) override {
    std::vector<const std::byte *> addresses;
    addresses.reserve(weights.size());
    auto roomFor = [](const format::Recipe &weight) {
      return format::alignUp(weight.sizeBytes(), kVariableAlignmentBytes);
    };
    uint64_t totalBytes = 0;
    for (const format::Recipe &weight : weights)
      totalBytes += roomFor(weight);
    if (totalBytes != 0 && totalBytes <= mostCopiedBytes) {
      RADDLE_TRY(copiedWeights.growTo(totalBytes));
      for (std::byte *next = copiedWeights.data();
           const format::Recipe &weight : weights) {
        RADDLE_TRY(write(next, weight));
        addresses.push_back(std::exchange(next, next + roomFor(weight)));
      }
      return addresses;
    }
    for (const format::Recipe &weight : weights) {
      RADDLE_ASSIGN(format::StridedTensor tensor, weight.materialize());
      addresses.push_back(tensor.data);
      weightOwners.push_back(std::move(tensor.owner));
    }
    return addresses;
  }

  Result<std::byte *> placeVariables(uint64_t sizeBytes) override {
    RADDLE_TRY(variables.growTo(sizeBytes));
    return variables.data();
  }

  Status write(std::byte *target, const format::Recipe &values) override {
    return values.stream([&](HostBytes piece) {
      target = std::ranges::copy(piece, target).out;
      return Status();
    });
  }

  Status read(const std::byte *source, std::span<std::byte> target) override {
    constexpr size_t kTaskBytes = 256 << 10;
    pool.run(
        int64_t(format::alignUp(target.size(), kTaskBytes) / kTaskBytes),
        [&](int, int64_t first, int64_t end) {
          size_t begin = first * kTaskBytes;
          checkpoint::streamingCopy(
              source + begin,
              target.subspan(begin, std::min(end * kTaskBytes, target.size()) -
                                        begin));
        });
    return {};
  }

  Result<std::byte *> run(const Run &run, const Steps &steps) override {
    RADDLE_TRY(
        arena.growTo(run.arenaBytes + (run.outputBlock ? 0 : run.outputBytes)));
    std::byte *outputs =
        run.outputBlock ? run.outputBlock : arena.data() + run.arenaBytes;
    inputs.clear();
    for (HostBytes input : run.inputs)
      inputs.push_back(input.data());
    RADDLE_TRY(steps({inputs, arena.data(), outputs}));
    return outputs;
  }

  Status launch(const KernelCall &call) override {
    // Whole pages keep one thread's prefetches out of another's scratch.
    constexpr uint64_t kPageBytes = 4096;
    uint64_t strideBytes = format::alignUp(call.scratchBytes, kPageBytes);
    RADDLE_TRY(scratch.growTo(strideBytes * faults.size()));

    CpuKernel kernel = kernels[call.launch.kernel()];
    pool.run(call.tasks, [&](int thread, int64_t first, int64_t end) {
      kernel(call.buffers.data(), call.symbols.data(), first, end,
             scratch.data() + thread * strideBytes, &faults[thread].fault);
    });

    KernelFault found;
    for (ThreadFault &thread : faults)
      if (thread.fault.site != 0)
        found = std::exchange(thread.fault, {});
    return checkFault(call.launch, found);
  }

  Status copyRows(const RowCopy &copy) override {
    for (size_t row = 0; row < copy.rows && copy.rowBytes != 0; ++row)
      std::copy_n(copy.source + row * copy.rowBytes, copy.rowBytes,
                  copy.target + row * copy.targetPitchBytes);
    return {};
  }

  Result<std::byte *> reserveSegment(size_t index,
                                     uint64_t sizeBytes) override {
    segments.resize(std::max(segments.size(), index + 1));
    RADDLE_TRY(segments[index].growTo(std::max<uint64_t>(sizeBytes, 1)));
    return segments[index].data();
  }

  Status fill(std::byte *target, HostBytes element, size_t count) override {
    for (size_t index = 0; index < count; ++index)
      target = std::ranges::copy(element, target).out;
    return {};
  }

  void share(int64_t count,
             const std::function<void(int64_t, int64_t)> &body) override {
    pool.run(count, [&](int, int64_t first, int64_t end) { body(first, end); });
  }

private:
  struct alignas(kCacheLineBytes) ThreadFault {
    KernelFault fault;
  };

  ThreadPool pool;
  std::vector<ThreadFault> faults;
  std::unique_ptr<SharedLibrary> library;
  std::vector<CpuKernel> kernels;
  std::vector<std::shared_ptr<const void>> weightOwners;
  uint64_t mostCopiedBytes = 0;
  format::Mapping copiedWeights;
  format::Mapping variables;
  format::Mapping arena;
  format::Mapping scratch;
  std::vector<format::Mapping> segments;
  std::vector<const std::byte *> inputs;
};
} // namespace

Result<std::unique_ptr<Device>> createCpuDevice(const format::PlanFile &plan,
                                                int threads) {
  std::unique_ptr<CpuDevice> device;
  try {
    device = std::make_unique<CpuDevice>(threads);
  } catch (const std::system_error &error) {
    return Error(Code::OutOfMemory, "cannot start ", threads,
                 " threads: ", error.what(), "; ask for fewer");
  }
  if (Status loaded = device->load(plan); !loaded.ok())
    return loaded.error().within(plan.path());
  return device;
}

} // namespace raddle::runtime
