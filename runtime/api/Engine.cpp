// The C API of generation.

#include "raddle/engine.h"

#include "runtime/api/LastError.h"
#include "runtime/api/Options.h"
#include "runtime/generate/Engine.h"
#include "runtime/generate/PlanModel.h"

#include <cstring>

using namespace raddle;
using namespace raddle::runtime;

static_assert(RADDLE_FINISH_NOT_YET == static_cast<int>(Finish::NotYet) &&
              RADDLE_FINISH_STOP_TOKEN == static_cast<int>(Finish::StopToken) &&
              RADDLE_FINISH_LENGTH == static_cast<int>(Finish::Length) &&
              RADDLE_FINISH_ERROR == static_cast<int>(Finish::Error));

struct raddle_engine {
  Status listFiles() {
    const format::Attachments &attachments = model->manifest().attachments();
    fileSizes.reserve(attachments.files_size());
    for (const format::Attachments::File &file : attachments.files()) {
      RADDLE_ASSIGN(std::span<const std::byte> bytes, model->read(file));
      files.push_back({file.name().c_str(), RADDLE_U8, 1,
                       &fileSizes.emplace_back(bytes.size()), bytes.data(),
                       bytes.size()});
    }
    return {};
  }

  std::unique_ptr<PlanModel> model;
  Engine engine{*model};
  std::vector<int64_t> stopTokens = model->stopTokens();
  std::vector<int64_t> fileSizes;
  std::vector<raddle_tensor> files;
  std::vector<Token> stepped;
  std::vector<raddle_token> tokens;
};

raddle_status raddle_engine_open(const char *path,
                                 const raddle_options *options,
                                 const raddle_engine_options *engineOptions,
                                 raddle_engine **engine) {
  return guarded([&]() -> Status {
    if (engine)
      *engine = nullptr;
    if (!path || !engine)
      return Error(
          Code::InvalidArgument,
          "raddle_engine_open needs a path and a place for the engine");
    RADDLE_ASSIGN(SessionOptions session, convertOptions(options));
    GenerationOptions settings;
    if (engineOptions) {
      RADDLE_TRY(checkStructSize(*engineOptions, "raddle_engine_options"));
      settings = {.cacheTokens = engineOptions->cache_tokens,
                  .stepTokens = engineOptions->step_tokens,
                  .stepRequests = engineOptions->step_requests};
    }
    RADDLE_ASSIGN(auto model, PlanModel::open(path, session, settings));
    std::unique_ptr<raddle_engine> opened(new raddle_engine{std::move(model)});
    RADDLE_TRY(opened->listFiles());
    *engine = opened.release();
    return {};
  });
}

void raddle_engine_close(raddle_engine *engine) { delete engine; }

raddle_status raddle_engine_submit(raddle_engine *engine,
                                   const raddle_request *request,
                                   int64_t *number) {
  return guarded([&]() -> Status {
    if (!engine || !request || !number)
      return Error(Code::InvalidArgument,
                   "raddle_engine_submit needs an engine, a request and a "
                   "place for its number");
    RADDLE_TRY(checkStructSize(*request, "raddle_request"));
    if ((!request->prompt && request->prompt_length != 0) ||
        (!request->stop_tokens && request->stop_token_count != 0))
      return Error(Code::InvalidArgument,
                   "the request's prompt or stop tokens are null");
    Request copy = {
        .prompt = {request->prompt, request->prompt + request->prompt_length},
        .maxNewTokens = request->max_new_tokens,
        .stopTokens = {request->stop_tokens,
                       request->stop_tokens + request->stop_token_count},
        .sampling = {.temperature = request->temperature,
                     .topK = request->top_k,
                     .topP = request->top_p == 0 ? 1 : request->top_p,
                     .seed = request->seed}};
    RADDLE_ASSIGN(*number, engine->engine.submit(std::move(copy)));
    return {};
  });
}

void raddle_engine_cancel(raddle_engine *engine, int64_t number) {
  guarded([&]() -> Status {
    if (engine)
      engine->engine.cancel(number);
    return {};
  });
}

raddle_status raddle_engine_step(raddle_engine *engine,
                                 const raddle_token **tokens, size_t *count) {
  return guarded([&]() -> Status {
    if (!engine || !tokens || !count)
      return Error(Code::InvalidArgument,
                   "raddle_engine_step needs an engine and places for the "
                   "tokens and their count");
    *tokens = nullptr;
    *count = 0;
    Status status = engine->engine.step(engine->stepped);
    engine->tokens.clear();
    for (const Token &token : engine->stepped)
      engine->tokens.push_back({token.request, token.token,
                                token.logProbability,
                                static_cast<int32_t>(token.finish)});
    *tokens = engine->tokens.data();
    *count = engine->tokens.size();
    return status;
  });
}

void raddle_engine_describe(const raddle_engine *engine,
                            raddle_engine_info *info) {
  if (!engine || !info)
    return;
  const Limits &limits = engine->model->limits();
  EngineUsage usage = engine->engine.usage();
  raddle_engine_info known = {
      .struct_size = info->struct_size,
      .vocabulary = limits.vocabulary,
      .max_sequence_tokens = limits.maxSequenceTokens(),
      .cache_tokens = limits.cacheTokens(),
      .cache_tokens_in_use = usage.cacheTokensInUse,
      .requests_running = usage.requestsRunning,
      .requests_waiting = usage.requestsWaiting,
      .tokens_computed = usage.tokensComputed,
      .tokens_reused = usage.tokensReused,
      .recoveries = usage.recoveries,
      .model_name =
          engine->model->manifest().attachments().model_name().c_str(),
      .stop_tokens = engine->stopTokens.data(),
      .stop_token_count = engine->stopTokens.size(),
      .files = engine->files.data(),
      .file_count = engine->files.size()};
  std::memcpy(info, &known, std::min(info->struct_size, sizeof known));
}
