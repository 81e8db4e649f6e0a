// The options of `raddle translate`.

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
  std::string weights;
  std::string target = "cpu";
  std::string cpu;
  std::string precision;
  std::string mode = "infer";
  std::string loss;
  std::vector<std::string> frozen;
  std::optional<int64_t> devices;
  std::string parallel;
  /// Empty unless the plan trains.
  std::string optimizer;
  std::vector<std::pair<std::string, llvm::SmallVector<int64_t>>> shapes;
  /// The phase after which to print the IR and stop, if any.
  std::string emit;
  bool printsLocations = false;
  bool printsTiming = false;
};

/// Returns the status to exit with if it has printed help or a usage error.
std::variant<CommandLine, ExitStatus>
parseCommandLine(int argc, char **argv, const std::vector<std::string> &phases);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_COMMANDLINE_H
