// The table of training options, and how their values are read.

#include "runtime/job/TrainOptions.h"

#include "runtime/checkpoint/Manifest.h"
#include "runtime/storage/Transfer.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <climits>

namespace raddle::runtime {

using format::Training;
using Parser = decltype(TrainOption::parse);
using Self = TrainOptions;

/// Far more steps or rows than any job has, and far from overflowing.
constexpr int64_t kMaxCount = int64_t{1} << 40;
constexpr int kMaxSpares = 64;
/// A worker gets them all in one message.
constexpr size_t kMaxGivenBytes = 24 << 10;
constexpr int kMaxDevices = 1 << 20;

template <typename... Pieces> static Error refuse(const Pieces &...pieces) {
  return Error(Code::InvalidArgument, pieces...);
}

template <typename Number, typename Field>
static Parser number(Field Self::*field, Number lowest, Number highest,
                     std::string range) {
  return [=](Self &options, std::string_view text) -> Status {
    Number value = 0;
    const char *end = text.data() + text.size();
    auto [rest, failure] = std::from_chars(text.data(), end, value);
    if (failure != std::errc() || rest != end ||
        !(value >= lowest && value <= highest))
      return refuse(range);
    options.*field = value;
    return {};
  };
}

template <typename Number = int64_t, typename Field>
static Parser count(Field Self::*field, std::type_identity_t<Number> lowest,
                    std::type_identity_t<Number> highest = kMaxCount) {
  return number(field, lowest, highest,
                joinText("a whole number from ", lowest, " to ", highest));
}

template <typename Field> static Parser nonNegative(Field Self::*field) {
  return number(field, 0.0, DBL_MAX, "a number that is at least 0");
}

template <typename Field> static Parser positive(Field Self::*field) {
  return number(field, DBL_MIN, DBL_MAX, "a number above 0");
}

static Parser fraction(double Self::*field) {
  return number(field, 0.0, std::nextafter(1.0, 0.0),
                "at least 0 and less than 1");
}

template <typename Value, typename Field>
static Parser choice(Field Self::*field,
                     std::vector<std::pair<const char *, Value>> values) {
  return [=](Self &options, std::string_view text) -> Status {
    std::string names;
    for (const auto &[name, value] : values) {
      if (name == text) {
        options.*field = value;
        return {};
      }
      names += joinText(names.empty() ? "" : ", ", name);
    }
    return refuse("one of ", names);
  };
}

template <typename Field> static Parser flag(Field Self::*field) {
  return choice<bool>(field, {{"true", true}, {"false", false}});
}

static Parser words(std::string Self::*field, const char *what) {
  return [=](Self &options, std::string_view text) -> Status {
    if (text.empty() || text.size() >= PATH_MAX)
      return refuse(what);
    options.*field = text;
    return {};
  };
}

static Parser path(std::string Self::*field) { return words(field, "a path"); }

static Parser uri(std::string Self::*field) {
  return [=](Self &options, std::string_view text) {
    return words(field, "a path or a URI")(
        options, storage::withoutFileScheme(std::string(text)));
  };
}

/// It becomes part of a key in the store.
static Parser identifier(std::string Self::*field) {
  return [=](Self &options, std::string_view text) -> Status {
    constexpr size_t kMaxLength = 253;
    if (text.empty() || text.size() > kMaxLength ||
        !std::ranges::all_of(text, [](unsigned char each) {
          return std::isalnum(each) || each == '.' || each == '-' ||
                 each == '_';
        }))
      return refuse("1 to ", kMaxLength, " letters, digits, '.', '-' or '_'");
    options.*field = text;
    return {};
  };
}

std::span<const TrainOption> listTrainOptions() {
  static const TrainOption kOptions[] = {
      {"data", "URI",
       "Rows in a safetensors, Parquet or Arrow file or folder, or a file of "
       "tokens",
       uri(&Self::dataPath), nullptr, std::nullopt, /*isRequired=*/true},
      {"steps", "N", "Train until this step, counting those of earlier runs",
       count(&Self::steps, 0), nullptr, std::nullopt, /*isRequired=*/true},
      {"mounts", "FILE", "The stores behind raddle:/// URIs",
       path(&Self::mountsPath)},
      {"batch-size", "N", "Rows in a step, if the plan leaves that dynamic",
       count(&Self::batchSize, 1)},
      {"sequence-length", "N",
       "Tokens in a row of a token file, if the plan leaves that dynamic",
       count(&Self::sequenceLength, 1)},
      {"token-type", "TYPE", "For a raw token file: u16, u32, i32 or i64",
       choice<IntegerType>(&Self::tokenType, {{"u16", {2, false}},
                                              {"u32", {4, false}},
                                              {"i32", {4, true}},
                                              {"i64", {8, true}}})},
      {"labels", "same|next",
       "For a token file: same if the model shifts its labels, next if the "
       "loss is from --loss cross-entropy",
       choice<Labels>(&Self::labels,
                      {{"same", Labels::Same}, {"next", Labels::Next}})},
      {"shuffle", nullptr, "Read each epoch's rows in a random order",
       flag(&Self::shuffles)},
      {"seed", "N", "For shuffling and dropout (default: 0)",
       count<uint64_t>(&Self::seed, 0, UINT64_MAX)},

      {"lr", "X", "The learning rate, at its peak (default: 0.001)",
       nonNegative(&Self::learningRate)},
      {"weight-decay", "X", "Default: 0 for sgd, 0.01 for adamw",
       nonNegative(&Self::weightDecay)},
      {"momentum", "X", "For sgd (default: 0)", nonNegative(&Self::momentum),
       nullptr, Training::SGD},
      {"dampening", "X", "For sgd (default: 0)", nonNegative(&Self::dampening),
       nullptr, Training::SGD},
      {"nesterov", nullptr, "For sgd: use Nesterov's momentum",
       flag(&Self::usesNesterov), nullptr, Training::SGD},
      {"beta1", "X", "For adamw (default: 0.9)", fraction(&Self::beta1),
       nullptr, Training::ADAMW},
      {"beta2", "X", "For adamw (default: 0.999)", fraction(&Self::beta2),
       nullptr, Training::ADAMW},
      {"epsilon", "X", "For adamw (default: 1e-8)", nonNegative(&Self::epsilon),
       nullptr, Training::ADAMW},
      {"clip-norm", "X", "Scale the gradients down to this global norm",
       positive(&Self::maxGradientNorm)},

      {"warmup-steps", "N", "Steps over which the learning rate rises from 0",
       count(&Self::warmUpSteps, 0)},
      {"decay", "SHAPE", "How it then falls: none (default), cosine or linear",
       choice<Decay>(&Self::decay, {{"none", Decay::None},
                                    {"cosine", Decay::Cosine},
                                    {"linear", Decay::Linear}})},
      {"decay-steps", "N",
       "The step after which it has fallen (default: --steps)",
       count(&Self::decaySteps, 1), "decay"},
      {"min-lr", "X", "What it falls to (default: 0)",
       nonNegative(&Self::minLearningRate), "decay"},

      {"checkpoint", "DIR", "Save into this folder, and resume from it",
       uri(&Self::checkpointFolder)},
      {"checkpoint-every", "N", "Save after every N-th step, and at the end",
       count(&Self::checkpointEvery, 1), "checkpoint"},
      {"checkpoint-seconds", "X",
       "Save this long after the last save (default, with no "
       "--checkpoint-every: what the failure rate calls for, or 600)",
       positive(&Self::checkpointSeconds), "checkpoint"},
      {"keep", "N", "How many checkpoints to keep (default: 3)",
       count<int>(&Self::keep, 1, INT_MAX), "checkpoint"},

      {"spares", "N",
       "Keep this many processes ready to replace a worker (default: 0)",
       count<int>(&Self::spares, 0, kMaxSpares)},
      {"snapshot-every", "N",
       "Copy the state in memory after every N-th step, or with 0 never "
       "(default: what the failure rate calls for, within 1.5% of the time)",
       count(&Self::snapshotEvery, 0)},
      {"failures-per-hour", "X",
       "Of one device (default: what the plan's cluster says)",
       nonNegative(&Self::failuresPerHour)},
      {"min-devices", "N",
       "Never go on with fewer devices (default: the plan's smallest layout)",
       count<int>(&Self::minDevices, 1, kMaxDevices)},
      {"verify-every", "N",
       "Compare the replicas of the state after every N-th step, and at each "
       "save",
       count(&Self::verifyEvery, 1)},
      {"replay-every", "N",
       "Find the gradients of every N-th step twice, and compare them",
       count(&Self::replayEvery, 1)},
      {"replace-stragglers", nullptr,
       "Replace a worker that keeps the others waiting",
       flag(&Self::replacesStragglers)},

      {"etcd", "URL,...",
       "Take part in a job on many hosts, which meet at https://HOST:PORT",
       words(&Self::etcdEndpoints, "a list of URLs"), "job"},
      {"etcd-ca", "FILE",
       "The authority that signed etcd's certificate (default: the system's)",
       path(&Self::etcdAuthorityPath), "etcd"},
      {"etcd-cert", "FILE", "This host's certificate, if etcd asks for one",
       path(&Self::etcdCertificatePath), "etcd-key"},
      {"etcd-key", "FILE", "That certificate's private key",
       path(&Self::etcdKeyPath), "etcd-cert"},
      {"job", "NAME",
       "The same on every host, and that of no other running job",
       identifier(&Self::jobName), "etcd"},
      {"nodes", "N",
       "The hosts that share the plan's devices; any further ones are spares "
       "(default: 1)",
       count<int>(&Self::nodes, 1, kMaxDevices), "etcd"},
      {"node-name", "NAME", "Unique in the job (default: the host's name)",
       identifier(&Self::nodeName), "etcd"},
      {"node-address", "ADDRESS",
       "Where the others reach this host (default: its address towards etcd)",
       words(&Self::nodeAddress, "an address"), "etcd"},
      {"node-devices", "N",
       "The devices that this host offers (default: its share of the plan's)",
       count<int>(&Self::nodeDevices, 1, kMaxDevices)},
      {"node-timeout", "SECONDS",
       "How long to wait for a missing host, or for etcd (default: 60)",
       number(&Self::nodeTimeoutSeconds, 0.0,
              SessionOptions::kMaxHangTimeoutSeconds, "from 0 to 1e6"),
       "etcd"},

      {"eval-data", "FILE", "Find the loss on these rows at the end",
       uri(&Self::evaluationPath)},
      {"eval-every", "N", "Also find it after every N-th step",
       count(&Self::evaluateEvery, 1), "eval-data"},
      {"log", "FILE", "Append a line of JSON for each event",
       path(&Self::logPath)},
      {"trace", "FILE", "Write a Perfetto trace of this run's first four steps",
       path(&Self::tracePath)},

      {"signatures", "FILE",
       "Append a line of JSON for each rank's step: time, rates and power",
       path(&Self::signaturesPath)},
      {"metrics", "FILE", "Keep Prometheus metrics in this file",
       path(&Self::metricsPath)},
      {"jobs", "FILE",
       "Account for the job in this database (default: RADDLE_JOBS)",
       path(&Self::ledgerPath)},
      {"energy-price", "X", "Of a kWh, for the job's cost",
       nonNegative(&Self::pricePerKilowattHour)},
      {"energy-policy", "NAME",
       "monitor (default), or min-energy or min-time, which change clocks",
       choice<telemetry::Policy>(&Self::energyPolicy,
                                 {{"monitor", telemetry::Policy::Monitor},
                                  {"min-energy", telemetry::Policy::MinEnergy},
                                  {"min-time", telemetry::Policy::MinTime}})},
      {"max-slowdown", "PERCENT", "For min-energy (default: 5)",
       nonNegative(&Self::maxSlowdownPercent), "energy-policy"},
      {"power-cap", "WATTS",
       "Lower the clocks to keep the job's devices within this",
       positive(&Self::capWatts)},

      {"weights", "PATH",
       "For a weightless plan: a safetensors file, or a folder of them",
       uri(&Self::weightsPath)},
      {"threads", "N",
       "Threads for each device (default: the devices share the cores)",
       count<int>(&Self::threads, 1, SessionOptions::kMaxThreads)},
      {"hang-timeout", "SECONDS",
       "How long a worker may stand still before it is replaced (default: 300)",
       number(&Self::hangTimeoutSeconds, 1e-3,
              SessionOptions::kMaxHangTimeoutSeconds, "from 0.001 to 1e6")},
  };
  return kOptions;
}

Status TrainOptions::set(const std::string &name, const std::string &value) {
  for (const TrainOption &option : listTrainOptions()) {
    if (option.name != name)
      continue;
    // Before any message repeats it.
    if (name != "etcd")
      if (Status status = storage::checkName(value); !status.ok())
        return status.error().within("--", name);
    if (Status status = option.parse(*this, value); !status.ok())
      return refuse("--", name, " is '", value, "', but it must be ",
                    status.error().message());
    given[name] = value;
    size_t totalBytes = 0;
    for (const auto &[key, text] : given)
      totalBytes += key.size() + text.size();
    if (totalBytes > kMaxGivenBytes)
      return refuse("with --", name, ", the options are past the limit of ",
                    kMaxGivenBytes, " bytes");
    return {};
  }
  return refuse("no option of training is called '", name,
                "'; `raddle train --help` lists them");
}

bool TrainOptions::isMonitored() const {
  return std::ranges::any_of(
      std::array{"signatures", "metrics", "jobs", "energy-policy", "power-cap"},
      [&](const char *name) { return given.contains(name); });
}

Result<TrainOptions> TrainOptions::localize() const {
  RADDLE_TRY(storage::addMounts(mountsPath));
  TrainOptions local = *this;
  RADDLE_ASSIGN(local.weightsPath, storage::localCopyOf(weightsPath));
  return local;
}

Status TrainOptions::check(Training::Optimizer optimizer) const {
  for (const TrainOption &option : listTrainOptions()) {
    if (option.isRequired && !given.contains(option.name))
      return refuse("--", option.name, " is required");
    if (!given.contains(option.name))
      continue;
    if (option.needs && !given.contains(option.needs))
      return refuse("--", option.name, " needs --", option.needs);
    if (option.optimizer.value_or(optimizer) != optimizer)
      return refuse(
          "--", option.name, " is for ", checkpoint::nameOf(*option.optimizer),
          ", but the plan's optimizer is ", checkpoint::nameOf(optimizer),
          "; leave it out, or translate with another --optimizer");
  }
  if (usesNesterov && (momentum == 0 || dampening != 0))
    return refuse("--nesterov needs a --momentum above 0, and no --dampening");
  if (minLearningRate > learningRate)
    return refuse("--min-lr is ", minLearningRate, ", which is above --lr, ",
                  learningRate);
  return {};
}

} // namespace raddle::runtime
