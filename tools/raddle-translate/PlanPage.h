// The page that `raddle plan --report` writes.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANPAGE_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANPAGE_H

#include "passes/simulate/Simulation.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// The page holds no script and loads nothing. `module` is the model, as the
/// search leaves it.
std::string reportAsHtml(const simulate::Choice &choice, mlir::ModuleOp module,
                         const cluster::Cluster &cluster,
                         llvm::StringRef modelName);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANPAGE_H
