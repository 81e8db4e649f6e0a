// Where a program's allocations and frames lie in the arena.

#ifndef RADDLE_RUNTIME_EXEC_ARENALAYOUT_H
#define RADDLE_RUNTIME_EXEC_ARENALAYOUT_H

#include "runtime/exec/Binding.h"
#include "runtime/format/Manifest.h"

#include <set>

namespace raddle::runtime {

/// The arena starts with the memory that all the calls share. Above that are
/// each routine's frames, each as large as its largest microbatch needs.
class ArenaLayout {
public:
  struct Range {
    uint64_t offsetBytes = 0;
    uint64_t sizeBytes = 0;
  };

  /// `program` must be valid, and outlive the layout.
  explicit ArenaLayout(const format::Program &program);

  /// Fills `ranges`, in which those of other segments are empty, and returns
  /// the height of the stack.
  static Result<uint64_t>
  stack(const format::List<format::Allocation> &allocations, uint32_t segment,
        const Binding &binding, std::vector<Range> &ranges);

  /// Makes room for every call, and places the program's own allocations.
  /// `binding` is at microbatch 0 before and after.
  Status fit(Binding &binding);
  /// Places the buffers of `call`, whose microbatch `binding` is at.
  Status enter(const format::Call &call, const Binding &binding);

  uint64_t sizeBytes() const { return sharedBytes + framesBytes; }
  /// What is kept for the resumed steps.
  uint64_t keptBytes() const { return framesBytes; }

  Range allocation(uint32_t index) const { return allocations[index]; }
  Range kept(uint32_t index) const {
    return {frameOffsetBytes + keptRanges[index].offsetBytes,
            keptRanges[index].sizeBytes};
  }

private:
  struct Frames {
    uint64_t count = 0;
    uint64_t eachBytes = 0;
    uint64_t offsetBytes = 0;
  };

  Status makeRoom(uint32_t routine, const Binding &binding);

  const format::Program &program;
  /// Each microbatch, with each routine that is called for it.
  std::set<std::pair<uint32_t, uint32_t>> uses;
  /// For each routine.
  std::vector<Frames> frames;
  uint64_t sharedBytes = 0;
  uint64_t framesBytes = 0;

  // The call in progress.
  std::vector<Range> allocations;
  std::vector<Range> keptRanges;
  uint64_t frameOffsetBytes = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_ARENALAYOUT_H
