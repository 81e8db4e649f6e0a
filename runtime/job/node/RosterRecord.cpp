// The record is JSON, in which neighbouring slots name their host once.

#include "runtime/job/node/RosterRecord.h"

#include <nlohmann/json.hpp>

namespace raddle::runtime {

using Json = nlohmann::json;
using Runs = std::vector<std::pair<std::string, uint16_t>>;

RosterRecord RosterRecord::of(const Roster &roster) {
  RosterRecord record = {.quarantined = roster.quarantined};
  for (const auto &[node, devices] : roster.hosts())
    record.members.insert(node);
  for (int slot = 0; slot < roster.slotCount(); ++slot)
    record.nodes.push_back(roster.isFilled(slot) ? roster.seatOf(slot).node
                                                 : "");
  return record;
}

RosterRecord RosterRecord::parse(const std::string &text) {
  try {
    Json fields = Json::parse(text);
    RosterRecord record = {.members = fields.at("members"),
                           .quarantined = fields.at("quarantined")};
    for (const auto &[node, count] : fields.at("slots").get<Runs>())
      record.nodes.insert(record.nodes.end(), count, node);
    return record;
  } catch (const Json::exception &) {
    return {};
  }
}

std::string RosterRecord::print() const {
  Runs runs;
  for (const std::string &node : nodes)
    if (runs.empty() || runs.back().first != node ||
        runs.back().second == UINT16_MAX)
      runs.emplace_back(node, 1);
    else
      ++runs.back().second;
  return Json{{"slots", Json::array_t(runs.begin(), runs.end())},
              {"members", members},
              {"quarantined", quarantined}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace raddle::runtime
