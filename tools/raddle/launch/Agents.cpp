// Checks the options of training, and spells them out again for each host.

#include "tools/raddle/launch/Agents.h"

#include "runtime/job/TrainOptions.h"

namespace raddle::cli {

using runtime::TrainOptions;

static Result<TrainOptions>
parse(const std::map<std::string, std::string> &given) {
  TrainOptions options;
  for (const auto &[name, value] : given)
    RADDLE_TRY(options.set(name, value));
  return options;
}

Result<Agents> Agents::of(const LaunchOptions &launch) {
  RADDLE_TRY(parse(launch.train));
  Agents agents = {.name = "raddle",
                   // Otherwise it would be taken for an option.
                   .plan =
                       (launch.plan.starts_with('-') ? "./" : "") + launch.plan,
                   .options = launch.train};
  auto &options = agents.options;
  if (options.contains("job"))
    agents.name = options["job"];
  if (options.contains("nodes"))
    agents.nodes = std::stoi(options["nodes"]);
  agents.count = agents.nodes + launch.spareNodes;

  if (!options.contains("checkpoint"))
    return Error(Code::InvalidArgument, "a launched job needs --checkpoint ",
                 "DIR, from which it resumes after it has been stopped");
  for (const char *name : {"node-name", "node-address"})
    if (options.contains(name))
      return Error(Code::InvalidArgument, "--", name, " differs from host to ",
                   "host, so a launched job cannot be given it; leave it out");
  if (agents.usesEtcd()) {
    options.try_emplace("nodes", "1");
  } else if (agents.count == 1) {
    options.erase("job");
    options.erase("nodes");
  } else {
    return Error(Code::InvalidArgument, "a job on ", agents.count,
                 " hosts needs --etcd https://HOST:PORT and --job NAME");
  }
  return agents;
}

Status Agents::check(format::Training::Optimizer optimizer) const {
  RADDLE_ASSIGN(TrainOptions parsed, parse(options));
  return parsed.check(optimizer);
}

std::vector<std::string> Agents::trainArguments() const {
  std::vector<std::string> arguments = {"train", plan};
  for (const runtime::TrainOption &option : runtime::listTrainOptions())
    if (auto given = options.find(option.name); given != options.end())
      arguments.push_back(joinText(
          "--", option.name, option.valueName ? "=" + given->second : ""));
  return arguments;
}

std::vector<std::string> Agents::doctorArguments() const {
  std::vector<std::string> arguments = {"doctor", plan};
  for (const char *name :
       {"checkpoint", "keep", "nodes", "node-devices", "job", "etcd", "etcd-ca",
        "etcd-cert", "etcd-key", "mounts"})
    if (auto given = options.find(name); given != options.end())
      arguments.push_back(joinText("--", name, "=", given->second));
  return arguments;
}

} // namespace raddle::cli
