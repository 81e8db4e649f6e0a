// Starts the Python package for the commands that need its libraries.

#include "tools/raddle/Python.h"

#include "runtime/job/Siblings.h"

#include <algorithm>
#include <unistd.h>
#include <vector>

namespace raddle::cli {

// The working folder may be a downloaded model's, so nothing is imported from
// it: that is what -P does, but an old Python should get as far as the message.
constexpr const char *kStartPackage = R"(import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, runpy
found = sys.version_info >= (3, 11) and importlib.util.find_spec("raddle")
if not found or not found.origin:
    sys.exit("raddle: error: `raddle %s` needs the Python package raddle, on "
             "Python 3.11 or newer, and %s lacks it; in a checkout, use "
             "`./dev exec raddle`" % (sys.argv[1], sys.executable))
runpy.run_module("raddle", run_name="__main__")
)";

bool isPythonCommand(std::span<char *> arguments) {
  std::string_view command = arguments.empty() ? "" : arguments[0];
  auto isAboutText = [](std::string_view argument) {
    std::string_view option = argument.substr(0, argument.find('='));
    return option == "--prompt" || option == "--chat" || option == "--system";
  };
  auto isComparison = [](std::string_view argument) {
    return argument == "--against-reference";
  };
  return (command == "check" && std::ranges::any_of(arguments, isComparison)) ||
         command == "export" || command == "serve" ||
         (command == "generate" && std::ranges::any_of(arguments, isAboutText));
}

Status becomePython(std::span<char *> arguments) {
  Result<std::string> sibling = runtime::findSiblingProgram("python3");
  std::string python = sibling.ok() ? *sibling : "python3";
  std::vector<const char *> command = {python.c_str(), "-c", kStartPackage};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  execvp(python.c_str(), const_cast<char **>(command.data()));
  return Error::fromErrno("`raddle ", arguments[0],
                          "` needs the Python package raddle, and ", python,
                          " cannot be started");
}

} // namespace raddle::cli
