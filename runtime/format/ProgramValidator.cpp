// Checks each list of steps once, and then adds up what the calls do.

#include "runtime/format/ProgramValidator.h"

#include "runtime/format/ElementType.h"
#include "runtime/format/Sizes.h"

#include <map>

namespace raddle::format {
namespace {
constexpr int kMaxBlockDepth = 64;

class ProgramValidator : Validator {
public:
  ProgramValidator(const Manifest &manifest,
                   std::span<const CallBuffers> kernels)
      : Validator(manifest), kernels(kernels),
        dependences(dependencesOf(manifest)) {}

  Status run() {
    uint32_t stages = manifest.programs_size();
    if (!require(stages == 1 || (manifest.mesh_size() != 0 &&
                                 stages == manifest.mesh(0).extent()),
                 "there are ", stages, " programs, not one for each stage"))
      return status;
    for (const List<Port> *ports : {&manifest.inputs(), &manifest.outputs()})
      for (const Port &port : *ports)
        for (uint32_t size : port.shape())
          require(!dependences[size].onMicrobatch, "the shape of '",
                  port.name(), "' depends on the microbatch");

    require(!hasLateOutputs(manifest) ||
                (deviceCount(manifest) == 1 && !manifest.has_training() &&
                 !manifest.has_generation()),
            "the shape of an output depends on data, on several devices or "
            "outside inference");

    for (const Program &each : manifest.programs()) {
      program = &each;
      checkProgram();
      ++stage;
    }
    for (const Effects &stretch : stretches)
      for (const auto &[channel, surplus] : stretch.surplus)
        require(surplus == 0, "the sends and receives of channel ",
                channel.number, " from stage ", channel.fromStage, " to stage ",
                channel.toStage, " differ in number");
    return status;
  }

private:
  /// What running a list of steps does.
  struct Effects {
    bool writesState = false;
    /// Sends less receives, modulo 2^64.
    std::map<StageChannel, uint64_t> surplus;

    void add(const Effects &other, uint64_t times = 1) {
      writesState = writesState || other.writesState;
      for (const auto &[channel, count] : other.surplus)
        surplus[channel] += times * count;
    }
  };

  struct Access {
    bool isWritable = true;
    bool isState = false;
  };
  /// One for each `ITERATION` buffer in scope.
  using Slots = std::vector<Access>;

  /// The parts of a run that the hooks separate.
  enum Stretch : uint8_t { kFirst, kAfterCommit, kEvaluation };

  void checkProgram() {
    for (const Variable &variable : program->variables())
      checkVariable(variable);
    checkAllocations(program->allocations());
    require(program->allocations().empty() || program->routines().empty(),
            "a program has both allocations and routines");

    blockDepths.clear();
    for (const Block &each : program->blocks())
      checkBlock(each);
    binds = 0;

    routineEffects.clear();
    for (const Routine &each : program->routines()) {
      routine = &each;
      checkAllocations(routine->allocations());
      checkAllocations(routine->kept());
      routineEffects.push_back({checkBody(routine->steps(), {}),
                                checkBody(routine->resumed_steps(), {})});
    }
    routine = nullptr;

    int hooks = checkTopSteps(program->steps(), kFirst);
    require(manifest.has_training()
                ? hooks == 2 && program->steps().rbegin()->has_hook()
                : hooks == 0 && program->evaluation().empty(),
            "a program's hooks do not suit its mode");
    require(checkTopSteps(program->evaluation(), kEvaluation) == 0,
            "an evaluation has a hook");
    require(!stretches[kFirst].writesState &&
                !stretches[kEvaluation].writesState,
            "state is written before its step has committed");
  }

  void checkBlock(const Block &checked) {
    block = &checked;
    binds = deepestBlock = 0;
    checkAllocations(block->allocations());
    require(!checkBody(block->steps(), {}).writesState, "a block writes state");
    require(deepestBlock < kMaxBlockDepth, "blocks nest too deeply");
    blockDepths.push_back(deepestBlock + 1);
    block = nullptr;
  }

  void checkVariable(const Variable &variable) {
    require(Variable::Kind_IsValid(variable.kind()) && isKnown(variable.type()),
            "a variable has an unknown kind or element type");
    for (const auto *sizes : {&variable.shape(), &variable.start()})
      for (uint32_t size : *sizes)
        if (checkSize(size))
          require(!dependences[size].onInputs &&
                      !dependences[size].onMicrobatch,
                  "a variable's size depends on the inputs or the microbatch");
    for (uint32_t axis : variable.replica_axes())
      checkIndex("mesh axis", axis, manifest.mesh_size());

    const List<StateTensor> &tensors = manifest.training().tensors();
    if (!isState(variable) ||
        !checkIndex("state tensor", variable.tensor(), tensors.size()))
      return;
    const StateTensor &tensor = tensors[static_cast<int>(variable.tensor())];
    require(variable.shape_size() == tensor.shape_size() &&
                variable.start_size() == tensor.shape_size(),
            "a box of '", tensor.names(0), "' needs ", tensor.shape_size(),
            " extents and starts");
  }

  void checkAllocations(const List<Allocation> &allocations) {
    for (uint64_t earlier = 0; const Allocation &allocation : allocations) {
      checkSize(allocation.size_bytes());
      for (uint32_t below : allocation.rests_on())
        if (checkIndex("allocation", below, earlier))
          require(allocations[static_cast<int>(below)].segment() ==
                      allocation.segment(),
                  "an allocation rests on one of another segment");
      ++earlier;
    }
  }

  bool checkAllocationUse(const char *kind, const List<Allocation> &allocations,
                          uint32_t index) {
    return checkIndex(kind, index, allocations.size()) &&
           require(allocations[static_cast<int>(index)].segment() <= binds,
                   "an allocation is used before the bind that places it");
  }

  Access checkBuffer(const Buffer &buffer, const Slots &slots) {
    uint32_t index = buffer.index();
    switch (buffer.space()) {
    case Buffer::ARENA:
      return {checkAllocationUse("allocation",
                                 block     ? block->allocations()
                                 : routine ? routine->allocations()
                                           : program->allocations(),
                                 index)};
    case Buffer::KEPT:
      return {checkAllocationUse("kept buffer",
                                 routine ? routine->kept()
                                         : Routine::default_instance().kept(),
                                 index)};
    case Buffer::VARIABLE:
      if (!checkIndex("variable", index, program->variables_size()))
        return {};
      return {.isState = isState(program->variables(static_cast<int>(index)))};
    case Buffer::OUTPUT:
      return {checkIndex("output", index,
                         block ? block->outputs() : manifest.outputs_size())};
    case Buffer::ITERATION:
      return checkIndex("iteration buffer", index, slots.size()) ? slots[index]
                                                                 : Access();
    case Buffer::INPUT:
      checkIndex("input", index,
                 block ? block->inputs() : manifest.inputs_size());
      return {.isWritable = false};
    case Buffer::WEIGHT:
      checkIndex("weight", index, manifest.weights_size());
      return {.isWritable = false};
    default:
      return {require(false, "a buffer is in an unknown space")};
    }
  }

  /// Checks steps among which may be calls and hooks, and counts the hooks.
  int checkTopSteps(const List<Step> &steps, Stretch stretch) {
    int hooks = 0;
    frames.clear();
    for (int index = 0; index < steps.size(); ++index) {
      const Step &step = steps[index];
      if (!step.has_call() && !step.has_hook()) {
        checkStep(steps, index, {}, stretches[stretch]);
        continue;
      }
      require(pendingCollectives == 0 && step.reads().empty() &&
                  step.writes().empty(),
              "a call or a hook has buffers, or a collective under way");
      if (step.has_call()) {
        checkCall(step.call(), stretches[stretch]);
        continue;
      }
      require(step.hook().kind() ==
                  (hooks++ == 0 ? Hook::COMMIT : Hook::CHECKPOINT),
              "the hooks are out of order");
      stretch = kAfterCommit;
    }
    require(pendingCollectives == 0, "a collective is never waited for");
    return hooks;
  }

  void checkCall(const Call &call, Effects &effects) {
    if (!checkIndex("routine", call.routine(), program->routines_size()))
      return;
    checkIndex("microbatch", call.microbatch(), microbatchCount(manifest));
    checkIndex("frame", call.frame(), microbatchCount(manifest));
    std::optional<uint32_t> &held = frames[{call.routine(), call.frame()}];
    require(!call.resumes() || held == call.microbatch(),
            "a call resumes a microbatch that its frame does not hold");
    held = call.resumes() ? std::nullopt : std::optional(call.microbatch());
    effects.add(routineEffects[call.routine()][call.resumes()]);
  }

  /// Checks a routine's steps or a repeat's.
  Effects checkBody(const List<Step> &steps, const Slots &slots) {
    Effects effects;
    int64_t pendingBefore = pendingCollectives;
    for (int index = 0; index < steps.size(); ++index)
      checkStep(steps, index, slots, effects);
    require(pendingCollectives == pendingBefore,
            "a routine or a repeat has unequal numbers of collectives and "
            "waits");
    return effects;
  }

  void checkStep(const List<Step> &steps, int index, const Slots &slots,
                 Effects &effects) {
    const Step &step = steps[index];
    for (const Buffer &buffer : step.reads())
      checkBuffer(buffer, slots);
    for (const Buffer &buffer : step.writes()) {
      Access access = checkBuffer(buffer, slots);
      require(access.isWritable, "a step writes to an input or a weight");
      effects.writesState = effects.writesState || access.isState;
    }

    require(!block || !(step.has_collective() || step.has_wait() ||
                        step.has_send() || step.has_receive()),
            "a block communicates");
    if (step.has_launch())
      checkLaunch(step);
    else if (step.has_branch() || step.has_loop())
      checkControl(step);
    else if (step.has_bind())
      checkBind(step);
    else if (step.has_invocation())
      checkInvocation(step);
    else if (step.has_collective())
      checkCollective(step, index + 1 < steps.size()
                                ? steps[index + 1]
                                : Step::default_instance());
    else if (step.has_wait())
      require(pendingCollectives-- > 0, "a wait has no collective to wait for");
    else if (step.has_repeat())
      checkRepeat(step.repeat(), slots, effects);
    else if (step.has_send() || step.has_receive())
      checkTransfer(step, effects);
    else
      require(false, step.has_call() || step.has_hook()
                         ? "a routine or a repeat has a call or a hook"
                         : "a step has an unknown action");
  }

  void checkLaunch(const Step &step) {
    uint32_t kernel = step.launch().kernel();
    if (!checkIndex("kernel", kernel, manifest.kernels_size()))
      return;
    const CallBuffers &used = kernels[kernel];
    if (used.total == 0)
      return;
    checkIndex("buffer", used.total - 1,
               step.reads_size() + step.writes_size());
    require(std::cmp_greater_equal(used.result, step.reads_size()),
            "a library call writes to a buffer that its step only reads");
  }

  void checkBlockUse(uint32_t index, int inputs, int outputs) {
    if (!checkIndex("block", index, blockDepths.size()))
      return;
    const Block &used = program->blocks(static_cast<int>(index));
    require(std::cmp_equal(used.inputs(), inputs) &&
                std::cmp_equal(used.outputs(), outputs),
            "a step does not have the inputs and outputs of its block");
    deepestBlock = std::max(deepestBlock, blockDepths[index]);
  }

  void checkControl(const Step &step) {
    int reads = step.reads_size(), writes = step.writes_size();
    if (step.has_branch()) {
      checkBlockUse(step.branch().then_block(), reads - 1, writes);
      checkBlockUse(step.branch().else_block(), reads - 1, writes);
      return;
    }
    const Loop &loop = step.loop();
    checkBlockUse(loop.block(), reads, writes);
    require(std::cmp_less_equal(loop.carried(), std::min(reads, writes)),
            "a loop carries more than it reads or writes");
    if (loop.has_count())
      checkSize(loop.count());
    else
      require(writes != 0 && std::cmp_equal(loop.carried(), writes),
              "a loop with no count must carry all its outputs");
  }

  void checkBind(const Step &step) {
    uint32_t symbol = step.bind().symbol();
    require(checkIndex("symbol", symbol, manifest.symbols_size()) &&
                manifest.symbols(static_cast<int>(symbol)).has_is_bound() &&
                step.reads_size() == 1 && step.writes().empty(),
            "a bind needs one read, and a symbol that is for it");
    require(repeatDepth == 0 && (block || program->routines().empty()),
            "a bind is in a repeat, or in a program with routines");
    ++binds;
  }

  void checkTensor(const Operand &tensor, const Step &step, bool isWritten) {
    checkIndex("buffer", tensor.buffer(),
               step.reads_size() + step.writes_size());
    require(isKnown(tensor.type()) &&
                (!isWritten ||
                 std::cmp_greater_equal(tensor.buffer(), step.reads_size())),
            "a plug-in's tensor has an unknown type, or cannot be written");
    for (uint32_t size : tensor.shape())
      checkSize(size);
  }

  void checkArguments(const Invocation::List &list, const Step &step) {
    for (const Invocation::Argument &argument : list.items()) {
      if (argument.has_tensor())
        checkTensor(argument.tensor(), step, argument.has_starts_as());
      if (argument.has_starts_as())
        checkIndex("buffer", argument.starts_as(), step.reads_size());
      if (argument.has_integer())
        checkSize(argument.integer());
      checkArguments(argument.list(), step);
    }
  }

  void checkInvocation(const Step &step) {
    const Invocation &invocation = step.invocation();
    checkIndex("operator", invocation.operator_(), manifest.operators_size());
    checkArguments(invocation.arguments(), step);
    for (const Operand &result : invocation.results())
      checkTensor(result, step, /*isWritten=*/true);
  }

  void checkCollective(const Step &step, const Step &next) {
    const Collective &collective = step.collective();
    bool hasCounts =
        collective.kind() == Collective::ALL_TO_ALL && step.reads_size() == 2;
    require((step.reads_size() == 1 || hasCounts) && step.writes_size() == 1,
            "a collective needs one read and one write");
    require(Collective::Kind_IsValid(collective.kind()) &&
                Collective::Reduction_IsValid(collective.reduction()) &&
                isKnown(collective.type()),
            "a collective has an unknown kind, reduction or element type");
    if (collective.is_over_microbatches())
      require(collective.kind() == Collective::ALL_GATHER,
              "only an all-gather can be over microbatches");
    else
      checkIndex("mesh axis", collective.mesh_axis(), manifest.mesh_size());
    checkSize(collective.rows());
    checkSize(collective.columns());
    checkSize(collective.part_columns());
    ++pendingCollectives;

    auto bucketOf = [](const Collective &member) {
      return std::tuple(member.kind(), member.reduction(), member.type(),
                        member.mesh_axis(), member.is_over_microbatches());
    };
    require(!collective.joins_next() ||
                (next.has_collective() &&
                 bucketOf(next.collective()) == bucketOf(collective)),
            "a collective joins a step that is unlike it");
  }

  void checkTransfer(const Step &step, Effects &effects) {
    bool sends = step.has_send();
    const Transfer &transfer = sends ? step.send() : step.receive();
    require(step.reads_size() == (sends ? 1 : 0) &&
                step.writes_size() == (sends ? 0 : 1),
            "a send needs one read, and a receive one write");
    checkIndex("stage", transfer.stage(), manifest.programs_size());
    require(transfer.stage() != stage, "a stage sends to itself");
    checkIndex("channel", transfer.channel(), kMaxChannels);
    checkSize(transfer.size_bytes());
    if (sends)
      ++effects.surplus[{stage, transfer.stage(), transfer.channel()}];
    else
      --effects.surplus[{transfer.stage(), stage, transfer.channel()}];
  }

  void checkRepeat(const Repeat &repeat, const Slots &outer, Effects &effects) {
    if (!require(repeat.iterations_size() > 0, "a repeat has no iterations"))
      return;
    Slots slots(repeat.iterations(0).buffers_size());
    for (const Repeat::Iteration &iteration : repeat.iterations()) {
      if (!require(
              std::cmp_equal(iteration.buffers_size(), slots.size()),
              "the iterations of a repeat differ in their number of buffers"))
        return;
      for (int slot = 0; slot < iteration.buffers_size(); ++slot) {
        Access access = checkBuffer(iteration.buffers(slot), outer);
        slots[slot] = {slots[slot].isWritable && access.isWritable,
                       slots[slot].isState || access.isState};
      }
    }
    ++repeatDepth;
    effects.add(checkBody(repeat.body(), slots), repeat.iterations_size());
    --repeatDepth;
  }

  std::span<const CallBuffers> kernels;
  std::vector<Dependence> dependences;
  /// Summed over the stages.
  std::array<Effects, 3> stretches;

  // The program being checked.
  uint32_t stage = 0;
  const Program *program = nullptr;
  const Routine *routine = nullptr;
  const Block *block = nullptr;
  /// How many blocks are running at most, while each does.
  std::vector<int> blockDepths;
  int deepestBlock = 0;
  int repeatDepth = 0;
  /// So far, in the block or the program.
  uint32_t binds = 0;
  /// Of each routine's steps, and of its resumed steps.
  std::vector<std::array<Effects, 2>> routineEffects;
  /// The microbatch that each routine has paused in each frame.
  std::map<std::pair<uint32_t, uint32_t>, std::optional<uint32_t>> frames;
  int64_t pendingCollectives = 0;
};
} // namespace

Status validatePrograms(const Manifest &manifest,
                        std::span<const CallBuffers> kernels) {
  return ProgramValidator(manifest, kernels).run();
}

} // namespace raddle::format
