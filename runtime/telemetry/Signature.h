// What one rank did in one step.

#ifndef RADDLE_RUNTIME_TELEMETRY_SIGNATURE_H
#define RADDLE_RUNTIME_TELEMETRY_SIGNATURE_H

#include <cstdint>

namespace raddle::telemetry {

/// What no sensor gives is 0.
struct Signature {
  int64_t step = 0;
  /// With any save, snapshot or evaluation since the last step.
  double seconds = 0;
  /// Parts of that: waiting for peers, and for the batch.
  double communicationSeconds = 0, dataSeconds = 0;
  /// What its kernels compute, and the bytes of their operands and results.
  double flops = 0, bytes = 0;
  double watts = 0;
  /// The power is from the model, for want of a sensor.
  bool isEstimate = false;
  double megahertz = 0, celsius = 0;
};

} // namespace raddle::telemetry

#endif // RADDLE_RUNTIME_TELEMETRY_SIGNATURE_H
