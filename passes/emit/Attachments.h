// The part of a plan that travels with the model and takes no part in a run.

#ifndef RADDLE_PASSES_EMIT_ATTACHMENTS_H
#define RADDLE_PASSES_EMIT_ATTACHMENTS_H

#include "runtime/format/Status.h"

#include <map>
#include <set>

namespace raddle::format {
class Manifest;
class PlanWriter;
} // namespace raddle::format

namespace raddle::emit {

struct Attachments {
  /// The tokenizer's, by name.
  std::map<std::string, std::string> files;
  std::set<int64_t> stopTokens;
  int64_t contextTokens = 0;
  std::string modelName;
};

/// Reads files that are named and laid out as the transformers library's are.
Result<Attachments> parseAttachments(std::map<std::string, std::string> files);

/// `manifest` must have its description of generation, if it is to have one.
Status appendAttachments(const Attachments &attachments,
                         format::PlanWriter &writer,
                         format::Manifest &manifest);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_ATTACHMENTS_H
