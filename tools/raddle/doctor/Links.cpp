// Checks the collectives between workers, and the way to etcd.

#include "tools/raddle/doctor/Checks.h"

#include "tools/raddle/doctor/Probes.h"

#include <algorithm>

using namespace std::chrono_literals;

namespace raddle::cli {

void checkCollective(const Demand &demand, Report &report) {
  constexpr int kMaxWorkers = 16;
  int workers = std::clamp(demand.localDevices, 2, kMaxWorkers);
  auto answers = runProbes(probe::kUcx, workers, demand);
  if (!answers.ok())
    return report.add(Verdict::Failure, "collective", answers.error(),
                      "check the UCX_ variables, and the limits below");
  report.add(Verdict::Ok, "collective",
             joinText(workers, " workers summed correctly over UCX ",
                      answers->front()));
}

static std::string readVariable(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

static Status tryStore(const runtime::EtcdOptions &options,
                       const std::string &prefix) {
  RADDLE_ASSIGN(auto store, runtime::createEtcdStore(options));
  // No key has this revision, but etcd needs a quorum, and the user's right to
  // read and write, to say so.
  std::string key = prefix + "doctor";
  RADDLE_TRY(store->putIf({.key = key, .revision = INT64_MAX}, key, ""));
  return {};
}

void checkEtcd(const DoctorOptions &options, Report &report) {
  bool hasToken = !readVariable("RADDLE_JOB_TOKEN").empty();
  report.add(hasToken ? Verdict::Ok : Verdict::Failure, "token",
             hasToken ? "RADDLE_JOB_TOKEN is set"
                      : "RADDLE_JOB_TOKEN is not set",
             "give every host the same one, as from `openssl rand -hex 32`");

  runtime::EtcdOptions member = options.etcd;
  member.user = readVariable("RADDLE_ETCD_USER");
  member.password = readVariable("RADDLE_ETCD_PASSWORD");
  member.callTimeout = 10s;
  std::string prefix =
      "/raddle/" + (options.job.empty() ? "" : options.job + "/");
  std::vector<Status> outcomes;
  for (const std::string &endpoint : options.etcd.endpoints) {
    member.endpoints = {endpoint};
    outcomes.push_back(tryStore(member, prefix));
  }

  bool isReachable = std::ranges::any_of(outcomes, &Status::ok);
  for (size_t index = 0; const Status &outcome : outcomes) {
    const std::string &endpoint = options.etcd.endpoints[index++];
    if (outcome.ok())
      report.add(Verdict::Ok, "etcd",
                 joinText(endpoint, " is verified, and lets '", member.user,
                          "' write under ", prefix));
    else
      report.add(isReachable && outcome.error().code() == Code::PeerLost
                     ? Verdict::Warning
                     : Verdict::Failure,
                 "etcd", outcome.error(),
                 "check the --etcd options, and that this member is running");
  }
}

} // namespace raddle::cli
