// Describes a rank's kernels, buffers and steps.

#include "passes/emit/Program.h"

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Steps.h"
#include "passes/emit/ElementType.h"
#include "passes/emit/LibraryCall.h"
#include "passes/schedule/Footprint.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

static format::Collective::Kind convert(plan::CollectiveKind kind) {
  switch (kind) {
  case plan::CollectiveKind::AllReduce:
    return format::Collective::ALL_REDUCE;
  case plan::CollectiveKind::AllGather:
    return format::Collective::ALL_GATHER;
  case plan::CollectiveKind::ReduceScatter:
    return format::Collective::REDUCE_SCATTER;
  case plan::CollectiveKind::AllToAll:
    return format::Collective::ALL_TO_ALL;
  }
  llvm_unreachable("unknown kind of collective");
}

namespace {
class ProgramDescriber {
public:
  ProgramDescriber(func::FuncOp main, SizeTable &sizes,
                   format::Manifest &manifest)
      : main(main), sizes(sizes), manifest(manifest) {}

  Status run() {
    RADDLE_TRY(describeKernels());
    manifest.add_programs();
    numberBuffers();
    for (Operation &op : main.getOps())
      if (plan::isStep(&op))
        describeStep(&op, *manifest.mutable_programs(0)->add_steps());
    return {};
  }

private:
  using BufferList = google::protobuf::RepeatedPtrField<format::Buffer>;

  Status describeKernels() {
    for (auto op : main->getParentOfType<ModuleOp>().getOps<plan::KernelOp>()) {
      if (!op.getTasksAttr() || !op.getScratchBytesAttr())
        return Error(Code::Internal, "kernel '", op.getSymName().str(),
                     "' has no code");
      kernels[op.getSymNameAttr()] = manifest.kernels_size();
      format::Kernel &kernel = *manifest.add_kernels();
      kernel.set_name(op.getSymName().str());
      if (op.getThreads())
        describeLibraryCall(op, sizes, kernel);
      kernel.set_tasks(sizes.indexOf(op.getTasksAttr()));
      kernel.set_scratch_bytes(sizes.indexOf(op.getScratchBytesAttr()));
      kernel.set_threads(op.getThreads().value_or(0));
    }
    return {};
  }

  template <typename Values>
  void number(Values &&values, format::Buffer::Space space) {
    uint32_t index = 0;
    for (Value value : values) {
      buffers[value].set_space(space);
      buffers[value].set_index(index++);
    }
  }

  void numberBuffers() {
    number(main.getArguments(), format::Buffer::INPUT);
    number(main.front().getTerminator()->getOperands(), format::Buffer::OUTPUT);
    number(main.getOps<plan::WeightOp>(), format::Buffer::WEIGHT);
    number(main.getOps<plan::AllocateOp>(), format::Buffer::ARENA);
    for (auto op : main.getOps<plan::AllocateOp>()) {
      format::Allocation &allocation =
          *manifest.mutable_programs(0)->add_allocations();
      allocation.set_size_bytes(
          sizes.indexOf(schedule::sizeBytes(op.getType())));
      for (Value below : op.getRestsOn())
        allocation.add_rests_on(buffers.at(below).index());
    }
  }

  void list(ValueRange values, BufferList &list) {
    for (Value value : values)
      *list.Add() = buffers.at(value);
  }

  void describeStep(Operation *op, format::Step &step) {
    if (auto run = dyn_cast<plan::RunOp>(op)) {
      list(run.getReads(), *step.mutable_reads());
      list(run.getWrites(), *step.mutable_writes());
      describeLaunch(run, *step.mutable_launch());
    } else if (auto start = dyn_cast<plan::StartOp>(op)) {
      list(start.getRead(), *step.mutable_reads());
      list(start.getWrite(), *step.mutable_writes());
      describeCollective(start, *step.mutable_collective());
    } else if (auto repeat = dyn_cast<plan::RepeatOp>(op)) {
      describeRepeat(repeat, *step.mutable_repeat());
    } else {
      step.mutable_wait();
    }
  }

  void describeLaunch(plan::RunOp op, format::Launch &launch) {
    launch.set_kernel(kernels.at(op.getKernelAttr().getAttr()));
    for (StringRef site : op.getFaultSites().getAsValueRange<StringAttr>())
      launch.add_fault_sites(site.str());
  }

  void describeCollective(plan::StartOp op, format::Collective &collective) {
    collective.set_kind(convert(op.getKind()));
    collective.set_reduction(op.getIsMax() ? format::Collective::MAX
                                           : format::Collective::SUM);
    ArrayRef<StringAttr> axes;
    if (dist::MeshAttr mesh = dist::getMesh(op))
      axes = mesh.getAxes();
    collective.set_mesh_axis(llvm::find(axes, op.getAxisAttr()) - axes.begin());
    collective.set_type(storedTypeOf(op.getRead()));

    ArrayRef<Size> whole = graph::shapeOf(
        op.getKind() == plan::CollectiveKind::AllGather ? op.getWrite()
                                                        : op.getRead());
    size_t dim = op.getDim().value_or(0);
    auto product = [&](ArrayRef<Size> extents) {
      return graph::product(op.getContext(), extents);
    };
    collective.set_rows(sizes.indexOf(product(whole.take_front(dim))));
    collective.set_columns(sizes.indexOf(product(whole.drop_front(dim))));
    if (Size part = op.getPartExtentAttr())
      collective.set_part_columns(
          sizes.indexOf(part * product(whole.drop_front(dim + 1))));
  }

  void describeRepeat(plan::RepeatOp op, format::Repeat &repeat) {
    for (uint64_t i = 0; i < op.getCount(); ++i) {
      format::Repeat::Iteration &iteration = *repeat.add_iterations();
      for (BlockArgument argument : op.getBody()->getArguments())
        *iteration.add_buffers() = buffers.at(op.getBuffersOf(argument)[i]);
    }
    number(op.getBody()->getArguments(), format::Buffer::ITERATION);
    for (Operation &step : *op.getBody())
      describeStep(&step, *repeat.add_body());
  }

  func::FuncOp main;
  SizeTable &sizes;
  format::Manifest &manifest;
  DenseMap<StringAttr, uint32_t> kernels;
  DenseMap<Value, format::Buffer> buffers;
};
} // namespace

Status describeProgram(func::FuncOp main, SizeTable &sizes,
                       format::Manifest &manifest) {
  return ProgramDescriber(main, sizes, manifest).run();
}

} // namespace raddle::emit
