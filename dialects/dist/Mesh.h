// The mesh of devices, and the sizes that depend on a rank's place in it.

#ifndef RADDLE_DIALECTS_DIST_MESH_H
#define RADDLE_DIALECTS_DIST_MESH_H

#include "dialects/graph/Size.h"

namespace raddle::dist {

/// Neighbouring ranks along `dp`, each of which takes a part of the batch in
/// proportion to `weight`.
struct BatchShare {
  int64_t ranks;
  int64_t weight;

  bool operator==(const BatchShare &) const = default;
  friend llvm::hash_code hash_value(const BatchShare &share) { // NOLINT
    return llvm::hash_combine(share.ranks, share.weight);
  }
};

} // namespace raddle::dist

#include "dialects/dist/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/dist/Attributes.h.inc"

namespace raddle::dist {

/// The axes that a mesh may have, outermost first.
constexpr StringLiteral kMicrobatchAxis = "mb";
constexpr StringLiteral kPipelineAxis = "pp";
constexpr StringLiteral kDataAxis = "dp";
constexpr StringLiteral kExpertAxis = "ep";
constexpr StringLiteral kContextAxis = "cp";
constexpr StringLiteral kTensorAxis = "tp";

/// On the module: its `MeshAttr`. Absent for one device and one microbatch.
constexpr StringLiteral kMeshAttr = "dist.mesh";
/// On the module: a dictionary of every `--parallel` key, as chosen. Numbers
/// are integer attributes, and the rest strings.
constexpr StringLiteral kParallelAttr = "dist.parallel";
/// On the module: a line for the user on the chosen layout and its predicted
/// cost. Absent for one device.
constexpr StringLiteral kSummaryAttr = "dist.summary";

/// The mesh of `op` if it is a module, or else of the module around it. Null
/// for one device.
MeshAttr getMesh(Operation *op);

/// A rank's place along `axis`: the symbol `index(rank_tp, 2)`.
Size coordinate(MeshAttr mesh, StringRef axis);
/// The position in `mesh`, which may be null, of the axis whose coordinate
/// `symbol` is.
std::optional<unsigned> axisOfCoordinate(MeshAttr mesh, Size symbol);

/// The elements of a split dimension that one rank holds.
struct Shard {
  Size start;
  Size extent;
  /// What each rank in turn takes, until the dimension runs out. Null if the
  /// shares are unequal.
  Size stride;
};
/// The shard along `axis`, which must split `type`. Its start counts from that
/// of the shard which the outer axes leave of the same dimension.
Shard shardOf(MeshAttr mesh, graph::TensorType type, StringRef axis);

/// The unsharded type of what one rank holds of `type`.
graph::TensorType localType(MeshAttr mesh, graph::TensorType type);

} // namespace raddle::dist

#endif // RADDLE_DIALECTS_DIST_MESH_H
