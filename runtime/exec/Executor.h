// Runs one rank's program on one device.

#ifndef RADDLE_RUNTIME_EXEC_EXECUTOR_H
#define RADDLE_RUNTIME_EXEC_EXECUTOR_H

#include "runtime/comm/Communicator.h"
#include "runtime/device/Device.h"
#include "runtime/exec/Binding.h"
#include "runtime/format/PlanFile.h"
#include "runtime/format/VariableBox.h"

#include <memory>

namespace raddle::runtime {

/// What a training step calls at its hooks, with the device idle. A failure
/// skips the rest of the step and is its result; the executor stays usable if
/// every rank fails at the same hook. Either may be empty.
struct StepHooks {
  /// The outputs are final, and no state has been written. They are in host
  /// memory, laid out as `Binding::outputs` says, and valid during the call.
  std::function<Status(const std::byte *outputs)> commit;
  /// The state is that after a whole step, and its variables may be read.
  std::function<Status()> checkpoint;
};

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
  /// run. Only those of the first rank of the last stage hold anything.
  Result<std::byte *> run(const Binding &binding,
                          std::span<const std::byte *const> inputs,
                          std::byte *outputBlock = nullptr);

  /// Runs one step of a plan that trains. Settings are inputs like any other.
  Status train(const Binding &binding, std::span<const std::byte *const> inputs,
               const StepHooks &hooks);
  /// Runs `Program.evaluation`. The outputs are valid until the next run.
  Result<std::byte *> evaluate(const Binding &binding,
                               std::span<const std::byte *const> inputs);

  /// What this rank runs.
  const format::Program &program() const;
  /// One for each of the program's variables.
  std::span<const format::VariableBox> boxes() const { return variableBoxes; }
  /// `values` has the shape of the box, and is cast to the variable's type.
  Status writeVariable(size_t index, const format::Recipe &values);
  /// `target` has the size of the box. Call it between runs, or from a hook.
  Status readVariable(size_t index, std::span<std::byte> target);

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
  std::vector<format::VariableBox> variableBoxes;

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
