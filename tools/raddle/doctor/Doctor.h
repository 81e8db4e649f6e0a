// `raddle doctor`: the check before a job, and calibration.

#ifndef RADDLE_TOOLS_RADDLE_DOCTOR_DOCTOR_H
#define RADDLE_TOOLS_RADDLE_DOCTOR_DOCTOR_H

#include "runtime/format/Status.h"
#include "runtime/job/store/Store.h"

namespace raddle::cli {

struct DoctorOptions {
  /// These mean what they do to `raddle train`.
  std::string plan, checkpointFolder, job;
  int keep = 3;
  int nodes = 1;
  std::optional<int> nodeDevices;
  runtime::EtcdOptions etcd;
  bool json = false;

  bool calibrates = false;
  /// The rest are for calibration.
  std::string output, cpu;
  std::optional<int> devices, threads;
  double seconds = 12;
};

/// Fails if any check does.
Status doctor(const DoctorOptions &options);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_DOCTOR_DOCTOR_H
