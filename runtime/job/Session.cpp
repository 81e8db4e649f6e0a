// Checks each run's inputs, and hands them to an executor or to the workers.

#include "runtime/job/Session.h"

#include "runtime/device/HostCpu.h"
#include "runtime/exec/Executor.h"
#include "runtime/format/Manifest.h"
#include "runtime/job/Backend.h"
#include "runtime/job/WorkerGroup.h"
#include "runtime/storage/Transfer.h"

#include <algorithm>
#include <filesystem>

namespace raddle::runtime {

using format::PlanFile;
using format::TensorView;

namespace {
/// Everything but where the run happens.
class BoundSession : public Session {
public:
  BoundSession(PlanFile file, SessionOptions options)
      : plan(std::move(file)), options(std::move(options)),
        binding(plan.manifest(), /*rank=*/0),
        inputs(plan.manifest().inputs_size()), copies(inputs.size()),
        outputs(plan.manifest().outputs_size()) {}

  virtual Status load() = 0;
  /// Workers learn it from the symbols of their first run.
  void setCachePages(int64_t pages) { binding.setCachePages(pages); }

  const PlanFile &file() const final { return plan; }
  int threadsPerDevice() const final { return options.threads; }
  void traceTo(cluster::Trace *target) final { trace = target; }

  Result<std::span<const TensorView>>
  run(std::span<const TensorView> tensors) final {
    RADDLE_TRY(binding.bindInputs(tensors));
    for (size_t index = 0; index < inputs.size(); ++index) {
      const TensorView &tensor = binding.tensors()[index];
      inputs[index] = tensor.bytes.data();
      if (needsCopy(tensor)) {
        copies[index].assign(tensor.bytes.begin(), tensor.bytes.end());
        inputs[index] = copies[index].data();
      }
    }

    RADDLE_ASSIGN(const std::byte *block, execute());
    outputBlock = {block, binding.outputs().sizeBytes};
    for (int index = 0; index < manifest().outputs_size(); ++index) {
      const format::Port &port = manifest().outputs(index);
      const PortBlock::Entry &entry = binding.outputs().entries[index];
      outputs[index] = {
          port.name(), port.type(), entry.shape,
          outputBlock.subspan(entry.offsetBytes, entry.sizeBytes)};
    }
    return outputs;
  }

protected:
  /// Runs `binding` on `inputs`, and returns the block of outputs.
  virtual Result<std::byte *> execute() = 0;

  PlanFile plan;
  SessionOptions options;
  cluster::Trace *trace = nullptr;
  Binding binding;
  std::vector<const std::byte *> inputs;

private:
  /// Whether the tensor is unaligned, or is an output that this run overwrites.
  bool needsCopy(const TensorView &tensor) const {
    auto address = reinterpret_cast<uintptr_t>(tensor.bytes.data());
    return address % widthBytes(tensor.type) != 0 ||
           address - reinterpret_cast<uintptr_t>(outputBlock.data()) <
               outputBlock.size();
  }

  std::vector<std::vector<std::byte>> copies;
  std::vector<TensorView> outputs;
  std::span<const std::byte> outputBlock;
};

class InProcessSession final : public BoundSession {
public:
  using BoundSession::BoundSession;

  Status load() override {
    RADDLE_ASSIGN(Backend backend,
                  openBackend(plan, {.threads = options.threads}));
    RADDLE_ASSIGN(executor,
                  Executor::create(plan, /*rank=*/0, std::move(backend.device),
                                   std::move(backend.communicator),
                                   options.weightsPath));
    return {};
  }

  std::vector<pid_t> workerProcessIds() const override { return {}; }
  DeviceReport report() const override { return executor->report(); }

private:
  Result<std::byte *> execute() override {
    std::optional<Recorder> recorder;
    if (trace)
      executor->recordTo(&recorder.emplace(/*rank=*/0));
    Result<std::byte *> outputs = executor->run(binding, inputs);
    if (outputs.ok())
      binding = executor->lastBinding();
    if (recorder) {
      executor->recordTo(nullptr);
      std::ranges::move(recorder->takeSpans(),
                        std::back_inserter(trace->spans));
    }
    return outputs;
  }

  std::unique_ptr<Executor> executor;
};

class WorkerSession final : public BoundSession {
public:
  using BoundSession::BoundSession;

  Status load() override {
    // Weights that do not fit are refused before any worker starts.
    RADDLE_TRY(plan.weights(/*rank=*/0, options.weightsPath));
    // New workers may be needed after the host has changed its folder.
    if (!options.weightsPath.empty())
      options.weightsPath = std::filesystem::absolute(options.weightsPath);
    RADDLE_ASSIGN(mailbox, Mailbox::create());
    return startWorkers();
  }

  std::vector<pid_t> workerProcessIds() const override {
    return workers ? workers->processIds() : std::vector<pid_t>();
  }
  DeviceReport report() const override {
    return workers ? workers->report() : DeviceReport();
  }

private:
  Status startWorkers() {
    RADDLE_ASSIGN(workers, WorkerGroup::start(plan, options, *mailbox));
    return {};
  }

  Result<std::byte *> execute() override {
    RADDLE_TRY(mailbox->post(binding, inputs));
    if (!workers)
      RADDLE_TRY(startWorkers());
    if (Status status = workers->run(trace); !status.ok()) {
      workers.reset();
      return status.error();
    }
    return mailbox->outputBlock(binding);
  }

  std::optional<Mailbox> mailbox;
  /// Null after a failure, until the next run starts new ones.
  std::unique_ptr<WorkerGroup> workers;
};
} // namespace

Result<SessionOptions>
SessionOptions::resolve(const format::Manifest &manifest) const {
  if (threads < 0 || threads > kMaxThreads)
    return Error(Code::InvalidArgument, "cannot use ", threads,
                 " threads; ask for 1 to ", kMaxThreads);
  if (!(hangTimeoutSeconds > 0 && hangTimeoutSeconds <= kMaxHangTimeoutSeconds))
    return Error(Code::InvalidArgument, "the hang timeout is ",
                 hangTimeoutSeconds, " s; it must be above 0 and at most ",
                 kMaxHangTimeoutSeconds);
  SessionOptions resolved = *this;
  RADDLE_ASSIGN(resolved.weightsPath, storage::localCopyOf(weightsPath));
  if (threads == 0)
    resolved.threads = std::max(usableCoreCount() / deviceCount(manifest), 1);
  return resolved;
}

Result<PlanFile> openPlan(const std::string &name) {
  RADDLE_ASSIGN(std::string path, storage::localCopyOf(name));
  RADDLE_ASSIGN(auto file, format::FileDescriptor::openForReading(path));
  return PlanFile::open(std::move(file), storage::withoutFileScheme(name));
}

Result<std::unique_ptr<Session>> Session::open(const std::string &planPath,
                                               SessionOptions options) {
  RADDLE_ASSIGN(PlanFile plan, openPlan(planPath));
  if (plan.manifest().has_training())
    return Error(Code::InvalidArgument, planPath,
                 " is a plan for training; use `raddle train`, or translate "
                 "the model without --mode train");
  if (plan.manifest().has_generation())
    return Error(
        Code::InvalidArgument, planPath,
        " is a plan for generation; use `raddle generate`, or translate "
        "the model without --mode generate");
  return openWithCache(std::move(plan), std::move(options), /*cachePages=*/0);
}

Result<std::unique_ptr<Session>> Session::openWithCache(PlanFile plan,
                                                        SessionOptions options,
                                                        int64_t cachePages) {
  RADDLE_ASSIGN(options, options.resolve(plan.manifest()));

  std::unique_ptr<BoundSession> session;
  if (deviceCount(plan.manifest()) == 1)
    session = std::make_unique<InProcessSession>(std::move(plan), options);
  else
    session = std::make_unique<WorkerSession>(std::move(plan), options);
  session->setCachePages(cachePages);
  RADDLE_TRY(session->load());
  return session;
}

} // namespace raddle::runtime
