// Predicts how long operations and changes of layout take.

#ifndef RADDLE_PASSES_SEARCH_COSTMODEL_H
#define RADDLE_PASSES_SEARCH_COSTMODEL_H

#include "passes/search/Roles.h"

namespace raddle {

/// The defaults are one CPU core, and shared memory between processes.
struct Hardware {
  double flopsPerSecond = 80e9;
  double memoryBytesPerSecond = 15e9;
  double linkLatencySeconds = 10e-6;
  double linkBytesPerSecond = 5e9;
};

struct Prediction {
  double computeSeconds = 0;
  double communicationSeconds = 0;

  double totalSeconds() const { return computeSeconds + communicationSeconds; }
};

/// Prices the busiest rank at the module's example sizes.
class CostModel {
public:
  CostModel(ModuleOp module, dist::MeshAttr mesh, Hardware hardware = {})
      : module(module), mesh(mesh), hardware(hardware) {}

  /// The arithmetic and memory traffic of `op`, if it had these types.
  double opSeconds(Operation *op, const graph::Signature &signature,
                   TypeRange operands, Type result, const Roles &roles);
  /// A change of layout along `axis`.
  double reshardSeconds(Type from, Type to, StringAttr axis);
  /// One pass over a rank's part of a tensor.
  double readSeconds(Type tensor);

  /// One run of a function whose layouts are assigned.
  Prediction predict(func::FuncOp function);

private:
  double evaluate(Size size);
  /// The busiest rank's fraction of a split dimension.
  double shareOf(graph::SplitAttr split);
  double localBytes(Type tensor);

  ModuleOp module;
  dist::MeshAttr mesh;
  Hardware hardware;
  DenseMap<Size, double> exampleSizes;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_COSTMODEL_H
