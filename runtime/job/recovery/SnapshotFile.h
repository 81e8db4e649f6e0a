// Copies of the job's state, in memory that outlives the workers.

#ifndef RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTFILE_H
#define RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTFILE_H

#include "runtime/format/Mapping.h"
#include "runtime/job/recovery/SnapshotLayout.h"

#include <atomic>

namespace raddle::runtime {

/// A host's agent and its workers all map one. It has room for every box, and
/// takes memory only for those that are written. Each box bears the step of its
/// contents, and none while it is being written.
class SnapshotFile {
public:
  /// One can be overwritten while the other is whole.
  static constexpr int kGenerations = 2;

  /// The file has no name. It is empty if the system allows none so large.
  static Result<format::FileDescriptor> create(const SnapshotLayout &layout);
  static Result<SnapshotFile> map(SnapshotLayout layout,
                                  const format::FileDescriptor &file);

  const SnapshotLayout &layout() const { return boxLayout; }
  /// 0 if the file is empty.
  uint32_t boxCount() const {
    return memory.sizeBytes() == 0 ? 0 : boxLayout.boxes().size();
  }

  std::optional<int64_t> stepOf(int generation, uint32_t box) const;
  std::span<std::byte> bytesOf(int generation, uint32_t box) const;
  void forget(int generation, uint32_t box) const {
    stampOf(generation, box) = 0;
  }

  /// Has `fill` write the box, which stays forgotten if that fails.
  template <typename Fill>
  Status write(int generation, uint32_t box, int64_t step,
               const Fill &fill) const {
    forget(generation, box);
    RADDLE_TRY(fill(bytesOf(generation, box)));
    stampOf(generation, box) = step + 1;
    return {};
  }

private:
  std::atomic_ref<int64_t> stampOf(int generation, uint32_t box) const;

  SnapshotLayout boxLayout;
  format::Mapping memory;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_RECOVERY_SNAPSHOTFILE_H
