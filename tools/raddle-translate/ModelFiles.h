// Reads the model, and keeps the outputs off its files.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_MODELFILES_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_MODELFILES_H

#include "dialects/graph/Types.h"
#include "frontend/common/ModelBuilder.h"
#include "runtime/format/Status.h"
#include "tools/raddle-translate/CommandLine.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// Null, after a diagnostic, if it cannot be read.
OwningOpRef<ModuleOp> readModel(const CommandLine &line,
                                const std::string &file,
                                frontend::ImportOptions options,
                                MLIRContext &context);

/// Whether the model was exported without some of its weights.
bool lacksWeights(ModuleOp module);

/// Fails if an output would replace an input, or another output.
Status checkOutputs(const CommandLine &line, ModuleOp module);

/// Writes the file that `--depfile` names, if it is given.
Status writeDepfile(const CommandLine &line, ModuleOp module);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_MODELFILES_H
