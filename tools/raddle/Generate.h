// `raddle generate`, from tokens to tokens.

#ifndef RADDLE_TOOLS_RADDLE_GENERATE_H
#define RADDLE_TOOLS_RADDLE_GENERATE_H

#include "runtime/generate/PlanModel.h"
#include "runtime/generate/Sampler.h"
#include "tools/raddle/Commands.h"

namespace raddle::cli {

struct GenerateOptions {
  int64_t maxNewTokens = 0;
  runtime::Sampling sampling;
  /// If there are none, the plan's.
  std::vector<int64_t> stopTokens;
  bool ignoresStop = false;
  runtime::GenerationOptions engine;
};

Status generate(const Options &options, GenerateOptions generation);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_GENERATE_H
