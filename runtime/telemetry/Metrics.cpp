// The names here are those that examples/alerts.yaml uses.

#include "runtime/telemetry/Metrics.h"

#include <cmath>
#include <functional>
#include <iomanip>

namespace raddle::telemetry {

static std::string label(const char *name, std::string_view value) {
  std::string text = joinText(name, "=\"");
  for (char c : value)
    text += c == '\n'               ? "\\n"
            : c == '"' || c == '\\' ? std::string{'\\', c}
                                    : std::string{c < 0 ? '?' : c};
  return text + '"';
}

std::string printMetrics(const JobRecord &job,
                         const std::map<int, RankMetrics> &ranks,
                         double capWatts, double ratedWatts) {
  std::ostringstream out;
  out << std::setprecision(12);
  std::string own = label("training", job.name);
  auto describe = [&](std::string_view name, const char *help) {
    out << "# HELP raddle_" << name << ' ' << help << "\n# TYPE raddle_" << name
        << (name.ends_with("_total") ? " counter\n" : " gauge\n");
  };
  auto ofJob = [&](const char *name, const char *help, double value) {
    describe(name, help);
    out << "raddle_" << name << '{' << own << "} " << value << '\n';
  };
  ofJob("running", "1 until the job ends.", job.state == "running");
  ofJob("step", "The last step that has committed.", double(job.lastStep));
  ofJob("faults_total", "The faults that the job has recovered from.",
        double(job.faults));
  ofJob("goodput_ratio", "The share of the time in steps that count.",
        job.usefulSeconds / std::max(job.seconds, 1e-9));
  ofJob("energy_joules_total", "Of all the devices.", job.joules);
  ofJob("estimated_energy_joules_total",
        "The part of that which no sensor measured.", job.estimatedJoules);
  if (capWatts < INFINITY)
    ofJob("power_cap_watts", "Of the whole job.", capWatts);
  if (ratedWatts > 0)
    ofJob("rated_power_watts", "Of one device.", ratedWatts);

  auto ofRanks = [&](const char *name, const char *help,
                     const std::function<double(const Signature &)> &valueOf,
                     bool isSensor = false) {
    describe(name, help);
    for (const auto &[rank, each] : ranks)
      if (double value = valueOf(each.last); value != 0 || !isSensor)
        out << "raddle_" << name << '{' << own << ','
            << label("node", each.node) << ",stage=\"" << each.stage
            << "\",rank=\"" << rank << "\"} " << value << '\n';
  };
  ofRanks("rank_step_seconds", "Of its last step.", &Signature::seconds);
  ofRanks("rank_communication_seconds", "Of that, waiting for peers.",
          &Signature::communicationSeconds);
  ofRanks("rank_data_seconds", "Of that, waiting for data.",
          &Signature::dataSeconds);
  ofRanks("rank_flops_per_second", "Of its kernels.",
          [](const Signature &step) { return step.flops / step.seconds; });
  ofRanks("rank_bytes_per_second", "What its kernels read and write.",
          [](const Signature &step) { return step.bytes / step.seconds; });
  ofRanks(
      "rank_power_watts", "Measured.",
      [](const Signature &step) { return step.isEstimate ? 0 : step.watts; },
      true);
  ofRanks(
      "rank_estimated_power_watts", "From the model, where there is no sensor.",
      [](const Signature &step) { return step.isEstimate ? step.watts : 0; },
      true);
  ofRanks(
      "rank_clock_hertz", "Measured.",
      [](const Signature &step) { return 1e6 * step.megahertz; }, true);
  ofRanks("rank_temperature_celsius", "Measured.", &Signature::celsius, true);
  return out.str();
}

} // namespace raddle::telemetry
