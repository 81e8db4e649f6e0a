// Numbers with units, as people write them.

#ifndef RADDLE_RUNTIME_CLUSTER_QUANTITY_H
#define RADDLE_RUNTIME_CLUSTER_QUANTITY_H

#include "runtime/format/Status.h"

#include <string_view>

namespace raddle::cluster {

enum class Measure : uint8_t {
  Number,
  Share, ///< From 0 to 1, or a percentage.
  Bytes,
  BytesPerSecond,
  FlopsPerSecond,
  Seconds,
  Watts,
  PricePerHour,
  FailuresPerHour,
};

/// Reads "80GB" or "400 Gb/s" as a number of bytes or of bytes a second, and so
/// on. It is never negative. Letter case matters only between bits and bytes.
Result<double> parseQuantity(std::string_view text, Measure measure);

/// Four digits and a unit, as `parseQuantity` reads them.
std::string printQuantity(double value, Measure measure);

/// Of the ASCII letters.
std::string toLowerCase(std::string_view text);

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_QUANTITY_H
