// How the commands print JSON.

#ifndef RADDLE_TOOLS_RADDLE_JSON_H
#define RADDLE_TOOLS_RADDLE_JSON_H

#include <iostream>
#include <nlohmann/json.hpp>

namespace raddle::cli {

using Json = nlohmann::ordered_json;

/// To standard output. Bytes that are not UTF-8, as a path may hold, are
/// replaced.
inline void printReport(const Json &report) {
  std::cout << report.dump(2, ' ', false, Json::error_handler_t::replace)
            << '\n';
}

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_JSON_H
