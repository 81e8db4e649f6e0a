// Where the model comes from: a file, or the exporter.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_MODELSOURCE_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_MODELSOURCE_H

#include "passes/emit/Attachments.h"
#include "tools/raddle-translate/CommandLine.h"

namespace raddle {

/// Whether `model` is a folder that the transformers library wrote, or an id on
/// the Hugging Face hub. What may be a mistyped path is no id.
bool needsExport(const std::string &model);

/// The path from which to import the model. An export has no name in any
/// folder, and lasts as long as this process. Prints the cause of a failure.
std::variant<std::string, ExitStatus> findModelFile(const CommandLine &line);

/// From `--tokenizer`, and from the model for what that does not say.
Result<emit::Attachments> readAttachments(const CommandLine &line,
                                          const std::string &modelFile);

/// Whether `path` is a file that the exporter or `--tokenizer` may read.
bool isInModelFolder(const std::string &path, const CommandLine &line);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_MODELSOURCE_H
