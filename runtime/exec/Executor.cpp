// Walks the tree of steps.

#include "runtime/exec/Executor.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

using namespace format;

Result<std::unique_ptr<Executor>>
Executor::create(const PlanFile &plan, int rank, std::unique_ptr<Device> device,
                 std::unique_ptr<Communicator> communicator,
                 const std::string &weightsPath) {
  std::unique_ptr<Executor> executor(new Executor(plan.manifest(), rank));
  executor->device = std::move(device);
  executor->communicator = std::move(communicator);
  RADDLE_ASSIGN(RankWeights weights, plan.weights(rank, weightsPath));
  RADDLE_ASSIGN(auto placed, executor->device->placeWeights(weights.recipes));
  for (size_t index : weights.indices)
    executor->weights.push_back(placed[index]);
  return executor;
}

Result<std::byte *> Executor::run(const Binding &runBinding,
                                  std::span<const std::byte *const> inputs,
                                  std::byte *outputBlock) {
  binding = &runBinding;
  hostInputs.clear();
  for (size_t index = 0; index < inputs.size(); ++index)
    hostInputs.emplace_back(inputs[index],
                            binding->inputs().entries[index].sizeBytes);
  RADDLE_ASSIGN(uint64_t arenaBytes, layOutArena());
  Run run = {.symbols = binding->symbols(),
             .sizes = binding->sizes(),
             .inputs = hostInputs,
             .arenaBytes = arenaBytes,
             .outputBytes = binding->outputs().sizeBytes,
             .outputBlock = outputBlock,
             .needsOutputs = rank == 0};
  Result<std::byte *> outputs =
      device->run(run, [this](const RunMemory &placed) {
        memory = placed;
        return runSteps(manifest.programs(0).steps(), nullptr);
      });
  if (outputs.ok())
    return outputs;
  communicator->abandon();
  if (outputs.error().code() == Code::OutOfMemory)
    return Error(Code::OutOfMemory, outputs.error().message(),
                 "; use smaller inputs");
  return outputs;
}

Result<uint64_t> Executor::layOutArena() {
  uint64_t arenaBytes = 0;
  allocations.clear();
  for (const Allocation &allocation : manifest.programs(0).allocations()) {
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
    return const_cast<std::byte *>(memory.inputs[index]);
  case Buffer::WEIGHT:
    return const_cast<std::byte *>(weights[index]);
  case Buffer::OUTPUT:
    return memory.outputs + binding->outputs().entries[index].offsetBytes;
  case Buffer::ITERATION:
    return addressOf(scope->iteration.buffers(static_cast<int>(index)),
                     scope->outer);
  default:
    return memory.arena + allocations[index].beginBytes;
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

Status Executor::launch(const Step &step, const Scope *scope) {
  arguments.clear();
  for (const auto *buffers : {&step.reads(), &step.writes()})
    for (const Buffer &buffer : *buffers)
      arguments.push_back(addressOf(buffer, scope));

  KernelCall call = {.launch = step.launch(), .buffers = arguments};
  const Kernel &kernel =
      manifest.kernels(static_cast<int>(call.launch.kernel()));
  RADDLE_ASSIGN(call.tasks, binding->count(kernel.tasks()));
  RADDLE_ASSIGN(call.scratchBytes, binding->count(kernel.scratch_bytes()));
  return device->launch(call);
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
