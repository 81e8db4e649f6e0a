// What a coordinator leaves in the store for the next.

#ifndef RADDLE_RUNTIME_JOB_NODE_ROSTERRECORD_H
#define RADDLE_RUNTIME_JOB_NODE_ROSTERRECORD_H

#include "runtime/job/node/Roster.h"

namespace raddle::runtime {

struct RosterRecord {
  static RosterRecord of(const Roster &roster);
  /// Any text but a printed record gives one with no slots.
  static RosterRecord parse(const std::string &text);
  std::string print() const;

  /// The host of each slot; an empty slot's has no name.
  std::vector<std::string> nodes;
  /// Also those with no slot, which may keep snapshots.
  std::set<std::string> members;
  std::set<std::string> quarantined;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_ROSTERRECORD_H
