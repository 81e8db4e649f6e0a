// Chooses every tensor's layout along one mesh axis.

#ifndef RADDLE_PASSES_SEARCH_AXISSEARCH_H
#define RADDLE_PASSES_SEARCH_AXISSEARCH_H

#include "passes/search/CostModel.h"

namespace raddle {

/// What an axis is there to split. It is split even where that is slower.
enum class Technique : uint8_t {
  Data,   ///< The batch.
  Tensor, ///< The matrices of weights that the model multiplies by.
};

struct Axis {
  StringAttr name;
  int64_t ranks;
  Technique technique;
};

/// On a contraction: its weights are split only if that is faster.
constexpr StringLiteral kMayReplicateAttr = "dist.may_replicate";

/// Gives `function` the layouts of least cost along `axis`, and keeps those
/// that it has along other axes. Fails, silently, if the axis has nothing to
/// split.
LogicalResult shardAlong(const Axis &axis, func::FuncOp function,
                         CostModel &costs);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_AXISSEARCH_H
