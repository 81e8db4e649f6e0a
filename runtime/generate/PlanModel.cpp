// Chooses an engine's limits for a plan, and runs batches in a session.

#include "runtime/generate/PlanModel.h"

#include "runtime/device/HostCpu.h"
#include "runtime/generate/CacheSize.h"

#include <array>

namespace raddle::runtime {

using namespace format;

/// Enough for matmuls to reach their speed. More would only stall the requests
/// that decode.
constexpr int64_t kCpuStepTokens = 512;
constexpr int64_t kGpuStepTokens = 2048;
constexpr int64_t kStepRequests = 64;
constexpr int64_t kMaxStepTokens = 1 << 20;
/// The length to expect if the model states none.
constexpr int64_t kUsualTokens = 4096;
constexpr int kMaxSamplingThreads = 8;

static Status checkOptions(const GenerationOptions &options) {
  for (auto [name, value, most] :
       {std::tuple("cache tokens", options.cacheTokens, Limits::kMaxTokens),
        {"step tokens", options.stepTokens, kMaxStepTokens},
        {"step requests", options.stepRequests, kMaxStepTokens}})
    if (value < 0 || value > most)
      return Error(Code::InvalidArgument, "cannot use ", value, " ", name,
                   "; ask for 1 to ", most);
  return {};
}

/// `stated`, where 0 means that there is no limit.
static int64_t limitOf(int64_t stated) {
  return stated == 0 ? Limits::kMaxTokens
                     : std::min(stated, Limits::kMaxTokens);
}

/// All but the size of the cache.
static Limits chooseLimits(const Manifest &manifest,
                           const GenerationOptions &options) {
  const Generation &generation = manifest.generation();
  bool isGpu = manifest.has_cuda_code();
  int64_t stepTokens = options.stepTokens != 0 ? options.stepTokens
                       : isGpu                 ? kGpuStepTokens
                                               : kCpuStepTokens;
  return {.vocabulary = generation.vocabulary(),
          .pageTokens = generation.page_tokens(),
          .window = limitOf(generation.window()),
          .contextTokens =
              std::min(limitOf(generation.max_positions()),
                       limitOf(manifest.attachments().context_tokens())),
          .stepTokens = stepTokens,
          .stepRequests = std::min(stepTokens, options.stepRequests != 0
                                                   ? options.stepRequests
                                                   : kStepRequests),
          .padsBatches = isGpu,
          // On a CPU, the cores are the kernels'.
          .samplingThreads =
              isGpu ? std::min(usableCoreCount(), kMaxSamplingThreads) : 1};
}

/// Enough for a full step of the longest requests.
static int64_t usefulPages(const Limits &limits,
                           const GenerationOptions &options) {
  int64_t requests = limits.stepRequests;
  int64_t tokens = limits.contextTokens == Limits::kMaxTokens
                       ? kUsualTokens
                       : limits.contextTokens;
  if (options.knownRequests != 0) {
    requests = std::min(requests, options.knownRequests);
    tokens = std::min(limits.contextTokens, options.longestRequestTokens);
  }
  // The scheduler likes each request to have a page to spare.
  return requests * (1 + std::min(limits.pagesFor(tokens),
                                  limits.windowPages() +
                                      limits.pagesFor(limits.stepTokens)));
}

static Status sizeCache(const PlanFile &plan, const GenerationOptions &options,
                        Limits &limits) {
  RADDLE_ASSIGN(CacheRoom room, measureCacheRoom(plan));
  bool isGiven = options.cacheTokens != 0;
  limits.cachePages =
      isGiven ? limits.pagesFor(options.cacheTokens)
              : std::max<int64_t>(
                    1, std::min(usefulPages(limits, options),
                                room.comfortablePages - limits.scratchPages()));
  if (int64_t mostPages = room.mostPages - limits.scratchPages();
      limits.cachePages > mostPages)
    return Error(
        Code::OutOfMemory, "a cache of ", limits.cacheTokens(),
        " tokens needs ", printBytes(limits.cachePages * room.pageBytes),
        ", but the memory has room for ",
        std::max<int64_t>(mostPages, 0) * limits.pageTokens, " tokens; ",
        mostPages > 0
            ? "ask for fewer cache tokens"
            : "translate the model for more devices or in a lower precision");
  // A CPU pays for a page when it is first touched. Old prefixes alone should
  // not make a process grow for days, unless its user has set memory aside.
  limits.eagerPages =
      isGiven || plan.manifest().has_cuda_code()
          ? limits.cachePages
          : std::min(limits.cachePages, limits.pagesFor(kUsualTokens));
  return {};
}

Result<std::unique_ptr<PlanModel>>
PlanModel::open(const std::string &planPath,
                const SessionOptions &sessionOptions,
                const GenerationOptions &options) {
  RADDLE_TRY(checkOptions(options));
  RADDLE_ASSIGN(PlanFile plan, openPlan(planPath));
  if (!plan.manifest().has_generation())
    return Error(Code::InvalidArgument, planPath, " is a plan for ",
                 plan.manifest().has_training() ? "training" : "inference",
                 "; to generate, translate the model with --mode generate");
  Limits limits = chooseLimits(plan.manifest(), options);
  if (Status sized = sizeCache(plan, options, limits); !sized.ok())
    return sized.error().within(planPath);
  RADDLE_ASSIGN(auto session, Session::openWithCache(
                                  std::move(plan), sessionOptions,
                                  limits.scratchPages() + limits.cachePages));
  return std::unique_ptr<PlanModel>(new PlanModel(std::move(session), limits));
}

Result<std::span<const float>> PlanModel::run(const Batch &batch) {
  std::array tokens = {std::ssize(batch.tokens)};
  std::array table = {std::ssize(batch.pageTable) / batch.tableWidth,
                      batch.tableWidth};
  std::array samples = {std::ssize(batch.sampled)};
  auto view = [&](Port::Setting setting, std::span<const int64_t> shape,
                  std::span<const int64_t> values) {
    return TensorView{manifest().inputs(setting - Port::TOKENS).name(), I64,
                      shape, std::as_bytes(values)};
  };
  std::array inputs = {view(Port::TOKENS, tokens, batch.tokens),
                       view(Port::POSITIONS, tokens, batch.positions),
                       view(Port::SEQUENCES, tokens, batch.sequences),
                       view(Port::PAGE_TABLE, table, batch.pageTable),
                       view(Port::SAMPLED, samples, batch.sampled)};
  RADDLE_ASSIGN(std::span<const TensorView> outputs, loaded->run(inputs));
  const TensorView &logits = outputs.front();
  if (logits.shape[0] != samples[0])
    return Error(Code::Corrupt, loaded->file().path(), " gives ",
                 logits.shape[0], " rows of logits for ", samples[0],
                 " samples; translate the model again");
  return std::span(reinterpret_cast<const float *>(logits.bytes.data()),
                   logits.bytes.size() / sizeof(float));
}

std::vector<int64_t> PlanModel::stopTokens() const {
  std::vector<int64_t> tokens;
  for (int64_t token : manifest().attachments().stop_tokens())
    if (token >= 0 && token < chosenLimits.vocabulary)
      tokens.push_back(token);
  return tokens;
}

Result<std::span<const std::byte>>
PlanModel::read(const Attachments::File &file) const {
  const PlanFile &plan = loaded->file();
  if (!plan.isIntact(file.blob()))
    return Error(Code::Corrupt, plan.path(), " is damaged: its ", file.name(),
                 " does not match its checksum; copy or translate it again");
  return plan.blob(file.blob());
}

} // namespace raddle::runtime
