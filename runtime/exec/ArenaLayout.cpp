// Stacks allocations on those that they rest on.

#include "runtime/exec/ArenaLayout.h"

namespace raddle::runtime {

using namespace format;

static Error tooLarge() {
  return Error(Code::OutOfMemory, "the run needs more than ", kMaxBufferBytes,
               " bytes; use smaller inputs");
}

Result<uint64_t> ArenaLayout::stack(const List<Allocation> &allocations,
                                    uint32_t segment, const Binding &binding,
                                    std::vector<Range> &ranges) {
  auto topOf = [](const Range &range) {
    return alignUp(range.offsetBytes + range.sizeBytes, kBufferAlignmentBytes);
  };
  uint64_t heightBytes = 0;
  ranges.clear();
  for (const Allocation &allocation : allocations) {
    Range &range = ranges.emplace_back();
    if (allocation.segment() != segment)
      continue;
    RADDLE_ASSIGN(range.sizeBytes, binding.count(allocation.size_bytes()));
    for (uint32_t below : allocation.rests_on())
      range.offsetBytes = std::max(range.offsetBytes, topOf(ranges[below]));
    heightBytes = std::max(heightBytes, topOf(range));
    if (heightBytes > kMaxBufferBytes)
      return tooLarge();
  }
  return heightBytes;
}

ArenaLayout::ArenaLayout(const Program &program)
    : program(program), frames(program.routines_size()) {
  for (const List<Step> *steps : {&program.steps(), &program.evaluation()})
    for (const Step &step : *steps) {
      if (!step.has_call())
        continue;
      const Call &call = step.call();
      uses.emplace(call.microbatch(), call.routine());
      uint64_t &count = frames[call.routine()].count;
      count = std::max<uint64_t>(count, call.frame() + 1);
    }
}

Status ArenaLayout::fit(Binding &binding) {
  sharedBytes = 0;
  for (Frames &each : frames)
    each.eachBytes = 0;
  for (auto [microbatch, routine] : uses) {
    RADDLE_TRY(binding.selectMicrobatch(microbatch));
    RADDLE_TRY(makeRoom(routine, binding));
  }
  RADDLE_TRY(binding.selectMicrobatch(0));
  RADDLE_ASSIGN(uint64_t ownBytes,
                stack(program.allocations(), 0, binding, allocations));
  sharedBytes = std::max(sharedBytes, ownBytes);

  framesBytes = 0;
  for (Frames &each : frames) {
    each.offsetBytes = sizeBytes();
    if (__int128{each.count} * each.eachBytes + sizeBytes() > kMaxBufferBytes)
      return tooLarge();
    framesBytes += each.count * each.eachBytes;
  }
  return {};
}

Status ArenaLayout::makeRoom(uint32_t index, const Binding &binding) {
  const Routine &routine = program.routines(static_cast<int>(index));
  RADDLE_ASSIGN(uint64_t ownBytes,
                stack(routine.allocations(), 0, binding, allocations));
  RADDLE_ASSIGN(uint64_t frameBytes,
                stack(routine.kept(), 0, binding, keptRanges));
  sharedBytes = std::max(sharedBytes, ownBytes);
  frames[index].eachBytes = std::max(frames[index].eachBytes, frameBytes);
  return {};
}

Status ArenaLayout::enter(const Call &call, const Binding &binding) {
  const Routine &routine = program.routines(static_cast<int>(call.routine()));
  RADDLE_TRY(stack(routine.allocations(), 0, binding, allocations));
  RADDLE_TRY(stack(routine.kept(), 0, binding, keptRanges));
  const Frames &own = frames[call.routine()];
  frameOffsetBytes = own.offsetBytes + call.frame() * own.eachBytes;
  return {};
}

} // namespace raddle::runtime
