// Imports a torch.export archive into the graph dialect.

#ifndef RADDLE_FRONTEND_TORCH_IMPORTER_H
#define RADDLE_FRONTEND_TORCH_IMPORTER_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// Null after emitting diagnostics. Weights stay in the archive, and nothing in
/// it is unpickled.
OwningOpRef<ModuleOp> importPt2(StringRef path, MLIRContext *context,
                                const ImportOptions &options);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_TORCH_IMPORTER_H
