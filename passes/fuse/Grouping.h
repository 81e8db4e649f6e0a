// Decides which values are stored, and which are computed where they are read.

#ifndef RADDLE_PASSES_FUSE_GROUPING_H
#define RADDLE_PASSES_FUSE_GROUPING_H

#include "dialects/graph/Ops.h"

namespace raddle {

struct Group {
  /// In the block's order. A cheap operation may be in many groups.
  SmallVector<Operation *> ops;
  /// What the kernel stores: the last operation's result, and any on the way to
  /// it that is read only after that operation.
  SmallVector<Value> results;
};

/// Whether `op` brings its own schedule, so that a kernel has at most one such.
bool isAnchor(Operation *op);

/// Groups the live graph operations of `block`, in the order of their results.
/// With `callsLibraries`, what a CUDA library can compute gets a group to
/// itself.
std::vector<Group> formGroups(Block &block, bool callsLibraries);

} // namespace raddle

#endif // RADDLE_PASSES_FUSE_GROUPING_H
