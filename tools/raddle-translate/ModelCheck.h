// `raddle check`: what blocks a model, and what would slow it down.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_MODELCHECK_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_MODELCHECK_H

#include "frontend/common/UnsupportedOperators.h"
#include "tools/raddle-translate/CommandLine.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// `raised` is the model after the raise phase, or null if something is
/// unsupported.
std::string reportCheck(ArrayRef<frontend::UnsupportedOperator> unsupported,
                        ModuleOp raised, const CommandLine &line);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_MODELCHECK_H
