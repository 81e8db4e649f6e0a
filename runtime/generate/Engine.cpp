// A step is planned and committed under the lock, and runs outside it.

#include "runtime/generate/Engine.h"

namespace raddle::runtime {

template <typename... Pieces> static Error refuse(const Pieces &...pieces) {
  return Error(Code::InvalidArgument, pieces...);
}

static Status checkTokens(std::span<const int64_t> tokens, const char *name,
                          int64_t vocabulary) {
  for (const int64_t &token : tokens)
    if (token < 0 || token >= vocabulary)
      return refuse("token ", token, ", at index ", &token - tokens.data(),
                    " of the ", name, ", is outside the model's vocabulary of ",
                    vocabulary, "; use the tokenizer that came with the model");
  return {};
}

static Status checkLength(const Request &request, const Limits &limits) {
  int64_t length = std::ssize(request.prompt);
  if (length == 0)
    return refuse("the prompt is empty; give it at least one token");
  if (request.maxNewTokens < 1)
    return refuse("cannot generate ", request.maxNewTokens,
                  " new tokens; ask for at least 1");
  if (request.maxNewTokens <= limits.maxSequenceTokens() - length)
    return {};
  bool suitsModel = request.maxNewTokens <= limits.contextTokens - length;
  return refuse("a prompt of ", length, " token(s) and ", request.maxNewTokens,
                " new one(s) are too long for the ",
                suitsModel ? "cache, which holds " : "model, which takes ",
                suitsModel ? limits.cacheTokens() : limits.contextTokens,
                " in all; shorten the prompt",
                suitsModel ? ", ask for fewer, or raise --cache-tokens"
                           : ", or ask for fewer");
}

Engine::Engine(Model &model)
    : model(model), limits(model.limits()), threads(limits.samplingThreads),
      scheduler(limits) {
  for (int thread = 0; thread < limits.samplingThreads; ++thread)
    samplers.emplace_back(limits.vocabulary);
}

Result<int64_t> Engine::submit(Request request) {
  RADDLE_TRY(checkLength(request, limits));
  RADDLE_TRY(checkTokens(request.prompt, "prompt", limits.vocabulary));
  RADDLE_TRY(checkTokens(request.stopTokens, "stop tokens", limits.vocabulary));
  RADDLE_TRY(checkSampling(request.sampling));
  std::lock_guard lock(mutex);
  return scheduler.add(std::move(request));
}

void Engine::cancel(int64_t number) {
  // A step under way may still use its pages, but only the next can reuse them.
  std::lock_guard lock(mutex);
  scheduler.remove(number);
}

EngineUsage Engine::usage() const {
  std::lock_guard lock(mutex);
  return {.cacheTokensInUse = scheduler.heldPages() * limits.pageTokens,
          .requestsRunning = scheduler.runningCount(),
          .requestsWaiting = scheduler.waitingCount(),
          .tokensComputed = tokensComputed,
          .tokensReused = scheduler.tokensReused(),
          .recoveries = recoveries};
}

Status Engine::step(std::vector<Token> &tokens) {
  tokens.clear();
  for (std::unique_lock lock(mutex);;) {
    // However a step ends short of its commit, what it planned is not cached.
    if (std::exchange(isCacheLost, true))
      scheduler.restart();
    scheduler.plan(current);
    if (current.members.empty()) {
      isCacheLost = false;
      return {};
    }
    lock.unlock();
    Status status = runAndSample();
    lock.lock();
    if (status.ok())
      return commit(tokens);
    RADDLE_TRY(recover(status.error(), tokens));
  }
}

Status Engine::runAndSample() {
  RADDLE_ASSIGN(std::span<const float> logits, model.run(current.batch));
  choices.resize(current.samples.size());
  threads.run(std::ssize(choices), [&](int thread, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row)
      choices[row] = samplers[thread].choose(
          logits.subspan(row * limits.vocabulary, limits.vocabulary),
          current.samples[row].sampling, current.samples[row].end);
  });
  return {};
}

void Engine::abandon(int64_t number, std::vector<Token> &tokens) {
  scheduler.remove(number);
  tokens.push_back({.request = number, .finish = Finish::Error});
}

Status Engine::commit(std::vector<Token> &tokens) {
  tokensComputed += current.tokenCount;
  Status status;
  for (size_t row = 0; row < choices.size(); ++row) {
    const Step::Sample &sample = current.samples[row];
    if (choices[row] || scheduler.noteFailure(sample) == 0)
      continue;
    abandon(sample.request, tokens);
    status =
        refuse("the model's logits are not finite (NaN or infinity) after ",
               sample.end,
               " token(s) of a request; check its weights, or translate it in "
               "a wider precision");
  }
  // The cache goes too, lest another request share what went wrong.
  RADDLE_TRY(status);

  for (const Step::Member &member : current.members)
    scheduler.noteSuccess(member);
  for (size_t row = 0; row < choices.size(); ++row) {
    int64_t number = current.samples[row].request;
    if (const std::optional<Sampler::Choice> &choice = choices[row])
      if (std::optional<Finish> finish =
              scheduler.append(number, choice->token))
        tokens.push_back(
            {number, choice->token, choice->logProbability, *finish});
  }
  isCacheLost = std::ranges::any_of(choices, std::logical_not());
  return {};
}

Status Engine::recover(const Error &error, std::vector<Token> &tokens) {
  // A worker whose GPU has failed reports an internal error.
  bool mayPass =
      error.code() == Code::PeerLost || error.code() == Code::Internal;
  if (!mayPass && current.members.size() > 1) {
    // One request may be to blame, so only one that fails alone is ended.
    scheduler.narrowTo(std::ssize(current.members) / 2);
    return {};
  }
  for (const Step::Member &member : current.members)
    if (scheduler.noteFailure(member) >= (mayPass ? kMaxFailures : 1))
      abandon(member.request, tokens);
  if (tokens.empty()) {
    recoveries += mayPass ? 1 : 0;
    return {};
  }
  return mayPass ? error.within("gave up after ", kMaxFailures,
                                " failures with no progress between them")
                 : error;
}

} // namespace raddle::runtime
