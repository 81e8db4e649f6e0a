// Finds a model's tensors by name in safetensors files.

#ifndef RADDLE_RUNTIME_FORMAT_WEIGHTFILES_H
#define RADDLE_RUNTIME_FORMAT_WEIGHTFILES_H

#include "runtime/format/Recipe.h"

namespace raddle::format {

/// `path` itself, or the .safetensors files in that folder, sorted.
Result<std::vector<std::string>> listWeightFiles(const std::string &path);

/// One recipe for each of `manifest.sources`, of that type and shape, from the
/// files at `path`. Reads only their headers. The error names every tensor that
/// is missing or does not fit.
Result<std::vector<Recipe>> findSources(const Manifest &manifest,
                                        const std::string &path);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_WEIGHTFILES_H
