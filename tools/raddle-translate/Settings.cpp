// From the command line's words to the compiler's options.

#include "tools/raddle-translate/Settings.h"

namespace raddle {

static llvm::Error takeTargetsFromCluster(PipelineOptions &options) {
  std::vector<std::string> targets;
  for (const cluster::NodeType &nodes : options.search.cluster.nodeTypes) {
    if (nodes.device.target.empty())
      return llvm::make_error<ParallelOptionsError>(
          false, nodes.device.name +
                     " is a preset for `raddle plan` only; to run its layout "
                     "on this machine, add --target cpu");
    if (!llvm::is_contained(targets, nodes.device.target))
      targets.push_back(nodes.device.target);
  }
  if (llvm::is_contained(targets, "cpu")) {
    if (targets.size() == 1)
      return llvm::Error::success();
    return llvm::make_error<ParallelOptionsError>(
        false, "one plan cannot run on both CPUs and GPUs; change --cluster, "
               "or add --target cpu");
  }
  // Kernels are written for the oldest chip, which the others can all follow.
  llvm::sort(targets, [](StringRef lhs, StringRef rhs) {
    return lhs.compare_numeric(rhs) < 0;
  });
  options.target = targets.front();
  options.otherTargets.assign(targets.begin() + 1, targets.end());
  return llvm::Error::success();
}

llvm::Expected<PipelineOptions> readPipelineOptions(const CommandLine &line) {
  bool usesFp8 = line.precision == "fp8";
  PipelineOptions options;
  options.target = line.target == "cpu" ? line.cpu : line.target;
  options.precision = usesFp8 ? "bf16" : line.precision;
  options.generates = line.mode == "generate";
  if (!line.quantize.empty())
    options.weightBits = line.quantize == "int4" ? 4 : 8;
  if (options.weightBits != 0 && line.mode == "train")
    return llvm::make_error<ParallelOptionsError>(
        false, "--quantize " + line.quantize +
                   " does not apply to --mode train, since quantised weights "
                   "cannot be trained; train without it, and quantise the "
                   "result");

  SearchRequest &search = options.search;
  if (llvm::Error error = parseSearchRequest(line.devices, line.parallel,
                                             line.cluster, line.target)
                              .moveInto(search))
    return error;
  if (line.minDevices &&
      (*line.minDevices < 1 || *line.minDevices > search.parallel.devices))
    return llvm::make_error<ParallelOptionsError>(
        true, "--min-devices is " + Twine(*line.minDevices) +
                  "; give a number from 1 to the plan's devices, " +
                  Twine(search.parallel.devices));
  search.optimizer = line.optimizer;
  search.usesFp8 = usesFp8;
  search.ignoresMemory = line.ignoresMemory;
  search.tracesScaling = line.tracesScaling || !line.report.empty();
  search.tracesEnergy = !line.report.empty();
  search.goal = {line.objective == "energy", line.maxSlowdownPercent / 100,
                 line.capWatts.value_or(INFINITY)};
  Result<cluster::Software> software =
      cluster::parseSoftware(line.software, search.cluster.software);
  if (!software.ok())
    return llvm::make_error<ParallelOptionsError>(
        true, "--software: " + software.error().message());
  search.cluster.software = *software;

  if (line.target.empty() && !line.onlyPlans)
    if (llvm::Error error = takeTargetsFromCluster(options))
      return error;
  return options;
}

} // namespace raddle
