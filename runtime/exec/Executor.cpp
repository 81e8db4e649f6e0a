// Places what lasts, and cuts a run into stretches at its hooks.

#include "runtime/exec/Executor.h"

#include "runtime/format/Manifest.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

Executor::Executor(const Manifest &manifest, int rank,
                   std::unique_ptr<Device> device,
                   std::unique_ptr<Communicator> communicator)
    : manifest(manifest), rank(rank), device(std::move(device)),
      communicator(std::move(communicator)),
      runner(manifest, rank, *this->device, *this->communicator, residents),
      lateCommit(findLateCommit(manifest, program())) {}

Result<std::unique_ptr<Executor>>
Executor::create(const PlanFile &plan, int rank, std::unique_ptr<Device> device,
                 std::unique_ptr<Communicator> communicator,
                 const std::string &weightsPath) {
  std::unique_ptr<Executor> executor(new Executor(
      plan.manifest(), rank, std::move(device), std::move(communicator)));
  if (Status loaded = executor->residents.plugins.load(plan); !loaded.ok())
    return loaded.error().within(plan.path());
  RADDLE_ASSIGN(RankWeights weights, plan.weights(rank, weightsPath));
  RADDLE_TRY(executor->placeWeights(weights));
  if (plan.manifest().has_generation())
    return executor;
  if (Status placed = executor->placeVariables(); !placed.ok())
    return placed.error().within(plan.path());
  return executor;
}

const Program &Executor::program() const { return programOf(manifest, rank); }

Status Executor::placeWeights(const RankWeights &weights) {
  std::vector<uint32_t> used = weightsUsedBy(program());
  std::vector<Recipe> recipes;
  std::map<size_t, size_t> places;
  for (uint32_t weight : used)
    if (places.emplace(weights.indices[weight], recipes.size()).second)
      recipes.push_back(weights.recipes[weights.indices[weight]]);
  RADDLE_ASSIGN(auto addresses, device->placeWeights(recipes));

  residents.weights.resize(manifest.weights_size());
  for (uint32_t weight : used) {
    size_t place = places[weights.indices[weight]];
    // Validation has shown that no step writes it.
    residents.weights[weight] = {const_cast<std::byte *>(addresses[place]),
                                 recipes[place].sizeBytes()};
  }
  return {};
}

Status Executor::placeVariables(int64_t pages) {
  RADDLE_ASSIGN(variableBoxes, boxesOf(manifest, rank, pages));
  if (variableBoxes.empty())
    return {};
  auto roomFor = [](const VariableBox &box) {
    return alignUp(box.sizeBytes, Device::kVariableAlignmentBytes);
  };
  uint64_t totalBytes = 0;
  for (const VariableBox &box : variableBoxes)
    totalBytes += roomFor(box);
  Result<std::byte *> block = device->placeVariables(totalBytes);
  if (!block.ok() && block.error().code() == Code::OutOfMemory)
    return Error(Code::OutOfMemory, block.error().message(),
                 manifest.has_generation()
                     ? "; ask for fewer cache tokens"
                     : "; translate the model for more devices, or with "
                       "--parallel zero=3");
  RADDLE_ASSIGN(std::byte * next, std::move(block));
  for (const VariableBox &box : variableBoxes)
    residents.variables.emplace_back(std::exchange(next, next + roomFor(box)),
                                     box.sizeBytes);
  return {};
}

Status Executor::placeCache(int64_t pages) {
  if (!cachePages) {
    RADDLE_TRY(placeVariables(pages));
    cachePages = pages;
  }
  if (pages != *cachePages)
    return Error(Code::Internal, "a run is for a cache of ", pages,
                 " pages, but the cache has ", *cachePages);
  return {};
}

Status Executor::writeVariable(size_t index, const Recipe &values) {
  RADDLE_TRY(values.check());
  const VariableBox &box = variableBoxes[index];
  if (values.shape() != box.shape)
    return Error(Code::InvalidArgument, "a variable of shape ",
                 printShape(box.shape), " cannot take values of shape ",
                 printShape(values.shape()));
  if (box.sizeBytes == 0)
    return {};
  return device->write(
      residents.variables[index].data(),
      values.cast(program().variables(static_cast<int>(index)).type()));
}

Status Executor::writeVariable(size_t index, HostBytes bytes) {
  DeviceBytes target = residents.variables[index];
  if (target.size() != bytes.size())
    return Error(Code::InvalidArgument, "a variable of ", target.size(),
                 " bytes cannot take ", bytes.size());
  return bytes.empty() ? Status()
                       : device->write(target.data(), Recipe::view(bytes));
}

Status Executor::readVariable(size_t index, std::span<std::byte> target) {
  DeviceBytes source = residents.variables[index];
  if (target.size() != source.size())
    return Error(Code::InvalidArgument, "a variable of ", source.size(),
                 " bytes cannot be read into ", target.size());
  return source.empty() ? Status() : device->read(source.data(), target);
}

Status Executor::hashVariable(size_t index, Hasher &hasher) {
  constexpr size_t kWindowBytes = 4 << 20;
  for (DeviceBytes rest = residents.variables[index]; !rest.empty();
       rest = rest.subspan(window.size())) {
    window.resize(std::min(rest.size(), kWindowBytes));
    RADDLE_TRY(device->read(rest.data(), window));
    hasher.add(window);
  }
  return {};
}

void Executor::recordTo(Recorder *target) {
  recorder = target;
  // The time that it takes to record a step says nothing of the time to run it.
  Recorder *ofSteps = device->defersSteps() ? nullptr : target;
  runner.recordTo(ofSteps);
  communicator->recordTo(ofSteps);
}

Result<std::byte *> Executor::run(const Binding &binding,
                                  std::span<const std::byte *const> inputs,
                                  std::byte *outputBlock) {
  if (manifest.has_training())
    return Error(Code::InvalidArgument,
                 "the plan is for training; use `raddle train`, or translate "
                 "the model without --mode train");
  if (manifest.has_generation())
    RADDLE_TRY(placeCache(binding.cachePages()));
  RADDLE_ASSIGN(Run run, describeRun(binding, inputs));
  run.outputBlock = outputBlock;
  run.needsOutputs = rank == outputRankOf(manifest);
  if (!runner.hasLateOutputs())
    return runStretch("run", run, rangeOf(program().steps()));

  run.needsOutputs = false;
  RADDLE_TRY(runStretch("run", run, rangeOf(program().steps())));
  lateOutputs.resize(lastBinding().outputs().sizeBytes);
  if (!lateOutputs.empty())
    RADDLE_TRY(device->read(runner.lateOutputs(), lateOutputs));
  return lateOutputs.data();
}

Status Executor::train(const Binding &binding,
                       std::span<const std::byte *const> inputs,
                       const StepHooks &hooks) {
  RADDLE_TRY(checkTrains());
  // Validation has shown that the steps are: some, COMMIT, some, CHECKPOINT.
  StepRange steps = rangeOf(program().steps());
  auto commit = std::ranges::find_if(steps, &Step::has_hook);

  RADDLE_ASSIGN(Run run, describeRun(binding, inputs));
  RADDLE_ASSIGN(std::byte * outputs,
                runStretch("gradients", run, {steps.begin(), commit}));
  if (hooks.commit)
    RADDLE_TRY(timed(
        recorder, "hook", [] { return "commit"; },
        [&] { return hooks.commit(outputs); }));

  RADDLE_TRY(update(run));
  if (!hooks.checkpoint)
    return {};
  return timed(
      recorder, "hook", [] { return "checkpoint"; },
      std::cref(hooks.checkpoint));
}

Status Executor::update(Run run) {
  StepRange steps = rangeOf(program().steps());
  auto commit = std::ranges::find_if(steps, &Step::has_hook);
  run.stretch = Run::Stretch::Update;
  run.needsOutputs = false;
  RADDLE_TRY(runStretch("update", run, {commit + 1, steps.end() - 1}));
  return {};
}

Status Executor::rollForward(const Binding &binding,
                             std::span<const std::byte *const> inputs,
                             double gradientNorm) {
  if (std::optional<uint32_t> variable = lateCommit.value().normVariable)
    RADDLE_TRY(
        writeVariable(*variable, std::as_bytes(std::span(&gradientNorm, 1))));
  RADDLE_ASSIGN(Run run, describeRun(binding, inputs));
  return update(run);
}

Result<std::byte *>
Executor::evaluate(const Binding &binding,
                   std::span<const std::byte *const> inputs) {
  RADDLE_TRY(checkTrains());
  RADDLE_ASSIGN(Run run, describeRun(binding, inputs));
  run.stretch = Run::Stretch::Evaluation;
  return runStretch("evaluation", run, rangeOf(program().evaluation()));
}

Status Executor::checkTrains() const {
  if (manifest.has_training())
    return {};
  return Error(Code::InvalidArgument, "the plan is not for training; translate "
                                      "the model with --mode train");
}

Result<Run> Executor::describeRun(const Binding &binding,
                                  std::span<const std::byte *const> inputs) {
  hostInputs.clear();
  for (size_t index = 0; index < inputs.size(); ++index)
    hostInputs.emplace_back(inputs[index],
                            binding.inputs().entries[index].sizeBytes);
  RADDLE_ASSIGN(uint64_t arenaBytes, runner.bind(binding));
  return Run{.symbols = binding.symbols(),
             .inputs = hostInputs,
             .arenaBytes = arenaBytes,
             .outputBytes = binding.outputs().sizeBytes};
}

Result<std::byte *> Executor::runStretch(const char *name, const Run &run,
                                         StepRange steps) {
  Device::Steps take = [this, &steps](const RunMemory &memory) {
    return runner.run(steps, memory);
  };
  Result<std::byte *> outputs = timed(
      recorder, "step", [&] { return name; },
      [&] { return device->run(run, take); });
  if (outputs.ok())
    return outputs;
  communicator->abandon();
  if (outputs.error().code() == Code::OutOfMemory)
    return Error(Code::OutOfMemory, outputs.error().message(),
                 manifest.has_generation()
                     ? "; ask for fewer cache tokens or step tokens"
                     : "; use smaller inputs",
                 manifest.has_training() ? ", or more microbatches" : "");
  return outputs;
}

} // namespace raddle::runtime
