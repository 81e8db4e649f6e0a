// Walks the tree of steps.

#include "runtime/exec/StepRunner.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/Sizes.h"

namespace raddle::runtime {

using namespace format;

StepRunner::StepRunner(const Manifest &manifest, int rank, Device &device,
                       Communicator &communicator, const Residents &residents)
    : manifest(manifest), program(programOf(manifest, rank)), rank(rank),
      device(device), communicator(communicator), residents(residents),
      outputsAreLate(format::hasLateOutputs(manifest)), binding(manifest, rank),
      layout(program) {}

Result<uint64_t> StepRunner::bind(const Binding &runBinding) {
  binding = runBinding;
  RADDLE_TRY(layout.fit(binding));
  return layout.sizeBytes();
}

Status StepRunner::run(StepRange steps, const RunMemory &placed) {
  memory = placed;
  awaited.clear();
  depth = 0;
  usedSegments = 1;
  frames.front().boundSymbols.clear();
  RADDLE_TRY(runSteps(steps, nullptr));
  return communicator.flush();
}

DeviceBytes StepRunner::find(const Buffer &buffer, const Scope *scope) const {
  const Frame &frame = frames[depth];
  uint32_t index = buffer.index();
  switch (buffer.space()) {
  case Buffer::INPUT:
    if (depth != 0)
      return frame.inputs[index];
    // Validation has shown that no step writes it.
    return {const_cast<std::byte *>(memory.inputs[index]),
            binding.inputs().entries[index].sizeBytes};
  case Buffer::OUTPUT: {
    if (depth != 0)
      return frame.outputs[index];
    const PortBlock::Entry &entry = binding.outputs().entries[index];
    return {memory.outputs + entry.offsetBytes, entry.sizeBytes};
  }
  case Buffer::WEIGHT:
    return residents.weights[index];
  case Buffer::VARIABLE:
    return residents.variables[index];
  case Buffer::ITERATION:
    return find(scope->iteration.buffers(static_cast<int>(index)),
                scope->outer);
  case Buffer::KEPT:
    return inArena(layout.kept(index));
  default:
    return depth == 0 && frame.boundSymbols.empty()
               ? inArena(layout.allocation(index))
               : frame.buffers[index];
  }
}

Result<std::byte *> StepRunner::find(const Buffer &buffer, const Scope *scope,
                                     uint64_t sizeBytes) const {
  DeviceBytes bytes = find(buffer, scope);
  if (bytes.size() < sizeBytes)
    return Error(Code::Corrupt, "a step of the plan moves ", sizeBytes,
                 " bytes, but its buffer has ", bytes.size(),
                 "; translate the model again");
  return bytes.data();
}

Status StepRunner::runSteps(StepRange steps, const Scope *scope) {
  for (; !steps.empty(); steps = steps.subspan(1)) {
    const Step &step = *steps.front();
    switch (step.action_case()) {
    case Step::kLaunch:
      RADDLE_TRY(launch(step, scope));
      break;
    case Step::kCollective:
      RADDLE_TRY(startCollective(steps, scope));
      break;
    case Step::kWait:
      RADDLE_TRY(wait());
      break;
    case Step::kSend:
    case Step::kReceive:
      RADDLE_TRY(transfer(step, scope));
      break;
    case Step::kRepeat:
      for (const Repeat::Iteration &iteration : step.repeat().iterations()) {
        Scope inner = {iteration, scope};
        RADDLE_TRY(runSteps(rangeOf(step.repeat().body()), &inner));
      }
      break;
    case Step::kCall:
      RADDLE_TRY(call(step.call()));
      break;
    case Step::kBranch:
      RADDLE_TRY(branch(step, scope));
      break;
    case Step::kLoop:
      RADDLE_TRY(loop(step, scope));
      break;
    case Step::kBind:
      RADDLE_TRY(bindSymbol(step, scope));
      break;
    case Step::kInvocation:
      RADDLE_TRY(invoke(step, scope));
      break;
    case Step::kHook:
    case Step::ACTION_NOT_SET:
      break;
    }
  }
  return {};
}

Status StepRunner::call(const Call &call) {
  const Routine &routine = program.routines(static_cast<int>(call.routine()));
  RADDLE_TRY(binding.selectMicrobatch(call.microbatch()));
  RADDLE_TRY(layout.enter(call, binding));
  auto name = [&] {
    return routine.name() + (call.resumes()                    ? " backward"
                             : routine.resumed_steps().empty() ? ""
                                                               : " forward");
  };
  StepRange steps =
      rangeOf(call.resumes() ? routine.resumed_steps() : routine.steps());
  RADDLE_TRY(timed(
      recorder, "call", name, [&] { return runSteps(steps, nullptr); },
      call.microbatch()));
  return binding.selectMicrobatch(0);
}

Status StepRunner::launch(const Step &step, const Scope *scope) {
  arguments.clear();
  for (const auto *buffers : {&step.reads(), &step.writes()})
    for (const Buffer &buffer : *buffers)
      arguments.push_back(find(buffer, scope).data());

  KernelCall call = {.launch = step.launch(),
                     .buffers = arguments,
                     .symbols = binding.symbols(),
                     .sizes = binding.sizes()};
  const Kernel &kernel =
      manifest.kernels(static_cast<int>(call.launch.kernel()));
  RADDLE_ASSIGN(call.tasks, binding.count(kernel.tasks()));
  RADDLE_ASSIGN(call.scratchBytes, binding.count(kernel.scratch_bytes()));
  Work own;
  if (kernel.has_flops())
    own = {double(call.sizes[kernel.flops()]),
           double(call.sizes[kernel.traffic_bytes()])};
  work.flops += own.flops;
  work.bytes += own.bytes;
  communicator.carryOn();
  if (!recorder)
    return device.launch(call);
  cluster::Trace::Span span = {.name = kernel.name(),
                               .category = "kernel",
                               .startSeconds = Recorder::nowSeconds(),
                               .flops = own.flops,
                               .bytes = own.bytes};
  Status launched = device.launch(call);
  recorder->end(std::move(span));
  return launched;
}

Status StepRunner::invoke(const Step &step, const Scope *scope) {
  std::vector<DeviceBytes> buffers;
  for (const auto *list : {&step.reads(), &step.writes()})
    for (const Buffer &buffer : *list)
      buffers.push_back(find(buffer, scope));
  const Invocation &invocation = step.invocation();
  auto name = [&] {
    return manifest.operators(static_cast<int>(invocation.operator_())).name();
  };
  communicator.carryOn();
  return timed(recorder, "kernel", name, [&] {
    return residents.plugins.invoke(invocation, buffers, binding, device,
                                    usedSegments);
  });
}

bool StepRunner::isSkipped(const Collective &collective) const {
  return collective.is_last_only() &&
         binding.microbatch() + 1 != microbatchCount(manifest);
}

Status StepRunner::startCollective(StepRange steps, const Scope *scope) {
  const Collective &collective = steps[0]->collective();
  awaited.push_back(false);
  if (isSkipped(collective))
    return {};
  RADDLE_ASSIGN(CollectiveCall call, describeCollective(*steps[0], scope));
  if (collective.is_over_microbatches()) {
    Strip part = call.partOfWhole(call.group.self);
    return device.copyRows({.target = call.output + part.offsetBytes,
                            .targetPitchBytes = part.pitchBytes,
                            .source = call.input,
                            .rowBytes = part.rowBytes,
                            .rows = part.rows});
  }
  call.joinsNext =
      collective.joins_next() && !isSkipped(steps[1]->collective());
  awaited.back() = true;
  return communicator.start(call);
}

Result<CollectiveCall>
StepRunner::describeCollective(const Step &step, const Scope *scope) const {
  const Collective &collective = step.collective();
  CollectiveCall call = {
      .kind = collective.kind(),
      .reduction = collective.reduction(),
      .type = collective.type(),
      .group = collective.is_over_microbatches()
                   ? Group{.size = static_cast<int>(microbatchCount(manifest)),
                           .self = static_cast<int>(binding.microbatch())}
                   : groupAlong(manifest, collective.mesh_axis(), rank)};
  RADDLE_ASSIGN(call.rows, binding.count(collective.rows()));
  RADDLE_ASSIGN(call.columns, binding.count(collective.columns()));
  if (call.hasParts()) {
    RADDLE_ASSIGN(call.partColumns, binding.count(collective.part_columns()));
  }
  RADDLE_TRY(checkSizes(call));
  RADDLE_ASSIGN(call.input, find(step.reads(0), scope, call.inputBytes()));
  RADDLE_ASSIGN(call.output, find(step.writes(0), scope, call.outputBytes()));
  if (step.reads_size() == 2) {
    RADDLE_ASSIGN(call.counts, find(step.reads(1), scope,
                                    call.group.size * sizeof(int64_t)));
  }
  return call;
}

Status StepRunner::wait() {
  bool hasStarted = awaited.front();
  awaited.erase(awaited.begin());
  if (!hasStarted)
    return {};
  return timed(
      recorder, "wait", [] { return "wait"; },
      [&] { return communicator.wait(); });
}

Status StepRunner::transfer(const Step &step, const Scope *scope) {
  bool sends = step.has_send();
  const Transfer &transfer = sends ? step.send() : step.receive();
  RADDLE_ASSIGN(size_t sizeBytes, binding.count(transfer.size_bytes()));
  RADDLE_ASSIGN(std::byte * bytes,
                find(sends ? step.reads(0) : step.writes(0), scope, sizeBytes));
  TransferCall call = {.peer = counterpartOf(manifest, rank, transfer.stage()),
                       .channel = transfer.channel(),
                       .bytes = {bytes, sizeBytes}};
  auto name = [&] {
    return joinText(sends ? "send " : "receive ", printBytes(sizeBytes),
                    sends ? " to rank " : " from rank ", call.peer);
  };
  return timed(recorder, "transfer", name, [&] {
    return sends ? communicator.send(call) : communicator.receive(call);
  });
}

} // namespace raddle::runtime
