// The options of `raddle translate`, `raddle plan` and `raddle check`.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_COMMANDLINE_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_COMMANDLINE_H

#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace raddle {

enum class ExitStatus { Success = 0, Failure = 1, WrongUsage = 2 };

struct CommandLine {
  std::string model;
  /// Empty for standard output, which only IR may go to.
  std::string output;
  /// As it was given, which may be a URI.
  std::string shownOutput;
  std::string depfile, reproducer;
  std::string weights;
  std::string tokenizer;
  std::vector<std::string> plugins;
  /// Values of the model that become outputs too.
  std::vector<std::string> probes;
  /// For a model that has to be exported first.
  std::string revision;
  bool trustsRemoteCode = false;
  /// Empty if it is left to the cluster.
  std::string target;
  std::string cpu;
  std::string precision;
  std::string quantize;
  std::string mode = "infer";
  std::string loss;
  std::vector<std::string> frozen;
  std::optional<int64_t> devices;
  std::optional<int64_t> minDevices;
  std::string cluster;
  std::string parallel;
  std::string objective = "time";
  double maxSlowdownPercent = 5;
  std::optional<double> capWatts;
  std::string mounts;
  /// Empty unless the plan trains.
  std::string optimizer;
  std::vector<std::pair<std::string, llvm::SmallVector<int64_t>>> shapes;
  /// The phase after which to print the IR and stop, if any.
  std::string emit;
  bool printsLocations = false;
  bool printsTiming = false;

  /// The command is `raddle check`.
  bool onlyChecks = false;
  /// The command is `raddle plan`, to which the rest belong.
  bool onlyPlans = false;
  std::string software;
  bool ignoresMemory = false;
  bool tracesScaling = false;
  bool printsJson = false;
  /// The files to write, if any.
  std::string report, trace;
};

/// `argv[0]` names the command.
/// Returns the status to exit with if it has printed help or a usage error.
std::variant<CommandLine, ExitStatus>
parseCommandLine(int argc, char **argv, const std::vector<std::string> &phases);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_COMMANDLINE_H
