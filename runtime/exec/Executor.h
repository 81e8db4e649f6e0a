// Runs one rank's program on one device.

#ifndef RADDLE_RUNTIME_EXEC_EXECUTOR_H
#define RADDLE_RUNTIME_EXEC_EXECUTOR_H

#include "runtime/comm/Communicator.h"
#include "runtime/device/Device.h"
#include "runtime/exec/Binding.h"
#include "runtime/format/PlanFile.h"

#include <memory>

namespace raddle::runtime {

/// A run allocates only if it needs more memory than every run before it.
class Executor {
public:
  /// `plan` must outlive the executor. Only a weightless one takes a path.
  static Result<std::unique_ptr<Executor>>
  create(const format::PlanFile &plan, int rank, std::unique_ptr<Device> device,
         std::unique_ptr<Communicator> communicator,
         const std::string &weightsPath = {});

  /// `inputs` are in the plan's order, each aligned to its element size.
  /// Returns the block of outputs, laid out as `binding.outputs()` says:
  /// `outputBlock` if there is one, or else memory that is valid until the next
  /// run. Only rank 0's hold anything.
  Result<std::byte *> run(const Binding &binding,
                          std::span<const std::byte *const> inputs,
                          std::byte *outputBlock = nullptr);

  DeviceReport report() const { return device->report(); }

private:
  /// The iteration of each enclosing repeat, innermost first.
  struct Scope {
    const format::Repeat::Iteration &iteration;
    const Scope *outer;
  };
  using Steps = google::protobuf::RepeatedPtrField<format::Step>;

  Executor(const format::Manifest &manifest, int rank)
      : manifest(manifest), rank(rank) {}

  /// Gives each allocation its offset, and returns the arena's size.
  Result<uint64_t> layOutArena();
  std::byte *addressOf(const format::Buffer &buffer, const Scope *scope) const;
  Status runSteps(const Steps &steps, const Scope *scope);
  Status launch(const format::Step &step, const Scope *scope);
  Status startCollective(const format::Step &step, const Scope *scope);

  const format::Manifest &manifest;
  int rank;
  std::unique_ptr<Device> device;
  /// It may use the device, so it is destroyed first.
  std::unique_ptr<Communicator> communicator;
  std::vector<const std::byte *> weights;

  // The run in progress.
  struct Range {
    uint64_t beginBytes = 0;
    uint64_t endBytes = 0;
  };
  const Binding *binding = nullptr;
  std::vector<HostBytes> hostInputs;
  RunMemory memory;
  std::vector<Range> allocations;
  std::vector<void *> arguments;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_EXECUTOR_H
