// Takes from a compile command, be it nvcc's, what decides how a file parses.

#include "frontend/extension/Extension.h"

#include "clang/Tooling/JSONCompilationDatabase.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Program.h"

namespace raddle::extension {
namespace fs = std::filesystem;
using llvm::StringRef;

static void addFolder(Source &source, const path &folder, bool isSystem) {
  auto holds = [&](const char *header) { return fs::exists(folder / header); };
  if (holds("ATen/ATen.h") || holds("torch/torch.h") || holds("Python.h") ||
      holds("pybind11/pybind11.h"))
    source.frameworkFolders.push_back(folder);
  else if (holds("cuda_runtime.h") || holds("cub/cub.cuh"))
    source.cudaFolders.push_back(folder);
  else
    (isSystem ? source.libraryFolders : source.ownFolders).push_back(folder);
}

static Source readCommand(const path &file,
                          const clang::tooling::CompileCommand &command) {
  std::vector<std::string> words;
  for (const std::string &word : command.CommandLine)
    words.push_back(
        !words.empty() && words.back() == "--options-file" ? "@" + word : word);
  llvm::BumpPtrAllocator allocator;
  llvm::SmallVector<const char *> expanded;
  for (const std::string &word : words)
    if (path(word).filename() != "ccache" || !expanded.empty())
      expanded.push_back(word.c_str());
  if (llvm::Error error = llvm::cl::ExpansionContext(
                              allocator, llvm::cl::TokenizeGNUCommandLine)
                              .setCurrentDir(command.Directory)
                              .expandResponseFiles(expanded))
    throw std::runtime_error(toString(std::move(error)));
  if (expanded.empty())
    throw std::runtime_error("the compile command of " + file.string() +
                             " is empty");

  auto compiler = llvm::sys::findProgramByName(expanded[0]);
  Source source{.file = file, .compiler = compiler ? *compiler : expanded[0]};
  if (file.extension() == ".cu" || path(source.compiler).filename() == "nvcc") {
    source.toolkit =
        fs::weakly_canonical(source.compiler).parent_path().parent_path();
    if (!fs::exists(source.toolkit / "include/cuda_runtime.h"))
      throw std::runtime_error("the CUDA toolkit of " + source.compiler +
                               ", which compiles " + file.string() +
                               ", is not on this machine");
  }
  for (size_t i = 1; i < expanded.size(); ++i) {
    StringRef word = expanded[i];
    auto takes = [&](StringRef option) {
      if (!word.consume_front(option))
        return false;
      if (word.empty() && i + 1 < expanded.size())
        word = expanded[++i];
      word.consume_front("=");
      return true;
    };
    bool isSystem = takes("-isystem");
    if (isSystem || takes("-I"))
      addFolder(source,
                fs::weakly_canonical(path(command.Directory) / word.str()),
                isSystem);
    else if (takes("-D"))
      source.definitions.push_back(word.str());
    else if (takes("-std=") || takes("--std="))
      source.standard = word.take_back(2).starts_with("2") ? "20" : "17";
  }
  return source;
}

std::vector<Source> readSources(llvm::ArrayRef<std::string> files,
                                const path &build) {
  path listing = build / "compile_commands.json";
  if (!fs::exists(listing))
    throw std::runtime_error(
        "there is no " + listing.string() +
        "; configure CMake with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, or in the "
        "folder of a setup.py build run `ninja -t compdb > "
        "compile_commands.json`");
  std::string problem;
  auto database = clang::tooling::JSONCompilationDatabase::loadFromFile(
      listing.string(), problem,
      clang::tooling::JSONCommandLineSyntax::AutoDetect);
  if (!database)
    throw std::runtime_error(listing.string() + ": " + problem);

  std::vector<Source> sources;
  for (const std::string &given : files) {
    if (!fs::is_regular_file(given))
      throw std::runtime_error(given + " is not a file");
    path file = fs::canonical(given);
    auto commands = database->getCompileCommands(file.string());
    if (commands.empty())
      throw std::runtime_error(listing.string() + " has no command for " +
                               given +
                               "; name sources, and their headers follow");
    if (llvm::none_of(sources,
                      [&](const Source &other) { return other.file == file; }))
      sources.push_back(readCommand(file, commands.front()));
  }
  return sources;
}

} // namespace raddle::extension
