// Times a small graph, compiled and run as any model is.

#ifndef RADDLE_TOOLS_RADDLE_CALIBRATE_PROBE_H
#define RADDLE_TOOLS_RADDLE_CALIBRATE_PROBE_H

#include "runtime/format/Status.h"

namespace raddle::calibrate {

struct Machine {
  int devices = 1;
  /// For each device.
  int threads = 1;
  /// As `--cpu` takes it, or empty for the default.
  std::string cpu;
};

/// The times are medians over many runs, with all the devices at work.
struct Measurement {
  /// From the start of the first kernel to the end of the last, on the slowest
  /// device.
  double kernelSeconds = 0;
  /// On the device that was last to join, and so did not wait for the others.
  double collectiveSeconds = 0;
  /// The peak of the largest process.
  uint64_t residentBytes = 0;
};

/// Runs `graph`, which is IR, for about `seconds`. Each device takes one index
/// along the first dimension of its inputs.
Result<Measurement> probe(const std::string &graph, const Machine &machine,
                          double seconds);

/// Makes `probe` fail, now and from now on. A signal's handler may call it.
void interruptProbes();

} // namespace raddle::calibrate

#endif // RADDLE_TOOLS_RADDLE_CALIBRATE_PROBE_H
