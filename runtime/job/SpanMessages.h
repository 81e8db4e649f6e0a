// How a worker's trace reaches its supervisor.

#ifndef RADDLE_RUNTIME_JOB_SPANMESSAGES_H
#define RADDLE_RUNTIME_JOB_SPANMESSAGES_H

#include "runtime/cluster/Trace.h"
#include "runtime/job/Channel.h"

namespace raddle::runtime {

/// Messages of kind `Spans`. The last, and only the last, has no text.
std::vector<Message> encodeSpans(std::span<const cluster::Trace::Span> spans);

/// Adds the spans of one such message to `trace`.
void decodeSpans(const Message &message, cluster::Trace &trace);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_SPANMESSAGES_H
