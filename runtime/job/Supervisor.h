// Keeps the ranks of one layout at work until they are done.

#ifndef RADDLE_RUNTIME_JOB_SUPERVISOR_H
#define RADDLE_RUNTIME_JOB_SUPERVISOR_H

#include "runtime/format/OutputFile.h"
#include "runtime/job/SaveCoordinator.h"
#include "runtime/job/recovery/Recovery.h"
#include "runtime/telemetry/Monitor.h"

namespace raddle::runtime {

/// What a coordinator keeps from one layout of its job to the next.
struct Stewardship {
  const NodeSettings &settings;
  const Assignment &assignment;
  Crew &crew;
  SaveCoordinator &saves;
  const EventLog &log;
  TrainingObserver &observer;
  telemetry::Monitor &monitor;
  /// Those of the smallest layout that the job may use.
  int minDevices = 1;

  Recovery::Past past;
  /// Whether any ranks have been given their state.
  bool isUnderWay = false;
  bool isStopping = false;
  int64_t evaluatedStep = -1;
  /// Set until the trace is written.
  std::optional<format::OutputFile> traceFile;
};

/// Acts on the reports of the crew, which runs `layout`, and replaces the
/// workers that fail. Gives nothing if too few devices are left for that.
Result<std::optional<Outcome>> supervise(const format::Manifest &layout,
                                         Stewardship &job);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SUPERVISOR_H
