// Submits each row of a batch to an engine, and steps it until all have ended.

#include "tools/raddle/Generate.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/Safetensors.h"
#include "runtime/generate/Engine.h"
#include "tools/raddle/Json.h"
#include "tools/raddle/Prompts.h"

#include <iostream>
#include <unistd.h>

namespace raddle::cli {

using namespace format;
using namespace runtime;
using Clock = std::chrono::steady_clock;

namespace {
struct Phase {
  double tokensPerSecond() const {
    return seconds == 0 ? 0 : static_cast<double>(tokens) / seconds;
  }

  int64_t tokens = 0;
  double seconds = 0;
};

struct Outcome {
  /// For each row.
  Prompts newTokens;
  /// The steps that computed any part of a prompt, and the others.
  Phase prefill, decode;
};

/// A line that changes, if standard error is a terminal.
class Progress {
public:
  explicit Progress(int64_t mostTokens) : mostTokens(mostTokens) {}
  Progress(const Progress &) = delete;
  ~Progress() { print(""); }

  void advance(int64_t count) {
    tokens += count;
    if (Clock::now() - shownAt < std::chrono::milliseconds(500))
      return;
    print(joinText(tokens, " of at most ", mostTokens, " tokens\r"));
    shownAt = Clock::now();
  }

  void print(const std::string &text) const {
    std::cerr << (isTerminal ? "\033[K" + text : "");
  }

private:
  bool isTerminal = isatty(STDERR_FILENO);
  int64_t mostTokens;
  int64_t tokens = 0;
  Clock::time_point shownAt = Clock::now();
};
} // namespace

/// `rows` gives the row of each request.
static Result<Outcome> finishAll(Engine &engine,
                                 const std::map<int64_t, size_t> &rows,
                                 int64_t maxNewTokens) {
  Outcome outcome = {Prompts(rows.size())};
  Progress progress(std::ssize(rows) * maxNewTokens);
  std::vector<Token> tokens;
  for (EngineUsage before = engine.usage();
       before.requestsRunning + before.requestsWaiting != 0;) {
    Clock::time_point start = Clock::now();
    if (Status status = engine.step(tokens); !status.ok())
      return status.error().within("row ", rows.at(tokens.at(0).request));
    std::chrono::duration<double> spent = Clock::now() - start;

    EngineUsage after = engine.usage();
    int64_t computed = after.tokensComputed - before.tokensComputed;
    bool onlyDecodes = computed == std::ssize(tokens);
    for (const Token &token : tokens) {
      std::vector<int64_t> &row = outcome.newTokens[rows.at(token.request)];
      onlyDecodes = onlyDecodes && !row.empty();
      row.push_back(token.token);
    }
    Phase &phase = onlyDecodes ? outcome.decode : outcome.prefill;
    phase = {phase.tokens + computed, phase.seconds + spent.count()};
    progress.advance(std::ssize(tokens));
    if (after.recoveries != before.recoveries) {
      progress.print("");
      std::cerr << "raddle: a worker was lost, and has been replaced\n";
    }
    before = after;
  }
  return outcome;
}

/// A row that has stopped repeats its stop token.
static Status writeTokens(OutputFile file, const Prompts &rows, int64_t width) {
  std::vector<int64_t> ids;
  for (const std::vector<int64_t> &row : rows) {
    ids.insert(ids.end(), row.begin(), row.end());
    ids.insert(ids.end(), width - row.size(), row.back());
  }
  Shape shape = {std::ssize(rows), width};
  TensorView tensor = {"output_ids", I64, shape, std::as_bytes(std::span(ids))};
  return writeSafetensors(std::move(file), {&tensor, 1});
}

static void printJson(const PlanModel &model, const EngineUsage &usage,
                      const Outcome &outcome) {
  std::vector<size_t> lengths;
  for (const std::vector<int64_t> &row : outcome.newTokens)
    lengths.push_back(row.size());
  Json report = {
      {"tokens_computed", usage.tokensComputed},
      {"tokens_reused", usage.tokensReused},
      {"new_tokens", lengths},
      {"prefill_tokens", outcome.prefill.tokens},
      {"prefill_seconds", outcome.prefill.seconds},
      {"prefill_tokens_per_second", outcome.prefill.tokensPerSecond()},
      {"decode_tokens", outcome.decode.tokens},
      {"decode_seconds", outcome.decode.seconds},
      {"decode_tokens_per_second", outcome.decode.tokensPerSecond()},
      {"cache_tokens", model.limits().cacheTokens()},
      {"recoveries", usage.recoveries},
      {"devices", deviceCount(model.manifest())},
      {"threads", model.session().threadsPerDevice()}};
  printReport(report);
}

Status generate(const Options &options, GenerateOptions generation) {
  RADDLE_ASSIGN(Prompts prompts, readPrompts(options.input));
  generation.engine.knownRequests = std::ssize(prompts);
  for (const std::vector<int64_t> &prompt : prompts)
    generation.engine.longestRequestTokens =
        std::max(generation.engine.longestRequestTokens,
                 std::ssize(prompt) + generation.maxNewTokens);
  RADDLE_ASSIGN(auto model, PlanModel::open(options.plan, options.session,
                                            generation.engine));
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(options.output));
  RADDLE_ASSIGN(auto traceFile, createTraceFile(options));
  cluster::Trace trace;
  model->session().traceTo(traceFile ? &trace : nullptr);
  if (generation.stopTokens.empty() && !generation.ignoresStop)
    generation.stopTokens = model->stopTokens();

  Engine engine(*model);
  std::map<int64_t, size_t> rows;
  for (size_t row = 0; row < prompts.size(); ++row) {
    Result<int64_t> number =
        engine.submit({std::move(prompts[row]), generation.maxNewTokens,
                       generation.stopTokens, generation.sampling});
    if (!number.ok())
      return number.error().within("row ", row, " of ", options.input);
    rows[*number] = row;
    // Rows that shared their random numbers would not be independent samples.
    ++generation.sampling.seed;
  }
  RADDLE_ASSIGN(Outcome outcome,
                finishAll(engine, rows, generation.maxNewTokens));
  RADDLE_TRY(
      writeTokens(std::move(file), outcome.newTokens, generation.maxNewTokens));
  if (options.json)
    printJson(*model, engine.usage(), outcome);
  return traceFile ? trace.write(*std::move(traceFile)) : Status();
}

} // namespace raddle::cli
