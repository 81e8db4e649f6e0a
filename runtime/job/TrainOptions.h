// The settings of a training job, by the names that users give them.

#ifndef RADDLE_RUNTIME_JOB_TRAINOPTIONS_H
#define RADDLE_RUNTIME_JOB_TRAINOPTIONS_H

#include "runtime/data/Table.h"
#include "runtime/job/Schedule.h"
#include "runtime/job/Session.h"
#include "runtime/telemetry/Governor.h"

#include <map>

namespace raddle::runtime {

/// The command line, the C API and the workers all fill it through `set`. What
/// each field means is in `listTrainOptions`.
struct TrainOptions {
  /// `name` has no leading dashes. A flag takes "true" or "false".
  Status set(const std::string &name, const std::string &value);
  /// Whether the options fit each other, and a plan with this optimizer.
  Status check(format::Training::Optimizer optimizer) const;

  Schedule schedule() const {
    return {learningRate, warmUpSteps, decay, decaySteps.value_or(steps),
            minLearningRate};
  }
  DataOptions dataOptions() const {
    return {batchSize, sequenceLength, tokenType, labels};
  }
  SessionOptions sessionOptions() const {
    return {threads, hangTimeoutSeconds, weightsPath};
  }

  /// Whether the ranks sign their steps.
  bool isMonitored() const;
  /// Adds the job's mounts to those of this process, and gives these options
  /// with weights that this node can map.
  Result<TrainOptions> localize() const;

  /// What `set` was given.
  std::map<std::string, std::string> given;

  std::string dataPath;
  std::string mountsPath;
  int64_t steps = 0;
  std::optional<int64_t> batchSize;
  std::optional<int64_t> sequenceLength;
  std::optional<IntegerType> tokenType;
  std::optional<Labels> labels;
  std::optional<bool> shuffles;
  std::optional<uint64_t> seed;

  double learningRate = 1e-3;
  std::optional<double> weightDecay;
  double momentum = 0;
  double dampening = 0;
  bool usesNesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double maxGradientNorm = INFINITY;

  int64_t warmUpSteps = 0;
  Decay decay = Decay::None;
  std::optional<int64_t> decaySteps;
  double minLearningRate = 0;

  std::string checkpointFolder;
  std::optional<int64_t> checkpointEvery;
  std::optional<double> checkpointSeconds;
  int keep = 3;

  int spares = 0;
  /// 0 is never.
  std::optional<int64_t> snapshotEvery;
  std::optional<double> failuresPerHour;
  std::optional<int> minDevices;
  std::optional<int64_t> verifyEvery;
  std::optional<int64_t> replayEvery;
  bool replacesStragglers = false;

  std::string etcdEndpoints;
  std::string etcdAuthorityPath;
  std::string etcdCertificatePath;
  std::string etcdKeyPath;
  std::string jobName;
  int nodes = 1;
  std::string nodeName;
  std::string nodeAddress;
  std::optional<int> nodeDevices;
  double nodeTimeoutSeconds = 60;

  std::string evaluationPath;
  std::optional<int64_t> evaluateEvery;
  std::string logPath;
  std::string tracePath;

  std::string signaturesPath;
  std::string metricsPath;
  std::string ledgerPath;
  double pricePerKilowattHour = 0;
  telemetry::Policy energyPolicy = telemetry::Policy::Monitor;
  double maxSlowdownPercent = 5;
  double capWatts = INFINITY;

  std::string weightsPath;
  int threads = 0;
  double hangTimeoutSeconds = SessionOptions().hangTimeoutSeconds;
};

struct TrainOption {
  const char *name;
  /// Such as "FILE". Null for a flag.
  const char *valueName;
  const char *help;
  /// Its error says what the value must be.
  std::function<Status(TrainOptions &, std::string_view value)> parse;
  /// Another option, without which this one means nothing.
  const char *needs = nullptr;
  std::optional<format::Training::Optimizer> optimizer;
  bool isRequired = false;
};

std::span<const TrainOption> listTrainOptions();

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAINOPTIONS_H
