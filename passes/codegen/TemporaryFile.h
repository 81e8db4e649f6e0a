// A file through which to talk to a linker or an assembler.

#ifndef RADDLE_PASSES_CODEGEN_TEMPORARYFILE_H
#define RADDLE_PASSES_CODEGEN_TEMPORARYFILE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"

namespace raddle::codegen {

class TemporaryFile {
public:
  llvm::Error create(llvm::StringRef extension, llvm::StringRef contents = {}) {
    llvm::SmallString<128> created;
    if (std::error_code error =
            llvm::sys::fs::createTemporaryFile("raddle", extension, created))
      return describe(error);
    name = created.str();
    remover.setFile(name);
    if (llvm::Error error =
            llvm::writeToOutput(name, [&](llvm::raw_ostream &stream) {
              stream << contents;
              return llvm::Error::success();
            }))
      return describe(llvm::errorToErrorCode(std::move(error)));
    return llvm::Error::success();
  }

  const char *path() const { return name.c_str(); }

  llvm::Expected<std::string> read() const {
    auto contents = llvm::MemoryBuffer::getFile(name);
    if (!contents)
      return describe(contents.getError());
    return (*contents)->getBuffer().str();
  }

private:
  static llvm::Error describe(std::error_code error) {
    return llvm::createStringError(
        "cannot use the temporary folder (set TMPDIR to use another): " +
        error.message());
  }

  std::string name;
  llvm::FileRemover remover;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_TEMPORARYFILE_H
