// Generates for many requests at once: the front door of generation.

#ifndef RADDLE_RUNTIME_GENERATE_ENGINE_H
#define RADDLE_RUNTIME_GENERATE_ENGINE_H

#include "runtime/device/ThreadPool.h"
#include "runtime/generate/Model.h"
#include "runtime/generate/Sampler.h"
#include "runtime/generate/Scheduler.h"

#include <mutex>

namespace raddle::runtime {

struct EngineUsage {
  int64_t cacheTokensInUse = 0;
  int64_t requestsRunning = 0;
  int64_t requestsWaiting = 0;
  // Since the engine was made.
  int64_t tokensComputed = 0;
  int64_t tokensReused = 0;
  int64_t recoveries = 0;
};

/// One thread at a time steps it. Any thread may call the rest meanwhile, and
/// never waits for the model.
class Engine {
public:
  /// A request ends when this many of its steps have lost a worker and it has
  /// got no further.
  static constexpr int kMaxFailures = 3;

  /// `model` must outlive the engine.
  explicit Engine(Model &model);

  /// Returns the request's number. Refuses only what could never run.
  Result<int64_t> submit(Request request);
  /// Accepts a request that has ended.
  void cancel(int64_t number);

  /// Runs the model once, unless there are no requests, and sets `tokens` to at
  /// most one for each. If it fails, they are the requests that this has ended.
  Status step(std::vector<Token> &tokens);

  EngineUsage usage() const;

private:
  /// Fills `choices`.
  Status runAndSample();
  Status commit(std::vector<Token> &tokens);
  /// Succeeds if the step is worth another try.
  Status recover(const Error &error, std::vector<Token> &tokens);
  void abandon(int64_t number, std::vector<Token> &tokens);

  Model &model;
  const Limits &limits;

  // Only the thread that steps uses these.
  Step current;
  std::vector<std::optional<Sampler::Choice>> choices;
  ThreadPool threads;
  std::vector<Sampler> samplers;
  /// Whether the last step that was planned has not been committed.
  bool isCacheLost = false;

  mutable std::mutex mutex;
  Scheduler scheduler;
  int64_t tokensComputed = 0;
  int64_t recoveries = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_ENGINE_H
