// Reads the prompts of `raddle generate`.

#ifndef RADDLE_TOOLS_RADDLE_PROMPTS_H
#define RADDLE_TOOLS_RADDLE_PROMPTS_H

#include "runtime/format/Status.h"

#include <vector>

namespace raddle::cli {

using Prompts = std::vector<std::vector<int64_t>>;

/// Each row of `input_ids` in an `InputFile`, without the tokens that its
/// `attention_mask` hides.
Result<Prompts> readPrompts(const std::string &path);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_PROMPTS_H
