// The subcommands that `raddle` carries out itself.

#ifndef RADDLE_TOOLS_RADDLE_COMMANDS_H
#define RADDLE_TOOLS_RADDLE_COMMANDS_H

#include "runtime/format/OutputFile.h"
#include "runtime/job/Session.h"

#include <map>

namespace raddle::cli {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

struct CheckpointOptions {
  std::string folder;
  std::string output;
  std::optional<int64_t> step;
  bool json = false;
};

Status checkpointList(const CheckpointOptions &options);
Status checkpointVerify(const CheckpointOptions &options);
Status checkpointExport(const CheckpointOptions &options);

struct Options {
  std::string plan;
  std::string input;
  std::string output;
  std::string extractFolder;
  std::string trace;
  runtime::SessionOptions session;
  int runs = 10;
  bool json = false;
  bool profile = false;
  bool verify = false;
};

/// A path that cannot be written is refused before the work is done.
Result<std::optional<format::OutputFile>>
createTraceFile(const Options &options);

Status run(const Options &options);
Status bench(const Options &options);
Status inspect(const Options &options);
/// The input is the job database.
Status jobs(const Options &options);

struct Ending {
  int exitCode = 0;
  Status cause;
};

/// `options` are as `TrainOptions::set` takes them.
Ending train(const std::string &planPath,
             const std::map<std::string, std::string> &options);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_COMMANDS_H
