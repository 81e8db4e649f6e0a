// The subcommands that the Python package carries out.

#ifndef RADDLE_TOOLS_RADDLE_PYTHON_H
#define RADDLE_TOOLS_RADDLE_PYTHON_H

#include "runtime/format/Status.h"

#include <span>

namespace raddle::cli {

/// `arguments` start at the subcommand, here and below.
bool isPythonCommand(std::span<char *> arguments);

/// Becomes the Python that is installed beside this program, or else the one on
/// PATH. Returns only if there is neither.
Status becomePython(std::span<char *> arguments);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_PYTHON_H
