// Compiles the smaller layouts that `--min-devices` asks for.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_FEWERDEVICES_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_FEWERDEVICES_H

#include "passes/Pipeline.h"

namespace raddle {

/// Adds to `programs`, the most devices first. `unsplit` is the model as the
/// search takes it, and `options` are those of the main layout.
LogicalResult compileForFewerDevices(ModuleOp unsplit, PipelineOptions options,
                                     int64_t minDevices, TimingScope &timing,
                                     SmallVectorImpl<ModuleOp> &programs);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_FEWERDEVICES_H
