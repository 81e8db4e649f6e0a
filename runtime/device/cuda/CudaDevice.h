// A GPU as a device.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_CUDADEVICE_H
#define RADDLE_RUNTIME_DEVICE_CUDA_CUDADEVICE_H

#include "runtime/device/Device.h"
#include "runtime/device/KernelAbi.h"
#include "runtime/device/cuda/GraphQueue.h"
#include "runtime/device/cuda/KernelModule.h"
#include "runtime/device/cuda/Uploader.h"

#include <map>
#include <set>

namespace raddle::runtime {

/// A stretch is the upload of its inputs, the launch of one CUDA graph, and the
/// download of its faults and outputs. A plan that `needsHost` has no graphs:
/// its steps go to the stream as they come.
class CudaDevice final : public Device {
public:
  /// Loads the code of `plan`, which must outlive the device, on this host's
  /// GPU `ordinal`. The host must have `hostDevices`: by default, all the
  /// plan's.
  static Result<std::unique_ptr<CudaDevice>>
  create(const format::PlanFile &plan, int ordinal,
         const ops::FunctionFinder &find, std::optional<int> hostDevices = {});
  ~CudaDevice() override;

  /// Where a communicator records its collectives.
  GraphQueue &queue() { return graphs; }

  Result<std::vector<const std::byte *>>
  placeWeights(std::span<const format::Recipe> weights) override;
  Result<std::byte *> placeVariables(uint64_t sizeBytes) override;
  Status write(std::byte *target, const format::Recipe &values) override;
  Status read(const std::byte *source, std::span<std::byte> target) override;
  Result<std::byte *> run(const Run &run, const Steps &steps) override;
  Status launch(const KernelCall &call) override;
  Status copyRows(const RowCopy &copy) override;
  Result<std::byte *> reserveSegment(size_t index, uint64_t sizeBytes) override;
  Status fill(std::byte *target, HostBytes element, size_t count) override;
  Status submit() override { return graphs.submit(); }
  Status await() override;
  Site site() const override { return {ordinal, graphs.stream()}; }
  bool defersSteps() const override { return true; }
  DeviceReport report() const override;

private:
  CudaDevice(const format::PlanFile &plan, int ordinal);
  Status load(int hostDevices, const ops::FunctionFinder &find);

  Status upload(std::byte *target, const format::Recipe &values);
  /// Finds the run's inputs and outputs a place above its arena.
  Result<RunMemory> layOut(const Run &run);
  /// Returns false if the library refuses the call.
  Result<bool> recordLibraryCall(const format::Kernel &kernel,
                                 const KernelCall &call);
  Status recordKernel(const format::Kernel &kernel, const KernelCall &call,
                      size_t faultSlot);
  Status replay(const Run &run, const RunMemory &memory, const Steps &steps);
  Status runEagerly(const Run &run, const RunMemory &memory,
                    const Steps &steps);
  /// Uploads the inputs, has `enqueue` put the work on the stream, and
  /// downloads the outputs.
  Status execute(const Run &run, const RunMemory &memory,
                 const std::function<Status()> &enqueue);
  Status clearFaults();
  /// Waits for the stream, and fails with the first fault of `launches`.
  Status collectFaults();
  uint64_t faultBytes() const { return launches->size() * sizeof(KernelFault); }
  Status reservePinned(PinnedMemory &memory, uint64_t sizeBytes);

  const format::PlanFile &plan;
  int ordinal;
  bool isEager;
  Gpu gpu;
  /// Keeps the context current while the members below are destroyed.
  std::optional<Gpu::Scope> lastScope;
  KernelModule kernels;
  std::unique_ptr<ops::Libraries> libraries;
  GpuMemory weightMemory;
  GpuMemory variableMemory;
  GpuMemory runMemory;
  GpuMemory workspace;
  std::vector<GpuMemory> segments;
  /// One `KernelFault` for each launch. Each stretch has its own, so that
  /// recording one moves nothing that the graph of another uses.
  std::map<Run::Stretch, GpuMemory> faultsOf;
  PinnedMemory hostFaults;
  PinnedMemory hostOutputs;
  Uploader uploader{gpu};
  Owned<CUevent> started;
  Owned<CUevent> ended;
  /// Last, so that the graphs go before all that they use.
  GraphQueue graphs{gpu};

  /// For each stretch, which always has the same launches, though some may be
  /// empty.
  std::map<Run::Stretch, std::vector<const format::Launch *>> launchesOf;
  std::set<uint32_t> fallbacks;
  std::optional<double> runSeconds;

  // The run in progress.
  std::vector<const format::Launch *> *launches = nullptr;
  GpuMemory *faults = nullptr;
  std::vector<const std::byte *> inputs;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_CUDADEVICE_H
