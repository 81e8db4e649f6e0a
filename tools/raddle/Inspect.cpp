// `raddle inspect`.

#include "tools/raddle/Commands.h"

#include "runtime/exec/Binding.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/OutputFile.h"
#include "runtime/format/PlanFile.h"
#include "runtime/format/PlanLayout.h"
#include "runtime/format/Sizes.h"
#include "runtime/format/WeightRecipe.h"

#include <charconv>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

namespace raddle::cli {

using namespace format;
using Json = nlohmann::ordered_json;
template <typename T> using List = google::protobuf::RepeatedPtrField<T>;

/// How many steps with the given action one run takes.
static uint64_t countSteps(const List<Step> &steps, Step::ActionCase action) {
  uint64_t count = 0;
  for (const Step &step : steps)
    count += step.has_repeat() ? step.repeat().iterations_size() *
                                     countSteps(step.repeat().body(), action)
                               : step.action_case() == action;
  return count;
}

/// The parameters of the device that holds most. A shared blob counts once.
static uint64_t weightBytesPerDevice(const Manifest &manifest) {
  uint64_t most = 0;
  for (int rank = 0; rank < deviceCount(manifest); ++rank) {
    std::set<uint32_t> blobs;
    uint64_t bytes = 0;
    for (const Weight &weight : manifest.weights()) {
      if (!weight.recipes().empty()) {
        const WeightRecipe &recipe = partOf(weight.recipes(), rank);
        bytes += denseSizeBytes(recipe.type(), statedShape(recipe)).value_or(0);
      } else if (uint32_t blob = partOf(weight.blobs(), rank);
                 weight.is_parameter() && blobs.insert(blob).second) {
        bytes += manifest.blobs(static_cast<int>(blob)).size_bytes();
      }
    }
    most = std::max(most, bytes);
  }
  return most;
}

static Json numberOrText(const std::string &text) {
  int64_t number = 0;
  auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? Json(number)
                                                                  : Json(text);
}

static Json describePorts(const Manifest &manifest, const List<Port> &ports) {
  Json list = Json::array();
  for (const Port &port : ports) {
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

/// As `raddle translate --target` takes it.
static std::string targetOf(const Manifest &manifest) {
  if (!manifest.has_cuda_code())
    return "cpu";
  const CudaCode &code = manifest.cuda_code();
  return code.has_emulated() ? "cuda-emulated" : "cuda:" + code.chip();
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

static void printJson(const Manifest &manifest) {
  Json parallel = Json::object();
  for (const ParallelSetting &setting : manifest.parallel())
    parallel[setting.key()] = numberOrText(setting.value());
  Json guards = Json::array();
  for (const Guard &guard : manifest.guards())
    guards.push_back(guard.message());
  Json calls = Json::array();
  for (const auto &[kernel, call] : libraryCallsOf(manifest))
    calls.push_back({{"kernel", kernel}, {"call", call}});
  const CpuCode &code = manifest.has_cuda_code()
                            ? manifest.cuda_code().emulated()
                            : manifest.cpu_code();
  Json report = {
      {"format_version", kPlanVersion},
      {"producer", manifest.producer()},
      {"inputs", describePorts(manifest, manifest.inputs())},
      {"outputs", describePorts(manifest, manifest.outputs())},
      {"guards", guards},
      {"devices", deviceCount(manifest)},
      {"parallel", parallel},
      {"target", targetOf(manifest)},
      {"triple", code.triple()},
      {"cpu", code.cpu()},
      {"features", std::vector<std::string>(code.features().begin(),
                                            code.features().end())},
      {"kernels", manifest.kernels_size()},
      {"library_calls", calls},
      {"launches", countSteps(manifest.programs(0).steps(), Step::kLaunch)},
      {"collectives",
       countSteps(manifest.programs(0).steps(), Step::kCollective)},
      {"weight_bytes_per_device", weightBytesPerDevice(manifest)},
      {"weightless", !manifest.sources().empty()},
      {"needed_weights", describeSources(manifest)}};
  std::cout << report.dump(2, ' ', false, Json::error_handler_t::replace)
            << '\n';
}

static void printText(const Manifest &manifest) {
  auto line = [](const char *label, const auto &...pieces) {
    std::cout << std::left << std::setw(13) << label << joinText(pieces...)
              << '\n';
  };
  line("producer", manifest.producer());
  for (const Port &port : manifest.inputs())
    line("input", port.name(), ": ", runtime::printPortType(manifest, port));
  for (const Port &port : manifest.outputs())
    line("output", port.name(), ": ", runtime::printPortType(manifest, port));
  for (const Guard &guard : manifest.guards())
    line("requires", guard.message());
  std::string layout;
  for (const MeshAxis &axis : manifest.mesh())
    layout +=
        joinText(layout.empty() ? "" : ", ", axis.name(), "=", axis.extent());
  line("devices", deviceCount(manifest),
       layout.empty() ? "" : " (" + layout + ")");
  line("target", targetOf(manifest));
  if (manifest.has_cpu_code())
    line("cpu", manifest.cpu_code().cpu(), " (", manifest.cpu_code().triple(),
         ")");
  line("kernels", manifest.kernels_size());
  for (const auto &[kernel, call] : libraryCallsOf(manifest))
    line("library call", kernel, " (", call, ")");
  line("launches", countSteps(manifest.programs(0).steps(), Step::kLaunch),
       " per run");
  line("collectives",
       countSteps(manifest.programs(0).steps(), Step::kCollective), " per run");
  line("weights", printBytes(weightBytesPerDevice(manifest)), " per device");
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
  RADDLE_TRY(writeFile(folder / "kernels.ptx", plan.blob(cuda.ptx())));
  return writeFile(folder / "kernels.cubin", plan.blob(cuda.cubin()));
}

Status inspect(const Options &options) {
  RADDLE_ASSIGN(PlanFile plan, PlanFile::open(options.plan));
  if (options.verify)
    RADDLE_TRY(plan.verifyWeights());
  if (!options.extractFolder.empty())
    RADDLE_TRY(extractCode(plan, options.extractFolder));
  (options.json ? printJson : printText)(plan.manifest());
  return {};
}

} // namespace raddle::cli
