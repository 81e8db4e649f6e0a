// Lists the calls that each stage makes in one run.

#include "dialects/graph/Training.h"
#include "passes/stage/CallOrder.h"
#include "passes/stage/Passes.h"
#include "passes/stage/Stages.h"

#include <set>

namespace raddle {
#define GEN_PASS_DEF_ORDERCALLSPASS
#include "passes/stage/Passes.h.inc"

using namespace stage;

namespace {
/// Gives each of a chunk's microbatches the first frame that is free.
class Frames {
public:
  int64_t take(int64_t microbatch) {
    if (free.empty())
      free.insert(count++);
    return held[microbatch] = free.extract(free.begin()).value();
  }
  int64_t release(int64_t microbatch) {
    return *free.insert(held.at(microbatch)).first;
  }

private:
  int64_t count = 0;
  std::set<int64_t> free;
  DenseMap<int64_t, int64_t> held;
};

class StageWriter {
public:
  StageWriter(ModuleOp module, ArrayRef<func::FuncOp> chunks, int64_t stage)
      : module(module), chunks(chunks), stage(stage),
        b(ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody())),
        shape{stageCount(module), std::ssize(chunks) / stageCount(module),
              microbatchCount(module)} {}

  void write() {
    auto op = plan::StageOp::create(b);
    b.createBlock(&op.getSteps());
    if (graph::isTraining(module))
      writeTrainingStep();
    else
      writeForwardCalls();
    b.createBlock(&op.getEvaluation());
    if (!graph::isTraining(module))
      return;
    call(Part::Prepare);
    writeForwardCalls();
    call(Part::Total);
  }

private:
  void writeTrainingStep() {
    call(Part::Prepare);
    SmallVector<Frames, 1> framesOf(shape.interleave);
    for (const ChunkCall &next : orderTrainingCalls(shape, stage)) {
      Frames &frames = framesOf[next.chunk / shape.stages];
      call(next, next.isBackward ? frames.release(next.microbatch)
                                 : frames.take(next.microbatch));
    }
    call(Part::Reduce);
    call(Part::Update);
  }

  void writeForwardCalls() {
    for (const ChunkCall &next : orderForwardCalls(shape, stage))
      call(next, /*frame=*/0);
  }

  void call(const ChunkCall &next, int64_t frame) {
    func::FuncOp chunk = chunks[next.chunk];
    plan::CallOp::create(b, chunk.getName(), next.microbatch, frame,
                         next.isBackward);
  }

  void call(Part part) {
    if (func::FuncOp routine = findRoutine(module, part, stage))
      plan::CallOp::create(b, routine.getName(), /*microbatch=*/0, /*frame=*/0);
  }

  ModuleOp module;
  ArrayRef<func::FuncOp> chunks;
  int64_t stage;
  ImplicitLocOpBuilder b;
  PipelineShape shape;
};

struct OrderCalls : impl::OrderCallsPassBase<OrderCalls> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> chunks = chunksOf(module);
    if (chunks.empty())
      return markAllAnalysesPreserved();
    for (int64_t stage = 0; stage < stageCount(module); ++stage)
      StageWriter(module, chunks, stage).write();
  }
};
} // namespace
} // namespace raddle
