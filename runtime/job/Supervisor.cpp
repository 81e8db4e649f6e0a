// Joins the recovery and the watchdog to the processes of this machine.

#include "runtime/job/Supervisor.h"

#include "runtime/job/Recovery.h"
#include "runtime/job/SaveCoordinator.h"
#include "runtime/job/SnapshotLayout.h"
#include "runtime/job/SpanMessages.h"
#include "runtime/job/Watchdog.h"

namespace raddle::runtime {

using Clock = std::chrono::steady_clock;
using Kind = Message::Kind;

/// How often the observer and the watchdog are asked, when nothing happens.
constexpr std::chrono::milliseconds kTick(50);

static std::string describe(const RecoveryReport &report) {
  constexpr const char *kSources[] = {"every rank's own state", "a replica",
                                      "a snapshot", "the checkpoint",
                                      "the plan's weights"};
  return joinText("recovered in ", std::lround(report.seconds * 1000),
                  " ms; going on after step ", report.step, ", from ",
                  kSources[static_cast<int>(report.level)]);
}

namespace {
/// In the pool, the slots come first, and then the spares.
class Supervisor final : Recovery::Host {
public:
  Supervisor(const format::Manifest &manifest, const Assignment &assignment,
             std::string checkpointPath, WorkerPool &workers,
             const SnapshotLayout *snapshots, SaveCoordinator &saves,
             const EventLog &log, TrainingObserver &observer)
      : assignment(assignment), checkpointPath(std::move(checkpointPath)),
        slots(format::deviceCount(manifest)), workers(workers),
        snapshots(snapshots), saves(saves), log(log), observer(observer) {}

  Result<Outcome> run() {
    if (const std::string &path = assignment.options.tracePath; !path.empty()) {
      RADDLE_ASSIGN(traceFile, format::OutputFile::create(path));
    }
    RADDLE_TRY(recovery.start(assignment.start.step));
    RADDLE_TRY(startSpares());
    // A rank reports its last shard before it is done.
    for (Clock::time_point last = now(); tally.done < slots;) {
      if (!hasResumed && observer.wantsStop())
        return Outcome{assignment.start.step};
      RADDLE_ASSIGN(std::vector<int> speakers, workers.poll(kTick));
      Clock::time_point before = std::exchange(last, now());
      watchdog.pass(std::chrono::duration<double>(last - before).count());
      RADDLE_TRY(hear(speakers));
      RADDLE_TRY(lookForHang());
      // A process that starts would slow a recovery down.
      if (recovery.isTraining())
        RADDLE_TRY(startSpares());
      relayStop();
    }
    return outcome;
  }

private:
  /// What has been gathered in this epoch.
  struct Tally {
    std::map<int, std::string> addresses;
    cluster::Trace trace;
    int traced = 0;
    int done = 0;
  };

  Clock::time_point now() const override { return Clock::now(); }

  void send(int slot, Message message) const {
    message.epoch = recovery.epoch();
    workers.channel(slot).send(message);
  }

  void broadcast(const Message &message) const {
    for (int slot = 0; slot < slots; ++slot)
      send(slot, message);
  }

  void relayStop() {
    if (!isStopping && observer.wantsStop()) {
      isStopping = true;
      broadcast({Kind::Stop});
    }
  }

  Status startSpares() {
    for (int place = slots; place < workers.size(); ++place)
      if (!workers.has(place) && lostSpareCount < Recovery::kMaxRepeats) {
        RADDLE_TRY(workers.start(place));
        watchdog.watch(place);
        RADDLE_TRY(log.worker(std::nullopt, workers.processId(place)));
      }
    return {};
  }

  Status fill(int slot) {
    for (int place = slots; place < workers.size() && !workers.has(slot);
         ++place)
      if (workers.has(place) && !workers.channel(place).isClosed()) {
        workers.move(place, slot);
        watchdog.forget(place);
        lostSpareCount = 0;
      }
    if (!workers.has(slot))
      RADDLE_TRY(workers.start(slot));
    watchdog.watch(slot);
    send(slot, assignment.encode(slot));
    if (isStopping)
      send(slot, {Kind::Stop});
    return log.worker(slot, workers.processId(slot));
  }

  Status halt() override {
    tally = {};
    for (int slot = 0; slot < slots; ++slot) {
      if (!workers.has(slot))
        RADDLE_TRY(fill(slot));
      send(slot, {Kind::Halt});
    }
    saves.abandon();
    return {};
  }

  bool canLend(const std::vector<bool> &holders) const override {
    return snapshots && snapshots->isCoveredBy(holders);
  }

  Order orderFor(const Recovery::Decision &decision, int slot) const {
    return {.level = decision.level,
            .step = decision.step,
            .keepsState = decision.holders[slot],
            .gradientNorm = decision.gradientNorm,
            .generation = decision.generation,
            .savedStep = saves.savedStep(),
            .owesSave = saves.isOwedAt(decision.step),
            .evaluatedStep = evaluatedStep,
            .traces = traceFile.has_value()};
  }

  void lend(const Recovery::Decision &decision) override {
    for (int slot = 0; slot < slots; ++slot)
      if (decision.holders[slot])
        send(slot,
             Message::of(Kind::Lend, orderFor(decision, slot),
                         {decision.holders.begin(), decision.holders.end()}));
  }

  Result<std::optional<int64_t>> findCheckpointAfter(int64_t step) override {
    // The one that the job starts from has only just been verified.
    if (hasResumed && saves.savedStep() > step) {
      RADDLE_ASSIGN(checkpointPath, saves.findNewest());
    }
    if (saves.savedStep() < assignment.start.step)
      return Error(Code::Corrupt, "the checkpoint of step ",
                   assignment.start.step,
                   " has been damaged or removed since the job began; run the "
                   "command again to resume from what is left");
    if (checkpointPath.empty() || saves.savedStep() <= step)
      return std::nullopt;
    return saves.savedStep();
  }

  void resume(const Recovery::Decision &decision) override {
    hasResumed = true;
    for (int slot = 0; slot < slots; ++slot)
      send(slot,
           Message::of(Kind::Resume, orderFor(decision, slot), checkpointPath));
  }

  Status noteStep(const StepReport &report) override {
    watchdog.noteStep(report.seconds);
    RADDLE_TRY(log.step(report));
    observer.afterStep(report);
    return {};
  }

  Status noteRecovered(const RecoveryReport &report) override {
    observer.notice(describe(report));
    return log.recovered(report);
  }

  Status hear(const std::vector<int> &speakers) {
    // One worker's backlog must not keep the others from being heard.
    constexpr int kMaxMessages = 1024;
    for (int place : speakers)
      for (int taken = 0; taken < kMaxMessages && workers.has(place) &&
                          workers.channel(place).isReadable({});
           ++taken) {
        std::optional<Message> message = workers.channel(place).receive();
        RADDLE_TRY(message ? act(place, *message) : lose(place, {}));
        relayStop();
      }
    return {};
  }

  Status lookForHang() {
    if (tally.done == slots)
      return {};
    std::optional<Watchdog::Verdict> verdict =
        watchdog.examine(recovery.isTraining());
    if (!verdict)
      return {};
    std::string finding =
        verdict->finding + "; if that is only slowness, raise --hang-timeout";
    if (verdict->worker)
      return lose(*verdict->worker, finding);
    for (int slot = 0; slot < slots; ++slot)
      watchdog.watch(slot);
    return rebuild(finding);
  }

  Status rebuild(const std::string &cause) {
    observer.notice(cause);
    return recovery.onFault(std::nullopt, cause);
  }

  /// With no `finding`, the worker has ended by itself.
  Status lose(int place, const std::string &finding) {
    std::optional<int> slot =
        place < slots ? std::optional(place) : std::nullopt;
    std::string cause =
        joinText(slot ? joinText("the worker for rank ", place) : "a spare",
                 " (process ", workers.processId(place), ") ");
    std::string ending = workers.end(place);
    cause += finding.empty() ? ending : finding;
    // Its last words may tell of a step or a snapshot.
    while (workers.channel(place).isReadable({})) {
      std::optional<Message> message = workers.channel(place).receive();
      if (!message)
        break;
      RADDLE_TRY(noteFact(place, *message));
    }
    workers.remove(place);
    watchdog.forget(place);
    RADDLE_TRY(log.fault(slot, cause));
    observer.notice(cause);
    if (slot)
      return recovery.onFault(slot, cause);
    ++lostSpareCount;
    return {};
  }

  /// Takes what holds whatever the epoch.
  Status noteFact(int place, const Message &message) {
    switch (message.kind) {
    case Kind::Alive:
      watchdog.hear(place, message.as<Pulse>());
      return {};
    case Kind::Stepped:
      return recovery.onStep(message.as<StepReport>());
    case Kind::Snapshotted:
      recovery.onSnapshot(message.as<SnapshotReport>());
      return {};
    case Kind::Evaluated:
      evaluatedStep = message.as<EvaluationReport>().step;
      RADDLE_TRY(log.evaluation(message.as<EvaluationReport>()));
      observer.afterEvaluation(message.as<EvaluationReport>());
      return {};
    default:
      return {};
    }
  }

  Status act(int slot, const Message &message) {
    RADDLE_TRY(noteFact(slot, message));
    if (message.kind == Kind::Failed)
      return slot < slots ? message.error()
                          : lose(slot, "failed: " + message.text);
    if (message.kind == Kind::Halted)
      return recovery.onHalted(slot, message.epoch, message.as<Standing>());
    if (message.kind == Kind::Ready)
      return recovery.onReady(message.epoch);
    if (message.epoch != recovery.epoch())
      return {};
    switch (message.kind) {
    case Kind::Stalled:
      return rebuild(message.text);
    case Kind::Address:
      introduce(slot, message.text);
      return {};
    case Kind::SaveDue:
      return saves.onSaveDue(slot, message.as<checkpoint::Progress>());
    case Kind::ShardWritten:
      return saves.onShardWritten(message.as<ShardReport>());
    case Kind::ShardFailed:
      return message.error();
    case Kind::Spans:
      addSpans(message);
      return {};
    case Kind::Done:
      outcome = message.as<Outcome>();
      ++tally.done;
      return {};
    default:
      return {};
    }
  }

  void introduce(int slot, const std::string &address) {
    tally.addresses[slot] = address;
    if (std::ssize(tally.addresses) == slots)
      for (const auto &[rank, each] : tally.addresses)
        broadcast({Kind::Address, each});
  }

  void addSpans(const Message &message) {
    decodeSpans(message, tally.trace);
    if (!message.text.empty() || ++tally.traced < slots)
      return;
    // A job does not stop for want of its trace.
    if (Status status = std::exchange(tally.trace, {})
                            .write(*std::exchange(traceFile, std::nullopt));
        !status.ok())
      observer.notice("warning: " + status.error().message());
  }

  const Assignment &assignment;
  std::string checkpointPath;
  int slots;
  WorkerPool &workers;
  /// Null if there is no room for any.
  const SnapshotLayout *snapshots;
  SaveCoordinator &saves;
  const EventLog &log;
  TrainingObserver &observer;

  Recovery recovery{*this, slots};
  Watchdog watchdog{
      slots, assignment.options.hangTimeoutSeconds,
      [this](int place) { return isRunnable(workers.processId(place)); }};
  Tally tally;
  bool hasResumed = false;
  bool isStopping = false;
  /// Since one was last of use. Spares that keep failing are not replaced.
  int lostSpareCount = 0;
  int64_t evaluatedStep = -1;
  Outcome outcome;
  /// Set until the trace is written.
  std::optional<format::OutputFile> traceFile;
};
} // namespace

Result<Outcome> supervise(const format::PlanFile &plan,
                          const Assignment &assignment,
                          const std::string &checkpointPath,
                          checkpoint::Folder *folder, const EventLog &log,
                          TrainingObserver &observer) {
  const TrainOptions &options = assignment.options;
  RADDLE_ASSIGN(SessionOptions session,
                options.sessionOptions().resolve(plan.manifest()));
  RADDLE_ASSIGN(SnapshotLayout layout, SnapshotLayout::of(plan.manifest()));
  RADDLE_ASSIGN(format::FileDescriptor snapshots, layout.createFile());
  RADDLE_ASSIGN(uint64_t roomBytes, snapshots.sizeBytes());
  if (roomBytes == 0 && options.snapshotEvery.value_or(0) != 0)
    return Error(Code::InvalidArgument,
                 "the limit on the size of a file leaves no room for "
                 "snapshots; raise `ulimit -f`, or leave out --snapshot-every");

  int slots = format::deviceCount(plan.manifest());
  // The workers may be writing a save, so they end before it is abandoned.
  std::optional<SaveCoordinator> saves;
  WorkerPool workers(plan, session, snapshots, slots + options.spares);
  saves.emplace(folder, assignment, workers, slots, log, observer);
  return Supervisor(plan.manifest(), assignment, checkpointPath, workers,
                    roomBytes == 0 ? nullptr : &layout, *saves, log, observer)
      .run();
}

} // namespace raddle::runtime
