// The doctor's checks, and the job that they hold this host against.

#ifndef RADDLE_TOOLS_RADDLE_DOCTOR_CHECKS_H
#define RADDLE_TOOLS_RADDLE_DOCTOR_CHECKS_H

#include "runtime/format/PlanFile.h"
#include "tools/raddle/doctor/Doctor.h"
#include "tools/raddle/doctor/Report.h"

namespace raddle::cli {

/// What a job asks of this host.
struct Demand {
  bool isForGpus() const { return plan && plan->manifest().has_cuda_code(); }

  /// Without one, the machine is checked for any job.
  std::optional<format::PlanFile> plan;
  /// In the whole job, and on this host.
  int devices = 1;
  int localDevices = 1;
  /// On the busiest device. Activations are left out if they depend on the
  /// inputs' shapes.
  uint64_t deviceBytes = 0;
  bool countsActivations = false;
  /// Of one checkpoint.
  uint64_t stateBytes = 0;
};

void checkProcessor(const Demand &demand, Report &report);
void checkMemory(const Demand &demand, Report &report);
void checkLimits(const Demand &demand, Report &report);

/// The driver, each GPU, NCCL between them, and NVIDIA's libraries.
void checkGpus(const Demand &demand, Report &report);

void checkCollective(const Demand &demand, Report &report);
/// Writes nothing to etcd.
void checkEtcd(const DoctorOptions &options, Report &report);

/// Leaves the folder as it was, and may run beside the job that owns it.
void checkCheckpointFolder(const DoctorOptions &options, const Demand &demand,
                           Report &report);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_DOCTOR_CHECKS_H
