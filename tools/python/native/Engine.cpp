// Binds raddle/engine.h. No call holds the GIL while it is in the runtime.

#include "raddle/engine.h"
#include "tools/python/native/Module.h"

#include <memory>
#include <mutex>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <span>

namespace nb = nanobind;
using namespace nb::literals;
using std::filesystem::path;

namespace raddle::python {
namespace {

class Engine {
public:
  Engine(const path &plan, const std::optional<path> &weights, int32_t threads,
         double hangTimeoutSeconds, int64_t cacheTokens, int64_t stepTokens,
         int64_t stepRequests) {
    raddle_options options = {.struct_size = sizeof(options),
                              .threads = threads,
                              .hang_timeout_seconds = hangTimeoutSeconds,
                              .weights = weights ? weights->c_str() : nullptr};
    raddle_engine_options sizes = {.struct_size = sizeof(sizes),
                                   .cache_tokens = cacheTokens,
                                   .step_tokens = stepTokens,
                                   .step_requests = stepRequests};
    nb::gil_scoped_release released;
    raddle_engine *opened = nullptr;
    check(raddle_engine_open(plan.c_str(), &options, &sizes, &opened));
    handle.reset(opened, raddle_engine_close);
  }

  void close() {
    std::shared_ptr<raddle_engine> last = std::move(handle);
    nb::gil_scoped_release released;
    last.reset();
  }

  int64_t submit(const std::vector<int64_t> &prompt, int64_t maxNewTokens,
                 const std::vector<int64_t> &stopTokens, double temperature,
                 int64_t topK, double topP, uint64_t seed) {
    raddle_request request = {.struct_size = sizeof(request),
                              .prompt = prompt.data(),
                              .prompt_length = prompt.size(),
                              .max_new_tokens = maxNewTokens,
                              .stop_tokens = stopTokens.data(),
                              .stop_token_count = stopTokens.size(),
                              .temperature = temperature,
                              .top_k = topK,
                              .top_p = topP,
                              .seed = seed};
    std::shared_ptr<raddle_engine> engine = share();
    nb::gil_scoped_release released;
    int64_t number = 0;
    check(raddle_engine_submit(engine.get(), &request, &number));
    return number;
  }

  void cancel(int64_t number) {
    std::shared_ptr<raddle_engine> engine = share();
    nb::gil_scoped_release released;
    raddle_engine_cancel(engine.get(), number);
  }

  std::vector<raddle_token> step() {
    std::shared_ptr<raddle_engine> engine = share();
    nb::gil_scoped_release released;
    std::scoped_lock lock(stepping);
    const raddle_token *tokens = nullptr;
    size_t count = 0;
    raddle_status status = raddle_engine_step(engine.get(), &tokens, &count);
    if (status == RADDLE_OK)
      return {tokens, tokens + count};
    Failure failure = {status, raddle_last_error()};
    for (const raddle_token &ended : std::span(tokens, count))
      failure.requests.push_back(ended.request);
    throw std::move(failure);
  }

  raddle_engine_info describe() const { return describeShared(share()); }

  nb::object modelName() const {
    std::shared_ptr<raddle_engine> engine = share();
    const char *name = describeShared(engine).model_name;
    return nb::steal(PyUnicode_FromFormat("%s", name ? name : ""));
  }

  std::vector<int64_t> stopTokens() const {
    std::shared_ptr<raddle_engine> engine = share();
    raddle_engine_info info = describeShared(engine);
    return {info.stop_tokens, info.stop_tokens + info.stop_token_count};
  }

  std::optional<nb::bytes> readFile(const char *name) const {
    std::shared_ptr<raddle_engine> engine = share();
    raddle_engine_info info = describeShared(engine);
    for (size_t index = 0; index < info.file_count; ++index)
      if (const raddle_tensor &file = info.files[index];
          std::string_view(file.name) == name)
        return nb::bytes(file.data, file.size_bytes);
    return std::nullopt;
  }

private:
  /// Keeps the engine open during a call, even if another thread closes it.
  std::shared_ptr<raddle_engine> share() const {
    if (!handle)
      throw Failure{RADDLE_INVALID_ARGUMENT, "the engine is closed"};
    return handle;
  }

  static raddle_engine_info
  describeShared(const std::shared_ptr<raddle_engine> &engine) {
    nb::gil_scoped_release released;
    raddle_engine_info info = {.struct_size = sizeof(info)};
    raddle_engine_describe(engine.get(), &info);
    return info;
  }

  /// The GIL guards it.
  std::shared_ptr<raddle_engine> handle;
  std::mutex stepping;
};

} // namespace

static std::optional<const char *> finishOf(const raddle_token &token) {
  if (token.finish == RADDLE_FINISH_NOT_YET)
    return std::nullopt;
  return token.finish == RADDLE_FINISH_STOP_TOKEN ? "stop" : "length";
}

void bindEngine(nb::module_ &module) {
  nb::class_<raddle_token>(module, "Token")
      .def_ro("request", &raddle_token::request)
      .def_ro("token", &raddle_token::token)
      .def_ro("log_probability", &raddle_token::log_probability)
      .def_prop_ro("finish", finishOf);

  using Info = raddle_engine_info;
  nb::class_<Info>(module, "EngineInfo")
      .def_ro("vocabulary", &Info::vocabulary)
      .def_ro("max_sequence_tokens", &Info::max_sequence_tokens)
      .def_ro("cache_tokens", &Info::cache_tokens)
      .def_ro("cache_tokens_in_use", &Info::cache_tokens_in_use)
      .def_ro("requests_running", &Info::requests_running)
      .def_ro("requests_waiting", &Info::requests_waiting)
      .def_ro("tokens_computed", &Info::tokens_computed)
      .def_ro("tokens_reused", &Info::tokens_reused)
      .def_ro("recoveries", &Info::recoveries);

  nb::class_<Engine>(module, "Engine")
      .def(nb::init<const path &, const std::optional<path> &, int32_t, double,
                    int64_t, int64_t, int64_t>(),
           "plan"_a, nb::kw_only(), "weights"_a = nb::none(), "threads"_a = 0,
           "hang_timeout_seconds"_a = 0.0, "cache_tokens"_a = 0,
           "step_tokens"_a = 0, "step_requests"_a = 0)
      .def("close", &Engine::close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Engine &self, const nb::args &) { self.close(); })
      .def("submit", &Engine::submit, "prompt"_a, "max_new_tokens"_a,
           nb::kw_only(), "stop_tokens"_a = nb::tuple(), "temperature"_a = 0.0,
           "top_k"_a = 0, "top_p"_a = 1.0, "seed"_a = 0)
      .def("cancel", &Engine::cancel, "request"_a)
      .def("step", &Engine::step)
      .def("describe", &Engine::describe)
      .def("read_file", &Engine::readFile, "name"_a)
      .def_prop_ro("model_name", &Engine::modelName)
      .def_prop_ro("stop_tokens", &Engine::stopTokens);
}

} // namespace raddle::python
