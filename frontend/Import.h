// Imports a model file of any format that Raddle reads.

#ifndef RADDLE_FRONTEND_IMPORT_H
#define RADDLE_FRONTEND_IMPORT_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// Tells ONNX from a .pt2 archive by the file's content. Returns null after
/// reporting diagnostics to `context`.
OwningOpRef<ModuleOp> importModel(StringRef path, MLIRContext *context,
                                  const ImportOptions &options);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_IMPORT_H
