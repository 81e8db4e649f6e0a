// Power is the rise of an energy counter over at least a tenth of a second.

#include "runtime/telemetry/RankMeter.h"

#include "runtime/cluster/Power.h"

#include <algorithm>

namespace raddle::telemetry {

RankMeter::RankMeter(std::unique_ptr<Sensors> sensors, const Settings &settings,
                     Warn warn)
    : sensors(std::move(sensors)), settings(settings), warn(std::move(warn)),
      governor(settings.governor) {
  this->settings.governs &= settings.governor.policy != Policy::Monitor ||
                            settings.governor.capWatts < INFINITY;
}

void RankMeter::resume() {
  sampled = sensors->read();
  unsampledSeconds = 0;
  window = {};
  isWarm = false;
}

void RankMeter::restoreClock() {
  sensors->restoreClock();
  appliedClock = 1;
}

Status RankMeter::sign(Signature &step) {
  if ((unsampledSeconds += step.seconds) >= kSampleSeconds) {
    Reading before = std::exchange(sampled, sensors->read());
    double seconds = std::exchange(unsampledSeconds, 0);
    watts = sampled.joules && before.joules
                ? std::optional((*sampled.joules - *before.joules) / seconds /
                                settings.sharers)
                : std::nullopt;
  }
  double waiting = std::min(
      (step.communicationSeconds + step.dataSeconds) / step.seconds, 1.0);
  step.isEstimate = !watts;
  step.watts = watts.value_or(settings.ratedWatts *
                              std::lerp(cluster::powerAt(appliedClock),
                                        cluster::kWaitingPower, waiting));
  step.megahertz = sampled.megahertz.value_or(0);
  step.celsius = sampled.celsius.value_or(0);
  return settings.governs ? govern(step) : Status();
}

Status RankMeter::giveUp(const Error &cause) {
  settings.governs = false;
  restoreClock();
  if (settings.governor.capWatts < INFINITY)
    return Error(Code::Unsupported,
                 "cannot keep --power-cap: ", cause.message());
  warn("the energy policy is off, and the job only monitors: " +
       cause.message());
  return {};
}

Status RankMeter::govern(const Signature &step) {
  // The first step of an epoch is unlike the rest.
  if (std::exchange(isWarm, true)) {
    window = {window.steps + 1, window.seconds + step.seconds,
              window.joules + step.watts * step.seconds};
    if (window.seconds < kWindowSeconds)
      return {};
    Window past = std::exchange(window, {});
    if (appliedClock == governor.clock())
      governor.observe(past.seconds / past.steps, past.joules / past.seconds);
  }
  if (settings.governor.capWatts < INFINITY && !sampled.joules)
    return giveUp(Error(Code::Unsupported, "no energy counter can be read"));
  if (!sampled.joules && settings.ratedWatts == 0 &&
      settings.governor.policy == Policy::MinEnergy)
    return giveUp(Error(Code::Unsupported,
                        "neither a sensor nor the plan gives the power"));
  if (governor.missesCap() && !std::exchange(hasWarned, true))
    warn("the device draws more than its part of --power-cap even at the "
         "lowest clock");
  if (governor.clock() == 1 && appliedClock == 1)
    return {};
  // Also when it stays, since a GPU may have become shared.
  Status status = sensors->limitClock(governor.clock());
  if (status.ok())
    appliedClock = governor.clock();
  else if (status.error().code() != Code::Interrupted)
    return giveUp(status.error());
  else if (!std::exchange(hasWarned, true))
    warn(status.error().message() + ", so this one waits for its turn");
  return {};
}

} // namespace raddle::telemetry
