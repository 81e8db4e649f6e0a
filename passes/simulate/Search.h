// Finds the fastest layout that fits.

#ifndef RADDLE_PASSES_SIMULATE_SEARCH_H
#define RADDLE_PASSES_SIMULATE_SEARCH_H

#include "passes/simulate/Profile.h"
#include "passes/simulate/Simulation.h"

#include <functional>

namespace raddle::simulate {

/// A layout's keys, each with the value that the user gave it or `kFree`.
struct Pins : Layout {
  static constexpr int64_t kFree = -1;
  Pins()
      : Layout{kFree, kFree, kFree, kFree, kFree,
               kFree, kFree, kFree, kFree, kFree} {}
};

/// The model's profile under a layout, or null if it cannot be laid out so.
using ProfileSource = std::function<const Profile *(const Layout &)>;

/// Prices every layout that the pins allow in closed form, and simulates them
/// in order of promise until none that is left could win. If no layout fits,
/// `best` is the one that comes nearest. Nothing if the model has no layout.
std::optional<Choice> search(const Job &job, const ProfileSource &profiles,
                             const Pins &pins);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_SEARCH_H
