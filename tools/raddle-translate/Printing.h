// Prints the IR, the planner's choice, or a summary of the plan.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PRINTING_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PRINTING_H

#include "passes/search/SearchRequest.h"
#include "tools/raddle-translate/CommandLine.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// To the output file, or without one to standard output.
ExitStatus print(const std::string &text, const CommandLine &line);

ExitStatus printIr(ModuleOp module, const CommandLine &line);

/// Searches, and reports as `raddle plan` does.
ExitStatus printChoice(ModuleOp module, const SearchRequest &request,
                       const CommandLine &line);

/// Describes the plan that has been written, on standard error.
void printSummary(ModuleOp program, ArrayRef<ModuleOp> smaller,
                  const CommandLine &line);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PRINTING_H
