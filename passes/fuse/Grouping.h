// Decides which values are stored, and which are computed where they are read.

#ifndef RADDLE_PASSES_FUSE_GROUPING_H
#define RADDLE_PASSES_FUSE_GROUPING_H

#include "dialects/graph/Ops.h"

namespace raddle {

/// The operations of one kernel, in the block's order. The last one's result is
/// stored. A cheap operation may be in many groups.
using Group = SmallVector<Operation *>;

/// Groups the live graph operations of `block`, in the order of their results.
std::vector<Group> formGroups(Block &block);

} // namespace raddle

#endif // RADDLE_PASSES_FUSE_GROUPING_H
