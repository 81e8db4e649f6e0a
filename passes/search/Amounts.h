// Turns sharded types and changes of layout into the simulator's terms.

#ifndef RADDLE_PASSES_SEARCH_AMOUNTS_H
#define RADDLE_PASSES_SEARCH_AMOUNTS_H

#include "dialects/dist/Layout.h"
#include "passes/simulate/Amount.h"
#include "passes/simulate/Network.h"

namespace raddle {

/// `name` is any axis of a mesh but the pipeline's.
simulate::Axis axisNamed(StringRef name);

/// What it takes to go from one layout to the other, if ranks must talk.
std::optional<simulate::Collective> collectiveBetween(dist::Layout from,
                                                      dist::Layout to);

/// Measures tensors at the example sizes of a module.
class Amounts {
public:
  explicit Amounts(ModuleOp module) : module(module) {}

  double evaluate(Size size);
  /// Nothing if the dimension is whole, or empty.
  std::optional<simulate::SplitDim> splitOf(Type tensor, int64_t dim);
  /// The product of some dimensions.
  simulate::Amount extents(Type tensor, ArrayRef<int64_t> dims);
  simulate::Amount elements(Type tensor);
  simulate::Amount bytes(Type tensor);

private:
  ModuleOp module;
  DenseMap<Size, double> exampleSizes;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_AMOUNTS_H
