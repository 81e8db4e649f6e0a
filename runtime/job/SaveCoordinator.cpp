// Begins a save when it is due, and commits it when every shard is written.

#include "runtime/job/SaveCoordinator.h"

namespace raddle::runtime {

using Clock = std::chrono::steady_clock;

void SaveCoordinator::abandon() {
  waitingRanks.clear();
  if (current)
    folder->abandon(std::exchange(current, std::nullopt)->staging);
}

Result<std::string> SaveCoordinator::findNewest() {
  if (!folder)
    return std::string();
  RADDLE_ASSIGN(auto newest, folder->resume());
  newestStep = newest ? newest->progress().step : 0;
  return newest ? newest->path() : std::string();
}

Status SaveCoordinator::onSaveDue(int rank,
                                  const checkpoint::Progress &progress) {
  waitingRanks.push_back(rank);
  due = progress;
  return admit();
}

Status SaveCoordinator::admit() {
  if (waitingRanks.empty() || (current && current->progress != due))
    return {};
  if (!current) {
    Result<std::string> staging = folder->beginSave();
    if (!staging.ok())
      return staging.error().within("cannot save step ", due.step);
    current = {due, *staging, Clock::now()};
    RADDLE_TRY(observer.beforeSave(due.step, *staging));
  }
  for (int rank : std::exchange(waitingRanks, {}))
    workers.channel(rank).send({Message::Kind::Save, current->staging});
  return {};
}

Status SaveCoordinator::onShardWritten(const ShardReport &report) {
  current->shards.push_back(report.shard);
  current->stallSeconds = std::max(current->stallSeconds, report.stallSeconds);
  if (std::ssize(current->shards) < slots)
    return {};
  RADDLE_TRY(commit(*std::exchange(current, std::nullopt)));
  return admit();
}

Status SaveCoordinator::commit(const Save &save) {
  RADDLE_ASSIGN(std::string path,
                folder->commit(save.staging, save.progress, save.shards));
  newestStep = save.progress.step;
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
  return folder->prune(keep);
}

} // namespace raddle::runtime
