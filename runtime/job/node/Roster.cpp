// Slots fill hosts in order, so that neighbouring ranks share one.

#include "runtime/job/node/Roster.h"

#include <algorithm>

namespace raddle::runtime {

void Roster::resize(int slots) {
  seats.assign(slots, {});
  taken.clear();
}

bool Roster::isFilled(int slot) const {
  auto found = taken.find(seats[slot]);
  return found != taken.end() && found->second == slot;
}

std::vector<int> Roster::slotsOn(const std::string &node) const {
  std::vector<int> slots;
  for (auto entry = taken.lower_bound({node});
       entry != taken.end() && entry->first.node == node; ++entry)
    slots.push_back(entry->second);
  return slots;
}

std::vector<int> Roster::leave(const std::string &node) {
  present.erase(node);
  std::vector<int> slots = slotsOn(node);
  for (int slot : slots)
    vacate(slot);
  return slots;
}

void Roster::assign(int slot, const Seat &seat) {
  seats[slot] = seat;
  taken[seat] = slot;
}

void Roster::vacate(int slot) {
  if (isFilled(slot))
    taken.erase(seats[slot]);
}

bool Roster::isFree(const Seat &seat) const {
  auto node = present.find(seat.node);
  return node != present.end() && seat.device < node->second &&
         !taken.contains(seat) && !retired.contains(seat);
}

bool Roster::place(int slot) {
  for (bool isLastResort : {false, true}) {
    auto take = [&](const Seat &seat) {
      if (quarantined.contains(seat.node) != isLastResort || !isFree(seat))
        return false;
      assign(slot, seat);
      return true;
    };
    if (take(seats[slot]))
      return true;
    for (const auto &[node, devices] : present)
      for (int device = 0; device < devices; ++device)
        if (take({node, device}))
          return true;
  }
  return false;
}

int Roster::capacityOf(const std::string &node) const {
  return present.at(node) -
         static_cast<int>(std::ranges::count(retired, node, &Seat::node));
}

int Roster::capacity() const {
  int devices = 0;
  for (const auto &entry : present)
    devices += capacityOf(entry.first);
  return devices;
}

bool Roster::retire(const Seat &seat, int neededDevices) {
  return present.contains(seat.node) && capacity() > neededDevices &&
         retired.insert(seat).second;
}

bool Roster::noteFault(const std::string &node, int64_t step,
                       double nowSeconds) {
  std::map<int64_t, double> &own = faults[node];
  own[step] = nowSeconds;
  std::erase_if(own, [&](const auto &fault) {
    return nowSeconds - fault.second > kFaultWindowSeconds;
  });
  if (own.size() < kFaultsToQuarantine)
    return false;
  int others = 0;
  for (const auto &entry : present)
    if (entry.first != node && !quarantined.contains(entry.first))
      others += capacityOf(entry.first);
  return others >= slotCount() && quarantined.insert(node).second;
}

} // namespace raddle::runtime
