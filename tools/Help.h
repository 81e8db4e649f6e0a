// What the help of all the programs has in common.

#ifndef RADDLE_TOOLS_HELP_H
#define RADDLE_TOOLS_HELP_H

#include <CLI/CLI.hpp>

namespace raddle {

/// Ends the command's help with `example`, on one line so that it can be
/// pasted.
inline void showExample(CLI::App &command, std::string_view example) {
  std::string footer = command.get_footer();
  command.footer(footer + (footer.empty() ? "" : "\n\n") + "Example:\n  " +
                 std::string(example));
  command.get_formatter()->enable_footer_formatting(false);
}

} // namespace raddle

#endif // RADDLE_TOOLS_HELP_H
