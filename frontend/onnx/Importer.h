// Imports an ONNX model into the graph dialect.

#ifndef RADDLE_FRONTEND_ONNX_IMPORTER_H
#define RADDLE_FRONTEND_ONNX_IMPORTER_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// Null after emitting diagnostics. Weights stay in the model's files.
OwningOpRef<ModuleOp> importOnnx(StringRef path, MLIRContext *context,
                                 const ImportOptions &options);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_IMPORTER_H
