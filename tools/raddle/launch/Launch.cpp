// Checks all that it can before the job waits in a queue, and hands it over.

#include "tools/raddle/launch/Launch.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/OutputFile.h"
#include "runtime/job/Siblings.h"
#include "runtime/job/TrainingJob.h"
#include "tools/raddle/launch/Kubernetes.h"
#include "tools/raddle/launch/Slurm.h"

#include <iostream>

namespace raddle::cli {

using format::Training;

static Ending endWith(const Status &status) {
  return {status.ok() ? 0 : kFailure, status};
}

static Status print(const std::string &text) {
  if (!(std::cout << text).flush())
    return Error::fromErrno("cannot write to standard output");
  return {};
}

static int gpusPerNode(const format::Manifest &manifest, const Agents &agents) {
  if (!manifest.has_cuda_code() || manifest.cuda_code().has_emulated())
    return 0;
  if (agents.options.contains("node-devices"))
    return std::stoi(agents.options.at("node-devices"));
  return (deviceCount(manifest) + agents.nodes - 1) / agents.nodes;
}

static Ending launchOnSlurm(LaunchOptions options, const Agents &agents) {
  runtime::TrainOptions mounts;
  if (agents.options.contains("mounts"))
    mounts.mountsPath = agents.options.at("mounts");
  Result<format::PlanFile> plan =
      runtime::openTrainingPlan(options.plan, mounts);
  if (Status status = plan.ok() ? runtime::checkTrains(*plan) : plan.error();
      !status.ok())
    return endWith(status);
  if (Status status = agents.check(plan->manifest().training().optimizer());
      !status.ok())
    return {kWrongUsage, status};
  if (!options.gpus)
    options.gpus = gpusPerNode(plan->manifest(), agents);

  Result<std::string> program = runtime::findSiblingProgram("raddle");
  if (!program.ok())
    return endWith(program.error());
  Result<std::string> script = writeSlurmScript(options, agents, *program);
  if (!script.ok())
    return {kWrongUsage, script.error()};
  return endWith(options.isDryRun ? print(*script)
                                  : submitToSlurm(*script, agents));
}

static Ending launchOnKubernetes(const LaunchOptions &options,
                                 const Agents &agents) {
  // The plan lies on the cluster's volume, so its optimizer is unknown here.
  if (Status status = agents.check(Training::SGD);
      !status.ok() && !agents.check(Training::ADAMW).ok())
    return {kWrongUsage, status};
  Result<std::string> manifest = writeKubernetesJob(options, agents);
  if (!manifest.ok())
    return {kWrongUsage, manifest.error()};
  return endWith(options.output.empty()
                     ? print(*manifest)
                     : format::writeFile(options.output,
                                         std::as_bytes(std::span(*manifest))));
}

Ending launch(const LaunchOptions &options) {
  if (!options.usesSlurm && !options.usesKubernetes)
    return {kWrongUsage,
            Error(Code::InvalidArgument, "give --slurm or --kubernetes")};
  Result<Agents> agents = Agents::of(options);
  if (!agents.ok())
    return {kWrongUsage, agents.error()};
  return options.usesSlurm ? launchOnSlurm(options, *agents)
                           : launchOnKubernetes(options, *agents);
}

} // namespace raddle::cli
