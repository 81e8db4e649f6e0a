// Every deadline between hosts follows from the hang timeout.

#include "runtime/job/node/NodeSettings.h"

#include "runtime/device/HostCpu.h"
#include "runtime/format/Checksum.h"
#include "runtime/format/Manifest.h"
#include "runtime/job/node/Socket.h"

#include <algorithm>
#include <climits>
#include <unistd.h>

namespace raddle::runtime {

using namespace std::chrono_literals;

static Result<std::string> readSecret(const char *name, const char *what) {
  const char *value = getenv(name);
  if (!value || !*value)
    return Error(Code::InvalidArgument, "a job on many hosts needs ", name,
                 " in the environment: ", what);
  return value;
}

static uint64_t fingerprintOf(const format::PlanFile &plan,
                              const TrainOptions &options) {
  std::string text = RADDLE_VERSION + plan.manifest().SerializeAsString();
  for (const auto &[name, value] : options.given)
    if (!name.starts_with("node-") && !name.starts_with("etcd") &&
        name != "threads" && name != "spares" && name != "jobs")
      text += name + '\0' + value + '\0';
  return format::checksum(std::as_bytes(std::span(text)));
}

static Result<EtcdOptions> readEtcdOptions(const TrainOptions &options) {
  RADDLE_TRY(checkHasNoCredentials(options.etcdEndpoints));
  EtcdOptions etcd = {.authorityPath = options.etcdAuthorityPath,
                      .certificatePath = options.etcdCertificatePath,
                      .keyPath = options.etcdKeyPath};
  std::istringstream list(options.etcdEndpoints);
  for (std::string endpoint; std::getline(list, endpoint, ',');) {
    if (!endpoint.starts_with("https://"))
      return Error(Code::InvalidArgument, "--etcd has '", endpoint,
                   "', but each endpoint must be https://HOST:PORT");
    etcd.endpoints.push_back(endpoint);
  }
  RADDLE_ASSIGN(etcd.user, readSecret("RADDLE_ETCD_USER", "a user of etcd"));
  RADDLE_ASSIGN(etcd.password,
                readSecret("RADDLE_ETCD_PASSWORD", "that user's password"));
  return etcd;
}

Result<NodeSettings> NodeSettings::of(const format::PlanFile &plan,
                                      const TrainOptions &options) {
  NodeSettings settings = {
      .name = options.nodeName,
      .address = options.nodeAddress,
      .devices = options.nodeDevices.value_or(
          (deviceCount(plan.manifest()) + options.nodes - 1) / options.nodes),
      .prefix = joinText("/raddle/", options.jobName, "/"),
      .patience = std::chrono::duration<double>(options.nodeTimeoutSeconds)};
  if (settings.name.empty()) {
    std::array<char, HOST_NAME_MAX + 1> name = {};
    gethostname(name.data(), HOST_NAME_MAX);
    settings.name = name.data();
  }
  SessionOptions session = options.sessionOptions();
  if (session.threads == 0)
    session.threads = std::max(usableCoreCount() / settings.devices, 1);
  RADDLE_ASSIGN(settings.session, session.resolve(plan.manifest()));

  // etcd grants no shorter lease, and an agent has no kernel to be stuck in.
  std::chrono::milliseconds hangTimeout = session.hangTimeout();
  settings.lease =
      std::clamp(std::chrono::ceil<std::chrono::seconds>(hangTimeout), 2s, 10s);
  settings.beat = std::clamp(hangTimeout / 8, 1ms, 1000ms);
  settings.socketTimeout =
      2 * std::max<std::chrono::milliseconds>(hangTimeout, settings.lease);
  if (options.etcdEndpoints.empty())
    return settings;

  RADDLE_ASSIGN(settings.token,
                readSecret("RADDLE_JOB_TOKEN",
                           "a long random text, the same on every host"));
  RADDLE_ASSIGN(EtcdOptions etcd, readEtcdOptions(options));
  if (settings.address.empty()) {
    RADDLE_ASSIGN(settings.address,
                  Socket::findAddressTowards(etcd.endpoints.front()));
  }
  settings.etcd = std::move(etcd);
  settings.fingerprint = fingerprintOf(plan, options);
  return settings;
}

} // namespace raddle::runtime
