// `raddle run` and `raddle bench`.

#include "tools/raddle/Commands.h"

#include "runtime/device/HostCpu.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/Safetensors.h"
#include "runtime/job/Process.h"
#include "tools/raddle/InputFile.h"
#include "tools/raddle/Json.h"
#include "tools/raddle/Profile.h"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <unistd.h>

namespace raddle::cli {

using namespace format;
using runtime::Session;

Result<std::optional<OutputFile>> createTraceFile(const Options &options) {
  if (options.trace.empty())
    return std::nullopt;
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(options.trace));
  return file;
}

Status run(const Options &options) {
  RADDLE_ASSIGN(auto session, Session::open(options.plan, options.session));
  RADDLE_ASSIGN(auto inputs,
                InputFile::open(options.input, session->manifest()));
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(options.output));
  RADDLE_ASSIGN(auto traceFile, createTraceFile(options));
  cluster::Trace trace;
  session->traceTo(traceFile ? &trace : nullptr);
  RADDLE_ASSIGN(auto outputs, session->run(inputs.tensors));
  RADDLE_TRY(writeSafetensors(std::move(file), outputs));
  return traceFile ? trace.write(*std::move(traceFile)) : Status();
}

namespace {
/// The seconds that each run takes, sorted.
struct Timings {
  std::vector<double> whole;
  /// By the device's own clock, without transfers. Empty on a CPU.
  std::vector<double> device;
};
} // namespace

static double medianOf(const std::vector<double> &sorted) {
  return std::midpoint(sorted[(sorted.size() - 1) / 2],
                       sorted[sorted.size() / 2]);
}

static Result<Timings> timeRuns(Session &session,
                                std::span<const TensorView> inputs, int runs) {
  using Clock = std::chrono::steady_clock;
  bool showsProgress = isatty(STDERR_FILENO);
  Clock::time_point lastShown = Clock::now();
  Timings timings;
  std::vector<double> &seconds = timings.whole;
  while (std::ssize(seconds) < runs) {
    Clock::time_point start = Clock::now();
    RADDLE_TRY(session.run(inputs));
    Clock::time_point end = Clock::now();
    seconds.push_back(std::chrono::duration<double>(end - start).count());
    if (std::optional<double> onDevice = session.report().runSeconds)
      timings.device.push_back(*onDevice);
    if (showsProgress && end - lastShown > std::chrono::milliseconds(500)) {
      std::cerr << "run " << seconds.size() << " of " << runs << '\r';
      lastShown = end;
    }
  }
  if (showsProgress)
    std::cerr << "\033[K";
  std::ranges::sort(seconds);
  std::ranges::sort(timings.device);
  return timings;
}

static Result<cluster::Trace>
traceRuns(Session &session, std::span<const TensorView> inputs, int runs) {
  cluster::Trace trace;
  session.traceTo(&trace);
  Result<Timings> timings = timeRuns(session, inputs, runs);
  session.traceTo(nullptr);
  RADDLE_TRY(timings);
  return trace;
}

static Result<Profile>
profileRuns(Session &session, std::span<const TensorView> inputs, int runs) {
  constexpr int kMostRuns = 100; // Bounds the trace's memory.
  runs = std::min(runs, kMostRuns);
  RADDLE_ASSIGN(cluster::Trace trace, traceRuns(session, inputs, runs));
  int devices = deviceCount(session.manifest());
  RADDLE_ASSIGN(Ceilings all,
                measureCeilings(std::min(devices * session.threadsPerDevice(),
                                         runtime::usableCoreCount())));
  return Profile(trace, runs, session.manifest(),
                 {all.flopsPerSecond / devices, all.bytesPerSecond / devices});
}

Status bench(const Options &options) {
  RADDLE_ASSIGN(auto session, Session::open(options.plan, options.session));
  if (options.profile && session->manifest().has_cuda_code())
    return Error(Code::Unsupported,
                 "--profile is for CPU plans, since a GPU runs a whole step as "
                 "one graph; use `nsys profile --cuda-graph-trace=node`");
  RADDLE_ASSIGN(auto file, InputFile::open(options.input, session->manifest()));
  std::span<const TensorView> inputs = file.tensors;
  RADDLE_ASSIGN(auto traceFile, createTraceFile(options));
  // The first run pays for paging in the weights and the arena.
  RADDLE_ASSIGN(Timings warmUp, timeRuns(*session, inputs, 1));
  RADDLE_ASSIGN(Timings timings, timeRuns(*session, inputs, options.runs));
  std::vector<std::string> fallbacks;
  for (uint32_t kernel : session->report().fallbacks)
    fallbacks.push_back(
        session->manifest().kernels(static_cast<int>(kernel)).name());

  const std::vector<double> &seconds = timings.whole;
  double median = medianOf(seconds);
  double mean = std::reduce(seconds.begin(), seconds.end()) / options.runs;
  int devices = deviceCount(session->manifest());
  uint64_t peakBytes = runtime::peakResidentBytes(getpid());
  for (pid_t worker : session->workerProcessIds())
    peakBytes = std::max(peakBytes, runtime::peakResidentBytes(worker));

  // These runs are extra, so that recording them changes no figure.
  if (traceFile) {
    constexpr int kTracedRuns = 3;
    RADDLE_ASSIGN(auto trace, traceRuns(*session, inputs, kTracedRuns));
    RADDLE_TRY(trace.write(*std::move(traceFile)));
  }
  std::optional<Profile> profile;
  if (options.profile) {
    RADDLE_ASSIGN(profile, profileRuns(*session, inputs, options.runs));
  }

  if (options.json) {
    Json report = {{"runs", options.runs},
                   {"devices", devices},
                   {"threads", session->threadsPerDevice()},
                   {"median_seconds", median},
                   {"mean_seconds", mean},
                   {"min_seconds", seconds.front()},
                   {"max_seconds", seconds.back()},
                   {"warm_up_seconds", warmUp.whole.front()},
                   {"peak_resident_bytes", peakBytes}};
    if (!timings.device.empty()) {
      report["median_device_seconds"] = medianOf(timings.device);
      report["library_fallbacks"] = fallbacks;
    }
    if (profile)
      report["profile"] = profile->toJson();
    printReport(report);
    return {};
  }
  std::cout << options.runs << " run(s) on " << devices << " device(s) of "
            << session->threadsPerDevice() << " thread(s)\n"
            << std::fixed << std::setprecision(3);
  for (auto [label, value] : {std::pair("median ", median),
                              {"mean   ", mean},
                              {"min    ", seconds.front()},
                              {"max    ", seconds.back()},
                              {"warm-up", warmUp.whole.front()}})
    std::cout << "  " << label << std::setw(12) << value * 1000 << " ms\n";
  if (!timings.device.empty())
    std::cout << "median on the device, without transfers "
              << medianOf(timings.device) * 1000 << " ms\n";
  for (const std::string &kernel : fallbacks)
    std::cout << "the library refused " << kernel
              << ", so generated code ran\n";
  std::cout << "peak resident memory " << printBytes(peakBytes)
            << (devices > 1 ? " in the largest process\n" : "\n");
  if (profile)
    profile->print(std::cout);
  return {};
}

} // namespace raddle::cli
