// From the command line's words to the compiler's options.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_SETTINGS_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_SETTINGS_H

#include "passes/Pipeline.h"
#include "tools/raddle-translate/CommandLine.h"

namespace raddle {

/// Fails with a `ParallelOptionsError`.
llvm::Expected<PipelineOptions> readPipelineOptions(const CommandLine &line);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_SETTINGS_H
