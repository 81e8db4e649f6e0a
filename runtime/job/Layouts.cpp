// A smaller layout starts from the checkpoint, which fits any layout.

#include "runtime/job/Layouts.h"

#include "runtime/job/Supervisor.h"
#include "runtime/job/recovery/SnapshotLayout.h"
#include "runtime/storage/Storage.h"

#include <algorithm>

namespace raddle::runtime {

Result<std::vector<int>> listUsableLayouts(const format::PlanFile &plan,
                                           const TrainOptions &options) {
  std::vector<int> counts = plan.deviceCounts();
  int least = options.minDevices.value_or(counts.back());
  if (least > counts.front())
    return Error(Code::InvalidArgument, "--min-devices is ", least, ", but ",
                 plan.path(), " is for only ", counts.front());
  if (least < counts.front() && counts.size() == 1)
    return Error(Code::InvalidArgument, plan.path(),
                 " has no layout for fewer than ", counts.front(),
                 " devices; translate the model with --min-devices ", least);
  std::erase_if(counts, [&](int count) { return count < least; });

  if (options.verifyEvery) {
    RADDLE_ASSIGN(SnapshotLayout layout, SnapshotLayout::of(plan.manifest()));
    if (std::ranges::all_of(layout.boxes(), [](const auto &box) {
          return box.replicas.size() == 1;
        }))
      return Error(Code::InvalidArgument,
                   "--verify-every compares replicas, but ", plan.path(),
                   " holds each part of the state once; use --replay-every, or "
                   "translate with --parallel dp=2,zero=0");
  }
  return counts;
}

static Error describeShortage(const Stewardship &job) {
  Error error(Code::PeerLost, "the job needs ", job.minDevices,
              " devices, but has ", job.crew.roster().capacity());
  if (!job.settings.hasPeers())
    return error;
  std::string names;
  for (const auto &[node, member] : job.crew.nodes())
    names += joinText(names.empty() ? "" : ", ", node);
  return Error(Code::PeerLost, error.message(), ", on ", names,
               ", and no other host has come in ",
               job.settings.patience.count(),
               " s; start more hosts, raise --node-timeout, or translate with "
               "a lower --min-devices");
}

static telemetry::Monitor createMonitor(const format::PlanFile &plan,
                                        const Assignment &assignment,
                                        TrainingObserver &observer) {
  const TrainOptions &options = assignment.options;
  const format::Training &training = plan.manifest().training();
  return {{options.signaturesPath, options.metricsPath, options.ledgerPath,
           options.capWatts, training.device_watts(), training.price_per_hour(),
           options.pricePerKilowattHour},
          {.name = options.jobName.empty() ? storage::baseNameOf(plan.path())
                                           : options.jobName,
           .plan = plan.path(),
           .devices = format::deviceCount(plan.manifest()),
           .firstStep = assignment.start.step,
           .lastStep = assignment.start.step},
          [&observer](const std::string &text) { observer.notice(text); }};
}

static Result<Outcome>
runLayouts(const format::PlanFile &plan, Term &term,
           const Assignment &assignment, const std::string &checkpointPath,
           checkpoint::Folder *folder, const EventLog &log,
           TrainingObserver &observer, telemetry::Monitor &monitor) {
  RADDLE_ASSIGN(std::vector<int> counts,
                listUsableLayouts(plan, assignment.options));
  Crew crew(term, assignment, log, observer);
  SaveCoordinator saves(folder, assignment, checkpointPath, crew, log,
                        observer);
  Stewardship job = {term.settings, assignment,    crew,
                     saves,         log,           observer,
                     monitor,       counts.back(), {assignment.start.step}};
  RADDLE_ASSIGN(job.isUnderWay, crew.gather(counts.front()));
  if (job.isUnderWay) {
    job.past = {log.lastStep().value_or(assignment.start.step),
                crew.newestEpoch(), std::chrono::steady_clock::now()};
    job.evaluatedStep = job.past.loggedStep - 1;
  } else if (const std::string &path = assignment.options.tracePath;
             !path.empty()) {
    RADDLE_ASSIGN(job.traceFile, format::OutputFile::create(path));
  }

  for (;;) {
    RADDLE_ASSIGN(format::PlanFile layout,
                  plan.layout(crew.roster().slotCount()));
    RADDLE_ASSIGN(std::optional<Outcome> outcome,
                  supervise(layout.manifest(), job));
    if (outcome)
      return *outcome;
    auto next = std::ranges::lower_bound(counts, crew.roster().capacity(),
                                         std::greater());
    if (next == counts.end())
      return describeShortage(job);
    observer.notice(joinText("going on with ", *next, " of the ",
                             counts.front(), " devices"));
    crew.reset(*next);
  }
}

Result<Outcome> coordinate(const format::PlanFile &plan, Term &term,
                           const Assignment &assignment,
                           const std::string &checkpointPath,
                           checkpoint::Folder *folder, const EventLog &log,
                           TrainingObserver &observer) {
  telemetry::Monitor monitor = createMonitor(plan, assignment, observer);
  RADDLE_TRY(monitor.begin());
  Result<Outcome> outcome = runLayouts(plan, term, assignment, checkpointPath,
                                       folder, log, observer, monitor);
  monitor.end(!outcome.ok() || outcome->hasDiverged          ? "failed"
              : outcome->lastStep < assignment.options.steps ? "stopped"
                                                             : "finished");
  return outcome;
}

} // namespace raddle::runtime
