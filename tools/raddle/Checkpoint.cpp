// `raddle checkpoint list`, `verify` and `export`.

#include "tools/raddle/Commands.h"

#include "runtime/checkpoint/Catalog.h"
#include "tools/raddle/Json.h"

#include <iostream>

namespace raddle::cli {

using namespace checkpoint;

static Error noneIn(const std::string &folder) {
  return Error(Code::InvalidArgument, folder,
               " holds no checkpoint; name the folder that was given to "
               "`raddle train --checkpoint`");
}

/// The checkpoint of `--step`, or else all. Fails if that leaves none.
static Result<std::vector<Entry>> select(const CheckpointOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(options.folder));
  if (entries.empty())
    return noneIn(options.folder);
  if (!options.step)
    return entries;
  format::Shape steps;
  for (const Entry &entry : entries) {
    if (entry.step == options.step)
      return std::vector{entry};
    steps.push_back(entry.step);
  }
  return Error(Code::InvalidArgument, options.folder,
               " holds no checkpoint of step ", *options.step,
               "; its steps are ", format::printShape(steps));
}

static Json describe(const Entry &entry, const Result<Checkpoint> &checkpoint) {
  Json row = {{"step", entry.step}, {"path", entry.path}};
  if (!checkpoint.ok()) {
    row["error"] = checkpoint.error().message();
    return row;
  }
  const Manifest &manifest = checkpoint->manifest();
  uint64_t sizeBytes = 0;
  for (const Shard &shard : manifest.shards)
    sizeBytes += shard.sizeBytes;
  row["bytes"] = sizeBytes;
  row["shards"] = manifest.shards.size();
  row["optimizer"] = nameOf(manifest.training.optimizer());
  row["rows_consumed"] = manifest.progress.rowsConsumed;
  row["seed"] = manifest.progress.seed;
  return row;
}

static void print(const Json &rows, const CheckpointOptions &options) {
  if (options.json) {
    printReport(rows);
    return;
  }
  for (const Json &row : rows) {
    std::cout << "step " << row["step"] << ": ";
    if (row.contains("error"))
      std::cout << row["error"].get<std::string>() << '\n';
    else
      std::cout << (row.contains("good") ? "good, " : "")
                << format::printBytes(row["bytes"]) << " in " << row["shards"]
                << " shard(s), " << row["optimizer"].get<std::string>() << ", "
                << row["path"].get<std::string>() << '\n';
  }
}

Status checkpointList(const CheckpointOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> entries, listCheckpoints(options.folder));
  Json rows = Json::array();
  for (const Entry &entry : entries)
    rows.push_back(describe(
        entry, Checkpoint::open(entry.path, Checkpoint::Check::Structure)));
  print(rows, options);
  if (entries.empty() && !options.json)
    std::cerr << "raddle: " << noneIn(options.folder).message() << '\n';
  return {};
}

Status checkpointVerify(const CheckpointOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> entries, select(options));
  Json rows = Json::array();
  Status newestFailure;
  for (const Entry &entry : entries) {
    Result<Checkpoint> checkpoint = verify(entry);
    if (!checkpoint.ok()) {
      // A running job may prune what was listed.
      if (checkpoint.error().code() == Code::Interrupted && entries.size() > 1)
        continue;
      newestFailure = checkpoint.error();
    }
    rows.push_back(describe(entry, checkpoint));
    rows.back()["good"] = checkpoint.ok();
  }
  print(rows, options);
  return newestFailure;
}

Status checkpointExport(const CheckpointOptions &options) {
  std::optional<Checkpoint> chosen;
  if (options.step) {
    RADDLE_ASSIGN(std::vector<Entry> entries, select(options));
    RADDLE_ASSIGN(chosen, verify(entries.front()));
  } else {
    Warn warn = [](const std::string &message) {
      std::cerr << "raddle: warning: " << message << '\n';
    };
    RADDLE_ASSIGN(chosen, findNewest(options.folder, warn));
  }
  if (!chosen)
    return noneIn(options.folder);
  RADDLE_TRY(chosen->exportWeights(options.output));
  std::cerr << "wrote the weights of step " << chosen->progress().step << " to "
            << options.output << '\n';
  return {};
}

} // namespace raddle::cli
