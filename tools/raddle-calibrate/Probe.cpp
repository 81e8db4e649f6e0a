// Translates a graph in a temporary folder, and reads its runs' traces.

#include "tools/raddle-calibrate/Probe.h"

#include "runtime/device/Recorder.h"
#include "runtime/job/Process.h"
#include "runtime/job/Session.h"
#include "runtime/job/Siblings.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <sys/wait.h>
#include <unistd.h>

namespace raddle::calibrate {

using runtime::Recorder;
using runtime::Session;

namespace {

constexpr size_t kLeastRuns = 3;

std::atomic<bool> isInterrupted = false;

class TemporaryFolder {
public:
  Status create() {
    const char *parent = getenv("TMPDIR");
    std::string name = joinText(parent ? parent : "/tmp", "/raddle-XXXXXX");
    if (!mkdtemp(name.data()))
      return Error::fromErrno(
          "cannot use the temporary folder (set TMPDIR to use another)");
    path = name;
    return {};
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string operator/(const char *name) const { return path / name; }

private:
  std::filesystem::path path;
};

/// What the program prints goes to `logPath`, and is shown only if it fails.
Status runQuietly(const std::vector<std::string> &arguments,
                  const std::string &logPath) {
  format::FileDescriptor log(
      open(logPath.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  format::FileDescriptor standardError(dup(STDERR_FILENO));
  if (!log || !standardError || dup2(log.get(), STDERR_FILENO) < 0)
    return Error::fromErrno("cannot write ", logPath);
  Result<runtime::Process> process = runtime::Process::spawn({arguments});
  dup2(standardError.get(), STDERR_FILENO);
  if (!process.ok())
    return process.error();

  siginfo_t state = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, process->id(), &state, WEXITED | WNOWAIT));
  if (state.si_code == CLD_EXITED && state.si_status == 0)
    return {};
  std::string line;
  std::getline(std::ifstream(logPath), line);
  return Error(Code::Internal, "the compiler ", process->end(), " (", line,
               ")");
}

Result<std::unique_ptr<Session>> compile(const std::string &graph,
                                         const Machine &machine) {
  TemporaryFolder folder;
  RADDLE_TRY(folder.create());
  std::string model = folder / "probe.mlir", plan = folder / "probe.plan";
  RADDLE_TRY(format::writeFile(model, std::as_bytes(std::span(graph))));
  RADDLE_ASSIGN(std::string compiler,
                runtime::findSiblingProgram("raddle-translate"));
  std::vector<std::string> arguments = {
      compiler, model, "-o", plan,
      joinText("--parallel=microbatches=1,dp=", machine.devices)};
  if (!machine.cpu.empty())
    arguments.push_back("--cpu=" + machine.cpu);
  RADDLE_TRY(runQuietly(arguments, folder / "log"));
  return Session::open(plan, {.threads = machine.threads});
}

double medianOf(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// For each rank, from the start of its first span of `category` to the end of
/// its last.
std::vector<double> extentsOf(const cluster::Trace &trace,
                              std::string_view category, int ranks) {
  std::vector<double> starts(ranks, INFINITY), seconds(ranks);
  for (const cluster::Trace::Span &span : trace.spans) {
    if (span.category != category)
      continue;
    double &start = starts[span.rank];
    start = std::min(start, span.startSeconds);
    seconds[span.rank] = span.startSeconds + span.durationSeconds - start;
  }
  return seconds;
}

} // namespace

void interruptProbes() { isInterrupted = true; }

Result<Measurement> probe(const std::string &graph, const Machine &machine,
                          double seconds) {
  RADDLE_ASSIGN(auto session, compile(graph, machine));
  const auto &ports = session->manifest().inputs();
  std::vector<format::Shape> shapes(ports.size());
  std::vector<std::vector<std::byte>> contents(ports.size());
  std::vector<format::TensorView> inputs;
  for (int index = 0; index < ports.size(); ++index) {
    const format::Port &port = ports[index];
    for (uint32_t size : port.shape())
      shapes[index].push_back(session->manifest().sizes(int(size)).value());
    // This is about 0.01 as f32 and as bf16, so no result is denormal.
    contents[index].assign(*format::denseSizeBytes(port.type(), shapes[index]),
                           std::byte{0x3c});
    inputs.push_back(
        {port.name(), port.type(), shapes[index], contents[index]});
  }

  // The first run pays for paging in the memory.
  RADDLE_TRY(session->run(inputs));
  std::vector<double> kernels, collectives;
  double deadline = Recorder::nowSeconds() + seconds;
  while (kernels.size() < kLeastRuns || Recorder::nowSeconds() < deadline) {
    if (isInterrupted)
      return Error(Code::Interrupted, "interrupted");
    cluster::Trace trace;
    session->traceTo(&trace);
    RADDLE_TRY(session->run(inputs));
    kernels.push_back(
        std::ranges::max(extentsOf(trace, "kernel", machine.devices)));
    collectives.push_back(
        std::ranges::min(extentsOf(trace, "collective", machine.devices)));
  }

  uint64_t residentBytes = runtime::peakResidentBytes(getpid());
  for (pid_t worker : session->workerProcessIds())
    residentBytes = std::max(residentBytes, runtime::peakResidentBytes(worker));
  return Measurement{medianOf(kernels), medianOf(collectives), residentBytes};
}

} // namespace raddle::calibrate
