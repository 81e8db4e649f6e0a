// `raddle inspect`.

#include "tools/raddle/Commands.h"

#include "runtime/checkpoint/Manifest.h"
#include "runtime/exec/Binding.h"
#include "runtime/exec/Footprint.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/OutputFile.h"
#include "runtime/format/PlanFile.h"
#include "runtime/format/PlanLayout.h"
#include "runtime/format/Sizes.h"
#include "runtime/format/WeightRecipe.h"
#include "tools/raddle/Json.h"

#include <charconv>
#include <filesystem>
#include <iomanip>
#include <iostream>

namespace raddle::cli {

using namespace format;
using runtime::Footprint;

static Json numberOrNull(std::optional<uint64_t> number) {
  return number ? Json(*number) : Json();
}

static std::string_view optimizerOf(const Manifest &manifest) {
  return checkpoint::nameOf(manifest.training().optimizer());
}

static Json describeTrainedTensors(const Manifest &manifest) {
  Json list = Json::array();
  for (const StateTensor &tensor : manifest.training().tensors())
    if (tensor.trains())
      list.push_back(
          {{"name", tensor.names(0)},
           {"dtype", nameOf(tensor.type())},
           {"shape", statedShape(tensor)},
           {"tied_names", std::vector<std::string>(tensor.names().begin() + 1,
                                                   tensor.names().end())}});
  return list;
}

static Json numberOrText(const std::string &text) {
  int64_t number = 0;
  auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? Json(number)
                                                                  : Json(text);
}

/// A training step's settings are no concern of its user's.
static bool isShown(const Manifest &manifest, const Port &port) {
  return port.setting() == Port::DATA || manifest.has_generation();
}

static Json describePorts(const Manifest &manifest, const List<Port> &ports) {
  Json list = Json::array();
  for (const Port &port : ports) {
    if (!isShown(manifest, port))
      continue;
    Json shape = Json::array();
    for (uint32_t index : port.shape()) {
      const Size &size = manifest.sizes(static_cast<int>(index));
      shape.push_back(size.kind() == Size::CONSTANT
                          ? Json(size.value())
                          : Json(printSize(manifest, index)));
    }
    list.push_back({{"name", port.name()},
                    {"dtype", nameOf(port.type())},
                    {"shape", shape}});
  }
  return list;
}

static Json describeSources(const Manifest &manifest) {
  Json list = Json::array();
  for (const Source &source : manifest.sources())
    list.push_back(
        {{"name", source.name()},
         {"dtype", nameOf(source.type())},
         {"shape", statedShape(source)},
         {"tied_names", std::vector<std::string>(source.tied_names().begin(),
                                                 source.tied_names().end())}});
  return list;
}

static Json limitOrNull(int64_t limit) {
  return limit == 0 ? Json() : Json(limit);
}

static Json describeGeneration(const Generation &generation,
                               const Footprint &busiest) {
  return {{"vocabulary", generation.vocabulary()},
          {"max_positions", limitOrNull(generation.max_positions())},
          {"window", limitOrNull(generation.window())},
          {"page_tokens", generation.page_tokens()},
          {"cache_bytes_per_token",
           busiest.cachePageBytes / generation.page_tokens()}};
}

static uint64_t sizeBytesOf(const Manifest &manifest,
                            const Attachments::File &file) {
  return manifest.blobs(static_cast<int>(file.blob())).size_bytes();
}

static Json describeAttachments(const Manifest &manifest) {
  const Attachments &attachments = manifest.attachments();
  Json files = Json::array();
  for (const Attachments::File &file : attachments.files())
    files.push_back(
        {{"name", file.name()}, {"size_bytes", sizeBytesOf(manifest, file)}});
  return {
      {"model_name", attachments.model_name()},
      {"context_tokens", limitOrNull(attachments.context_tokens())},
      {"stop_tokens", std::vector<int64_t>(attachments.stop_tokens().begin(),
                                           attachments.stop_tokens().end())},
      {"files", files}};
}

/// As `raddle translate --target` takes it. Several chips are joined by "+".
static std::string targetOf(const Manifest &manifest) {
  if (!manifest.has_cuda_code())
    return "cpu";
  if (manifest.cuda_code().has_emulated())
    return "cuda-emulated";
  std::string targets;
  for (const CudaCode *code : cudaCodesOf(manifest))
    targets += joinText(targets.empty() ? "" : "+", "cuda:", code->chip());
  return targets;
}

/// The kernels that a library runs if it can, each with its kind of call.
static std::vector<std::pair<std::string, const char *>>
libraryCallsOf(const Manifest &manifest) {
  std::vector<std::pair<std::string, const char *>> calls;
  for (const Kernel &kernel : manifest.kernels())
    if (kernel.call_case() != Kernel::CALL_NOT_SET)
      calls.emplace_back(kernel.name(), kernel.has_matmul() ? "matmul"
                                        : kernel.has_attention()
                                            ? "attention"
                                            : "convolution");
  return calls;
}

static Json describeParallel(const Manifest &manifest) {
  Json parallel = Json::object();
  for (const ParallelSetting &setting : manifest.parallel())
    parallel[setting.key()] = numberOrText(setting.value());
  return parallel;
}

static Json describeSmallerLayouts(const Manifest &manifest) {
  Json list = Json::array();
  for (const Manifest &layout : manifest.smaller_layouts())
    list.push_back({{"devices", deviceCount(layout)},
                    {"parallel", describeParallel(layout)},
                    {"kernels", layout.kernels_size()}});
  return list;
}

/// Such as "4 (dp=2, tp=2)".
static std::string describeDevices(const Manifest &manifest) {
  std::string axes;
  for (const MeshAxis &axis : manifest.mesh())
    axes += joinText(axes.empty() ? "" : ", ", axis.name(), "=", axis.extent());
  return joinText(deviceCount(manifest), axes.empty() ? "" : " (" + axes + ")");
}

static Json customOperatorsOf(const Manifest &manifest) {
  Json names = Json::array();
  for (const auto &custom : manifest.operators())
    names.push_back(custom.name());
  return names;
}

static void printJson(const Manifest &manifest, const Footprint &busiest) {
  Json guards = Json::array();
  for (const Guard &guard : manifest.guards())
    guards.push_back(guard.message());
  Json calls = Json::array();
  for (const auto &[kernel, call] : libraryCallsOf(manifest))
    calls.push_back({{"kernel", kernel}, {"call", call}});
  const CpuCode &code = manifest.has_cuda_code()
                            ? manifest.cuda_code().emulated()
                            : manifest.cpu_code();
  Json report = {{"format_version", kPlanVersion},
                 {"producer", manifest.producer()},
                 {"inputs", describePorts(manifest, manifest.inputs())},
                 {"outputs", describePorts(manifest, manifest.outputs())},
                 {"guards", guards},
                 {"mode", manifest.has_training()     ? "train"
                          : manifest.has_generation() ? "generate"
                                                      : "infer"},
                 {"devices", deviceCount(manifest)},
                 {"parallel", describeParallel(manifest)},
                 {"smaller_layouts", describeSmallerLayouts(manifest)},
                 {"target", targetOf(manifest)},
                 {"triple", code.triple()},
                 {"cpu", code.cpu()},
                 {"features", std::vector<std::string>(code.features().begin(),
                                                       code.features().end())},
                 {"kernels", manifest.kernels_size()},
                 {"library_calls", calls},
                 {"custom_operators", customOperatorsOf(manifest)},
                 {"launches", busiest.launches},
                 {"collectives", busiest.collectives},
                 {"sends", busiest.sends},
                 {"weight_bytes_per_device", busiest.weightBytes},
                 {"arena_bytes_per_device", numberOrNull(busiest.arenaBytes)},
                 {"weightless", !manifest.sources().empty()},
                 {"needed_weights", describeSources(manifest)}};
  if (manifest.has_training())
    report.update(
        {{"optimizer", optimizerOf(manifest)},
         {"failures_per_hour", manifest.training().failures_per_hour()},
         {"optimizer_bytes_per_device", busiest.optimizerBytes},
         {"gradient_bytes_per_device", busiest.gradientBytes},
         {"activation_bytes_per_device", numberOrNull(busiest.activationBytes)},
         {"trained_tensors", describeTrainedTensors(manifest)}});
  if (manifest.has_generation())
    report["generation"] = describeGeneration(manifest.generation(), busiest);
  if (manifest.has_attachments())
    report["attachments"] = describeAttachments(manifest);
  printReport(report);
}

template <typename... Pieces>
static void line(const char *label, const Pieces &...pieces) {
  std::cout << std::left << std::setw(13) << label << joinText(pieces...)
            << '\n';
}

static void printGeneration(const Generation &generation,
                            const Footprint &busiest) {
  line("generates", "from a vocabulary of ", generation.vocabulary());
  if (generation.max_positions() != 0)
    line("positions", "at most ", generation.max_positions());
  if (generation.window() != 0)
    line("window", generation.window(), " tokens");
  line("cache", printBytes(busiest.cachePageBytes),
       " per device for each page of ", generation.page_tokens(), " tokens");
}

static void printAttachments(const Manifest &manifest) {
  const Attachments &attachments = manifest.attachments();
  if (!attachments.model_name().empty())
    line("model", attachments.model_name());
  if (attachments.context_tokens() != 0)
    line("context", attachments.context_tokens(), " tokens");
  for (int64_t token : attachments.stop_tokens())
    line("stop token", token);
  for (const Attachments::File &file : attachments.files())
    line("attachment", file.name(), " (",
         printBytes(sizeBytesOf(manifest, file)), ")");
}

static void printText(const Manifest &manifest, const Footprint &busiest) {
  line("producer", manifest.producer());
  printAttachments(manifest);
  if (manifest.has_generation())
    printGeneration(manifest.generation(), busiest);
  auto listPorts = [&](const char *label, const List<Port> &ports) {
    for (const Port &port : ports)
      if (isShown(manifest, port))
        line(label, port.name(), ": ", runtime::printPortType(manifest, port));
  };
  listPorts("input", manifest.inputs());
  listPorts("output", manifest.outputs());
  const List<StateTensor> &state = manifest.training().tensors();
  if (manifest.has_training())
    line("trains", std::ranges::count_if(state, &StateTensor::trains), " of ",
         state.size(), " tensor(s), which --json lists, with ",
         optimizerOf(manifest));
  for (const Guard &guard : manifest.guards())
    line("requires", guard.message());
  line("devices", describeDevices(manifest));
  for (const Manifest &layout : manifest.smaller_layouts())
    line("or devices", describeDevices(layout));
  line("target", targetOf(manifest));
  if (manifest.has_cpu_code())
    line("cpu", manifest.cpu_code().cpu(), " (", manifest.cpu_code().triple(),
         ")");
  line("kernels", manifest.kernels_size());
  for (const auto &[kernel, call] : libraryCallsOf(manifest))
    line("library call", kernel, " (", call, ")");
  for (const auto &custom : manifest.operators())
    line("operator", custom.name(), " (",
         manifest.plugins(int(custom.plugin())).name(), ")");
  line("launches", busiest.launches, " per run");
  line("collectives", busiest.collectives, " per run");
  if (manifest.programs_size() > 1)
    line("sends", busiest.sends, " per run");
  auto memory = [&](const char *label, std::optional<uint64_t> bytes) {
    line(label, bytes ? printBytes(*bytes) + " per device"
                      : "as the inputs' shapes need");
  };
  memory("weights", busiest.weightBytes);
  if (manifest.has_training()) {
    memory("optimizer", busiest.optimizerBytes);
    memory("gradients", busiest.gradientBytes);
    memory("activations", busiest.activationBytes);
  }
  memory("arena", busiest.arenaBytes);
  if (!manifest.sources().empty())
    line("weightless", "--weights must give ", manifest.sources_size(),
         " tensor(s), which --json lists");
}

static Status extractCode(const PlanFile &plan,
                          const std::filesystem::path &folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    return Error(Code::Io, "cannot create the folder ", folder.string(), ": ",
                 error.message());
  std::vector<uint32_t> blobs = codeBlobsOf(plan.manifest());
  if (blobs.empty())
    return {};
  const CudaCode &cuda = plan.manifest().cuda_code();
  if (!plan.manifest().has_cuda_code() || cuda.has_emulated())
    return writeFile(folder / "kernels.so", plan.blob(blobs.front()));
  for (const CudaCode *code : cudaCodesOf(plan.manifest())) {
    std::string stem = code == &cuda ? "kernels" : "kernels." + code->chip();
    RADDLE_TRY(writeFile(folder / (stem + ".ptx"), plan.blob(code->ptx())));
    RADDLE_TRY(writeFile(folder / (stem + ".cubin"), plan.blob(code->cubin())));
  }
  return {};
}

Status inspect(const Options &options) {
  RADDLE_ASSIGN(PlanFile plan, runtime::openPlan(options.plan));
  if (options.verify)
    RADDLE_TRY(plan.verifyWeights());
  if (!options.extractFolder.empty())
    RADDLE_TRY(extractCode(plan, options.extractFolder));
  Result<Footprint> busiest = runtime::busiestFootprint(plan.manifest());
  if (!busiest.ok())
    return busiest.error().within(plan.path());
  (options.json ? printJson : printText)(plan.manifest(), *busiest);
  return {};
}

} // namespace raddle::cli
