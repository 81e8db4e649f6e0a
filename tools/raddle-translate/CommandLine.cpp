// Parses the options of `raddle translate`, `raddle plan` and `raddle check`.

#include "tools/raddle-translate/CommandLine.h"

#include "tools/Help.h"
#include "tools/raddle-translate/ModelSource.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <CLI/CLI.hpp>

namespace raddle {

/// Adds "NAME=8x2048". A scalar has nothing after the sign.
static void addShape(llvm::StringRef text, CommandLine &line) {
  auto [name, extents] = text.rsplit('=');
  auto misspelled = [&] {
    return CLI::ValidationError(
        "--shape", "'" + text.str() + "' is not of the form NAME=8x2048");
  };
  if (name.empty() || name == text)
    throw misspelled();
  if (llvm::is_contained(llvm::make_first_range(line.shapes), name))
    throw CLI::ValidationError("--shape",
                               "'" + name.str() + "' is given twice");

  llvm::SmallVector<int64_t> shape;
  if (!extents.empty())
    for (llvm::StringRef extent : llvm::split(extents, 'x'))
      if (extent.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
        throw misspelled();
  line.shapes.emplace_back(name, shape);
}

static std::string checkTarget(const std::string &target) {
  bool isKnown = target == "cpu" || target == "cuda-emulated" ||
                 target.starts_with("cuda:sm_");
  return isKnown ? ""
                 : "'" + target +
                       "' is not a target; use cpu, cuda:sm_90 (or another "
                       "chip) or cuda-emulated";
}

static void addPlanningOptions(CLI::App &app, CommandLine &line) {
  app.add_option("--software", line.software,
                 "Predicts another training stack, such as "
                 "attention=stored,kernels=eager")
      ->type_name("KEY=VALUE,...");
  app.add_flag("--ignore-memory", line.ignoresMemory,
               "Considers layouts that do not fit too");
  app.add_flag("--scaling", line.tracesScaling,
               "Also plans for fewer devices and for more");
  app.add_option("--report", line.report,
                 "Writes a page with the timeline, memory, time and scaling")
      ->type_name("FILE.html");
  app.add_option("--trace", line.trace,
                 "Writes the simulated step as a Perfetto trace")
      ->type_name("FILE.json");
  app.add_flag("--json", line.printsJson, "Prints JSON");
  app.get_option("--emit")->group("");
  app.get_option("--locations")->group("");
}

static void becomeCheck(CLI::App &app, CommandLine &line) {
  app.name("raddle check");
  app.description("Lists a model's unsupported operators, and what would run "
                  "unfused or unsharded.");
  app.footer(
      "With --against-reference, it runs the plan beside PyTorch or ONNX "
      "Runtime, and names\nthe first node that diverges: see `raddle "
      "check --against-reference --help`.");
  app.add_flag("--json", line.printsJson, "Prints JSON");
  for (const char *name :
       {"--depfile", "--output", "--weights", "--tokenizer", "--cpu",
        "--quantize", "--devices", "--cluster", "--parallel", "--min-devices",
        "--optimizer", "--emit", "--locations", "--timing"})
    app.remove_option(app.get_option(name));
}

std::variant<CommandLine, ExitStatus>
parseCommandLine(int argc, char **argv,
                 const std::vector<std::string> &phases) {
  CommandLine line;
  std::vector<std::string> shapes;
  line.onlyPlans = std::string_view(argv[0]) == "raddle plan";
  line.onlyChecks = std::string_view(argv[0]) == "raddle check";
  CLI::App app(line.onlyPlans
                   ? "Chooses a model's layout, and predicts its speed and "
                     "memory. It needs no weights."
                   : "Compiles an exported model into a plan.",
               line.onlyPlans ? "raddle plan" : "raddle translate");
  app.set_version_flag("--version", "raddle " RADDLE_VERSION);
  app.failure_message([](const CLI::App *app, const CLI::Error &error) {
    return "raddle: error: " + std::string(error.what()) + "\nRun '" +
           app->get_name() + " --help' for the options.\n";
  });

  app.add_option("MODEL", line.model,
                 "An .onnx file, a torch.export archive (.pt2), graph IR "
                 "(.mlir), or a Hugging Face model's id or folder")
      ->type_name("")
      ->required();
  app.add_option("-o,--output", line.output, "The plan to write")
      ->type_name("PLAN")
      ->group(line.onlyPlans ? "" : "OPTIONS");
  app.add_option("--weights", line.weights,
                 "For an export on the meta device: a safetensors file, or a "
                 "folder of them; without it, the plan is weightless")
      ->type_name("PATH");
  app.add_option("--tokenizer", line.tokenizer,
                 "A folder with the tokenizer.json for the plan to carry")
      ->type_name("DIR");
  app.add_option("--plugin", line.plugins,
                 "A library of custom operators; may be repeated")
      ->type_name("LIB")
      ->allow_extra_args(false);
  app.add_option("--probe", line.probes)->allow_extra_args(false)->group("");
  app.add_option("--revision", line.revision,
                 "For a model's id: a branch, tag or commit on the hub")
      ->type_name("NAME");
  app.add_flag("--trust-remote-code", line.trustsRemoteCode,
               "For a model's id or folder: runs the code that comes with it");
  app.add_option("--target", line.target,
                 "The kind of device: cpu, cuda:sm_XX, or cuda-emulated for "
                 "testing without a GPU")
      ->type_name("KIND")
      ->check(checkTarget);
  app.add_option("--cpu", line.cpu,
                 "LLVM's name of the processor, or 'native'; by default, a "
                 "portable one (x86-64-v3 on x86)")
      ->type_name("NAME");
  app.add_option("--precision", line.precision,
                 "The type of weights and activations: f32, bf16 or f16; by "
                 "default, the model's")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"f32", "bf16", "f16", "fp8"}).description(""));
  app.add_option("--quantize", line.quantize,
                 "Stores matrices and embeddings in groups of int8 or int4")
      ->type_name("TYPE")
      ->check(CLI::IsMember({"int8", "int4"}).description(""));
  app.add_option("--mode", line.mode,
                 "What the plan does: infer, generate or train")
      ->type_name("MODE")
      ->check(CLI::IsMember({"infer", "generate", "train"}).description(""));
  app.add_option("--loss", line.loss,
                 "For a model that returns logits: cross-entropy, against "
                 "a new input 'labels'")
      ->type_name("KIND")
      ->check(CLI::IsMember({"cross-entropy"}).description(""));
  app.add_option("--freeze", line.frozen,
                 "Leaves the tensors with a name such as 'encoder.*' "
                 "untrained; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_option("--devices", line.devices,
                 "How many devices to split the model over")
      ->type_name("N");
  app.add_option(
         "--cluster", line.cluster,
         "The devices, such as h100:64, a100-80:32+h100:32 or FILE.yaml")
      ->type_name("DEVICES")
      ->excludes("--devices");
  app.add_option("--parallel", line.parallel,
                 "Pins parts of the layout, such as tp=2 or dp=4")
      ->type_name("KEY=VALUE,...");
  app.add_option("--objective", line.objective,
                 "What the layout and its clocks keep low: time, or energy")
      ->type_name("NAME")
      ->check(CLI::IsMember({"time", "energy"}).description(""));
  CLI::Option *slowdown =
      app.add_option("--max-slowdown", line.maxSlowdownPercent,
                     "For energy: how much longer a step may take (default: 5)")
          ->type_name("PERCENT")
          ->check(CLI::Range(0.0, 1e6).description(""));
  app.add_option("--power-cap", line.capWatts,
                 "The most that all the devices may draw")
      ->type_name("WATTS")
      ->check(CLI::Range(1e-3, 1e12).description(""));
  app.add_option("--mounts", line.mounts, "The stores behind raddle:/// URIs")
      ->type_name("FILE");
  CLI::Option *minDevices =
      app.add_option("--min-devices", line.minDevices,
                     "For training: adds layouts for fewer devices, down to N, "
                     "on which a job can go on after losing some")
          ->type_name("N");
  app.add_option("--optimizer", line.optimizer,
                 "For training: sgd, or by default adamw")
      ->type_name("NAME")
      ->check(CLI::IsMember({"sgd", "adamw"}).description(""));
  app.add_option("--shape", shapes, "Fixes an input's shape; may be repeated")
      ->type_name("NAME=8x2048")
      ->allow_extra_args(false);
  CLI::Option *emit =
      app.add_option("--emit", line.emit,
                     "Prints the IR after a phase instead of writing a plan: " +
                         llvm::join(phases, ", "))
          ->type_name("PHASE")
          ->check(CLI::IsMember(phases).description(""))
          ->excludes(minDevices);
  app.add_flag("--locations", line.printsLocations,
               "Prints where each operation comes from")
      ->needs(emit);
  app.add_option("--depfile", line.depfile,
                 "Lists the files that were read, as a rule for Make or Ninja")
      ->type_name("FILE")
      ->group(line.onlyPlans ? "" : "OPTIONS")
      ->needs("--output");
  app.add_option("--reproducer", line.reproducer,
                 "If a pass fails or crashes, leaves its phase's IR and passes "
                 "here, for `raddle-opt --run-reproducer`")
      ->type_name("FILE.mlir");
  app.add_flag("--timing", line.printsTiming,
               "Reports the time of each phase and pass");
  if (line.onlyPlans)
    addPlanningOptions(app, line);
  if (line.onlyChecks)
    becomeCheck(app, line);
  showExample(app,
              line.onlyPlans
                  ? "raddle plan model.pt2 --mode train --cluster h100:64"
              : line.onlyChecks
                  ? "raddle check model.onnx --json"
                  : "raddle translate model.pt2 -o model.plan --devices 2");

  try {
    app.parse(argc, argv);
    if (*slowdown && line.objective != "energy")
      throw CLI::ValidationError("--max-slowdown needs --objective energy");
    if (line.mode != "train" && !line.optimizer.empty())
      throw CLI::ValidationError("--optimizer needs --mode train");
    if (line.mode == "train" && line.optimizer.empty())
      line.optimizer = "adamw";
    if (line.output.empty() && line.emit.empty() && !line.onlyPlans &&
        !line.onlyChecks)
      throw CLI::RequiredError("-o PLAN");
    if (line.precision == "fp8" && !line.onlyPlans)
      throw CLI::ValidationError("--precision fp8 is only for `raddle plan`");
    if (line.target.empty() && (line.cluster.empty() || !line.cpu.empty()))
      line.target = "cpu";
    if (!line.cpu.empty() && line.target != "cpu")
      throw CLI::ValidationError("--cpu does not apply to --target " +
                                 line.target);
    for (const char *name : {"--loss", "--freeze", "--min-devices"})
      if (const CLI::Option *option = app.get_option_no_throw(name);
          option && !option->empty() && line.mode != "train")
        throw CLI::ValidationError(std::string(name) + " needs --mode train");
    if (!line.loss.empty() && needsExport(line.model))
      throw CLI::ValidationError("--loss does not apply to a model's id or "
                                 "folder, which is exported with its own loss");
    if ((!line.revision.empty() || line.trustsRemoteCode) &&
        !needsExport(line.model))
      throw CLI::ValidationError("--revision and --trust-remote-code are for "
                                 "a model's id or folder");
    for (const std::string &shape : shapes)
      addShape(shape, line);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? ExitStatus::Success : ExitStatus::WrongUsage;
  }
  return line;
}

} // namespace raddle
