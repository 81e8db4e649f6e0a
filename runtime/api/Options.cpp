// Gives the fields that are 0 their defaults.

#include "runtime/api/Options.h"

namespace raddle {

Result<runtime::SessionOptions> convertOptions(const raddle_options *options) {
  runtime::SessionOptions settings;
  if (!options)
    return settings;
  RADDLE_TRY(checkStructSize(*options, "raddle_options"));
  settings.threads = options->threads;
  if (options->weights)
    settings.weightsPath = options->weights;
  if (options->hang_timeout_seconds != 0)
    settings.hangTimeoutSeconds = options->hang_timeout_seconds;
  return settings;
}

} // namespace raddle
