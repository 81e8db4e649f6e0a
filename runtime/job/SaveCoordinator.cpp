// Begins a save when it is due, and commits it when every shard is written.

#include "runtime/job/SaveCoordinator.h"

namespace raddle::runtime {

using Clock = std::chrono::steady_clock;

SaveCoordinator::~SaveCoordinator() {
  if (current)
    folder.abandon(current->staging);
}

Status SaveCoordinator::onSaveDue(const WorkerGroup &workers, int rank,
                                  const checkpoint::Progress &progress) {
  waitingRanks.push_back(rank);
  due = progress;
  return admit(workers);
}

Status SaveCoordinator::admit(const WorkerGroup &workers) {
  if (waitingRanks.empty() || (current && current->progress != due))
    return {};
  if (!current) {
    Result<std::string> staging = folder.beginSave();
    if (!staging.ok())
      return staging.error().within("cannot save step ", due.step);
    current = {due, *staging, Clock::now()};
    RADDLE_TRY(observer.beforeSave(due.step, *staging));
  }
  for (int rank : std::exchange(waitingRanks, {}))
    workers.send(rank, {Message::Kind::Save, current->staging});
  return {};
}

Status SaveCoordinator::onShardWritten(const WorkerGroup &workers,
                                       const ShardReport &report) {
  current->shards.push_back(report.shard);
  current->stallSeconds = std::max(current->stallSeconds, report.stallSeconds);
  if (std::ssize(current->shards) < workers.size())
    return {};
  RADDLE_TRY(commit(*std::exchange(current, std::nullopt)));
  return admit(workers);
}

Status SaveCoordinator::commit(const Save &save) {
  RADDLE_ASSIGN(std::string path,
                folder.commit(save.staging, save.progress, save.shards));
  SaveReport report = {
      .step = save.progress.step,
      .path = path,
      .stallSeconds = save.stallSeconds,
      .seconds =
          std::chrono::duration<double>(Clock::now() - save.start).count()};
  for (const checkpoint::Shard &shard : save.shards)
    report.sizeBytes += shard.sizeBytes;
  RADDLE_TRY(log.checkpoint(report));
  observer.afterSave(report);
  return folder.prune(keep);
}

} // namespace raddle::runtime
