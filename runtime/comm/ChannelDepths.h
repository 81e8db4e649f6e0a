// How many sends each channel must be able to hold.

#ifndef RADDLE_RUNTIME_COMM_CHANNELDEPTHS_H
#define RADDLE_RUNTIME_COMM_CHANNELDEPTHS_H

#include "runtime/format/Manifest.h"

#include <map>

namespace raddle::runtime {

/// One is in flight while the next is made.
constexpr size_t kMinChannelDepth = 2;

/// A depth for each channel of a valid manifest, such that the stages cannot
/// deadlock if a send waits whenever that many have not been received.
std::map<format::StageChannel, size_t>
findChannelDepths(const format::Manifest &manifest);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_CHANNELDEPTHS_H
