// Finds the checkpoints in a job's folder, without changing or locking it.

#ifndef RADDLE_RUNTIME_CHECKPOINT_CATALOG_H
#define RADDLE_RUNTIME_CHECKPOINT_CATALOG_H

#include "runtime/checkpoint/Checkpoint.h"

namespace raddle::checkpoint {

struct Entry {
  int64_t step = 0;
  std::string path;
  /// Where folders cannot be renamed: the empty file that commits this one,
  /// such as "step-00000020.save-1f2e" for the folder "save-1f2e".
  std::string marker;
};

constexpr std::string_view kSavePrefix = "save-";

/// The name of a committed checkpoint's folder, such as "step-00000020".
std::string folderNameOf(int64_t step);

/// The committed checkpoints, oldest first, whether damaged or not.
Result<std::vector<Entry>> listCheckpoints(const std::string &folder);

/// Checks every byte, and that the checkpoint is of the step it is named for.
/// Fails with `Interrupted` if a running job removes it meanwhile.
Result<Checkpoint> verify(const Entry &entry);

/// Receives a sentence for the user.
using Warn = std::function<void(const std::string &message)>;

/// The newest checkpoint that verifies, or nothing if the folder has none at
/// all. Warns of each damaged one that it passes over. Fails if all are
/// damaged, or on meeting one that is unreadable or of a newer version.
Result<std::optional<Checkpoint>> findNewest(const std::string &folder,
                                             const Warn &warn);

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_CATALOG_H
