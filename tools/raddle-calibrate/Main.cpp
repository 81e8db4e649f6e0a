// raddle-calibrate: the part of `raddle doctor` that needs the compiler.

#include "runtime/cluster/ClusterFile.h"
#include "runtime/device/HostCpu.h"
#include "runtime/format/OutputFile.h"
#include "tools/raddle-calibrate/Calibration.h"

#include <csignal>
#include <iostream>
#include <unistd.h>

using namespace raddle;

/// With no `path`, the file goes to standard output.
static Status calibrateInto(const std::string &path,
                            const calibrate::Machine &machine, double seconds) {
  // A path that cannot be written is refused before the work is done.
  std::optional<format::OutputFile> file;
  if (!path.empty()) {
    RADDLE_ASSIGN(file, format::OutputFile::create(path));
  }
  auto announce = [](const char *name) {
    if (isatty(STDERR_FILENO))
      std::cerr << "raddle: measuring " << name << '\n';
  };
  RADDLE_ASSIGN(cluster::NodeType nodes,
                calibrate::measureMachine(machine, seconds, announce));

  std::string text =
      joinText("# ", runtime::processorName(),
               ", as raddle " RADDLE_VERSION " measured it:\n# ",
               machine.devices, " device(s) of ", machine.threads, " thread(s)",
               machine.cpu.empty() ? "" : ", with --cpu ", machine.cpu,
               ". The tiles and ",
               machine.devices == 1 ? "the links" : "the link between nodes",
               " are assumed.\n", cluster::printClusterFile(nodes));
  if (!file)
    return std::cout << text << std::flush
               ? Status()
               : Error::fromErrno("cannot write to standard output");
  RADDLE_TRY(file->write(std::as_bytes(std::span(text))));
  RADDLE_TRY(file->commit());
  std::cerr << "raddle: wrote " << path << "; give it to --cluster\n";
  return {};
}

int main(int argc, char **argv) {
  enum { kDevices = 1, kThreads, kCpu, kSeconds, kOutput, kArguments };
  if (argc != kArguments) {
    std::cerr << "raddle-calibrate is started by `raddle doctor --calibrate`\n";
    return 2;
  }
  for (int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { calibrate::interruptProbes(); });
  Status status = calibrateInto(
      argv[kOutput],
      {std::atoi(argv[kDevices]), std::atoi(argv[kThreads]), argv[kCpu]},
      std::atof(argv[kSeconds]));
  if (status.ok())
    return 0;
  std::cerr << "raddle: error: " << status.error().message() << '\n';
  return status.error().code() == Code::Interrupted ? 128 + SIGINT : 1;
}
