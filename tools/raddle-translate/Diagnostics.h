// How the compiler's progress and failures reach the user.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_DIAGNOSTICS_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_DIAGNOSTICS_H

#include "dialects/graph/Types.h"
#include "tools/raddle-translate/CommandLine.h"

namespace raddle {

/// On a terminal, shows `activity` until the next call or the next message.
void showProgress(const Twine &activity);
void hideProgress();

/// Prints "raddle: error: `cause`", and returns `status`.
ExitStatus refuse(const Twine &cause, ExitStatus status = ExitStatus::Failure);

/// Prints each diagnostic as "raddle: error: MODEL: node 'x' (m.py:1): cause".
void printDiagnosticsOf(MLIRContext &context, const std::string &model);

/// Makes LLVM's fatal errors, and a file that grows past its limit, plain
/// failures instead of deaths by signal.
void failWithoutSignals();

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_DIAGNOSTICS_H
