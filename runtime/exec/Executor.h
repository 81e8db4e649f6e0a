// Runs one rank's program on one device.

#ifndef RADDLE_RUNTIME_EXEC_EXECUTOR_H
#define RADDLE_RUNTIME_EXEC_EXECUTOR_H

#include "runtime/exec/LateCommit.h"
#include "runtime/exec/StepRunner.h"
#include "runtime/format/Checksum.h"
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
  /// run. Only those of the first rank of the last stage hold anything. The
  /// first run of a plan that generates places its cache, of
  /// `binding.cachePages()`.
  Result<std::byte *> run(const Binding &binding,
                          std::span<const std::byte *const> inputs,
                          std::byte *outputBlock = nullptr);
  /// That of the last run, with the sizes that it found in its data. It is this
  /// one that lays out the outputs of a plan that `hasLateOutputs`.
  const Binding &lastBinding() const { return runner.lastBinding(); }

  /// Runs one step of a plan that trains. Settings are inputs like any other.
  Status train(const Binding &binding, std::span<const std::byte *const> inputs,
               const StepHooks &hooks);
  bool canRollForward() const { return lateCommit.has_value(); }
  /// Runs the update of the last step, which failed here but has committed on
  /// another rank, with that `gradientNorm`. The arguments are that step's.
  Status rollForward(const Binding &binding,
                     std::span<const std::byte *const> inputs,
                     double gradientNorm);
  /// Runs `Program.evaluation`. The outputs are valid until the next run.
  Result<std::byte *> evaluate(const Binding &binding,
                               std::span<const std::byte *const> inputs);

  /// What this rank runs.
  const format::Program &program() const;
  /// One for each of the program's variables.
  std::span<const format::VariableBox> boxes() const { return variableBoxes; }
  /// `values` has the shape of the box, and is cast to the variable's type.
  Status writeVariable(size_t index, const format::Recipe &values);
  /// `bytes` are as `readVariable` gave them.
  Status writeVariable(size_t index, HostBytes bytes);
  /// `target` has the size of the box. Call it between runs, or from a hook.
  Status readVariable(size_t index, std::span<std::byte> target);
  /// Adds its bytes to `hasher`. Call it likewise.
  Status hashVariable(size_t index, format::Hasher &hasher);

  Work work() const { return runner.work; }
  DeviceReport report() const { return device->report(); }
  /// Gives `target` the spans of the runs that follow. Null stops it.
  void recordTo(Recorder *target);

private:
  Executor(const format::Manifest &manifest, int rank,
           std::unique_ptr<Device> device,
           std::unique_ptr<Communicator> communicator);

  Status placeWeights(const format::RankWeights &weights);
  Status placeVariables(int64_t pages = 0);
  Status placeCache(int64_t pages);
  Status checkTrains() const;
  Status update(Run run);
  Result<Run> describeRun(const Binding &binding,
                          std::span<const std::byte *const> inputs);
  Result<std::byte *> runStretch(const char *name, const Run &run,
                                 StepRange steps);

  const format::Manifest &manifest;
  int rank;
  std::unique_ptr<Device> device;
  /// It may use the device, so it is destroyed first.
  std::unique_ptr<Communicator> communicator;
  std::vector<format::VariableBox> variableBoxes;
  /// Set once the cache has been placed.
  std::optional<int64_t> cachePages;
  StepRunner::Residents residents;
  StepRunner runner;
  std::optional<LateCommit> lateCommit;
  Recorder *recorder = nullptr;
  std::vector<HostBytes> hostInputs;
  std::vector<std::byte> lateOutputs;
  /// Variables pass through it to be hashed.
  std::vector<std::byte> window;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_EXECUTOR_H
