// Describes the kernels, and the variables and calls of each stage.

#include "passes/emit/Program.h"

#include "dialects/graph/Generation.h"
#include "dialects/graph/Location.h"
#include "dialects/plan/Steps.h"
#include "passes/emit/ElementType.h"
#include "passes/emit/Interface.h"
#include "passes/emit/LibraryCall.h"
#include "passes/emit/Steps.h"
#include "passes/emit/Work.h"
#include "passes/fuse/CustomCalls.h"
#include "passes/stage/Stages.h"

namespace raddle::emit {

// The dialect's kinds are the format's, in the same order.
static_assert(int(plan::VariableKind::Gradient) == format::Variable::GRADIENT);

namespace {
class ProgramDescriber {
public:
  ProgramDescriber(ModuleOp module, SizeTable &sizes,
                   format::Manifest &manifest)
      : module(module), symbols(module), sizes(sizes), manifest(manifest) {}

  Status run() {
    RADDLE_TRY(describeKernels());
    module.walk([&](plan::WeightOp op) {
      numbering.weights.try_emplace(op, numbering.weights.size());
    });
    for (auto variable : module.getOps<plan::VariableOp>())
      if (stage::isState(variable))
        unusedState.insert(variable.getNameAttr());
    module.walk([&](plan::ReadOp read) {
      unusedState.remove(read.getVariableAttr().getAttr());
    });

    for (auto stage : module.getOps<plan::StageOp>())
      describeStage(stage, *manifest.add_programs());
    if (manifest.programs().empty())
      describeMain(*manifest.add_programs());
    return {};
  }

private:
  using Steps = google::protobuf::RepeatedPtrField<format::Step>;

  Status describeKernels() {
    for (auto op : module.getOps<plan::KernelOp>()) {
      if (graph::CustomOp call = customCallOf(op)) {
        numbering.customCalls[op.getSymNameAttr()] = {
            op, operatorNamed(call.getNameAttr())};
        continue;
      }
      if (!op.getTasksAttr() || !op.getScratchBytesAttr())
        return Error(Code::Internal, "kernel '", op.getSymName().str(),
                     "' has no code");
      numbering.kernels[op.getSymNameAttr()] = manifest.kernels_size();
      format::Kernel &kernel = *manifest.add_kernels();
      kernel.set_name(op.getSymName().str());
      if (op.getThreads())
        describeLibraryCall(op, sizes, kernel);
      kernel.set_tasks(sizes.indexOf(op.getTasksAttr()));
      kernel.set_scratch_bytes(sizes.indexOf(op.getScratchBytesAttr()));
      kernel.set_threads(op.getThreads().value_or(0));
      kernel.set_source(graph::describeLocation(op.getLoc()));
      Work work = countWork(op);
      kernel.set_flops(sizes.indexOf(work.flops));
      kernel.set_traffic_bytes(sizes.indexOf(work.bytes));
    }
    return {};
  }

  uint32_t operatorNamed(StringAttr name) {
    auto [entry, isNew] = operators.try_emplace(name, operators.size());
    if (isNew)
      manifest.add_operators()->set_name(name.str());
    return entry->second;
  }

  void addBlock(FlatSymbolRefAttr name, format::Program &program) {
    if (numbering.blocks.contains(name.getAttr()))
      return;
    auto body = symbols.lookup<func::FuncOp>(name.getAttr());
    format::Routine described;
    describe(body, described, program);
    numbering.blocks[name.getAttr()] = program.blocks_size();
    format::Block &block = *program.add_blocks();
    block.mutable_allocations()->Swap(described.mutable_allocations());
    block.mutable_steps()->Swap(described.mutable_steps());
    block.set_inputs(body.getNumArguments());
    block.set_outputs(body.getNumResults());
  }

  void describeMain(format::Program &program) {
    format::Routine main;
    describe(symbols.lookup<func::FuncOp>("main"), main, program);
    program.mutable_allocations()->Swap(main.mutable_allocations());
    program.mutable_steps()->Swap(main.mutable_steps());
  }

  void describeStage(plan::StageOp stage, format::Program &program) {
    numbering.variables.clear();
    numbering.blocks.clear();
    routines.clear();
    describeCalls(stage.getSteps(), *program.mutable_steps(), program);
    describeCalls(stage.getEvaluation(), *program.mutable_evaluation(),
                  program);
    // A checkpoint holds even the state that the loss does not depend on.
    for (StringAttr name : unusedState.takeVector())
      addVariable(name, program);
  }

  void describeCalls(Region &calls, Steps &steps, format::Program &program) {
    for (Operation &op : calls.getOps()) {
      format::Step &step = *steps.Add();
      auto call = dyn_cast<plan::CallOp>(op);
      if (!call) {
        step.mutable_hook()->set_kind(isa<plan::CommitOp>(op)
                                          ? format::Hook::COMMIT
                                          : format::Hook::CHECKPOINT);
        continue;
      }
      format::Call &entry = *step.mutable_call();
      entry.set_routine(routineNamed(call.getCalleeAttr().getAttr(), program));
      entry.set_resumes(call.getResumes());
      entry.set_microbatch(call.getMicrobatch());
      entry.set_frame(call.getFrame());
    }
  }

  uint32_t routineNamed(StringAttr name, format::Program &program) {
    auto [entry, isNew] = routines.try_emplace(name, program.routines_size());
    if (isNew)
      describe(symbols.lookup<func::FuncOp>(name), *program.add_routines(),
               program);
    return entry->second;
  }

  void describe(func::FuncOp function, format::Routine &routine,
                format::Program &program) {
    for (auto read : function.getOps<plan::ReadOp>())
      addVariable(read.getVariableAttr().getAttr(), program);
    function.walk([&](plan::BranchOp branch) {
      addBlock(branch.getOnTrueAttr(), program);
      addBlock(branch.getOnFalseAttr(), program);
    });
    function.walk(
        [&](plan::IterateOp loop) { addBlock(loop.getBodyAttr(), program); });
    describeRoutine(function, numbering, sizes, routine);
  }

  void addVariable(StringAttr name, format::Program &program) {
    if (!numbering.variables.try_emplace(name, program.variables_size()).second)
      return;
    auto op = symbols.lookup<plan::VariableOp>(name);
    format::Variable &variable = *program.add_variables();
    variable.set_kind(graph::isCache(op.getType())
                          ? format::Variable::CACHE
                          : static_cast<format::Variable::Kind>(op.getKind()));
    variable.set_type(storedType(op.getType().getElementType()));
    for (Size extent : op.getType().getShape())
      variable.add_shape(sizes.indexOf(extent));
    if (!stage::isState(op))
      return;
    variable.set_tensor(*op.getTensor());
    for (Size start : op.getStart().getAsRange<Size>())
      variable.add_start(sizes.indexOf(start));
    for (StringRef axis : op.getReplicaAxes().getAsValueRange<StringAttr>())
      variable.add_replica_axes(storedAxis(dist::getMesh(module), axis));
    variable.set_is_copy(!heldState.insert(name).second);
  }

  ModuleOp module;
  SymbolTable symbols;
  SizeTable &sizes;
  format::Manifest &manifest;
  Numbering numbering;
  DenseMap<StringAttr, uint32_t> operators;
  /// Of the program at hand.
  DenseMap<StringAttr, uint32_t> routines;
  SetVector<StringAttr> unusedState;
  DenseSet<StringAttr> heldState;
};
} // namespace

Status describePrograms(ModuleOp module, SizeTable &sizes,
                        format::Manifest &manifest) {
  return ProgramDescriber(module, sizes, manifest).run();
}

} // namespace raddle::emit
