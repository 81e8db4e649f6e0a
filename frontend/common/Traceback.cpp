// Reads Python's tracebacks.

#include "frontend/common/Traceback.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace raddle::frontend {

SourceLine readTraceback(llvm::StringRef traceback) {
  SourceLine found;
  for (llvm::StringRef frame : llvm::split(traceback, '\n')) {
    frame = frame.ltrim();
    if (!frame.consume_front("File \""))
      continue;
    auto [file, rest] = frame.split("\", line ");
    bool isInternal =
        file.contains("/torch/nn/") || file.contains("-packages/torch/");
    if ((!isInternal || found.file.empty()) &&
        !rest.consumeInteger(10, found.line))
      found.file = llvm::sys::path::filename(file);
  }
  return found;
}

} // namespace raddle::frontend
