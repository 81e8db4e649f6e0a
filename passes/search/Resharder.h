// Supplies tensors in the layouts that their users want.

#ifndef RADDLE_PASSES_SEARCH_RESHARDER_H
#define RADDLE_PASSES_SEARCH_RESHARDER_H

#include "dialects/dist/Layout.h"

namespace raddle {

/// Works along one axis. It builds each layout of a tensor once, directly after
/// the tensor's definition.
class Resharder {
public:
  Resharder(StringAttr axis, int64_t ranks) : axis(axis), ranks(ranks) {}

  /// `tensor`, behind a `dist.reshard` unless it has `layout` already.
  Value reshard(Value tensor, dist::Layout layout);
  /// Like `reshard` for a replicated, cheap tensor, but derives a rank's shard
  /// from the shards of its operands where it can.
  Value rederive(Value tensor, dist::Layout layout, unsigned depth = 0);

private:
  StringAttr axis;
  int64_t ranks;
  DenseMap<std::pair<Value, Type>, Value> built;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_RESHARDER_H
