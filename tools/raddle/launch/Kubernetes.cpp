// Describes one pod for each host, and what becomes of a pod that ends.

#include "tools/raddle/launch/Kubernetes.h"

#include "runtime/storage/Storage.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>

namespace fs = std::filesystem;

namespace raddle::cli {

using Json = nlohmann::ordered_json;

constexpr const char *kSecretFolder = "/etc/raddle";
constexpr size_t kMaxLabelBytes = 63;
constexpr size_t kMaxNameBytes = 253;
/// Kubernetes waits up to ten minutes before it replaces a pod, which must then
/// find a host and pull its image.
constexpr int kNodeTimeoutSeconds = 900;

static Status checkName(const char *option, const std::string &name,
                        size_t maxBytes, bool allowsDots) {
  std::string label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
  std::regex form(allowsDots ? joinText(label, "(\\.", label, ")*") : label);
  if (name.size() <= maxBytes && std::regex_match(name, form))
    return {};
  return Error(Code::InvalidArgument, option, " names '", name,
               "', but Kubernetes wants at most ", maxBytes,
               " lower-case letters, digits and inner hyphens");
}

namespace {
class JobWriter {
public:
  JobWriter(const LaunchOptions &options, const Agents &agents)
      : options(options), agents(agents),
        secret(options.secret.empty() ? agents.name : options.secret) {
    size_t colon = options.volume.find(':');
    claim = options.volume.substr(0, colon);
    if (colon != std::string::npos)
      mountPath = fs::path(options.volume.substr(colon + 1)).lexically_normal();
  }

  Status check() const {
    if (options.image.empty() || options.volume.empty())
      return Error(Code::InvalidArgument,
                   "--kubernetes needs --image and --volume");
    if (options.image.find_first_of(" \t\r\n") != std::string::npos)
      return Error(Code::InvalidArgument, "--image is '", options.image,
                   "', but the name of an image has no spaces");
    // A pod's host name is the job's name, a hyphen and its index.
    size_t indexBytes = joinText("-", agents.count - 1).size();
    RADDLE_TRY(checkName("--job", agents.name, kMaxLabelBytes - indexBytes,
                         /*allowsDots=*/false));
    RADDLE_TRY(checkName("--volume", claim, kMaxNameBytes, true));
    RADDLE_TRY(checkName("--secret", secret, kMaxNameBytes, true));
    if (!mountPath.is_absolute() || isOnVolume("/dev/shm") ||
        isOnVolume(kSecretFolder))
      return Error(Code::InvalidArgument, "--volume cannot be mounted at '",
                   mountPath.string(),
                   "'; give an absolute path such as /work");
    if (const std::string &folder = agents.options.at("checkpoint");
        !isOnVolume(storage::withoutFileScheme(folder)))
      return Error(Code::InvalidArgument, "--checkpoint is '", folder,
                   "', which would be lost with its pod; put it under ",
                   mountPath.string());
    return {};
  }

  Json job() const {
    Json labels = {{"app.kubernetes.io/name", "raddle"},
                   {"app.kubernetes.io/instance", agents.name}};
    Json spec = {{"completionMode", "Indexed"},
                 {"completions", agents.count},
                 {"parallelism", agents.count},
                 {"backoffLimitPerIndex", options.retries},
                 {"maxFailedIndexes", options.spareNodes},
                 {"podReplacementPolicy", "Failed"}};
    spec["podFailurePolicy"]["rules"] = failureRules();
    // Any agent's success is the job's, so a spare that never started is let
    // go.
    spec["successPolicy"]["rules"][0]["succeededCount"] = 1;
    spec["template"]["metadata"]["labels"] = labels;
    spec["template"]["spec"] = pod(labels);
    return {{"apiVersion", "batch/v1"},
            {"kind", "Job"},
            {"metadata", {{"name", agents.name}, {"labels", labels}}},
            {"spec", spec}};
  }

private:
  bool isOnVolume(const fs::path &path) const {
    fs::path inside =
        (mountPath / path).lexically_normal().lexically_relative(mountPath);
    return *inside.begin() != "..";
  }

  /// A pod that no rule matches is replaced, and counts towards `--retries`.
  static Json failureRules() {
    auto onExit = [](const char *action, int code) -> Json {
      return {{"action", action},
              {"onExitCodes",
               {{"operator", "In"}, {"values", Json::array({code})}}}};
    };
    Json disrupted = {{"action", "Ignore"}};
    disrupted["onPodConditions"][0] = {{"type", "DisruptionTarget"},
                                       {"status", "True"}};
    return Json::array({disrupted, onExit("Ignore", kStopped),
                        onExit("FailJob", kWrongUsage)});
  }

  Json pod(const Json &labels) const {
    Json pod = {{"restartPolicy", "Never"},
                {"terminationGracePeriodSeconds", options.graceSeconds},
                {"automountServiceAccountToken", false},
                {"enableServiceLinks", false}};
    Json &apart = pod["affinity"]["podAntiAffinity"]
                     ["requiredDuringSchedulingIgnoredDuringExecution"][0];
    apart["labelSelector"]["matchLabels"] = labels;
    apart["topologyKey"] = "kubernetes.io/hostname";

    if (!options.skipsDoctor)
      pod["initContainers"][0] = container(agents.doctorArguments());
    Json &train = pod["containers"][0] = container(agents.trainArguments());
    if (agents.usesEtcd())
      train["args"].push_back("--node-name=$(NODE_NAME)");

    Json &volumes = pod["volumes"];
    volumes[0]["name"] = "shared";
    volumes[0]["persistentVolumeClaim"]["claimName"] = claim;
    volumes[1]["name"] = "shm";
    volumes[1]["emptyDir"]["medium"] = "Memory";
    if (agents.usesEtcd()) {
      volumes[2]["name"] = "secret";
      volumes[2]["secret"]["secretName"] = secret;
    }
    return pod;
  }

  /// It is named for its subcommand.
  Json container(const std::vector<std::string> &arguments) const {
    Json container = {{"name", arguments.front()},
                      {"image", options.image},
                      {"command", Json::array({"raddle"})}};
    // Kubernetes expands $(NAME), and reads $$ as one dollar sign.
    for (const std::string &argument : arguments)
      container["args"].push_back(
          std::regex_replace(argument, std::regex("\\$"), "$&$&"));
    container["workingDir"] = mountPath.string();
    container["terminationMessagePolicy"] = "FallbackToLogsOnError";
    container["securityContext"]["allowPrivilegeEscalation"] = false;

    // A limit is also the request.
    Json &limits = container["resources"]["limits"] = Json::object();
    if (options.cpus)
      limits["cpu"] = joinText(*options.cpus);
    if (options.memoryGibibytes)
      limits["memory"] = joinText(*options.memoryGibibytes, "Gi");
    if (options.gpus > 0)
      limits["nvidia.com/gpu"] = joinText(*options.gpus);

    Json &mounts = container["volumeMounts"];
    mounts[0] = {{"name", "shared"}, {"mountPath", mountPath.string()}};
    mounts[1] = {{"name", "shm"}, {"mountPath", "/dev/shm"}};
    if (agents.usesEtcd()) {
      mounts[2] = {
          {"name", "secret"}, {"mountPath", kSecretFolder}, {"readOnly", true}};
      container["env"] = environment();
    }
    return container;
  }

  Json environment() const {
    Json variables;
    variables[0]["name"] = "NODE_NAME";
    variables[0]["valueFrom"]["fieldRef"]["fieldPath"] = "spec.nodeName";
    for (auto [name, key] : {std::pair("RADDLE_JOB_TOKEN", "token"),
                             {"RADDLE_ETCD_USER", "etcd-user"},
                             {"RADDLE_ETCD_PASSWORD", "etcd-password"}}) {
      Json &variable = variables.emplace_back();
      variable["name"] = name;
      variable["valueFrom"]["secretKeyRef"] = {{"name", secret}, {"key", key}};
    }
    return variables;
  }

  const LaunchOptions &options;
  const Agents &agents;
  std::string secret;
  std::string claim;
  fs::path mountPath = "/work";
};
} // namespace

Result<std::string> writeKubernetesJob(const LaunchOptions &options,
                                       Agents agents) {
  if (agents.usesEtcd()) {
    agents.options.try_emplace("etcd-ca",
                               joinText(kSecretFolder, "/etcd-ca.pem"));
    agents.options.try_emplace("node-timeout", joinText(kNodeTimeoutSeconds));
  }
  JobWriter writer(options, agents);
  RADDLE_TRY(writer.check());
  Json job = writer.job();
  try {
    return job.dump(2) + "\n";
  } catch (const Json::type_error &) {
    return Error(Code::InvalidArgument, "an option is not UTF-8, which is all ",
                 "that Kubernetes takes; rename the file");
  }
}

} // namespace raddle::cli
