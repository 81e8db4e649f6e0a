// The example that ends each command's help.

#ifndef RADDLE_TOOLS_RADDLE_EXAMPLES_H
#define RADDLE_TOOLS_RADDLE_EXAMPLES_H

namespace CLI {
class App;
} // namespace CLI

namespace raddle::cli {

/// Adds them to `app` and to all its subcommands.
void addExamples(CLI::App &app);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_EXAMPLES_H
