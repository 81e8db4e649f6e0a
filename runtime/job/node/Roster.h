// Which device of which host has each slot of a job.

#ifndef RADDLE_RUNTIME_JOB_NODE_ROSTER_H
#define RADDLE_RUNTIME_JOB_NODE_ROSTER_H

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace raddle::runtime {

/// It reads no clock, and talks to nobody.
class Roster {
public:
  /// A host keeps failing if it does so at this many steps within the window.
  static constexpr size_t kFaultsToQuarantine = 3;
  static constexpr double kFaultWindowSeconds = 3600;

  struct Seat {
    std::string node;
    int device = 0;

    auto operator<=>(const Seat &) const = default;
  };

  /// Empties every slot.
  void resize(int slots);
  int slotCount() const { return static_cast<int>(seats.size()); }

  void join(const std::string &node, int devices) { present[node] = devices; }
  /// The devices of each host that has joined, and not left.
  const std::map<std::string, int> &hosts() const { return present; }
  /// Gives the slots that it leaves empty.
  std::vector<int> leave(const std::string &node);

  /// The seat that the slot has, or had last.
  const Seat &seatOf(int slot) const { return seats[slot]; }
  bool isFilled(int slot) const;
  bool isWhole() const { return taken.size() == seats.size(); }
  std::vector<int> slotsOn(const std::string &node) const;

  /// Finds the slot a device if there is one: its last, or the first that is
  /// free. A host in quarantine is used only when there is no other.
  bool place(int slot);
  void assign(int slot, const Seat &seat);
  void vacate(int slot);

  /// The devices that are present, and not retired.
  int capacity() const;
  /// Stops using the device, unless fewer than `neededDevices` would be left.
  bool retire(const Seat &seat, int neededDevices);

  /// Says whether the fault puts the host in quarantine, which it does only if
  /// the other hosts have room for every slot.
  bool noteFault(const std::string &node, int64_t step, double nowSeconds);
  std::set<std::string> quarantined;

private:
  bool isFree(const Seat &seat) const;
  int capacityOf(const std::string &node) const;

  std::vector<Seat> seats;
  /// The slot that each seat has.
  std::map<Seat, int> taken;
  std::map<std::string, int> present;
  std::set<Seat> retired;
  /// For each host, when it failed after each step.
  std::map<std::string, std::map<int64_t, double>> faults;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_ROSTER_H
