// The steps that look at data: branches, loops, and sizes that are bound late.

#include "runtime/exec/StepRunner.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

using namespace format;

template <typename Number>
static Result<Number> readNumber(Device &device, DeviceBytes bytes) {
  Number number = 0;
  if (bytes.size() != sizeof(number))
    return Error(Code::Corrupt, "a step of the plan decides by ", bytes.size(),
                 " bytes; translate the model again");
  RADDLE_TRY(device.await());
  RADDLE_TRY(
      device.read(bytes.data(), std::as_writable_bytes(std::span(&number, 1))));
  return number;
}

static Status copyWhole(Device &device, DeviceBytes target,
                        DeviceBytes source) {
  if (target.size() != source.size())
    return Error(Code::Corrupt, "a loop of the plan copies ", source.size(),
                 " bytes into ", target.size(), "; translate the model again");
  return target.data() == source.data() ? Status()
                                        : device.copy(target, source.data());
}

StepRunner::Frame &StepRunner::prepareFrame() {
  if (frames.size() == depth + 1)
    frames.emplace_back();
  Frame &frame = frames[depth + 1];
  frame.inputs.clear();
  frame.outputs.clear();
  return frame;
}

Status StepRunner::placeSegment(Frame &frame, uint32_t segment) {
  RADDLE_ASSIGN(
      uint64_t sizeBytes,
      ArenaLayout::stack(*frame.allocations, segment, binding, ranges));
  RADDLE_ASSIGN(std::byte * start,
                device.reserveSegment(usedSegments++, sizeBytes));
  frame.buffers.resize(ranges.size());
  for (int index = 0; index < frame.allocations->size(); ++index)
    if (frame.allocations->Get(index).segment() == segment)
      frame.buffers[index] = {start + ranges[index].offsetBytes,
                              ranges[index].sizeBytes};
  return {};
}

Status StepRunner::runBlock(uint32_t index) {
  const Block &block = program.blocks(static_cast<int>(index));
  size_t segmentsBefore = usedSegments;
  Frame &frame = frames[++depth];
  frame.allocations = &block.allocations();
  frame.boundSymbols.clear();
  RADDLE_TRY(placeSegment(frame, 0));
  RADDLE_TRY(runSteps(rangeOf(block.steps()), nullptr));
  for (uint32_t symbol : frame.boundSymbols)
    binding.unbind(symbol);
  --depth;
  usedSegments = segmentsBefore;
  return {};
}

Status StepRunner::branch(const Step &step, const Scope *scope) {
  RADDLE_ASSIGN(uint8_t holds,
                readNumber<uint8_t>(device, find(step.reads(0), scope)));
  Frame &frame = prepareFrame();
  for (int index = 1; index < step.reads_size(); ++index)
    frame.inputs.push_back(find(step.reads(index), scope));
  for (const Buffer &buffer : step.writes())
    frame.outputs.push_back(find(buffer, scope));
  return runBlock(holds ? step.branch().then_block()
                        : step.branch().else_block());
}

Status StepRunner::loop(const Step &step, const Scope *scope) {
  const Loop &loop = step.loop();
  int carried = static_cast<int>(loop.carried());
  int64_t count = INT64_MAX;
  if (loop.has_count()) {
    RADDLE_ASSIGN(count, binding.count(loop.count()));
  }
  Frame &frame = prepareFrame();
  for (const Buffer &buffer : step.reads())
    frame.inputs.push_back(find(buffer, scope));

  // What is carried goes back and forth between the step's writes and spare
  // buffers. A row of a stack is made in a spare one too, which is aligned.
  size_t segmentsBefore = usedSegments;
  frame.spares.clear();
  for (int index = 0; index < step.writes_size(); ++index) {
    size_t sizeBytes = find(step.writes(index), scope).size();
    if (index >= carried)
      sizeBytes /= std::max<int64_t>(count, 1);
    RADDLE_ASSIGN(std::byte * spare,
                  device.reserveSegment(usedSegments++, sizeBytes));
    frame.spares.emplace_back(spare, sizeBytes);
  }

  for (int64_t iteration = 0; iteration < count; ++iteration) {
    if (!loop.has_count()) {
      RADDLE_ASSIGN(uint8_t goesOn,
                    readNumber<uint8_t>(device, frame.inputs.front()));
      if (!goesOn)
        break;
    }
    frame.outputs = frame.spares;
    for (int index = 0; index < carried && iteration % 2 == 0; ++index)
      frame.outputs[index] = find(step.writes(index), scope);
    RADDLE_TRY(runBlock(loop.block()));
    std::copy_n(frame.outputs.begin(), carried, frame.inputs.begin());
    for (int index = carried; index < step.writes_size(); ++index) {
      DeviceBytes row = frame.outputs[index];
      RADDLE_TRY(copyWhole(device,
                           find(step.writes(index), scope)
                               .subspan(iteration * row.size(), row.size()),
                           row));
    }
  }
  for (int index = 0; index < carried; ++index)
    RADDLE_TRY(copyWhole(device, find(step.writes(index), scope),
                         frame.inputs[index]));
  usedSegments = segmentsBefore;
  return {};
}

Status StepRunner::bindSymbol(const Step &step, const Scope *scope) {
  RADDLE_ASSIGN(int64_t value,
                readNumber<int64_t>(device, find(step.reads(0), scope)));
  Frame &frame = frames[depth];
  if (depth == 0 && frame.boundSymbols.empty()) {
    frame.allocations = &program.allocations();
    frame.buffers.clear();
    for (int index = 0; index < program.allocations_size(); ++index)
      frame.buffers.push_back(inArena(layout.allocation(index)));
  }
  RADDLE_TRY(binding.bindData(step.bind().symbol(), value));
  frame.boundSymbols.push_back(step.bind().symbol());
  if (depth == 0 && outputsAreLate) {
    // No output is written before the last bind, so any may move.
    RADDLE_ASSIGN(memory.outputs,
                  device.reserveSegment(0, binding.outputs().sizeBytes));
  }
  return placeSegment(frame, frame.boundSymbols.size());
}

} // namespace raddle::runtime
