// Writes the migrated sources as a CMake project that needs nothing else.

#include "frontend/extension/Extension.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <fstream>

namespace raddle::extension {
namespace fs = std::filesystem;
using llvm::StringRef;

Texts runtimeHeaders() {
  // clang-format off
  return {
      {"raddle/raddle.h", {
#embed "../../runtime/include/raddle/raddle.h"
      }},
      {"raddle/plugin.h", {
#embed "../../runtime/include/raddle/plugin.h"
      }},
      {"raddle/extension.h", {
#embed "../../runtime/include/raddle/extension.h"
      }},
      {"raddle/extension/calls.h", {
#embed "../../runtime/include/raddle/extension/calls.h"
      }},
      {"raddle/extension/cuda.h", {
#embed "../../runtime/include/raddle/extension/cuda.h"
      }},
      {"raddle/extension/options.h", {
#embed "../../runtime/include/raddle/extension/options.h"
      }},
      {"raddle/extension/scalars.h", {
#embed "../../runtime/include/raddle/extension/scalars.h"
      }},
      {"raddle/extension/tensor.h", {
#embed "../../runtime/include/raddle/extension/tensor.h"
      }}};
  // clang-format on
}

static bool isWithin(const path &file, const path &folder) {
  return *file.lexically_relative(folder).begin() != "..";
}

static path commonFolderOf(const Texts &texts) {
  path folder = texts.begin()->first.parent_path();
  for (const auto &[file, text] : texts)
    while (!isWithin(file, folder))
      folder = folder.parent_path();
  return folder;
}

/// A CMake command with one quoted argument on each line.
static std::string command(const std::string &opening,
                           const std::vector<std::string> &arguments) {
  if (arguments.empty())
    return "";
  std::string text = opening;
  std::set<std::string> seen;
  for (const std::string &argument : arguments) {
    if (!seen.insert(argument).second)
      continue;
    text += "\n  \"";
    for (char c : argument)
      text += StringRef("\\\"$;").contains(c) ? std::string{'\\', c}
                                              : std::string{c};
    text += '"';
  }
  return text + ")\n";
}

static bool isFrameworkDefinition(StringRef definition) {
  return definition.starts_with("PYBIND11_") || definition.starts_with("Py_") ||
         definition.starts_with("TORCH_API_") ||
         definition.starts_with("_GLIBCXX_") ||
         definition.starts_with("USE_C10D") ||
         definition.split('=').first.ends_with("_EXPORTS");
}

static std::string describeBuild(llvm::ArrayRef<Source> sources,
                                 const Texts &texts, const path &root) {
  std::vector<std::string> host, cuda, folders = {"include"}, libraries,
                                       definitions;
  std::string standard;
  bool usesToolkit = false;
  auto copyOf = [&](const path &file) {
    return ("src" / file.lexically_relative(root)).lexically_normal().string();
  };
  for (const Source &source : sources) {
    (source.isCuda() ? cuda : host).push_back(copyOf(source.file));
    standard = std::max(standard, source.standard);
    for (const path &folder : source.ownFolders)
      if (llvm::any_of(texts, [&](const auto &entry) {
            return isWithin(entry.first, folder);
          }))
        folders.push_back(copyOf(folder));
    llvm::append_range(libraries, source.libraryFolders);
    llvm::copy_if(source.definitions, std::back_inserter(definitions),
                  std::not_fn(isFrameworkDefinition));
  }
  for (const auto &[file, text] : texts)
    usesToolkit |= StringRef(text).contains("<raddle/extension/cuda.h>");

  std::string text =
      "# Builds libplugin.so, for `raddle translate --plugin`.\n"
      "cmake_minimum_required(VERSION 3.24)\n"
      "set(CMAKE_BUILD_TYPE Release CACHE STRING \"The kind of build\")\n"
      "project(plugin CXX)\n\n"
      "set(CMAKE_CXX_STANDARD " +
      standard +
      ")\n"
      "set(CMAKE_CXX_SCAN_FOR_MODULES OFF)\n"
      "set(CMAKE_CXX_VISIBILITY_PRESET hidden)\n"
      "add_library(plugin MODULE)\n"
      "target_link_options(plugin PRIVATE LINKER:--no-undefined)\n" +
      command("target_sources(plugin PRIVATE", host) +
      command("target_include_directories(plugin PRIVATE", folders) +
      command("target_include_directories(plugin SYSTEM PRIVATE", libraries) +
      command("target_compile_definitions(plugin PRIVATE", definitions);
  if (cuda.empty() && !usesToolkit)
    return text;
  return text +
         "\noption(WITH_CUDA \"Build the CUDA sources\" ON)\n"
         "if(NOT WITH_CUDA)\n  return()\nendif()\n"
         "set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE STRING \"The GPUs to "
         "compile for\")\n"
         "enable_language(CUDA)\n"
         "find_package(CUDAToolkit REQUIRED)\n"
         "set_target_properties(plugin PROPERTIES CUDA_STANDARD " +
         standard +
         " CUDA_VISIBILITY_PRESET hidden\n  CUDA_ARCHITECTURES "
         "\"${CMAKE_CUDA_ARCHITECTURES}\" CUDA_RUNTIME_LIBRARY Static)\n"
         "target_compile_options(plugin PRIVATE\n  "
         "\"$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--extended-"
         "lambda>\")\n"
         "target_link_libraries(plugin PRIVATE CUDA::cudart_static)\n" +
         command("target_sources(plugin PRIVATE", cuda);
}

static void write(const path &file, const std::string &text) {
  fs::create_directories(file.parent_path());
  std::ofstream out(file, std::ios::binary);
  if (!(out << text).flush())
    throw std::runtime_error("cannot write " + file.string());
}

void writeProject(const path &folder, llvm::ArrayRef<Source> sources,
                  const Texts &texts) {
  // It takes in the include folders, so that every include is still found.
  path root = commonFolderOf(texts);
  for (const Source &source : sources)
    for (const path &own : source.ownFolders)
      if (isWithin(root, own))
        root = own;
  for (const auto &[file, text] : texts)
    write(folder / "src" / file.lexically_relative(root), text);
  for (const auto &[file, text] : runtimeHeaders())
    write(folder / "include" / file, text);
  write(folder / "CMakeLists.txt", describeBuild(sources, texts, root));
}

} // namespace raddle::extension
