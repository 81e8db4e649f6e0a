// Lists, copies, warms and tiers files by path or URI.

#include "tools/raddle/Data.h"

#include "runtime/format/Tensor.h"
#include "runtime/storage/File.h"
#include "runtime/storage/Tiering.h"
#include "runtime/storage/Transfer.h"
#include "tools/raddle/Json.h"

#include <CLI/CLI.hpp>
#include <iostream>

namespace raddle::cli {

using namespace storage;
using format::printBytes;

static std::optional<double> parseAge(const std::string &text) {
  static const std::map<std::string, double> kUnits = {
      {"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  std::istringstream words(text);
  double count = -1;
  std::string unit, more;
  if (!(words >> count >> unit) || words >> more || count < 0 ||
      !kUnits.contains(unit))
    return std::nullopt;
  return count * kUnits.at(unit);
}

CLI::App *addDataCommands(CLI::App &app, DataOptions &options) {
  CLI::App *group = app.add_subcommand(
      "data", "List, copy, warm or tier files, by path or URI");
  group->require_subcommand(1);
  CLI::App *list = group->add_subcommand(
      "ls", "List a folder's files, and the store that has each");
  CLI::App *copy = group->add_subcommand(
      "cp", "Copy a file or a folder, and verify the copy");
  CLI::App *warm =
      group->add_subcommand("warm", "Read files into this node's cache");
  CLI::App *tier =
      group->add_subcommand("tier", "Move files between the stores of a mount");
  for (CLI::App *command : {list, copy, warm, tier})
    command->add_option("URI", options.name, "A file or a folder")
        ->required()
        ->type_name("");
  copy->add_option("TO", options.destination,
                   "The copy's name; or with a / at its end, a file's folder")
      ->required()
      ->type_name("");
  CLI::App *policy = tier->add_option_group("Policy")->require_option(1);
  auto checkAge = [](const std::string &text) {
    return parseAge(text) ? "" : "give a time such as 30d, 12h, 5min or 0s";
  };
  policy
      ->add_option("--older-than", options.olderThan,
                   "Move down what has been in its store for so long")
      ->check(checkAge)
      ->type_name("TIME");
  policy
      ->add_option("--unused-for", options.unusedFor,
                   "The same, unless this node has opened it in that time, "
                   "which brings it to the hot store")
      ->check(checkAge)
      ->type_name("TIME");
  tier->add_flag("--dry-run", options.isDryRun, "Only list the moves");
  for (CLI::App *command : {list, warm, tier})
    command->add_flag("--json", options.json, "Print JSON");
  return group;
}

/// A file by itself has no name.
static Result<std::vector<Entry>> filesAt(const std::string &name) {
  RADDLE_ASSIGN(std::optional<Found> found, find(name));
  if (found)
    return std::vector<Entry>{
        {.sizeBytes = found->version.sizeBytes, .location = found->location}};
  RADDLE_ASSIGN(std::vector<Entry> files, listFiles(name));
  if (files.empty())
    return Error(Code::Io, "there is no file at or under ", name);
  return files;
}

static Status listThem(const DataOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> files, filesAt(options.name));
  Json rows = Json::array();
  for (const Entry &file : files) {
    std::string name = file.name.empty() ? baseNameOf(options.name) : file.name;
    rows.push_back({{"name", name},
                    {"bytes", file.sizeBytes},
                    {"location", file.location}});
    if (!options.json)
      std::cout << std::setw(10) << printBytes(file.sizeBytes) << "  " << name
                << "  " << file.location << '\n';
  }
  if (options.json)
    printReport(rows);
  return {};
}

static Status copyThem(const DataOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> files, filesAt(options.name));
  // A checkpoint is committed by an empty file, which must come last.
  std::ranges::stable_partition(
      files, [](const Entry &file) { return file.sizeBytes != 0; });
  std::string to = withoutFileScheme(options.destination);
  std::error_code ignored;
  if (files[0].name.empty() &&
      (to.ends_with('/') || std::filesystem::is_directory(to, ignored)))
    to = join(to, baseNameOf(options.name));
  for (const Entry &file : files)
    RADDLE_TRY(copyFile(join(options.name, file.name), join(to, file.name)));
  std::cerr << "raddle: copied " << files.size() << " file(s)\n";
  return {};
}

static Status warmThem(const DataOptions &options) {
  RADDLE_ASSIGN(std::vector<Entry> files, filesAt(options.name));
  RADDLE_ASSIGN(Cache * cache, Cache::ofProcess());
  uint64_t readBytes = 0, cachedBytes = 0;
  std::chrono::duration<double> time = {};
  for (const Entry &entry : files) {
    RADDLE_ASSIGN(auto file, File::open(join(options.name, entry.name)));
    auto start = std::chrono::steady_clock::now();
    std::vector<std::byte> chunk(256 << 10);
    for (uint64_t done = 0; done < file->sizeBytes(); done += chunk.size())
      RADDLE_TRY(
          file->read(done, {chunk.data(),
                            std::min(chunk.size(), file->sizeBytes() - done)}));
    time += std::chrono::steady_clock::now() - start;
    readBytes += file->sizeBytes();
    cachedBytes += file->isLocal() ? 0 : file->sizeBytes();
  }
  if (cachedBytes > cache->limitBytes() / 4 * 3)
    std::cerr << "raddle: warning: the cache cannot keep all of it; raise "
                 "RADDLE_CACHE_MIB\n";
  if (options.json)
    printReport({{"files", files.size()},
                 {"bytes", readBytes},
                 {"seconds", time.count()}});
  else
    std::cerr << "raddle: read " << printBytes(readBytes) << " in "
              << files.size() << " file(s)\n";
  return {};
}

/// One file that cannot move does not keep the others from it.
static Status tierThem(const DataOptions &options) {
  bool countsUse = options.olderThan.empty();
  RADDLE_ASSIGN(
      std::vector<Move> moves,
      planMoves(options.name,
                {*parseAge(countsUse ? options.unusedFor : options.olderThan),
                 countsUse}));
  Json rows = Json::array();
  for (const Move &move : moves) {
    if (Status status = options.isDryRun ? Status() : makeMove(move);
        !status.ok()) {
      std::cerr << "raddle: " << status.error().message() << '\n';
      continue;
    }
    rows.push_back({{"name", move.name},
                    {"bytes", move.sizeBytes},
                    {"from", move.from},
                    {"to", move.to}});
    if (!options.json)
      std::cout << move.from << " -> " << move.to << std::endl;
  }
  if (options.json)
    printReport(rows);
  if (rows.size() != moves.size())
    return Error(Code::Io, moves.size() - rows.size(), " of ", moves.size(),
                 " file(s) stay where they were");
  return {};
}

Status data(const CLI::App &group, const DataOptions &options) {
  return (group.got_subcommand("ls")     ? listThem
          : group.got_subcommand("cp")   ? copyThem
          : group.got_subcommand("warm") ? warmThem
                                         : tierThem)(options);
}

} // namespace raddle::cli
