// raddle: parses the command line, and turns errors into exit codes.

#include "tools/raddle/Commands.h"

#include "runtime/job/Siblings.h"
#include "runtime/job/TrainOptions.h"
#include "runtime/storage/Transfer.h"
#include "tools/raddle/Data.h"
#include "tools/raddle/Examples.h"
#include "tools/raddle/Generate.h"
#include "tools/raddle/JobCommands.h"
#include "tools/raddle/Python.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <unistd.h>

using namespace raddle;
using cli::kFailure;
using cli::kWrongUsage;
using runtime::SessionOptions;

/// Becomes a part of the compiler, which are programs of their own so that
/// running a plan loads none of it. `arguments` start at the subcommand.
static Status becomeCompiler(const char *part, char **arguments) {
  Result<std::string> program = runtime::findSiblingProgram(part);
  if (!program.ok())
    return program.error().within("this installation has no compiler");
  std::string name = joinText("raddle ", arguments[0]);
  arguments[0] = name.data();
  execv(program->c_str(), arguments);
  return Error::fromErrno("cannot start ", *program);
}

static CLI::App *addPlanCommand(CLI::App &app, const char *name,
                                const char *summary, cli::Options &options) {
  CLI::App *command = app.add_subcommand(name, summary);
  command->add_option("PLAN", options.plan, "A plan from `raddle translate`")
      ->required()
      ->type_name("");
  return command;
}

static void addSessionOptions(CLI::App &command, cli::Options &options) {
  command
      .add_option("-i,--input", options.input,
                  "The inputs, by name, in a safetensors or .npz file; or the "
                  "only one in a .npy file")
      ->required()
      ->type_name("FILE");
  command
      .add_option("--weights", options.session.weightsPath,
                  "For a weightless plan: a safetensors file, or a folder of "
                  "them")
      ->type_name("PATH");
  command
      .add_option(
          "--threads", options.session.threads,
          "Threads for each device (default: the devices share the cores)")
      ->check(CLI::Range(1, SessionOptions::kMaxThreads).description(""))
      ->type_name("N");
  command
      .add_option("--hang-timeout", options.session.hangTimeoutSeconds,
                  "How long one device may keep the others waiting")
      ->check(CLI::Range(1e-3, SessionOptions::kMaxHangTimeoutSeconds)
                  .description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
  command
      .add_option("--trace", options.trace,
                  "Write a Perfetto trace of what each device does")
      ->type_name("FILE");
}

static CLI::App *addGenerateCommand(CLI::App &app, cli::Options &options,
                                    cli::GenerateOptions &generation) {
  CLI::App *command = addPlanCommand(
      app, "generate", "Continue prompts, with a plan from --mode generate",
      options);
  command->footer(
      "The input holds input_ids and, if they are padded, attention_mask.\n"
      "For text in and text out: raddle generate PLAN --prompt TEXT");
  addSessionOptions(*command, options);
  command
      ->add_option("-o,--output", options.output,
                   "The safetensors file for output_ids, the new tokens")
      ->required()
      ->type_name("FILE");
  auto addCount = [&](const char *name, int64_t &value, const char *help) {
    return command->add_option(name, value, help)
        ->check(
            CLI::Range(int64_t{1}, runtime::Limits::kMaxTokens).description(""))
        ->type_name("N");
  };
  addCount("--max-new-tokens", generation.maxNewTokens,
           "The most tokens to add to each prompt")
      ->required();

  runtime::Sampling &sampling = generation.sampling;
  CLI::Option *temperature =
      command
          ->add_option("--temperature", sampling.temperature,
                       "0 takes the likeliest token (default: 0, or 1 with "
                       "--top-k or --top-p)")
          ->type_name("X");
  CLI::Option *topK = command
                          ->add_option("--top-k", sampling.topK,
                                       "Draw from this many likeliest tokens")
                          ->type_name("N");
  CLI::Option *topP =
      command
          ->add_option(
              "--top-p", sampling.topP,
              "Draw from the likeliest tokens that have this probability")
          ->type_name("X");
  command
      ->add_option("--seed", sampling.seed,
                   "The first row's seed; each further row adds 1")
      ->type_name("N")
      ->capture_default_str();
  command->callback([=, &sampling] {
    if (!*temperature && (*topK || *topP))
      sampling.temperature = 1;
    if (Status status = runtime::checkSampling(sampling); !status.ok())
      throw CLI::ValidationError(status.error().message());
  });

  CLI::Option *stops = command
                           ->add_option("--stop-token", generation.stopTokens,
                                        "A token that ends a row; repeat it "
                                        "for more (default: the plan's)")
                           ->allow_extra_args(false)
                           ->type_name("ID");
  command
      ->add_flag("--ignore-stop", generation.ignoresStop,
                 "Go on to --max-new-tokens in every row")
      ->excludes(stops);
  addCount("--cache-tokens", generation.engine.cacheTokens,
           "Positions in the cache (default: what the rows need, if it fits)");
  addCount("--step-tokens", generation.engine.stepTokens,
           "The most tokens in one step (default: 512, or 2048 on a GPU)");
  addCount("--step-requests", generation.engine.stepRequests,
           "The most rows in one step (default: 64)");
  command->add_flag("--json", options.json, "Print counts and speeds as JSON");
  return command;
}

static CLI::App *addCheckpointCommands(CLI::App &app,
                                       cli::CheckpointOptions &options) {
  CLI::App *group =
      app.add_subcommand("checkpoint", "List, verify or export checkpoints");
  group->require_subcommand(1);
  CLI::App *list = group->add_subcommand("list", "List a job's checkpoints");
  CLI::App *verify =
      group->add_subcommand("verify", "Check every byte against its checksum");
  CLI::App *exporter =
      group->add_subcommand("export", "Write the weights, whole, to one file");
  for (CLI::App *command : {list, verify, exporter})
    command->add_option("DIR", options.folder, "The job's checkpoint folder")
        ->required()
        ->type_name("");
  for (CLI::App *command : {list, verify})
    command->add_flag("--json", options.json, "Print JSON");
  verify->add_option("--step", options.step, "Only this step (default: all)")
      ->type_name("N");
  exporter
      ->add_option("--step", options.step,
                   "The step to export (default: the newest good one)")
      ->type_name("N");
  exporter
      ->add_option("-o,--output", options.output,
                   "The safetensors file for the weights")
      ->required()
      ->type_name("FILE");
  return group;
}

static void addTrainOptions(CLI::App &command,
                            std::map<std::string, std::string> &given) {
  for (const runtime::TrainOption &option : runtime::listTrainOptions()) {
    std::string spelling = joinText("--", option.name);
    auto note = [&](const std::string &value) { given[option.name] = value; };
    if (option.valueName)
      command.add_option_function<std::string>(spelling, note, option.help)
          ->type_name(option.valueName)
          ->required(option.isRequired);
    else
      command.add_flag_callback(spelling, std::bind_front(note, "true"),
                                option.help);
  }
}

static int report(const Status &status) {
  if (status.ok())
    return 0;
  std::cerr << "raddle: error: " << status.error().message() << '\n';
  return kFailure;
}

/// Reports how a command ended, once its output has been written.
static int finish(const Status &status) {
  if (!std::cout.flush() && status.ok())
    return report(Error::fromErrno("cannot write to standard output"));
  return report(status);
}

/// Runs `command` with paths in place of the URIs of its input and its output.
static Status withLocalFiles(std::string &input, std::string &output,
                             const std::function<Status()> &command) {
  RADDLE_ASSIGN(input, storage::localCopyOf(input));
  RADDLE_ASSIGN(storage::Upload upload, storage::Upload::prepare(output));
  output = upload.path();
  RADDLE_TRY(command());
  return upload.finish();
}

static int dispatch(int argc, char **argv) {
  // A file size limit becomes an error that can be reported.
  std::signal(SIGXFSZ, SIG_IGN);
  if (std::span rest(argv + 1, argv + argc); cli::isPythonCommand(rest))
    return report(cli::becomePython(rest));
  std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "translate" || command == "plan" || command == "check")
    return report(becomeCompiler("raddle-translate", argv + 1));
  if (command == "migrate")
    return report(becomeCompiler("raddle-migrate", argv + 1));

  cli::Options options;
  CLI::App app(
      "Raddle turns an exported model into one file, the plan, and runs it.",
      "raddle");
  app.set_version_flag("--version", "raddle " RADDLE_VERSION);
  app.require_subcommand(0, 1);
  app.add_subcommand("export", "Export a Hugging Face model to a .pt2 file");
  app.add_subcommand("check", "List what blocks a model, or compare it with "
                              "its framework");
  app.add_subcommand("migrate",
                     "Turn a PyTorch C++ or CUDA extension into a plug-in");
  app.add_subcommand("translate", "Compile a model into a plan");
  app.add_subcommand("plan",
                     "Choose a layout, and predict its speed and memory");

  CLI::App *run = addPlanCommand(app, "run", "Run a plan once", options);
  addSessionOptions(*run, options);
  run->add_option("-o,--output", options.output,
                  "The safetensors file for the outputs")
      ->required()
      ->type_name("FILE");

  CLI::App *bench = addPlanCommand(
      app, "bench", "Time a plan, after one run to warm up", options);
  addSessionOptions(*bench, options);
  bench->add_option("--runs", options.runs, "How many runs to time")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("N")
      ->capture_default_str();
  bench->add_flag("--profile", options.profile,
                  "Give each kernel's time, speed and share of the roofline");

  cli::GenerateOptions generation;
  CLI::App *generate = addGenerateCommand(app, options, generation);

  app.add_subcommand("serve", "Serve a plan over the OpenAI API");

  CLI::App *train = addPlanCommand(
      app, "train", "Train a plan, or resume from its checkpoint", options);
  std::map<std::string, std::string> trainOptions;
  addTrainOptions(*train, trainOptions);

  CLI::App *inspect =
      addPlanCommand(app, "inspect", "Describe a plan", options);
  inspect
      ->add_option("--extract", options.extractFolder,
                   "Write the plan's code into this folder")
      ->type_name("DIR");
  inspect->add_flag("--verify", options.verify,
                    "Check the weights against their checksums");
  for (CLI::App *command : {bench, inspect})
    command->add_flag("--json", options.json, "Print JSON");

  cli::CheckpointOptions checkpointOptions;
  CLI::App *checkpoint = addCheckpointCommands(app, checkpointOptions);
  cli::DoctorOptions doctorOptions;
  CLI::App *doctor = addDoctorCommand(app, doctorOptions);
  cli::LaunchOptions launchOptions;
  CLI::App *launch = addLaunchCommand(app, launchOptions);
  addTrainOptions(*launch, launchOptions.train);

  cli::DataOptions dataOptions;
  CLI::App *data = addDataCommands(app, dataOptions);
  CLI::App *jobs = app.add_subcommand(
      "jobs", "List jobs' time, energy, cost, faults and goodput");
  jobs->add_option("--jobs", options.input,
                   "The job database (default: RADDLE_JOBS)")
      ->type_name("FILE");
  jobs->add_flag("--json", options.json, "Print JSON");
  std::string mounts;
  std::vector<CLI::App *> takeUris = {run, bench, generate, inspect, doctor};
  for (CLI::App *group : {checkpoint, data})
    for (CLI::App *each :
         group->get_subcommands([](CLI::App *) { return true; }))
      takeUris.push_back(each);
  for (CLI::App *each : takeUris)
    each->add_option(
            "--mounts", mounts,
            "The stores behind raddle:/// URIs (default: RADDLE_MOUNTS)")
        ->type_name("FILE");

  cli::addExamples(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (Status status = storage::addMounts(mounts); !status.ok())
    return report(status);
  if (*doctor)
    return finish(cli::doctor(doctorOptions));
  if (*data)
    return finish(cli::data(*data, dataOptions));
  if (*jobs)
    return finish(cli::jobs(options));
  if (*checkpoint) {
    checkpointOptions.folder =
        storage::withoutFileScheme(checkpointOptions.folder);
    auto *act = checkpoint->got_subcommand("list")     ? cli::checkpointList
                : checkpoint->got_subcommand("verify") ? cli::checkpointVerify
                                                       : cli::checkpointExport;
    return finish(withLocalFiles(options.input, checkpointOptions.output,
                                 [&] { return act(checkpointOptions); }));
  }
  if (*generate)
    return finish(withLocalFiles(options.input, options.output, [&] {
      return cli::generate(options, generation);
    }));
  if (*train || *launch) {
    cli::Ending ending = *train ? cli::train(options.plan, trainOptions)
                                : cli::launch(launchOptions);
    report(ending.cause);
    return ending.exitCode;
  }
  if (!*run && !*bench && !*inspect) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  auto *act = *run ? cli::run : *bench ? cli::bench : cli::inspect;
  return finish(withLocalFiles(options.input, options.output,
                               [&] { return act(options); }));
}

int main(int argc, char **argv) {
  try {
    return dispatch(argc, argv);
  } catch (const std::bad_alloc &) {
    std::cerr << "raddle: error: out of memory\n";
  } catch (const std::exception &exception) {
    std::cerr << "raddle: error: " << exception.what() << '\n';
  }
  return kFailure;
}
