// Finds the files that travel with a model, such as its tokenizer.

#ifndef RADDLE_FRONTEND_ATTACHEDFILES_H
#define RADDLE_FRONTEND_ATTACHEDFILES_H

#include "runtime/format/Status.h"

#include <map>

namespace raddle::frontend {

/// Contents by name. The names are a fixed few of those in a model's folder on
/// the Hugging Face hub, and none of the files is code.
using AttachedFiles = std::map<std::string, std::string>;

/// What a .pt2 archive holds in `extra/raddle/`. Other models hold nothing.
Result<AttachedFiles> readFilesInModel(const std::string &path);

/// Fails unless there is a tokenizer.json.
Result<AttachedFiles> readTokenizerFolder(const std::string &folder);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ATTACHEDFILES_H
