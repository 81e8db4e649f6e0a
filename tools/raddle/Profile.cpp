// Adds up a trace's spans by name.

#include "tools/raddle/Profile.h"

#include "runtime/format/Manifest.h"

#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

namespace raddle::cli {

using Json = nlohmann::ordered_json;

Profile::Profile(const cluster::Trace &trace, int runs,
                 const format::Manifest &manifest, Ceilings ceilings)
    : ceilings(ceilings) {
  double share = 1.0 / runs / format::deviceCount(manifest);
  std::map<std::string, Row> byName;
  for (const cluster::Trace::Span &span : trace.spans) {
    // The others hold these, or run beside them.
    if (span.category != "kernel" && span.category != "wait" &&
        span.category != "transfer")
      continue;
    for (Row *row :
         {&byName[span.category == "kernel" ? span.name : span.category],
          &total}) {
      row->calls += share;
      row->seconds += share * span.durationSeconds;
      row->flops += share * span.flops;
      row->bytes += share * span.bytes;
      row->leastSeconds +=
          share * std::max(span.flops / ceilings.flopsPerSecond,
                           span.bytes / ceilings.bytesPerSecond);
    }
  }
  for (const format::Kernel &kernel : manifest.kernels())
    if (auto found = byName.find(kernel.name()); found != byName.end())
      found->second.source = kernel.source();
  for (auto &[name, row] : byName) {
    row.name = name;
    rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::seconds);
}

static double ratio(double part, double whole) {
  return whole > 0 ? part / whole : 0;
}

Json Profile::toJson() const {
  Json kernels = Json::array();
  for (const Row &row : rows)
    kernels.push_back({{"name", row.name},
                       {"source", row.source},
                       {"calls", row.calls},
                       {"seconds", row.seconds},
                       {"flops", row.flops},
                       {"bytes", row.bytes},
                       {"roofline", ratio(row.leastSeconds, row.seconds)}});
  return {{"peak_flops_per_second", ceilings.flopsPerSecond},
          {"peak_bytes_per_second", ceilings.bytesPerSecond},
          {"kernels", kernels}};
}

void Profile::print(std::ostream &stream) const {
  auto fixed = [](double value, int digits) {
    return joinText(std::fixed, std::setprecision(digits), value);
  };
  size_t nameWidth = std::string_view("kernel").size();
  for (const Row &row : rows)
    nameWidth = std::max(nameWidth, row.name.size());
  auto printLine = [&](const std::string &name, const std::string &source,
                       const auto &...cells) {
    stream << std::left << std::setw(int(nameWidth)) << name << std::right;
    ((stream << std::setw(9) << cells), ...);
    stream << (source.empty() ? "" : "  ") << source << '\n';
  };
  auto printRow = [&](const Row &row) {
    printLine(row.name, row.source, fixed(row.calls, 0),
              fixed(row.seconds * 1e3, 3),
              fixed(100 * ratio(row.seconds, total.seconds), 1) + "%",
              fixed(ratio(row.flops, row.seconds) / 1e9, 1),
              fixed(ratio(row.bytes, row.seconds) / 1e9, 1),
              fixed(100 * ratio(row.leastSeconds, row.seconds), 0) + "%");
  };
  stream << "\nthe roofline of a device: "
         << fixed(ceilings.flopsPerSecond / 1e9, 0) << " GFLOP/s in f32, and "
         << fixed(ceilings.bytesPerSecond / 1e9, 1) << " GB/s from memory\n";
  printLine("kernel", "first use", "calls", "ms", "share", "GFLOP/s", "GB/s",
            "roofline");
  std::ranges::for_each(rows, printRow);
  printRow(total);
}

} // namespace raddle::cli
