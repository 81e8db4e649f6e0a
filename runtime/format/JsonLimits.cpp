// Measures JSON without parsing it.

#include "runtime/format/JsonLimits.h"

namespace raddle::format {

Status checkTextSize(std::string_view subject, uint64_t sizeBytes,
                     uint64_t limitBytes) {
  if (sizeBytes > limitBytes)
    return Error(Code::Corrupt, subject, " is past the limit of ",
                 limitBytes / 1'000'000, " MB");
  return {};
}

Status checkJsonDepth(std::string_view subject, std::string_view text) {
  constexpr int64_t kMaxDepth = 512;
  int64_t depth = 0;
  bool isQuoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    char letter = text[at];
    if (letter == '"')
      isQuoted = !isQuoted;
    else if (isQuoted)
      at += letter == '\\' ? 1 : 0;
    else if (letter == ']' || letter == '}')
      --depth;
    else if ((letter == '[' || letter == '{') && ++depth > kMaxDepth)
      return Error(Code::Corrupt, subject, " nests past the limit of ",
                   kMaxDepth);
  }
  return {};
}

} // namespace raddle::format
