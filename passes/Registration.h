// Makes Raddle's dialects and passes known to MLIR.

#ifndef RADDLE_PASSES_REGISTRATION_H
#define RADDLE_PASSES_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace raddle {

/// Every dialect that the IR holds after some phase.
void registerDialects(mlir::DialectRegistry &registry);
void registerPasses();

} // namespace raddle

#endif // RADDLE_PASSES_REGISTRATION_H
