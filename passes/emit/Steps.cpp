// Describes the buffers and the steps of one function.

#include "passes/emit/Steps.h"

#include "dialects/plan/Steps.h"
#include "passes/emit/ElementType.h"
#include "passes/emit/Interface.h"
#include "passes/emit/Invocation.h"
#include "passes/schedule/Footprint.h"
#include "passes/stage/Stages.h"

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
class RoutineDescriber {
public:
  RoutineDescriber(func::FuncOp function, const Numbering &numbering,
                   SizeTable &sizes)
      : function(function), numbering(numbering), sizes(sizes) {}

  void describe(format::Routine &routine) {
    routine.set_name(function.getName().str());
    number(function.getArguments(), format::Buffer::INPUT);
    number(function.front().getTerminator()->getOperands(),
           format::Buffer::OUTPUT);
    auto *steps = routine.mutable_steps();
    for (Operation &op : function.getOps()) {
      if (auto weight = dyn_cast<plan::WeightOp>(op))
        setBuffer(weight, format::Buffer::WEIGHT, numbering.weights.at(weight));
      else if (auto read = dyn_cast<plan::ReadOp>(op))
        setBuffer(read, format::Buffer::VARIABLE,
                  numbering.variables.at(read.getVariableAttr().getAttr()));
      else if (auto allocate = dyn_cast<plan::AllocateOp>(op))
        describeAllocation(allocate, routine);
      else if (isa<plan::PauseOp>(op))
        steps = routine.mutable_resumed_steps();
      else if (plan::isStep(&op))
        describeStep(&op, *steps->Add());
    }
  }

private:
  using BufferList = google::protobuf::RepeatedPtrField<format::Buffer>;

  void setBuffer(Value value, format::Buffer::Space space, uint32_t index) {
    buffers[value].set_space(space);
    buffers[value].set_index(index);
  }

  void number(ValueRange values, format::Buffer::Space space) {
    for (auto [index, value] : llvm::enumerate(values))
      setBuffer(value, space, index);
  }

  uint32_t bytesOf(Value buffer) {
    return sizes.indexOf(schedule::sizeBytes(graph::typeOf(buffer)));
  }

  void describeAllocation(plan::AllocateOp op, format::Routine &routine) {
    auto *list =
        op.getKept() ? routine.mutable_kept() : routine.mutable_allocations();
    setBuffer(op, op.getKept() ? format::Buffer::KEPT : format::Buffer::ARENA,
              list->size());
    format::Allocation &allocation = *list->Add();
    allocation.set_size_bytes(bytesOf(op));
    allocation.set_segment(op.getSegment());
    for (Value below : op.getRestsOn())
      allocation.add_rests_on(buffers.at(below).index());
  }

  void list(ValueRange values, BufferList &list) {
    for (Value value : values)
      *list.Add() = buffers.at(value);
  }

  template <typename Op> void listBuffers(Op op, format::Step &step) {
    list(op.getReads(), *step.mutable_reads());
    list(op.getWrites(), *step.mutable_writes());
  }

  uint32_t blockOf(FlatSymbolRefAttr body) {
    return numbering.blocks.at(body.getAttr());
  }

  void describeStep(Operation *op, format::Step &step) {
    if (auto run = dyn_cast<plan::RunOp>(op)) {
      listBuffers(run, step);
      describeRun(run, step);
    } else if (auto branch = dyn_cast<plan::BranchOp>(op)) {
      listBuffers(branch, step);
      step.mutable_branch()->set_then_block(blockOf(branch.getOnTrueAttr()));
      step.mutable_branch()->set_else_block(blockOf(branch.getOnFalseAttr()));
    } else if (auto loop = dyn_cast<plan::IterateOp>(op)) {
      listBuffers(loop, step);
      step.mutable_loop()->set_block(blockOf(loop.getBodyAttr()));
      step.mutable_loop()->set_carried(loop.getCarried());
      if (Size count = loop.getCountAttr())
        step.mutable_loop()->set_count(sizes.indexOf(count));
    } else if (auto bind = dyn_cast<graph::BindOp>(op)) {
      list(bind.getValue(), *step.mutable_reads());
      step.mutable_bind()->set_symbol(sizes.indexOfSymbol(bind.getSymbol()));
    } else if (auto start = dyn_cast<plan::StartOp>(op)) {
      list(start.getRead(), *step.mutable_reads());
      if (Value counts = start.getCounts())
        list(counts, *step.mutable_reads());
      list(start.getWrite(), *step.mutable_writes());
      describeCollective(start, *step.mutable_collective());
    } else if (auto send = dyn_cast<plan::SendOp>(op)) {
      list(send.getValue(), *step.mutable_reads());
      describeTransfer(send.getValue(), send.getChunk(), /*sends=*/true,
                       *step.mutable_send());
    } else if (auto fill = dyn_cast<plan::FillOp>(op)) {
      list(fill.getBuffer(), *step.mutable_writes());
      describeTransfer(fill.getBuffer(), fill.getChunk(), /*sends=*/false,
                       *step.mutable_receive());
    } else if (auto repeat = dyn_cast<plan::RepeatOp>(op)) {
      describeRepeat(repeat, *step.mutable_repeat());
    } else {
      step.mutable_wait();
    }
  }

  /// There is a channel from each chunk to each other. A stage's other routines
  /// use those of its first chunk.
  void describeTransfer(Value buffer, int64_t peer, bool sends,
                        format::Transfer &transfer) {
    auto module = function->getParentOfType<ModuleOp>();
    int64_t own = stage::numberOf(function),
            chunks = std::ssize(stage::chunksOf(module));
    transfer.set_stage(peer % stage::stageCount(module));
    transfer.set_channel(sends ? own * chunks + peer : peer * chunks + own);
    transfer.set_size_bytes(bytesOf(buffer));
  }

  void describeRun(plan::RunOp op, format::Step &step) {
    if (auto [kernel, custom] =
            numbering.customCalls.lookup(op.getKernelAttr().getAttr());
        kernel) {
      step.mutable_invocation()->set_operator_(custom);
      return describeInvocation(op, kernel, sizes, *step.mutable_invocation());
    }
    format::Launch &launch = *step.mutable_launch();
    launch.set_kernel(numbering.kernels.at(op.getKernelAttr().getAttr()));
    for (StringRef site : op.getFaultSites().getAsValueRange<StringAttr>())
      launch.add_fault_sites(site.str());
  }

  void describeCollective(plan::StartOp op, format::Collective &collective) {
    collective.set_kind(convert(op.getKind()));
    collective.set_reduction(op.getIsMax() ? format::Collective::MAX
                                           : format::Collective::SUM);
    if (op.getAxis() == dist::kMicrobatchAxis)
      collective.set_is_over_microbatches(true);
    else if (dist::MeshAttr mesh = dist::getMesh(op))
      collective.set_mesh_axis(storedAxis(mesh, op.getAxis()));
    collective.set_is_last_only(op.getLastOnly());
    collective.set_joins_next(op.getJoinsNext());
    collective.set_type(storedTypeOf(op.getRead()));

    ArrayRef<Size> whole = graph::shapeOf(
        op.getKind() == plan::CollectiveKind::AllGather ? op.getWrite()
                                                        : op.getRead());
    size_t dim = op.getDim().value_or(0);
    if (op.getKind() == plan::CollectiveKind::AllToAll) {
      whole = whole.drop_front(); // One matrix for each member.
      dim = 1;
    }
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

  func::FuncOp function;
  const Numbering &numbering;
  SizeTable &sizes;
  DenseMap<Value, format::Buffer> buffers;
};
} // namespace

void describeRoutine(func::FuncOp function, const Numbering &numbering,
                     SizeTable &sizes, format::Routine &routine) {
  RoutineDescriber(function, numbering, sizes).describe(routine);
}

} // namespace raddle::emit
