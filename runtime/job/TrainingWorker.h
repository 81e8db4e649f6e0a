// A worker of a training job, from epoch to epoch.

#ifndef RADDLE_RUNTIME_JOB_TRAININGWORKER_H
#define RADDLE_RUNTIME_JOB_TRAININGWORKER_H

#include "runtime/comm/EpochCommunicator.h"
#include "runtime/job/Backend.h"
#include "runtime/job/TrainingRank.h"

namespace raddle::runtime {

/// It keeps its device and its memory, and connects anew in each epoch.
class TrainingWorker {
public:
  using TransportFactory = std::function<Result<std::unique_ptr<Transport>>(
      const BackendOptions &, const std::string &hostName)>;

  /// `link` must outlive it.
  TrainingWorker(format::PlanFile plan, TrainingLink &link, int threads,
                 TransportFactory createTransport)
      : plan(std::move(plan)), link(link), options{.threads = threads},
        createTransport(std::move(createTransport)) {}

  /// Waits, as a spare, for a slot. Returns only with a failure that no
  /// recovery would mend.
  Status serve(const format::FileDescriptor &snapshots);

private:
  Status takeSlot(const format::FileDescriptor &snapshots);
  Status serveEpoch();
  Status connect(bool isFirst);
  Result<std::vector<std::string>> exchangeAddresses(const std::string &own);

  /// Once the worker has a slot, the layout that the job runs.
  format::PlanFile plan;
  TrainingLink &link;
  BackendOptions options;
  TransportFactory createTransport;
  Connector connector;
  std::unique_ptr<Executor> executor;
  /// The executor owns it.
  EpochCommunicator *communicator = nullptr;
  std::optional<TrainingRank> trainer;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGWORKER_H
