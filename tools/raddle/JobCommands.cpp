// Declares the options of `raddle doctor` and `raddle launch`.

#include "tools/raddle/JobCommands.h"

namespace raddle::cli {

constexpr int kMaxDevices = 1024;
constexpr int kMaxNodes = 1 << 16;

template <typename Number> static auto between(Number lowest, Number highest) {
  return CLI::Range(lowest, highest).description("");
}

static void addCalibrationOptions(CLI::App &doctor, CLI::Option *calibrates,
                                  DoctorOptions &options) {
  auto add = [&](const char *name, auto &value, const char *valueName,
                 const char *help) {
    return doctor.add_option(name, value, help)
        ->type_name(valueName)
        ->needs(calibrates)
        ->group("Calibration");
  };
  add("-o,--output", options.output, "FILE.yaml",
      "The cluster file (default: standard output)");
  add("--devices", options.devices, "N",
      "Devices at work at once (default: as many as fill the cores)")
      ->check(between(1, kMaxDevices));
  add("--threads", options.threads, "N",
      "Threads for each device (default: the devices share the cores)")
      ->check(between(1, runtime::SessionOptions::kMaxThreads));
  add("--cpu", options.cpu, "NAME", "As for `raddle translate`");
  add("--seconds", options.seconds, "X", "How long to measure")
      ->check(between(0.0, 3600.0))
      ->capture_default_str();
}

CLI::App *addDoctorCommand(CLI::App &app, DoctorOptions &options) {
  CLI::App *doctor = app.add_subcommand(
      "doctor", "Check this machine before a job, or measure it");
  CLI::Option *calibrates =
      doctor->add_flag("--calibrate", options.calibrates,
                       "Measure the CPU's rates into a file for --cluster");
  auto add = [&](const char *name, auto &value, const char *valueName,
                 const char *help) {
    return doctor->add_option(name, value, help)
        ->type_name(valueName)
        ->excludes(calibrates);
  };
  add("PLAN", options.plan, "", "The plan that the job will run");
  CLI::Option *folder = add("--checkpoint", options.checkpointFolder, "DIR",
                            "The job's checkpoint folder");
  add("--keep", options.keep, "N", "How many checkpoints it keeps")
      ->check(between(1, std::numeric_limits<int>::max()))
      ->capture_default_str()
      ->needs(folder);
  add("--nodes", options.nodes, "N", "The hosts that share the plan's devices")
      ->check(between(1, kMaxNodes));
  add("--node-devices", options.nodeDevices, "K",
      "The devices on this host (default: an even share)")
      ->check(between(1, kMaxDevices));
  CLI::Option *etcd = add("--etcd", options.etcd.endpoints, "URL,...",
                          "etcd's endpoints, each https://HOST:PORT")
                          ->delimiter(',')
                          ->allow_extra_args(false);
  add("--job", options.job, "NAME", "The job's name in etcd")->needs(etcd);
  add("--etcd-ca", options.etcd.authorityPath, "FILE",
      "The authority that signed etcd's certificate")
      ->needs(etcd);
  add("--etcd-cert", options.etcd.certificatePath, "FILE",
      "A client certificate, if etcd wants one")
      ->needs(etcd);
  add("--etcd-key", options.etcd.keyPath, "FILE", "Its key")->needs(etcd);
  doctor->add_flag("--json", options.json, "Print JSON")->excludes(calibrates);
  addCalibrationOptions(*doctor, calibrates, options);
  return doctor;
}

CLI::App *addLaunchCommand(CLI::App &app, LaunchOptions &options) {
  CLI::App *launch =
      app.add_subcommand("launch", "Train a plan under Slurm or Kubernetes");
  launch->add_option("PLAN", options.plan, "A plan for training")
      ->required()
      ->type_name("");
  const char *group = "For either scheduler";
  CLI::Option *scheduler = nullptr;
  auto add = [&](const char *name, auto &value, const char *valueName,
                 const char *help) {
    CLI::Option *option =
        launch->add_option(name, value, help)->type_name(valueName);
    return (scheduler ? option->needs(scheduler) : option)->group(group);
  };
  add("--spare-nodes", options.spareNodes, "N",
      "Hosts to hold ready beyond --nodes (default: 0)")
      ->check(between(0, kMaxNodes));
  add("--gpus", options.gpus, "N",
      "GPUs for each host (default: with Slurm, its share of the plan's)")
      ->check(between(0, kMaxDevices));
  add("--cpus", options.cpus, "N",
      "Cores for each host (default: with Slurm, all of them)")
      ->check(between(1, runtime::SessionOptions::kMaxThreads));
  add("--memory", options.memoryGibibytes, "GIB", "Memory for each host")
      ->check(between(1, 1 << 20));
  add("--grace", options.graceSeconds, "SECONDS",
      "How long the job has to save when it must stop")
      ->check(between(1, 65535))
      ->capture_default_str();
  launch
      ->add_flag("--skip-doctor", options.skipsDoctor,
                 "Do not check each host first")
      ->group(group);

  group = "Slurm";
  CLI::Option *slurm = scheduler =
      launch->add_flag("--slurm", options.usesSlurm, "Submit with sbatch")
          ->group(group);
  add("--partition", options.partition, "NAME", "As for sbatch");
  add("--account", options.account, "NAME", "As for sbatch");
  add("--time", options.timeLimit, "LIMIT",
      "As for sbatch; the job is requeued until it has finished");
  add("--sbatch", options.sbatchOptions, "--NAME[=VALUE]",
      "A further option of sbatch; may be repeated")
      ->allow_extra_args(false);
  launch->add_flag("--dry-run", options.isDryRun, "Only print the script")
      ->needs(slurm)
      ->group(group);

  group = "Kubernetes";
  scheduler = launch
                  ->add_flag("--kubernetes", options.usesKubernetes,
                             "Write a manifest for kubectl")
                  ->excludes(slurm)
                  ->group(group);
  add("--image", options.image, "IMAGE", "An image with `raddle` on its PATH");
  add("--volume", options.volume, "CLAIM[:PATH]",
      "The shared volume's claim, and where the job starts in it (/work)");
  add("--secret", options.secret, "NAME",
      "The Secret for the token and etcd (default: the job's name)");
  add("--retries", options.retries, "N",
      "How often a host's pod is replaced after a failure")
      ->check(between(0, 1000))
      ->capture_default_str();
  add("-o,--output", options.output, "FILE",
      "The manifest (default: standard output)");
  return launch;
}

} // namespace raddle::cli
