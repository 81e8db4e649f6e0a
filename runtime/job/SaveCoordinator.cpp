// Begins a save when it is due, and commits it when every shard is written.

#include "runtime/job/SaveCoordinator.h"

namespace raddle::runtime {

using Clock = std::chrono::steady_clock;

void SaveCoordinator::abandon() {
  waitingRanks.clear();
  if (current)
    folder->abandon(std::exchange(current, std::nullopt)->staging);
}

Status SaveCoordinator::findNewest() {
  if (!folder)
    return {};
  RADDLE_ASSIGN(auto newest, folder->resume());
  newestStep = newest ? newest->progress().step : 0;
  newestPath = newest ? newest->path() : std::string();
  return {};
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
    crew.send(rank, {Message::Kind::Save, current->staging});
  return {};
}

Result<std::optional<SaveReport>>
SaveCoordinator::onShard(const Result<ShardReport> &report) {
  if (report.ok()) {
    current->shards.push_back(report->shard);
    current->stallSeconds =
        std::max(current->stallSeconds, report->stallSeconds);
  } else if (current->failure.ok()) {
    current->failure = report.error();
  }
  if (++current->reportCount < crew.roster().slotCount())
    return std::nullopt;
  RADDLE_TRY(current->failure);
  RADDLE_ASSIGN(SaveReport saved,
                commit(*std::exchange(current, std::nullopt)));
  RADDLE_TRY(admit());
  return saved;
}

Result<SaveReport> SaveCoordinator::commit(const Save &save) {
  RADDLE_ASSIGN(std::string path,
                folder->commit(save.staging, save.progress, save.shards));
  newestStep = save.progress.step;
  newestPath = path;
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
  RADDLE_TRY(folder->prune(keep));
  return report;
}

} // namespace raddle::runtime
