// Shows each rank as a process, and each of its rows as a thread.

#include "runtime/cluster/Trace.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace raddle::cluster {

using Json = nlohmann::ordered_json;

Status Trace::write(format::OutputFile file) const {
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)";
  const char *separator = "\n";
  auto add = [&](const Json &event) {
    text += std::exchange(separator, ",\n");
    text += event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  // Perfetto takes process 0 for the kernel's idle task, and needs the threads
  // of all the processes to differ.
  auto processOf = [](int rank) { return 3 * rank + 1; };
  auto threadOf = [&](int rank, Row row) {
    return processOf(rank) + 1 + static_cast<int>(row);
  };

  double originSeconds = INFINITY;
  std::map<int, std::set<Row>> rows;
  for (const Span &span : spans) {
    originSeconds = std::min(originSeconds, span.startSeconds);
    rows[span.rank].insert(span.row);
  }
  for (const auto &[rank, used] : rows) {
    auto named = rankNames.find(rank);
    add({{"name", "process_name"},
         {"ph", "M"},
         {"pid", processOf(rank)},
         {"args",
          {{"name", named == rankNames.end() ? joinText("rank ", rank)
                                             : named->second}}}});
    for (Row row : used)
      add({{"name", "thread_name"},
           {"ph", "M"},
           {"pid", processOf(rank)},
           {"tid", threadOf(rank, row)},
           {"args",
            {{"name", row == Row::Compute ? "compute" : "communication"}}}});
  }

  // Rounding both ends, not the duration, keeps neighbours from overlapping.
  auto nanosecondsAt = [&](double seconds) {
    return std::round((seconds - originSeconds) * 1e9);
  };
  for (const Span &span : spans) {
    double start = nanosecondsAt(span.startSeconds);
    double end = nanosecondsAt(span.startSeconds + span.durationSeconds);
    Json event = {{"name", span.name},
                  {"cat", span.category},
                  {"ph", "X"},
                  {"pid", processOf(span.rank)},
                  {"tid", threadOf(span.rank, span.row)},
                  {"ts", start / 1000},
                  {"dur", (end - start) / 1000}};
    if (span.microbatch)
      event["args"]["microbatch"] = *span.microbatch;
    if (span.flops != 0 || span.bytes != 0) {
      event["args"]["flops"] = span.flops;
      event["args"]["bytes"] = span.bytes;
    }
    add(event);
  }
  text += "\n]}\n";
  RADDLE_TRY(file.write(std::as_bytes(std::span(text))));
  return file.commit();
}

} // namespace raddle::cluster
