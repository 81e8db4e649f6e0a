// Migrates a PyTorch extension's sources to raddle/extension.h.

#ifndef RADDLE_FRONTEND_EXTENSION_EXTENSION_H
#define RADDLE_FRONTEND_EXTENSION_EXTENSION_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringSet.h"

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace clang {
class ASTUnit;
} // namespace clang

namespace raddle::extension {

using std::filesystem::path;
using Texts = std::map<path, std::string>;

/// One source file, and what its compile command says. Paths are absolute.
struct Source {
  path file;
  std::string compiler;
  /// Empty for a file that is not CUDA.
  path toolkit;
  std::string standard = "17";
  std::vector<std::string> definitions;
  std::vector<path> ownFolders, libraryFolders;
  /// PyTorch's, Python's and the CUDA toolkit's.
  std::vector<path> frameworkFolders, cudaFolders;

  bool isCuda() const { return !toolkit.empty(); }
};

/// Reads compile_commands.json in `build`. Throws `std::runtime_error`.
std::vector<Source> readSources(llvm::ArrayRef<std::string> files,
                                const path &build);

/// The header texts of raddle/extension.h, by their path from an include
/// folder.
Texts runtimeHeaders();

/// Both return null after printing Clang's errors.
std::unique_ptr<clang::ASTUnit> parseOriginal(const Source &source);
/// With `texts` in place of the files at those paths, and without PyTorch.
std::unique_ptr<clang::ASTUnit> parseMigrated(const Source &source,
                                              const Texts &texts);

/// What the syntax tree says about one of the extension's own files.
struct OwnFile {
  /// From one byte up to another.
  using Ranges = std::set<std::pair<unsigned, unsigned>>;

  std::string text;
  Ranges deviceCode, launches, pythonEntries;
};

class Survey {
public:
  /// `available` is raddle/extension.h, parsed.
  explicit Survey(clang::ASTUnit &available);

  /// Reports operators, launches and what cannot be migrated, as diagnostics.
  void read(clang::ASTUnit &unit);

  std::map<path, OwnFile> files;
  std::set<std::string> operators;
  int obstacles = 0;

private:
  friend class SurveyVisitor;

  llvm::StringSet<> known;
  /// A header is reported once, however many sources include it.
  llvm::StringSet<> reported;
};

/// Every line keeps its number, and device code its text.
std::string rewrite(const OwnFile &file);

/// Writes the texts, the headers and a CMake project, into a folder that is new
/// or empty. Throws `std::runtime_error`.
void writeProject(const path &folder, llvm::ArrayRef<Source> sources,
                  const Texts &texts);

} // namespace raddle::extension

#endif // RADDLE_FRONTEND_EXTENSION_EXTENSION_H
