// Indexes the shards, and matches their tensors with a manifest's sources.

#include "runtime/format/WeightFiles.h"

#include "runtime/format/Safetensors.h"
#include "runtime/format/WeightRecipe.h"

#include <algorithm>
#include <filesystem>
#include <map>

namespace raddle::format {

Result<std::vector<std::string>> listWeightFiles(const std::string &path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error))
    return std::vector{path};
  std::vector<std::string> files;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error))
    if (entry->path().extension() == ".safetensors")
      files.push_back(entry->path());
  if (error)
    return Error(Code::Io, "cannot list ", path, ": ", error.message());
  if (files.empty())
    return Error(Code::InvalidArgument, "the folder ", path,
                 " has no .safetensors file; save the weights in that format");
  std::ranges::sort(files);
  return files;
}

namespace {
struct StoredTensor {
  std::string file;
  Recipe recipe;
};
/// More than one for a name only if several files have it.
using Index = std::map<std::string, std::vector<StoredTensor>>;
} // namespace

static Result<Index> readIndex(const std::string &path) {
  RADDLE_ASSIGN(std::vector<std::string> files, listWeightFiles(path));
  Index index;
  for (const std::string &name : files) {
    RADDLE_ASSIGN(SafetensorsFile file, SafetensorsFile::open(name));
    for (const TensorView &tensor : file.tensors())
      index[std::string(tensor.name)].push_back(
          {name, Recipe::file(name, file.offsetBytesOf(tensor), tensor.type,
                              {tensor.shape.begin(), tensor.shape.end()},
                              denseStrides(tensor.shape))});
  }
  return index;
}

static Result<Recipe> findSource(const Source &source, const Index &index) {
  Shape shape = statedShape(source);
  std::string needed = joinText(nameOf(source.type()), printShape(shape));
  auto found = index.find(source.name());
  std::string others;
  for (const std::string &name : source.tied_names()) {
    others += " or '" + name + "'";
    if (found == index.end())
      found = index.find(name);
  }
  if (found == index.end())
    return Error(Code::InvalidArgument, "'", source.name(), "'", others, " (",
                 needed, ") is missing");

  const auto &[name, copies] = *found;
  if (copies.size() > 1)
    return Error(Code::InvalidArgument, "'", name, "' is in both ",
                 copies[0].file, " and ", copies[1].file);
  const Recipe &stored = copies.front().recipe;
  bool isConvertible = isFloat(stored.type()) && isFloat(source.type());
  if (stored.shape() != shape ||
      (stored.type() != source.type() && !isConvertible))
    return Error(Code::InvalidArgument, "'", name, "' is ",
                 nameOf(stored.type()), printShape(stored.shape()), ", not ",
                 needed);
  return stored.cast(source.type());
}

Result<std::vector<Recipe>> findSources(const Manifest &manifest,
                                        const std::string &path) {
  RADDLE_ASSIGN(Index index, readIndex(path));
  std::vector<Recipe> recipes;
  std::string problems;
  for (const Source &source : manifest.sources()) {
    if (Result<Recipe> recipe = findSource(source, index); recipe.ok())
      recipes.push_back(*std::move(recipe));
    else
      problems += "\n  " + recipe.error().message();
  }
  if (!problems.empty())
    return Error(Code::InvalidArgument, "the weights in ", path,
                 " do not fit the model; save each tensor under its name in "
                 "the export, non-persistent buffers included:",
                 problems);
  return recipes;
}

} // namespace raddle::format
