// `raddle migrate`: turns a PyTorch C++ or CUDA extension into a plug-in.

#include "frontend/extension/Extension.h"
#include "tools/Help.h"

#include "clang/Frontend/ASTUnit.h"

#include <CLI/CLI.hpp>

using namespace raddle::extension;

static Survey surveyOf(llvm::ArrayRef<Source> sources) {
  Source header{.file = "/raddle-include/available.cpp",
                .compiler =
                    sources[0].isCuda() ? "clang++" : sources[0].compiler};
  auto available =
      parseMigrated(header, {{header.file, "#include <raddle/extension.h>\n"}});
  if (!available)
    throw std::runtime_error("Clang cannot read the C++ standard library of " +
                             header.compiler);
  Survey survey(*available);
  for (const Source &source : sources) {
    auto unit = parseOriginal(source);
    if (!unit)
      throw std::runtime_error(source.file.string() +
                               " does not compile as it is");
    survey.read(*unit);
  }
  if (survey.operators.empty())
    throw std::runtime_error("these sources register no operator; add the one "
                             "with TORCH_LIBRARY or PYBIND11_MODULE");
  return survey;
}

static void migrate(llvm::ArrayRef<std::string> files, const path &build,
                    const path &output) {
  if (exists(output) && !(is_directory(output) && is_empty(output)))
    throw std::runtime_error(output.string() +
                             " exists; choose a new or empty folder");
  std::vector<Source> sources = readSources(files, build);
  Survey survey = surveyOf(sources);
  Texts texts;
  size_t launches = 0;
  for (const auto &[name, file] : survey.files) {
    texts[name] = rewrite(file);
    launches += file.launches.size();
  }
  writeProject(output, sources, texts);

  // A name may be known, and yet not in the form that the extension uses.
  bool compiles = survey.obstacles == 0;
  for (const Source &source : sources)
    if (survey.obstacles == 0 && !parseMigrated(source, texts))
      compiles = false;
  if (!compiles)
    throw std::runtime_error("the rest is migrated; mend the errors above in " +
                             (output / "src").string() +
                             ", or in the originals");
  llvm::errs() << "raddle: wrote " << output.string() << ": "
               << survey.operators.size() << " operators, " << launches
               << " kernel launches; build it with CMake\n";
}

int main(int argc, char **argv) {
  try {
    std::vector<std::string> files;
    std::string build, output;
    CLI::App app("Turns a PyTorch C++ or CUDA extension into a plug-in that "
                 "needs no libtorch.",
                 "raddle migrate");
    app.add_option("SOURCES", files, "The extension's .cpp and .cu files")
        ->type_name("")
        ->required();
    app.add_option("-p,--build", build,
                   "The folder with their compile_commands.json")
        ->type_name("DIR")
        ->required();
    app.add_option("-o,--output", output, "A new folder, for the CMake project")
        ->type_name("DIR")
        ->required();
    raddle::showExample(app,
                        "raddle migrate ops.cpp kernels.cu -p build -o plugin");
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    migrate(files, build, output);
    return 0;
  } catch (const std::exception &error) {
    llvm::errs() << "raddle: error: " << error.what() << '\n';
    return 1;
  }
}
