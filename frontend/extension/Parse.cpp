// Parses a source with Clang: as it is, or as it has been rewritten.

#include "frontend/extension/Extension.h"

#include "clang/Basic/Version.h"
#include "clang/Frontend/ASTUnit.h"
#include "clang/Frontend/TextDiagnosticPrinter.h"
#include "clang/Tooling/Tooling.h"
#include "llvm/Support/Process.h"

#include <dlfcn.h>

namespace raddle::extension {
using namespace clang;

/// It exists only in Clang's view of the files.
static const path kVirtualFolder = "/raddle-include";

/// Clang's own headers lie beside its library.
static path findResourceFolder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&getClangFullVersion), &library);
  return path(library.dli_fname).parent_path() / "clang" /
         CLANG_VERSION_MAJOR_STRING;
}

static std::vector<std::string> argumentsFor(const Source &source) {
  std::vector<std::string> arguments = {
      "-w", "-ferror-limit=0", "-fno-spell-checking",
      "-std=c++" + source.standard, "-resource-dir", findResourceFolder(),
      "-isystem", kVirtualFolder,
      // A build of PyTorch for the CPU has CUDA's headers, but for this one.
      "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"};
  if (source.isCuda())
    arguments.insert(
        arguments.end(),
        {"-xcuda", "--cuda-host-only", "-nocudalib",
         "--cuda-path=" + source.toolkit.string(), "-isystem",
         source.toolkit / "include/cccl", "-DCUB_DISABLE_NAMESPACE_MAGIC",
         "-DCUB_IGNORE_NAMESPACE_MAGIC_ERROR", "-DTHRUST_DISABLE_ABI_NAMESPACE",
         "-DTHRUST_IGNORE_ABI_NAMESPACE_ERROR"});
  else
    arguments.emplace_back("-xc++");
  for (const std::string &definition : source.definitions)
    arguments.push_back("-D" + definition);
  for (const path &folder : source.ownFolders)
    arguments.insert(arguments.end(), {"-I", folder});
  for (const path &folder :
       llvm::concat<const path>(source.libraryFolders, source.cudaFolders))
    arguments.insert(arguments.end(), {"-isystem", folder});
  return arguments;
}

static std::unique_ptr<ASTUnit> parse(const Source &source,
                                      const std::vector<std::string> &arguments,
                                      const Texts &texts) {
  auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  auto add = [&](const path &file, StringRef text) {
    memory->addFile(file.string(), 0,
                    llvm::MemoryBuffer::getMemBufferCopy(text));
  };
  // Clang includes it, and CUDA 13 has dropped it.
  add(kVirtualFolder / "texture_fetch_functions.h", "");
  for (const auto &[file, text] : runtimeHeaders())
    add(kVirtualFolder / file, text);
  for (const auto &[file, text] : texts)
    add(file, text);
  auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(
      llvm::vfs::getRealFileSystem());
  files->pushOverlay(memory);
  auto code = files->getBufferForFile(source.file.string());
  if (!code)
    throw std::runtime_error("cannot read " + source.file.string() + ": " +
                             code.getError().message());

  static DiagnosticOptions options;
  options.ShowColors = llvm::sys::Process::StandardErrHasColors();
  static TextDiagnosticPrinter printer(llvm::errs(), options);
  printer.clear();
  // Clang's driver finds the standard library from where the compiler is.
  std::unique_ptr<ASTUnit> unit = tooling::buildASTFromCodeWithArgs(
      (*code)->getBuffer(), arguments, source.file.string(),
      source.isCuda() ? "clang++" : source.compiler,
      std::make_shared<PCHContainerOperations>(),
      tooling::getClangStripDependencyFileAdjuster(), {}, &printer, files);
  return printer.getNumErrors() == 0 ? std::move(unit) : nullptr;
}

std::unique_ptr<ASTUnit> parseOriginal(const Source &source) {
  std::vector<std::string> arguments = argumentsFor(source);
  for (const path &folder : source.frameworkFolders)
    arguments.insert(arguments.end(), {"-isystem", folder});
  return parse(source, arguments, {});
}

std::unique_ptr<ASTUnit> parseMigrated(const Source &source,
                                       const Texts &texts) {
  return parse(source, argumentsFor(source), texts);
}

} // namespace raddle::extension
