// Decides which initializers train. ONNX does not say which are parameters.

#ifndef RADDLE_FRONTEND_ONNX_STATE_H
#define RADDLE_FRONTEND_ONNX_STATE_H

#include "frontend/common/ModelBuilder.h"

namespace onnx {
class GraphProto;
} // namespace onnx

namespace raddle::frontend {

class OnnxModelFile;

/// Imports the floating-point initializers of `graph`, other than scalars, as
/// tensors that train, and defines them in `values`.
void addInitializersToState(ModelBuilder &b, OnnxModelFile &file,
                            const onnx::GraphProto &graph,
                            llvm::StringMap<Value> &values);

/// Stops the tensors that are used only as masks or as tables of positions from
/// training.
void markTables(ModelState &state);

/// Warns of weights that an exporter has renamed, split, merged or folded.
void warnOfExporterChanges(ModelState &state, const onnx::GraphProto &graph);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_STATE_H
