// Chooses every tensor's layout along one mesh axis.

#ifndef RADDLE_PASSES_SEARCH_AXISSEARCH_H
#define RADDLE_PASSES_SEARCH_AXISSEARCH_H

#include "passes/search/CostModel.h"
#include "passes/search/Ways.h"

namespace raddle {

/// What the chosen layouts divide, somewhere in the model.
struct Divided {
  bool batch = false, sequence = false, weights = false;
};

/// Gives `function` the layouts of least cost along `axis`, inside those that
/// it has along outer axes. It leaves dead operations behind. In training, the
/// backward pass is priced too, and the loss leaves as a partial sum.
Divided shardAlong(const Axis &axis, func::FuncOp function, CostModel &costs,
                   bool isTraining);

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_AXISSEARCH_H
