// Commits, sets aside and removes checkpoints, each by one rename, or where
// there is none by one empty file.

#include "runtime/checkpoint/Folder.h"

#include "runtime/checkpoint/Store.h"
#include "runtime/storage/Storage.h"

#include <algorithm>
#include <iomanip>
#include <random>

namespace raddle::checkpoint {

using storage::baseNameOf;

constexpr std::string_view kStagingPrefix = ".staging-";
constexpr std::string_view kRemovingPrefix = ".removing-";

Result<Folder> Folder::open(const std::string &path, format::Training training,
                            Warn warn, const std::string &job) {
  if (path.empty())
    return Error(Code::InvalidArgument,
                 "the name of the checkpoint folder is empty");
  Folder folder;
  RADDLE_ASSIGN(folder.root, store::makeFolder(path));
  RADDLE_ASSIGN(folder.lock, store::lock(folder.root, job));
  folder.training = std::move(training);
  folder.warn = std::move(warn);
  return folder;
}

Result<std::optional<Checkpoint>> Folder::resume() {
  RADDLE_ASSIGN(std::optional<Checkpoint> newest, findNewest(root, warn));
  if (newest) {
    RADDLE_TRY(newest->checkFits(training));
    rememberGood({newest->progress().step, newest->path()});
    RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(root));
    for (const Entry &entry : entries)
      if (entry.step > newest->progress().step)
        RADDLE_TRY(setAside(entry));
  }
  RADDLE_ASSIGN(std::vector<std::string> names, store::list(root));
  for (const std::string &name : names)
    if (name.starts_with(kStagingPrefix) || name.starts_with(kRemovingPrefix) ||
        name.starts_with(kSavePrefix))
      abandon(root + "/" + name);
  return newest;
}

Result<std::string> Folder::beginSave() {
  return store::makeFolder(
      uniquePath(store::renames(root) ? kStagingPrefix : kSavePrefix));
}

Result<std::string> Folder::commit(const std::string &staging,
                                   const Progress &progress,
                                   std::span<const Shard> shards) {
  Manifest manifest = {progress, training, {shards.begin(), shards.end()}};
  std::ranges::sort(manifest.shards, {}, &Shard::rank);
  Result<std::string> path = publish(staging, manifest);
  abandon(staging);
  if (!path.ok())
    return path.error().within("cannot save step ", progress.step);
  return path;
}

Result<std::string> Folder::publish(const std::string &staging,
                                    const Manifest &manifest) {
  int64_t step = manifest.progress.step;
  Entry entry = {step, root + "/" + folderNameOf(step)};
  std::string text = printManifest(manifest);
  RADDLE_TRY(store::write(staging + "/" + kManifestName,
                          std::as_bytes(std::span(text))));
  RADDLE_TRY(Checkpoint::open(staging, Checkpoint::Check::Structure));
  RADDLE_TRY(store::sync(staging));

  RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(root));
  for (const Entry &rival : entries) {
    if (rival.step != step)
      continue;
    Status existing = checkGood(rival);
    if (existing.ok())
      return rival.path;
    if (existing.error().code() != Code::Corrupt)
      return existing.error();
    warn(existing.error().message());
    RADDLE_TRY(setAside(rival));
  }
  if (store::renames(root)) {
    RADDLE_TRY(store::move(staging, entry.path));
    RADDLE_TRY(store::sync(root));
  } else {
    entry = {step, staging, entry.path + "." + baseNameOf(staging)};
    RADDLE_TRY(store::write(entry.marker, {}));
  }
  rememberGood(entry);
  return entry.path;
}

void Folder::abandon(const std::string &staging) {
  if (std::string name = baseNameOf(staging); name.starts_with(kSavePrefix)) {
    // It may have been committed, even by a write that seemed to fail.
    Result<std::vector<std::string>> names = store::list(root);
    if (!names.ok() ||
        std::ranges::any_of(*names, [&](const std::string &other) {
          return other.ends_with("." + name);
        }))
      return;
  }
  // A full disk may refuse even the rename.
  if (store::isMissing(staging) || discard(staging).ok())
    return;
  if (Status removed = store::remove(staging); !removed.ok())
    warn(removed.error().message());
}

Status Folder::prune(int keep) {
  keep = std::max(keep, 1);
  RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(root));
  if (std::ssize(entries) <= keep)
    return {};
  int goodCount = 0;
  std::vector<Entry> damaged;
  for (; !entries.empty() && goodCount < keep; entries.pop_back()) {
    Status status = checkGood(entries.back());
    if (status.ok()) {
      ++goodCount;
      continue;
    }
    warn(status.error().message());
    if (status.error().code() == Code::Corrupt)
      damaged.push_back(entries.back());
  }
  // With none left in sight, the next job would silently start afresh.
  if (goodCount == 0)
    return {};
  for (const Entry &entry : damaged)
    RADDLE_TRY(setAside(entry));
  for (const Entry &entry : entries) {
    goodStamps.erase(entry.step);
    if (!entry.marker.empty())
      RADDLE_TRY(store::remove(entry.marker));
    RADDLE_TRY(discard(entry.path));
  }
  return {};
}

Status Folder::checkGood(const Entry &entry) {
  Result<uint64_t> stamp = store::stampOf(entry.path);
  auto known = goodStamps.find(entry.step);
  if (stamp.ok() && known != goodStamps.end() && known->second == *stamp)
    return {};
  RADDLE_TRY(verify(entry));
  rememberGood(entry);
  return {};
}

void Folder::rememberGood(const Entry &entry) {
  if (Result<uint64_t> stamp = store::stampOf(entry.path); stamp.ok())
    goodStamps[entry.step] = *stamp;
}

Status Folder::setAside(const Entry &entry) {
  if (!entry.marker.empty()) {
    RADDLE_TRY(store::write(root + "/damaged-" + baseNameOf(entry.marker), {}));
    RADDLE_TRY(store::remove(entry.marker));
    goodStamps.erase(entry.step);
    warn(joinText("set aside the damaged checkpoint of step ", entry.step,
                  " in ", entry.path, ", which you may delete"));
    return {};
  }
  std::string aside = uniquePath("damaged-" + folderNameOf(entry.step) + "-");
  RADDLE_TRY(store::move(entry.path, aside));
  goodStamps.erase(entry.step);
  warn(joinText("moved the damaged checkpoint of step ", entry.step, " to ",
                aside, ", which you may delete"));
  return {};
}

Status Folder::discard(const std::string &path) {
  if (!store::renames(path))
    return store::remove(path);
  // Once renamed, it cannot be taken for a checkpoint or gain a late shard.
  std::string doomed = uniquePath(kRemovingPrefix);
  RADDLE_TRY(store::move(path, doomed));
  return store::remove(doomed);
}

std::string Folder::uniquePath(std::string_view prefix) const {
  std::random_device random;
  return joinText(root, "/", prefix, std::hex, std::setfill('0'), std::setw(16),
                  std::uniform_int_distribution<uint64_t>()(random));
}

} // namespace raddle::checkpoint
