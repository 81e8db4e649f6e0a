// `raddle data ls`, `cp`, `warm` and `tier`.

#ifndef RADDLE_TOOLS_RADDLE_DATA_H
#define RADDLE_TOOLS_RADDLE_DATA_H

#include "runtime/format/Status.h"

namespace CLI {
class App;
} // namespace CLI

namespace raddle::cli {

struct DataOptions {
  std::string name, destination;
  std::string olderThan, unusedFor;
  bool isDryRun = false;
  bool json = false;
};

CLI::App *addDataCommands(CLI::App &app, DataOptions &options);
/// `group` is what `addDataCommands` gave, parsed.
Status data(const CLI::App &group, const DataOptions &options);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_DATA_H
