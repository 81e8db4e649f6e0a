// Lists checkpoints by their folders' names, and picks the one to resume from.

#include "runtime/checkpoint/Catalog.h"

#include "runtime/checkpoint/Store.h"

#include <algorithm>
#include <charconv>
#include <iomanip>

namespace raddle::checkpoint {

std::string folderNameOf(int64_t step) {
  return joinText("step-", std::setfill('0'), std::setw(8), step);
}

Result<std::vector<Entry>> listCheckpoints(const std::string &folder) {
  RADDLE_ASSIGN(std::vector<std::string> names, store::list(folder));
  std::vector<Entry> entries;
  for (const std::string &name : names) {
    std::string head = name.substr(0, name.find('.'));
    std::string within = folder + (folder.ends_with('/') ? "" : "/");
    int64_t step = 0;
    std::from_chars(head.data() + (head.rfind('-') + 1),
                    head.data() + head.size(), step);
    if (name == folderNameOf(step))
      entries.push_back({step, within + name});
    else if (name.starts_with(joinText(folderNameOf(step), '.', kSavePrefix)))
      entries.push_back(
          {step, within + name.substr(head.size() + 1), within + name});
  }
  std::ranges::stable_sort(entries, {}, &Entry::step);
  return entries;
}

Result<Checkpoint> verify(const Entry &entry) {
  Result<Checkpoint> checkpoint =
      Checkpoint::open(entry.path, Checkpoint::Check::Contents);
  if (!checkpoint.ok() &&
      store::isMissing(entry.marker.empty() ? entry.path : entry.marker))
    return Error(Code::Interrupted, "the checkpoint ", entry.path,
                 " is no longer there; if a job is running, try again");
  if (checkpoint.ok() && checkpoint->progress().step != entry.step)
    return Error(Code::Corrupt, "the checkpoint ", entry.path,
                 " is damaged: its manifest is that of step ",
                 checkpoint->progress().step);
  return checkpoint;
}

Result<std::optional<Checkpoint>> findNewest(const std::string &folder,
                                             const Warn &warn) {
  RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(folder));
  if (entries.empty())
    return std::optional<Checkpoint>();
  std::vector<std::string> damages;
  for (; !entries.empty(); entries.pop_back()) {
    Result<Checkpoint> checkpoint = verify(entries.back());
    if (checkpoint.ok()) {
      for (const std::string &damage : damages)
        warn(
            joinText(damage, "; using step ", entries.back().step, " instead"));
      return std::optional(*std::move(checkpoint));
    }
    if (checkpoint.error().code() != Code::Corrupt)
      return checkpoint.error();
    damages.push_back(checkpoint.error().message());
  }
  std::string causes;
  for (const std::string &damage : damages)
    causes += "\n  " + damage;
  return Error(Code::Corrupt, "no checkpoint in ", folder,
               " is good; restore one from a copy, or start afresh in another "
               "folder",
               causes);
}

} // namespace raddle::checkpoint
