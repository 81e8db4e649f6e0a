// Moves files between the stores of a mount.

#ifndef RADDLE_RUNTIME_STORAGE_TIERING_H
#define RADDLE_RUNTIME_STORAGE_TIERING_H

#include "runtime/storage/Storage.h"

namespace raddle::storage {

struct TieringPolicy {
  /// A file that has been in its store for so long goes to the next.
  double seconds = 0;
  /// Unless this node has opened it in that time. Then it goes to the hot one.
  bool countsUse = false;
};

struct Move {
  std::string name, from, to;
  uint64_t sizeBytes = 0;
};

/// For the files at or under `name`, which is in a mount of several stores.
Result<std::vector<Move>> planMoves(const std::string &name,
                                    const TieringPolicy &policy);

/// Copies, verifies, and only then deletes, so it can be killed and run again.
/// Refuses to replace a file that differs.
Status makeMove(const Move &move);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_TIERING_H
