// What a user asks of the engine, and what comes back.

#ifndef RADDLE_RUNTIME_GENERATE_REQUEST_H
#define RADDLE_RUNTIME_GENERATE_REQUEST_H

#include <cstdint>
#include <vector>

namespace raddle::runtime {

/// The temperature applies first, then `topK`, then `topP`.
struct Sampling {
  /// 0 takes the likeliest token.
  double temperature = 0;
  /// 0 for no limit.
  int64_t topK = 0;
  double topP = 1;
  uint64_t seed = 0;
};

struct Request {
  std::vector<int64_t> prompt;
  int64_t maxNewTokens = 0;
  std::vector<int64_t> stopTokens;
  Sampling sampling;
};

enum class Finish : uint8_t { NotYet, StopToken, Length, Error };

/// The next token of one request.
struct Token {
  int64_t request = 0;
  /// -1 with `Finish::Error`.
  int64_t token = -1;
  /// Under the model's own distribution.
  double logProbability = 0;
  Finish finish = Finish::NotYet;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_REQUEST_H
