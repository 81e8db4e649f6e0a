// A timeline of devices, simulated or measured, in the form that Perfetto
// reads.

#ifndef RADDLE_RUNTIME_CLUSTER_TRACE_H
#define RADDLE_RUNTIME_CLUSTER_TRACE_H

#include "runtime/format/OutputFile.h"

#include <map>
#include <vector>

namespace raddle::cluster {

struct Trace {
  /// The rows of one device. Spans in a row must nest, or else not overlap.
  enum class Row : uint8_t { Compute, Communication };

  struct Span {
    std::string name;
    /// Such as "call", "kernel", "collective", "transfer" or "wait".
    std::string category;
    int rank = 0;
    Row row = Row::Compute;
    /// From any origin: the earliest span is shown at 0.
    double startSeconds = 0;
    double durationSeconds = 0;
    std::optional<int> microbatch;
    /// Of a kernel that has run.
    double flops = 0, bytes = 0;
  };

  std::vector<Span> spans;
  /// A rank that is not here is shown as "rank N".
  std::map<int, std::string> rankNames;

  /// Writes Chrome's JSON trace format, and commits the file.
  Status write(format::OutputFile file) const;
};

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_TRACE_H
