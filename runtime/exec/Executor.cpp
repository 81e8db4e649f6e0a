// Walks the tree of steps.

#include "runtime/exec/Executor.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

using namespace format;

Result<std::unique_ptr<Executor>>
Executor::create(const PlanFile &plan, int rank, std::unique_ptr<Device> device,
                 std::unique_ptr<Communicator> communicator) {
  std::unique_ptr<Executor> executor(new Executor(plan.manifest(), rank));
  for (const Weight &weight : plan.manifest().weights()) {
    RADDLE_ASSIGN(executor->weights.emplace_back(),
                  device->placeWeight(plan.blob(blobOf(weight, rank))));
  }
  executor->device = std::move(device);
  executor->communicator =
      communicator ? std::move(communicator) : createCommunicator(nullptr);
  return executor;
}

Result<std::byte *> Executor::run(const Binding &runBinding,
                                  std::span<const std::byte *const> runInputs,
                                  std::byte *outputBlock) {
  binding = &runBinding;
  inputs = runInputs;
  RADDLE_ASSIGN(uint64_t arenaBytes, layOutArena());
  Result<std::byte *> memory = device->reserveArena(
      arenaBytes + (outputBlock ? 0 : binding->outputs().sizeBytes));
  if (!memory.ok())
    return Error(memory.error().code(), memory.error().message(),
                 "; use smaller inputs");
  arena = *memory;
  outputs = outputBlock ? outputBlock : arena + arenaBytes;
  if (Status status = runSteps(manifest.program().steps(), nullptr);
      !status.ok()) {
    communicator->abandon();
    return status.error();
  }
  return outputs;
}

Result<uint64_t> Executor::layOutArena() {
  uint64_t arenaBytes = 0;
  allocations.clear();
  for (const Allocation &allocation : manifest.program().allocations()) {
    RADDLE_ASSIGN(int64_t sizeBytes, binding->count(allocation.size_bytes()));
    Range range;
    for (uint32_t below : allocation.rests_on())
      range.beginBytes =
          std::max(range.beginBytes, allocations[below].endBytes);
    range.endBytes =
        alignUp(range.beginBytes + sizeBytes, kBufferAlignmentBytes);
    if (range.endBytes > kMaxBufferBytes)
      return Error(Code::OutOfMemory, "the run needs more than ",
                   range.endBytes, " bytes; use smaller inputs");
    arenaBytes = std::max(arenaBytes, range.endBytes);
    allocations.push_back(range);
  }
  return arenaBytes;
}

std::byte *Executor::addressOf(const Buffer &buffer, const Scope *scope) const {
  uint32_t index = buffer.index();
  // Validation has shown that no step writes an input or a weight.
  switch (buffer.space()) {
  case Buffer::INPUT:
    return const_cast<std::byte *>(inputs[index]);
  case Buffer::WEIGHT:
    return const_cast<std::byte *>(weights[index]);
  case Buffer::OUTPUT:
    return outputs + binding->outputs().entries[index].offsetBytes;
  case Buffer::ITERATION:
    return addressOf(scope->iteration.buffers(static_cast<int>(index)),
                     scope->outer);
  default:
    return arena + allocations[index].beginBytes;
  }
}

Status Executor::runSteps(const Steps &steps, const Scope *scope) {
  for (const Step &step : steps) {
    switch (step.action_case()) {
    case Step::kLaunch:
      RADDLE_TRY(launch(step, scope));
      break;
    case Step::kCollective:
      RADDLE_TRY(startCollective(step, scope));
      break;
    case Step::kWait:
      RADDLE_TRY(communicator->wait());
      break;
    case Step::kRepeat:
      for (const Repeat::Iteration &iteration : step.repeat().iterations()) {
        Scope inner = {iteration, scope};
        RADDLE_TRY(runSteps(step.repeat().body(), &inner));
      }
      break;
    case Step::ACTION_NOT_SET:
      break;
    }
  }
  return {};
}

static Error describeFault(const Launch &launch, const KernelFault &fault) {
  bool hasSite = fault.site >= 1 && fault.site <= launch.fault_sites_size();
  std::string site =
      hasSite ? "\n  in " + launch.fault_sites(static_cast<int>(fault.site - 1))
              : "";
  if (fault.extent < 0)
    return Error(Code::InvalidArgument,
                 "an integer is divided by zero; check the inputs' values",
                 site);
  return Error(
      Code::InvalidArgument, "index ", fault.index,
      " is out of range for a dimension of size ", fault.extent,
      "; check the inputs' values and lengths against the model's limits, such "
      "as its vocabulary and its number of positions",
      site);
}

Status Executor::launch(const Step &step, const Scope *scope) {
  arguments.clear();
  for (const auto *buffers : {&step.reads(), &step.writes()})
    for (const Buffer &buffer : *buffers)
      arguments.push_back(addressOf(buffer, scope));

  KernelCall call = {.kernel = step.launch().kernel(),
                     .buffers = arguments,
                     .symbols = binding->symbols()};
  const Kernel &kernel = manifest.kernels(static_cast<int>(call.kernel));
  RADDLE_ASSIGN(call.tasks, binding->count(kernel.tasks()));
  RADDLE_ASSIGN(call.scratchBytes, binding->count(kernel.scratch_bytes()));
  RADDLE_ASSIGN(KernelFault fault, device->launch(call));
  if (fault.site != 0)
    return describeFault(step.launch(), fault);
  return {};
}

Status Executor::startCollective(const Step &step, const Scope *scope) {
  const Collective &collective = step.collective();
  CollectiveCall call = {.kind = collective.kind(),
                         .reduction = collective.reduction(),
                         .type = collective.type(),
                         .group =
                             groupAlong(manifest, collective.mesh_axis(), rank),
                         .input = addressOf(step.reads(0), scope),
                         .output = addressOf(step.writes(0), scope)};
  RADDLE_ASSIGN(call.rows, binding->count(collective.rows()));
  RADDLE_ASSIGN(call.columns, binding->count(collective.columns()));
  if (call.kind != Collective::ALL_REDUCE) {
    RADDLE_ASSIGN(call.partColumns, binding->count(collective.part_columns()));
  }
  return communicator->start(call);
}

} // namespace raddle::runtime
