// Finds what the job asks of this host, and runs the checks in order.

#include "tools/raddle/doctor/Doctor.h"

#include "runtime/device/HostCpu.h"
#include "runtime/exec/Footprint.h"
#include "runtime/job/Session.h"
#include "runtime/job/Siblings.h"
#include "runtime/job/recovery/SnapshotLayout.h"
#include "tools/raddle/doctor/Checks.h"

#include <iostream>
#include <unistd.h>

namespace raddle::cli {

/// Becomes the calibrator, which holds the cost model.
static Status calibrate(const DoctorOptions &options) {
  Result<std::string> program = runtime::findSiblingProgram("raddle-calibrate");
  if (!program.ok())
    return program.error().within("calibration needs the compiler");
  int cores = runtime::usableCoreCount();
  int devices = options.devices.value_or(
      std::max(cores / options.threads.value_or(1), 1));
  int threads = options.threads.value_or(std::max(cores / devices, 1));
  if (devices * threads > cores)
    std::cerr << "raddle: warning: " << devices * threads << " threads share "
              << cores << " core(s), so the rates will be low and unsteady\n";
  execl(program->c_str(), program->c_str(), joinText(devices).c_str(),
        joinText(threads).c_str(), options.cpu.c_str(),
        joinText(options.seconds).c_str(), options.output.c_str(), nullptr);
  return Error::fromErrno("cannot start ", *program);
}

static Result<Demand> findDemand(const DoctorOptions &options) {
  Demand demand;
  RADDLE_ASSIGN(demand.plan, runtime::openPlan(options.plan));
  const format::Manifest &manifest = demand.plan->manifest();
  demand.devices = deviceCount(manifest);
  int share = (demand.devices + options.nodes - 1) / options.nodes;
  demand.localDevices =
      std::min(options.nodeDevices.value_or(share), demand.devices);

  RADDLE_ASSIGN(runtime::Footprint busiest,
                runtime::busiestFootprint(manifest));
  demand.deviceBytes = busiest.weightBytes + busiest.optimizerBytes +
                       busiest.gradientBytes + busiest.arenaBytes.value_or(0);
  demand.countsActivations = busiest.arenaBytes.has_value();
  if (manifest.has_training()) {
    RADDLE_ASSIGN(auto state, runtime::SnapshotLayout::of(manifest));
    demand.stateBytes = state.generationBytes();
  }
  return demand;
}

static void checkInstallation(Report &report) {
  report.add(Verdict::Ok, "raddle", RADDLE_VERSION);
  Result<std::string> compiler =
      runtime::findSiblingProgram("raddle-translate");
  report.add(Verdict::Ok, "compiler",
             compiler.ok() ? *compiler : "none; running a plan needs none");
  if (auto worker = runtime::findSiblingProgram("raddle-worker"); worker.ok())
    report.add(Verdict::Ok, "worker", *worker);
  else
    report.add(Verdict::Failure, "worker", worker.error(),
               "install it beside raddle");
}

Status doctor(const DoctorOptions &options) {
  if (options.calibrates)
    return calibrate(options);
  Report report(options.json);
  checkInstallation(report);

  Demand demand;
  if (!options.plan.empty()) {
    if (Result<Demand> found = findDemand(options); found.ok()) {
      demand = *std::move(found);
      report.add(Verdict::Ok, "plan",
                 joinText(demand.devices, " device(s), ", demand.localDevices,
                          " of them on this host"));
    } else {
      report.add(Verdict::Failure, "plan", found.error(),
                 "give a plan from `raddle translate` that this host can read");
    }
  }

  checkProcessor(demand, report);
  checkMemory(demand, report);
  if (!demand.plan || demand.isForGpus())
    checkGpus(demand, report);
  if (!demand.plan || (!demand.isForGpus() && demand.devices > 1))
    checkCollective(demand, report);
  if (!options.etcd.endpoints.empty())
    checkEtcd(options, report);
  if (!options.checkpointFolder.empty())
    checkCheckpointFolder(options, demand, report);
  checkLimits(demand, report);
  return report.finish();
}

} // namespace raddle::cli
