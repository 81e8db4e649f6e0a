// Finds the programs and libraries that are installed with the runtime.

#ifndef RADDLE_RUNTIME_JOB_SIBLINGS_H
#define RADDLE_RUNTIME_JOB_SIBLINGS_H

#include "runtime/format/Status.h"

namespace raddle::runtime {

/// The path of the Raddle program `name`, which is installed with the program
/// or the library that holds this code.
Result<std::string> findSiblingProgram(const std::string &name);
/// The same for a shared library.
Result<std::string> findSiblingLibrary(const std::string &name);

/// The table `symbol` of such a library, which starts with the version that it
/// was built as. The library is never closed.
Result<const void *> loadSiblingPlugin(const char *name, const char *symbol);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SIBLINGS_H
