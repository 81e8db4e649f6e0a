// Hands a program's steps to a device and a communicator.

#ifndef RADDLE_RUNTIME_EXEC_STEPRUNNER_H
#define RADDLE_RUNTIME_EXEC_STEPRUNNER_H

#include "runtime/comm/Communicator.h"
#include "runtime/device/Device.h"
#include "runtime/exec/ArenaLayout.h"
#include "runtime/exec/Plugins.h"

#include <deque>

namespace raddle::runtime {

/// Neighbouring steps of one list.
using StepRange = std::span<const format::Step *const>;

inline StepRange
rangeOf(const google::protobuf::RepeatedPtrField<format::Step> &steps) {
  return {steps.data(), static_cast<size_t>(steps.size())};
}

/// Of the kernels that have been launched.
struct Work {
  double flops = 0, bytes = 0;
};

class StepRunner {
public:
  /// What lasts from run to run.
  struct Residents {
    /// One for each of `Manifest.weights`; empty unless a step mentions it.
    std::vector<DeviceBytes> weights;
    std::vector<DeviceBytes> variables;
    Plugins plugins;
  };

  /// The arguments must outlive the runner.
  StepRunner(const format::Manifest &manifest, int rank, Device &device,
             Communicator &communicator, const Residents &residents);

  /// Takes the sizes of the next run, and returns that of its arena.
  Result<uint64_t> bind(const Binding &runBinding);
  /// `steps` hold no hook. Their sends have arrived when the device finishes.
  Status run(StepRange steps, const RunMemory &placed);

  /// Whether the last run has put its outputs at `lateOutputs`, as
  /// `lastBinding` says, and not where it was told to.
  bool hasLateOutputs() const { return outputsAreLate; }
  const std::byte *lateOutputs() const { return memory.outputs; }
  const Binding &lastBinding() const { return binding; }

  /// Null stops the recording.
  void recordTo(Recorder *target) { recorder = target; }

  Work work;

private:
  /// The iteration of each enclosing repeat, innermost first.
  struct Scope {
    const format::Repeat::Iteration &iteration;
    const Scope *outer;
  };

  /// The buffers of a block that is running. The first frame is the program's,
  /// which has them only once it has bound a symbol.
  struct Frame {
    const format::List<format::Allocation> *allocations = nullptr;
    std::vector<DeviceBytes> buffers;
    std::vector<DeviceBytes> inputs;
    std::vector<DeviceBytes> outputs;
    /// For a loop, one for each output.
    std::vector<DeviceBytes> spares;
    std::vector<uint32_t> boundSymbols;
  };

  DeviceBytes inArena(ArenaLayout::Range range) const {
    return {memory.arena + range.offsetBytes, range.sizeBytes};
  }
  DeviceBytes find(const format::Buffer &buffer, const Scope *scope) const;
  /// The start of a buffer, if it has `sizeBytes`.
  Result<std::byte *> find(const format::Buffer &buffer, const Scope *scope,
                           uint64_t sizeBytes) const;

  Status runSteps(StepRange steps, const Scope *scope);
  Status call(const format::Call &call);
  Status launch(const format::Step &step, const Scope *scope);
  bool isSkipped(const format::Collective &collective) const;
  /// Starts the first of `steps`.
  Status startCollective(StepRange steps, const Scope *scope);
  Result<CollectiveCall> describeCollective(const format::Step &step,
                                            const Scope *scope) const;
  Status wait();
  Status transfer(const format::Step &step, const Scope *scope);
  Status invoke(const format::Step &step, const Scope *scope);

  Status branch(const format::Step &step, const Scope *scope);
  Status loop(const format::Step &step, const Scope *scope);
  Status bindSymbol(const format::Step &step, const Scope *scope);
  /// The frame of the next `runBlock`, with no inputs or outputs yet.
  Frame &prepareFrame();
  Status runBlock(uint32_t index);
  Status placeSegment(Frame &frame, uint32_t segment);

  const format::Manifest &manifest;
  const format::Program &program;
  int rank;
  Device &device;
  Communicator &communicator;
  const Residents &residents;
  bool outputsAreLate;
  Recorder *recorder = nullptr;

  // The run in progress.
  /// The run's, at the microbatch of the call in progress.
  Binding binding;
  ArenaLayout layout;
  RunMemory memory;
  /// For each collective under way, oldest first: whether the communicator has
  /// it.
  std::vector<bool> awaited;
  std::vector<void *> arguments;
  std::deque<Frame> frames{1};
  size_t depth = 0;
  /// The device's segments are a stack, whose first is for late outputs.
  size_t usedSegments = 1;
  std::vector<ArenaLayout::Range> ranges;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_STEPRUNNER_H
