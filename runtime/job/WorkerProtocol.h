// How a session or a training job starts `raddle-worker`:
//
//   raddle-worker VERSION PLAN_NAME RANK THREADS TIMEOUT_MS SESSION_PID WEIGHTS

#ifndef RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H
#define RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H

#include "runtime/device/Device.h"
#include "runtime/job/Process.h"

namespace raddle::runtime {

constexpr const char *kWorkerProgram = "raddle-worker";
/// The worker will be told its rank.
constexpr int kNoRank = -1;

enum WorkerArgument : uint8_t {
  kVersionArgument = 1,
  kPlanNameArgument,
  kRankArgument, ///< `kNoRank` in training.
  kThreadsArgument,
  kTimeoutArgument,
  kSessionPidArgument,
  kWeightsArgument, ///< Empty unless the plan is weightless.
  kWorkerArgumentCount,
};

/// The files that a worker finds open.
enum WorkerDescriptor : uint8_t {
  kChannelDescriptor = Process::kFirstDescriptor,
  kPlanDescriptor,
  kMemoryDescriptor, ///< The mailbox, or in training the snapshots.
};

/// The text of a worker's `Done`.
inline std::string encodeReport(const DeviceReport &report) {
  if (!report.runSeconds)
    return {};
  std::string text = joinText(*report.runSeconds);
  for (uint32_t kernel : report.fallbacks)
    text += joinText(" ", kernel);
  return text;
}

inline DeviceReport decodeReport(const std::string &text) {
  DeviceReport report;
  std::istringstream words(text);
  if (double seconds = 0; words >> seconds)
    report.runSeconds = seconds;
  for (uint32_t kernel = 0; words >> kernel;)
    report.fallbacks.push_back(kernel);
  return report;
}

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_WORKERPROTOCOL_H
