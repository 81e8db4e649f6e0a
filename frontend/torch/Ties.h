// Finds the tied weights of an export on the meta device.

#ifndef RADDLE_FRONTEND_TORCH_TIES_H
#define RADDLE_FRONTEND_TORCH_TIES_H

#include "frontend/torch/Program.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace raddle::frontend::pt2 {

/// From the name of each tied parameter that the graph reads, to its other
/// names. Only parameters with no data are listed.
DictionaryAttr findTies(const Program &program, MLIRContext *context);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_TIES_H
