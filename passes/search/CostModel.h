// Predicts how long operations and changes of layout take.

#ifndef RADDLE_PASSES_SEARCH_COSTMODEL_H
#define RADDLE_PASSES_SEARCH_COSTMODEL_H

#include "passes/search/Amounts.h"
#include "passes/search/Roles.h"

namespace raddle {

/// Prices the busiest rank at the module's example sizes, with the simulator's
/// devices and links. It leaves out the rounding of products to whole tiles,
/// which is not to decide between two layouts of one operation.
class CostModel {
public:
  CostModel(ModuleOp module, dist::MeshAttr mesh,
            const cluster::NodeType &nodes);

  /// The arithmetic and memory traffic of `op`, if it had these types.
  double opSeconds(Operation *op, const graph::Signature &signature,
                   TypeRange operands, Type result, const Roles &roles);
  /// A change of layout along `axis`.
  double reshardSeconds(Type from, Type to, StringAttr axis);
  /// One pass over a rank's part of a tensor.
  double readSeconds(Type tensor);

private:
  /// The busiest rank's fraction of a split dimension.
  double shareOf(graph::SplitAttr split);
  double localBytes(Type tensor);

  Amounts amounts;
  dist::MeshAttr mesh;
  const cluster::Device &device;
  DenseMap<StringAttr, simulate::Group> groups;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_COSTMODEL_H
