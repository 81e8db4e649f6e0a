// Bounds the JSON that comes from files.

#ifndef RADDLE_RUNTIME_FORMAT_JSONLIMITS_H
#define RADDLE_RUNTIME_FORMAT_JSONLIMITS_H

#include "runtime/format/Status.h"

#include <cstdint>
#include <string_view>

namespace raddle::format {

/// For a list of tensors. The safetensors library has the same limit.
constexpr uint64_t kMaxIndexBytes = 100'000'000;
/// For an exported graph or a tokenizer.
constexpr uint64_t kMaxDocumentBytes = 1'000'000'000;

/// `subject` names the text in the message.
Status checkTextSize(std::string_view subject, uint64_t sizeBytes,
                     uint64_t limitBytes);
/// The parser takes any depth, at 80 bytes a bracket, but copying or printing
/// what it made recurses.
Status checkJsonDepth(std::string_view subject, std::string_view text);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_JSONLIMITS_H
