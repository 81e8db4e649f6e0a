// `raddle run` and `raddle bench`.

#include "tools/raddle/Commands.h"

#include "runtime/format/Manifest.h"
#include "runtime/format/Safetensors.h"
#include "runtime/job/Process.h"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <unistd.h>

namespace raddle::cli {

using namespace format;
using runtime::Session;

Status run(const Options &options) {
  RADDLE_ASSIGN(auto session, Session::open(options.plan, options.session));
  RADDLE_ASSIGN(SafetensorsFile inputs, SafetensorsFile::open(options.input));
  // A path that cannot be written is refused before the work is done.
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(options.output));
  RADDLE_ASSIGN(auto outputs, session->run(inputs.tensors()));
  return writeSafetensors(std::move(file), outputs);
}

/// The seconds that each run takes, sorted.
static Result<std::vector<double>>
timeRuns(Session &session, std::span<const TensorView> inputs, int runs) {
  using Clock = std::chrono::steady_clock;
  bool showsProgress = isatty(STDERR_FILENO);
  Clock::time_point lastShown = Clock::now();
  std::vector<double> seconds;
  while (std::ssize(seconds) < runs) {
    Clock::time_point start = Clock::now();
    RADDLE_TRY(session.run(inputs));
    Clock::time_point end = Clock::now();
    seconds.push_back(std::chrono::duration<double>(end - start).count());
    if (showsProgress && end - lastShown > std::chrono::milliseconds(500)) {
      std::cerr << "run " << seconds.size() << " of " << runs << '\r';
      lastShown = end;
    }
  }
  if (showsProgress)
    std::cerr << "\033[K";
  std::ranges::sort(seconds);
  return seconds;
}

Status bench(const Options &options) {
  RADDLE_ASSIGN(auto session, Session::open(options.plan, options.session));
  RADDLE_ASSIGN(SafetensorsFile file, SafetensorsFile::open(options.input));
  std::vector<TensorView> inputs = file.tensors();
  // The first run pays for paging in the weights and the arena.
  RADDLE_ASSIGN(std::vector<double> warmUp, timeRuns(*session, inputs, 1));
  RADDLE_ASSIGN(std::vector<double> seconds,
                timeRuns(*session, inputs, options.runs));

  double median = std::midpoint(seconds[(seconds.size() - 1) / 2],
                                seconds[seconds.size() / 2]);
  double mean = std::reduce(seconds.begin(), seconds.end()) / options.runs;
  int devices = deviceCount(session->manifest());
  uint64_t peakBytes = runtime::peakResidentBytes(getpid());
  for (pid_t worker : session->workerProcessIds())
    peakBytes = std::max(peakBytes, runtime::peakResidentBytes(worker));

  if (options.json) {
    nlohmann::ordered_json report = {{"runs", options.runs},
                                     {"devices", devices},
                                     {"threads", session->threadsPerDevice()},
                                     {"median_seconds", median},
                                     {"mean_seconds", mean},
                                     {"min_seconds", seconds.front()},
                                     {"max_seconds", seconds.back()},
                                     {"warm_up_seconds", warmUp.front()},
                                     {"peak_resident_bytes", peakBytes}};
    std::cout << report.dump(2) << '\n';
    return {};
  }
  std::cout << options.runs << " run(s) on " << devices << " device(s) of "
            << session->threadsPerDevice() << " thread(s)\n"
            << std::fixed << std::setprecision(3);
  for (auto [label, value] : {std::pair("median ", median),
                              {"mean   ", mean},
                              {"min    ", seconds.front()},
                              {"max    ", seconds.back()},
                              {"warm-up", warmUp.front()}})
    std::cout << "  " << label << std::setw(12) << value * 1000 << " ms\n";
  std::cout << "peak resident memory " << printBytes(peakBytes)
            << (devices > 1 ? " in the largest process\n" : "\n");
  return {};
}

} // namespace raddle::cli
