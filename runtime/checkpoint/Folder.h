// The supervisor's side of checkpoints: it owns the folder and commits saves.

#ifndef RADDLE_RUNTIME_CHECKPOINT_FOLDER_H
#define RADDLE_RUNTIME_CHECKPOINT_FOLDER_H

#include "runtime/checkpoint/Catalog.h"
#include "runtime/format/FileDescriptor.h"

namespace raddle::checkpoint {

/// A job calls `open` and `resume`. Then, for each save, it calls `beginSave`,
/// has every rank's `ShardWriter` write, and calls `commit` and `prune`, or
/// `abandon` if a rank failed. Several saves may be under way at once. For one
/// thread at a time.
class Folder {
public:
  /// Creates the folder if need be, and locks it until this object or its
  /// process ends. Programs that the process starts do not hold the lock. A
  /// `job` with a name takes the lock over from its own earlier coordinator.
  static Result<Folder> open(const std::string &path, format::Training training,
                             Warn warn, const std::string &job = {});

  /// The newest good checkpoint, or nothing if the job starts afresh. Ranks
  /// open its `path()` themselves. Fails, having changed nothing, where
  /// `findNewest` or `Checkpoint::checkFits` does. Otherwise removes unfinished
  /// saves, and sets aside the damaged checkpoints that it passed over.
  Result<std::optional<Checkpoint>> resume();

  /// Makes a staging folder, whose name no other save of any job has, and
  /// returns its absolute path.
  Result<std::string> beginSave();

  /// Turns `staging` into the checkpoint of `progress.step`, durably and at one
  /// instant, and returns its path. Fails, and abandons the save, unless the
  /// shards hold each element of the state exactly once. If that step has a
  /// good checkpoint already, it stays and this save is dropped.
  Result<std::string> commit(const std::string &staging,
                             const Progress &progress,
                             std::span<const Shard> shards);

  /// Removes a save that will not be committed.
  void abandon(const std::string &staging);

  /// Removes what is older than the newest `keep` good checkpoints, and at
  /// least one is always kept. Sets aside the damaged ones among the rest.
  Status prune(int keep);

private:
  Folder() = default;
  Result<std::string> publish(const std::string &staging,
                              const Manifest &manifest);
  /// Verifies the checkpoint, unless it was good and has not changed since.
  Status checkGood(const Entry &entry);
  void rememberGood(const Entry &entry);
  Status setAside(const Entry &entry);
  Status discard(const std::string &path);
  std::string uniquePath(std::string_view prefix) const;

  std::string root;
  format::Training training;
  Warn warn;
  format::FileDescriptor lock;
  /// For each step known to be good, the stamp that its files had then.
  std::map<int64_t, uint64_t> goodStamps;
};

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_FOLDER_H
