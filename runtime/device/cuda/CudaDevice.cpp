// Records a run's launches once for each shape, and replays them.

#include "runtime/device/cuda/CudaDevice.h"

#include "runtime/device/Fault.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

/// An eager run stops to look at its faults after so many launches.
constexpr size_t kMostEagerLaunches = 4096;

static uint64_t aligned(uint64_t sizeBytes) {
  return format::alignUp(sizeBytes, Gpu::kAlignmentBytes);
}

Result<std::unique_ptr<CudaDevice>>
CudaDevice::create(const format::PlanFile &plan, int ordinal,
                   const ops::FunctionFinder &find,
                   std::optional<int> hostDevices) {
  std::unique_ptr<CudaDevice> device(new CudaDevice(plan, ordinal));
  int needed = hostDevices.value_or(deviceCount(plan.manifest()));
  if (Status loaded = device->load(needed, find); !loaded.ok())
    return loaded.error().within(plan.path());
  return device;
}

CudaDevice::CudaDevice(const format::PlanFile &plan, int ordinal)
    : plan(plan), ordinal(ordinal), isEager(needsHost(plan.manifest())) {}

CudaDevice::~CudaDevice() {
  if (gpu.isOpen())
    lastScope.emplace(gpu);
}

Status CudaDevice::load(int hostDevices, const ops::FunctionFinder &find) {
  RADDLE_TRY(gpu.open(find, ordinal, hostDevices));
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  RADDLE_ASSIGN(kernels, KernelModule::load(gpu, plan));
  libraries = ops::Libraries::create(find, gpu.computeCapability);
  RADDLE_ASSIGN(started, gpu.createEvent(CU_EVENT_DEFAULT));
  RADDLE_ASSIGN(ended, gpu.createEvent(CU_EVENT_DEFAULT));
  RADDLE_TRY(graphs.open(isEager));
  return uploader.open(graphs.stream());
}

Result<std::vector<const std::byte *>>
CudaDevice::placeWeights(std::span<const format::Recipe> weights) {
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  uint64_t totalBytes = 0;
  for (const format::Recipe &weight : weights)
    totalBytes += aligned(weight.sizeBytes());
  if (Status status = graphs.reserve(weightMemory, totalBytes, "the weights");
      !status.ok())
    return Error(status.error().code(), status.error().message(),
                 "; translate the model for more devices or in a lower "
                 "precision");

  std::vector<const std::byte *> addresses;
  std::byte *start = weightMemory.data();
  for (const format::Recipe &weight : weights) {
    addresses.push_back(start);
    RADDLE_TRY(upload(start, weight));
    start += aligned(weight.sizeBytes());
  }
  RADDLE_TRY(graphs.finish());
  return addresses;
}

Status CudaDevice::upload(std::byte *target, const format::Recipe &values) {
  return values.stream([&](HostBytes piece) {
    return uploader.upload(std::exchange(target, target + piece.size()), piece);
  });
}

Result<std::byte *> CudaDevice::placeVariables(uint64_t sizeBytes) {
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  RADDLE_ASSIGN(variableMemory, gpu.allocate(sizeBytes, "the variables"));
  RADDLE_TRY(gpu.driver.cuMemsetD8Async(
      *variableMemory.address, 0, variableMemory.sizeBytes, graphs.stream()));
  RADDLE_TRY(graphs.finish());
  return variableMemory.data();
}

Status CudaDevice::write(std::byte *target, const format::Recipe &values) {
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  RADDLE_TRY(upload(target, values));
  return graphs.finish();
}

Status CudaDevice::read(const std::byte *source, std::span<std::byte> target) {
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  RADDLE_TRY(gpu.driver.cuMemcpyDtoHAsync(target.data(), toDevice(source),
                                          target.size(), graphs.stream()));
  return graphs.finish();
}

Result<std::byte *> CudaDevice::run(const Run &run, const Steps &steps) {
  Gpu::Scope scope(gpu);
  RADDLE_TRY(scope.status());
  RADDLE_ASSIGN(RunMemory memory, layOut(run));
  launches = &launchesOf[run.stretch];
  faults = &faultsOf[run.stretch];
  RADDLE_TRY(isEager ? runEagerly(run, memory, steps)
                     : replay(run, memory, steps));
  if (!run.needsOutputs || !run.outputBlock)
    return hostOutputs.data();
  std::copy_n(hostOutputs.data(), run.outputBytes, run.outputBlock);
  return run.outputBlock;
}

Status CudaDevice::replay(const Run &run, const RunMemory &memory,
                          const Steps &steps) {
  auto record = [&]() -> Status {
    // A recording that fails must not cut short the list of an older graph.
    std::vector<const format::Launch *> known = std::exchange(*launches, {});
    if (Status recorded = steps(memory); !recorded.ok()) {
      *launches = std::move(known);
      return recorded;
    }
    return graphs.reserve(*faults, faultBytes(), "the kernels' faults");
  };
  RADDLE_ASSIGN(CUgraphExec graph, graphs.graphFor(run, record));
  return execute(run, memory, [&] {
    return gpu.driver.cuGraphLaunch(graph, graphs.stream());
  });
}

Status CudaDevice::runEagerly(const Run &run, const RunMemory &memory,
                              const Steps &steps) {
  launches->clear();
  RADDLE_TRY(graphs.reserve(*faults, kMostEagerLaunches * sizeof(KernelFault),
                            "the kernels' faults"));
  Status status = execute(run, memory, [&]() -> Status {
    RADDLE_TRY(steps(memory));
    return submit();
  });
  // What a failed run has put on the stream still uses its memory.
  if (!status.ok())
    std::ignore = graphs.finish();
  graphs.dropGraphs();
  return status;
}

Status CudaDevice::await() {
  RADDLE_TRY(submit());
  RADDLE_TRY(collectFaults());
  graphs.forgetSubmitted();
  launches->clear();
  return clearFaults();
}

Result<std::byte *> CudaDevice::reserveSegment(size_t index,
                                               uint64_t sizeBytes) {
  segments.resize(std::max(segments.size(), index + 1));
  RADDLE_TRY(graphs.reserve(segments[index], sizeBytes, "the run"));
  return segments[index].data();
}

Status CudaDevice::fill(std::byte *target, HostBytes element, size_t count) {
  RADDLE_TRY(submit());
  if (count == 0)
    return {};
  if (std::ranges::count(element, element.front()) == std::ssize(element))
    return gpu.driver.cuMemsetD8Async(toDevice(target),
                                      static_cast<uint8_t>(element.front()),
                                      count * element.size(), graphs.stream());
  return upload(target,
                format::Recipe::view(element).broadcast(
                    {static_cast<int64_t>(count), std::ssize(element)}));
}

Result<RunMemory> CudaDevice::layOut(const Run &run) {
  uint64_t inputsBeginBytes =
      aligned(run.arenaBytes) + aligned(run.outputBytes);
  uint64_t totalBytes = inputsBeginBytes;
  for (HostBytes input : run.inputs)
    totalBytes += aligned(input.size());
  RADDLE_TRY(graphs.reserve(runMemory, totalBytes, "the run"));

  inputs.clear();
  std::byte *next = runMemory.data() + inputsBeginBytes;
  for (HostBytes input : run.inputs)
    inputs.push_back(std::exchange(next, next + aligned(input.size())));
  return RunMemory{.inputs = inputs,
                   .arena = runMemory.data(),
                   .outputs = runMemory.data() + aligned(run.arenaBytes)};
}

Status CudaDevice::launch(const KernelCall &call) {
  if (isEager && launches->size() == kMostEagerLaunches)
    RADDLE_TRY(await());
  size_t faultSlot = launches->size();
  launches->push_back(&call.launch);
  if (call.tasks == 0)
    return {};

  const format::Kernel &kernel =
      plan.manifest().kernels(static_cast<int>(call.launch.kernel()));
  if (kernel.call_case() != format::Kernel::CALL_NOT_SET) {
    RADDLE_ASSIGN(bool isAccepted, recordLibraryCall(kernel, call));
    if (isAccepted)
      return {};
    fallbacks.insert(call.launch.kernel());
  }
  return recordKernel(kernel, call, faultSlot);
}

Status CudaDevice::copyRows(const RowCopy &copy) {
  graphs.record([this, copy] {
    return gpu.copyRows({copy.target, copy.targetPitchBytes},
                        {copy.source, copy.rowBytes}, copy.rowBytes, copy.rows,
                        graphs.stream());
  });
  return {};
}

Result<bool> CudaDevice::recordLibraryCall(const format::Kernel &kernel,
                                           const KernelCall &call) {
  std::span<void *const> buffers = call.buffers;
  RADDLE_ASSIGN(auto prepared,
                libraries->prepare({kernel, call.sizes, buffers}));
  if (!prepared)
    return false;
  // Calls follow each other on one stream, so they can share it.
  RADDLE_TRY(graphs.reserve(workspace, ops::Libraries::kWorkspaceBytes,
                            "the libraries' workspace"));
  graphs.record(
      [this, prepared, copy = std::vector(buffers.begin(), buffers.end())] {
        return prepared->enqueue(copy, workspace.data(), graphs.stream());
      });
  return true;
}

Status CudaDevice::recordKernel(const format::Kernel &kernel,
                                const KernelCall &call, size_t faultSlot) {
  if (call.tasks > gpu.maxBlocks)
    return Error(Code::InvalidArgument,
                 "the inputs are too large for this model: the kernel '",
                 kernel.name(), "' needs a grid of ", call.tasks,
                 " blocks, but ", gpu.name, " allows ", gpu.maxBlocks,
                 "; use smaller inputs");

  // Every parameter is 8 bytes wide.
  std::vector<uint64_t> values;
  for (void *buffer : call.buffers)
    values.push_back(toDevice(buffer));
  size_t faultParameter = values.size();
  values.emplace_back();
  values.insert(values.end(), call.symbols.begin(), call.symbols.end());

  graphs.record([this, &kernel, values, faultParameter, faultSlot,
                 function = kernels.functions[call.launch.kernel()],
                 blocks = call.tasks]() mutable -> Status {
    values[faultParameter] = *faults->address + faultSlot * sizeof(KernelFault);
    std::vector<void *> parameters;
    parameters.reserve(values.size());
    for (uint64_t &value : values)
      parameters.push_back(&value);
    Status status = gpu.driver.cuLaunchKernel(
        function, blocks, 1, 1, kernel.threads(), 1, 1, /*sharedMemBytes=*/0,
        graphs.stream(), parameters.data(), /*extra=*/nullptr);
    return status.ok() ? status
                       : status.error().within("kernel '", kernel.name(), "'");
  });
  return {};
}

Status CudaDevice::clearFaults() {
  return gpu.driver.cuMemsetD8Async(*faults->address, 0, faults->sizeBytes,
                                    graphs.stream());
}

Status CudaDevice::collectFaults() {
  if (faultBytes() != 0)
    RADDLE_TRY(gpu.driver.cuMemcpyDtoHAsync(hostFaults.data(), *faults->address,
                                            faultBytes(), graphs.stream()));
  if (Status finished = graphs.finish(); !finished.ok())
    return finished.error().within("the run failed on ", gpu.name);
  const auto *fault = reinterpret_cast<const KernelFault *>(hostFaults.data());
  for (const format::Launch *launch : *launches)
    RADDLE_TRY(checkFault(*launch, *fault++));
  return {};
}

Status CudaDevice::execute(const Run &run, const RunMemory &memory,
                           const std::function<Status()> &enqueue) {
  // Pinning memory can wait for the GPU, so it comes before any collective.
  uint64_t outputBytes = run.needsOutputs ? run.outputBytes : 0;
  RADDLE_TRY(reservePinned(hostFaults, faults->sizeBytes));
  RADDLE_TRY(reservePinned(hostOutputs, outputBytes));

  const Driver &driver = gpu.driver;
  CUstream stream = graphs.stream();
  bool continues = run.stretch == Run::Stretch::Update;
  for (size_t index = 0; !continues && index < run.inputs.size(); ++index)
    RADDLE_TRY(uploader.upload(const_cast<std::byte *>(memory.inputs[index]),
                               run.inputs[index]));
  RADDLE_TRY(clearFaults());
  RADDLE_TRY(driver.cuEventRecord(*started, stream));
  RADDLE_TRY(enqueue());
  RADDLE_TRY(driver.cuEventRecord(*ended, stream));
  if (outputBytes != 0)
    RADDLE_TRY(driver.cuMemcpyDtoHAsync(
        hostOutputs.data(), toDevice(memory.outputs), outputBytes, stream));
  RADDLE_TRY(collectFaults());

  float milliseconds = 0;
  RADDLE_TRY(driver.cuEventElapsedTime(&milliseconds, *started, *ended));
  runSeconds = (continues ? runSeconds.value_or(0) : 0) + milliseconds / 1000.0;
  return {};
}

Status CudaDevice::reservePinned(PinnedMemory &memory, uint64_t sizeBytes) {
  if (memory.data() && memory.sizeBytes >= sizeBytes)
    return {};
  memory = {};
  RADDLE_ASSIGN(memory, gpu.allocatePinned(sizeBytes));
  return {};
}

DeviceReport CudaDevice::report() const {
  return {runSeconds, {fallbacks.begin(), fallbacks.end()}};
}

} // namespace raddle::runtime
