// Finds the line of a model's source in what an exporter recorded.

#ifndef RADDLE_FRONTEND_COMMON_TRACEBACK_H
#define RADDLE_FRONTEND_COMMON_TRACEBACK_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace raddle::frontend {

struct SourceLine {
  /// Without its folder; empty if it is not known.
  std::string file;
  unsigned line = 0;
};

/// The innermost frame of a Python traceback that is not PyTorch's own.
SourceLine readTraceback(llvm::StringRef traceback);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_TRACEBACK_H
