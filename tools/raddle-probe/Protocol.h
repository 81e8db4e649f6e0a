// How `raddle doctor` starts `raddle-probe`:
//
//   raddle-probe TASK RANK COUNT PLAN
//
// PLAN may be empty. The probe finds a channel open, on which it exchanges
// addresses as a worker does, and then sends `Done` with its answer or
// `Failed`.

#ifndef RADDLE_TOOLS_RADDLE_PROBE_PROTOCOL_H
#define RADDLE_TOOLS_RADDLE_PROBE_PROTOCOL_H

#include <chrono>

namespace raddle::probe {

constexpr const char *kProgram = "raddle-probe";
/// How long a probe waits for its peers.
constexpr std::chrono::milliseconds kTimeout{60'000};

/// An all-reduce among the probes. The answer is UCX's version.
constexpr const char *kUcx = "ucx";
/// The answer is the number of GPUs, a space, and the driver's version.
constexpr const char *kDriver = "driver";
/// Loads the plan's code on GPU RANK, and checks a small kernel's result. The
/// answer is its free bytes, a space, and its name.
constexpr const char *kGpu = "gpu";
/// An all-reduce among the GPUs.
constexpr const char *kNccl = "nccl";

} // namespace raddle::probe

#endif // RADDLE_TOOLS_RADDLE_PROBE_PROTOCOL_H
