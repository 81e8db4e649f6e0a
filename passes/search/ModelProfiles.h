// Profiles a model for each family of layouts that the search asks about.

#ifndef RADDLE_PASSES_SEARCH_MODELPROFILES_H
#define RADDLE_PASSES_SEARCH_MODELPROFILES_H

#include "passes/search/BlockProfile.h"
#include "passes/simulate/Simulation.h"

#include <map>

namespace raddle {

/// Layouts are of one family if they use the same axes, with the same `tp` and
/// `ep`. One member is laid out, on a copy of the model that has only two of
/// each run of equal layers, so the cost does not grow with depth.
class ModelProfiles {
public:
  /// The layers of `function` must be marked.
  ModelProfiles(func::FuncOp function, const cluster::NodeType &nodes);

  /// Null if the model cannot be laid out so.
  const simulate::Profile *find(const simulate::Layout &layout);
  /// Rules the family of `layout` out.
  void refuse(const simulate::Layout &layout, std::string obstacle);
  /// Why layouts were refused, each cause once.
  ArrayRef<std::string> getObstacles() const { return obstacles; }

  /// The mark before one of the segments that the profiles count.
  Operation *markBefore(int segment) const { return marks[segment]; }
  /// The bytes of an element of the weights that the model multiplies by.
  double getWorkingBytes() const { return workingBytes; }

private:
  void findSharedWeights(const MarkedModel &model, ArrayRef<Segment> segments);
  void shorten(func::FuncOp function, const MarkedModel &model,
               ArrayRef<Segment> segments);
  void profileFamily(const simulate::Layout &family);
  simulate::Profile read(func::FuncOp laidOut) const;
  void addObstacle(std::string obstacle);

  cluster::NodeType nodes;
  double workingBytes = 4;
  std::vector<Operation *> marks;
  /// By name, the segments that use each weight that several do.
  llvm::MapVector<StringAttr, std::vector<int>> sharedWeights;

  OwningOpRef<ModuleOp> shortModule;
  /// For each segment of the model, the one of the short model that is like it.
  std::vector<int> standIns;

  std::map<simulate::Layout, std::optional<simulate::Profile>> families;
  std::vector<std::string> obstacles;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_MODELPROFILES_H
