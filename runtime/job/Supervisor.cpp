// Joins the recovery, and those that watch for faults, to the crew.

#include "runtime/job/Supervisor.h"

#include "runtime/job/SpanMessages.h"
#include "runtime/job/recovery/Auditor.h"
#include "runtime/job/recovery/Pacer.h"
#include "runtime/job/recovery/SnapshotKeeper.h"
#include "runtime/job/recovery/Stragglers.h"
#include "runtime/job/recovery/Watchdog.h"

#include <algorithm>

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
class Supervisor final : Recovery::Host, Crew::Listener {
public:
  Supervisor(const format::Manifest &manifest, SnapshotLayout layout,
             Stewardship &job)
      : manifest(manifest), layout(std::move(layout)), job(job) {}

  Result<std::optional<Outcome>> run() {
    RADDLE_TRY(recovery.raiseEpoch());
    // A rank reports its last shard before it is done.
    for (Clock::time_point lastTick = now(); tally.done < slots;) {
      if (observer.wantsStop())
        stop();
      if (job.isStopping && (!job.isUnderWay || !crew.roster().isWhole()))
        return Outcome{saves.savedStep()};
      RADDLE_TRY(fillSlots());
      if (hasGivenUpOnDevices()) {
        job.past = recovery.past();
        return std::nullopt;
      }
      RADDLE_TRY(crew.listen(kTick, *this));
      if (now() - lastTick < kTick / 2 || tally.done == slots)
        continue;
      Clock::time_point before = std::exchange(lastTick, now());
      watchdog.pass(std::chrono::duration<double>(lastTick - before).count());
      job.monitor.tick();
      RADDLE_TRY(lookForHang());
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
    bool hasStocked = false;
  };

  Clock::time_point now() const override { return Clock::now(); }

  void stop() {
    if (!std::exchange(job.isStopping, true))
      crew.broadcast({Kind::Stop});
  }

  Status fillSlots() {
    if (crew.roster().isWhole())
      return {};
    RADDLE_ASSIGN(std::vector<int> filled, crew.fill());
    for (int slot : filled) {
      watchdog.watch(slot);
      if (job.isStopping)
        crew.send(slot, {Kind::Stop});
      crew.send(slot, Message::of(Kind::Halt, recovery.past().loggedStep));
    }
    return {};
  }

  bool hasGivenUpOnDevices() {
    if (crew.roster().isWhole() || crew.nodes().empty()) {
      shortSince.reset();
      return false;
    }
    if (!shortSince)
      shortSince = now();
    // No other host can come to a job on one machine.
    return !job.settings.hasPeers() ||
           now() - *shortSince > job.settings.patience;
  }

  Status halt(int64_t loggedStep) override {
    tally = {};
    crew.epoch = recovery.epoch();
    crew.broadcast(Message::of(Kind::Halt, loggedStep));
    for (int slot = 0; slot < slots; ++slot)
      if (!crew.roster().isFilled(slot))
        watchdog.forget(slot);
      else if (!watchdog.watches(slot))
        watchdog.watch(slot);
    keeper.beginEpoch();
    RADDLE_TRY(fillSlots());
    saves.abandon();
    return {};
  }

  void survey(int64_t trustedStep) override { keeper.survey(trustedStep); }

  bool canLend(const std::vector<bool> &holders) const override {
    return layout.isCoveredBy(holders);
  }

  /// Sends each of `ranks` its order.
  void brief(Kind kind, const Recovery::Decision &decision,
             const std::vector<bool> &ranks) {
    Briefing briefing = {
        .order = {.level = decision.level,
                  .step = decision.step,
                  .gradientNorm = decision.gradientNorm,
                  .generation = decision.generation,
                  .savedStep = saves.savedStep(),
                  .owesSave = saves.isOwedAt(decision.step),
                  .evaluatedStep = job.evaluatedStep,
                  .traces = job.traceFile.has_value(),
                  .isAtStart = decision.step == job.assignment.start.step,
                  .isFirst = !job.isUnderWay,
                  .awaitsKept = job.settings.hasPeers() || options.verifyEvery},
        .checkpointPath = saves.savedPath()};
    for (const auto &[node, member] : crew.nodes()) {
      briefing.sharers = crew.roster().slotsOn(node);
      std::erase_if(briefing.sharers, [&](int slot) { return !ranks[slot]; });
      std::ranges::sort(briefing.sharers);
      for (int slot : briefing.sharers) {
        briefing.order.keepsState = decision.holders[slot];
        crew.send(slot, briefing.encode(kind));
      }
    }
  }

  void lend(const Recovery::Decision &decision) override {
    keeper.expectLoan(
        static_cast<int>(std::ranges::count(decision.holders, true)));
    brief(Kind::Lend, decision, decision.holders);
  }

  Result<std::optional<int64_t>> findCheckpointAfter(int64_t step) override {
    // The one that the job starts from has only just been verified.
    if (job.isUnderWay && saves.savedStep() > step)
      RADDLE_TRY(saves.findNewest());
    if (saves.savedStep() < job.assignment.start.step)
      return Error(Code::Corrupt, "the checkpoint of step ",
                   job.assignment.start.step,
                   " has been damaged or removed since the job began; run the "
                   "command again to resume from what is left");
    if (saves.savedPath().empty() || saves.savedStep() <= step)
      return std::nullopt;
    return saves.savedStep();
  }

  Status deliver(const Recovery::Decision &decision) override {
    return keeper.deliver(decision);
  }

  void resume(const Recovery::Decision &decision) override {
    // A state may be corrupted between its audit and its evaluation.
    job.evaluatedStep =
        std::min(job.evaluatedStep,
                 decision.step - (std::exchange(isCorrupt, false) ? 1 : 0));
    auditor.beginEpoch(decision.step);
    stragglers.beginEpoch();
    crew.broadcast(Message::of(Kind::Intervals, pacer.intervals()));
    brief(Kind::Resume, decision, std::vector(slots, true));
    if (!std::exchange(job.isUnderWay, true))
      crew.stock();
  }

  bool hasLeavers() const override { return !crew.leavers.empty(); }

  void dismissLeavers() override {
    while (hasLeavers())
      crew.dismiss(*crew.leavers.begin());
  }

  void retire(int slot) override { crew.retire(slot, job.minDevices); }

  Status noteStep(const StepReport &report) override {
    crew.committedStep = report.step;
    watchdog.noteStep(report.seconds);
    pacer.noteStep(report.seconds);
    job.monitor.noteStep(report.step, report.seconds);
    RADDLE_TRY(log.step(report));
    observer.afterStep(report);
    if (!recovery.isTraining())
      return {};
    // A process that starts would have slowed the recovery down.
    if (!std::exchange(tally.hasStocked, true))
      crew.stock();
    if (pacer.reconsider()) {
      crew.broadcast(Message::of(Kind::Intervals, pacer.intervals()));
      RADDLE_TRY(log.intervals(pacer.intervals()));
    }
    for (Stragglers::Finding finding : stragglers.noteStep(report.seconds))
      RADDLE_TRY(noteStraggler(finding));
    return hasLeavers() ? recovery.raiseEpoch() : Status();
  }

  Status noteStraggler(Stragglers::Finding finding) {
    const Roster::Seat &seat = crew.roster().seatOf(finding.slot);
    observer.notice(joinText("rank ", finding.slot, crew.whereIs(seat.node),
                             " takes ", std::round(finding.score * 10) / 10,
                             " times as long over a step as its peers"));
    // If a new process on the same device is no faster, a third will not be.
    if (options.replacesStragglers &&
        replacedStragglers.insert(finding.slot).second) {
      crew.retire(finding.slot, slots);
      crew.leavers.insert(finding.slot);
    }
    return log.straggler(finding.slot, seat.node, finding.score);
  }

  Status noteRecovered(const RecoveryReport &report) override {
    pacer.noteRecovery(report);
    job.monitor.noteRecovery(report.step, report.devices);
    observer.notice(describe(report));
    return log.recovered(report);
  }

  Status noteCorruption(const Corruption &found) {
    isCorrupt = true;
    observer.notice(found.finding);
    RADDLE_TRY(log.corruption(found));
    // Once may be a cosmic ray.
    if (found.suspect && !suspects.insert(*found.suspect).second) {
      suspects.erase(*found.suspect);
      crew.retire(*found.suspect, slots);
      RADDLE_TRY(crew.blame(*found.suspect, "has corrupted its state twice"));
    }
    return recovery.onCorruption(found.trustedStep, found.finding);
  }

  Status lookForHang() {
    std::optional<Watchdog::Verdict> verdict =
        watchdog.examine(recovery.isTraining());
    if (!verdict)
      return {};
    std::string finding =
        verdict->finding + "; if that is only slowness, raise --hang-timeout";
    if (verdict->worker)
      return replace(*verdict->worker, finding);
    for (int slot = 0; slot < slots; ++slot)
      watchdog.forget(slot);
    return rebuild(finding);
  }

  Status rebuild(const std::string &cause) {
    observer.notice(cause);
    return recovery.onFault(std::nullopt, cause);
  }

  Status replace(int slot, const std::string &finding) {
    RADDLE_ASSIGN(std::string cause, crew.blame(slot, finding));
    return onWorkerLost(slot, cause);
  }

  Status onWorkerLost(int slot, const std::string &cause) override {
    return recovery.onFault(slot, cause);
  }

  Status onIdleNodeLost(const std::string &node) override {
    if (!recovery.isTraining())
      return recovery.raiseEpoch();
    keeper.onIdleNodeLost(node);
    return {};
  }

  Status hearAgent(const std::string &node, const Message &message) override {
    if (message.kind == Kind::Stop)
      stop();
    if (message.epoch != recovery.epoch())
      return {};
    if (message.kind == Kind::Holdings)
      return keeper.onHoldings(node, unpackList<Holding>(message.text));
    if (message.kind != Kind::Fetched)
      return {};
    if (!message.text.empty())
      observer.notice(
          joinText(node, " could not copy a snapshot: ", message.text));
    return keeper.onFetched(node, message.text);
  }

  /// Takes what holds whatever the epoch.
  Status hearWorker(int slot, const Message &message) override {
    switch (message.kind) {
    case Kind::Alive:
      watchdog.hear(slot, message.as<Pulse>());
      if (recovery.isTraining())
        stragglers.hear(slot, message.as<Pulse>());
      return {};
    case Kind::Stepped:
      return recovery.onStep(message.as<StepReport>());
    case Kind::Evaluated:
      return noteEvaluation(message.as<EvaluationReport>());
    case Kind::Signed:
      job.monitor.noteSignatures(
          slot,
          {crew.roster().seatOf(slot).node,
           slot / format::ranksPerStage(manifest)},
          unpackList<telemetry::Signature>(message.text));
      return {};
    case Kind::Notice:
      observer.notice(message.text);
      return {};
    case Kind::Mismatch: {
      auto step = message.as<int64_t>();
      return noteCorruption(
          {.trustedStep =
               options.verifyEvery ? auditor.verifiedStep() : step - 1,
           .step = step,
           .finding = joinText("rank ", slot,
                               " found other gradients when it replayed step ",
                               step)});
    }
    case Kind::Failed:
      // Such as a GPU's error, which a new process may not meet.
      return message.code == Code::Internal
                 ? replace(slot, "failed: " + message.text)
                 : message.error();
    default:
      return message.epoch == recovery.epoch() ? act(slot, message) : Status();
    }
  }

  Status noteEvaluation(const EvaluationReport &report) {
    if (report.step <= job.evaluatedStep)
      return {};
    job.evaluatedStep = report.step;
    RADDLE_TRY(log.evaluation(report));
    observer.afterEvaluation(report);
    return {};
  }

  Status act(int slot, const Message &message) {
    switch (message.kind) {
    case Kind::Halted:
      return recovery.onHalted(slot, message.as<Standing>());
    case Kind::Address:
      introduce(slot, message.text);
      return {};
    case Kind::Ready:
      return recovery.onReady();
    case Kind::Stalled:
      return rebuild(message.text);
    case Kind::Digested:
      if (auto found =
              auditor.hear(slot, message.as<AuditRound>(),
                           unpackList<Digest>(message.textAfter<AuditRound>())))
        return noteCorruption(*found);
      return {};
    case Kind::Snapshotted:
      pacer.noteSnapshot(message.as<SnapshotReport>().seconds);
      keeper.onPartWritten(message.as<SnapshotReport>().snapshot);
      return {};
    case Kind::SaveDue:
      return saves.onSaveDue(slot, message.as<checkpoint::Progress>());
    case Kind::ShardWritten:
      return noteShard(message.as<ShardReport>());
    case Kind::ShardFailed:
      return noteShard(message.error());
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

  Status noteShard(const Result<ShardReport> &shard) {
    RADDLE_ASSIGN(std::optional<SaveReport> save, saves.onShard(shard));
    if (save)
      pacer.noteSave(*save);
    return {};
  }

  void introduce(int slot, const std::string &address) {
    tally.addresses[slot] = address;
    if (std::ssize(tally.addresses) == slots)
      for (const auto &[rank, each] : tally.addresses)
        crew.broadcast({Kind::Address, each});
  }

  void addSpans(const Message &message) {
    decodeSpans(message, tally.trace);
    if (!message.text.empty() || ++tally.traced < slots)
      return;
    // A job does not stop for want of its trace.
    if (Status status = std::exchange(tally.trace, {})
                            .write(*std::exchange(job.traceFile, std::nullopt));
        !status.ok())
      observer.notice("warning: " + status.error().message());
  }

  const format::Manifest &manifest;
  const SnapshotLayout layout;
  Stewardship &job;
  const int slots = format::deviceCount(manifest);
  const TrainOptions &options = job.assignment.options;
  Crew &crew = job.crew;
  SaveCoordinator &saves = job.saves;
  const EventLog &log = job.log;
  TrainingObserver &observer = job.observer;

  Recovery recovery{*this, slots, job.past};
  SnapshotKeeper keeper{layout, crew, recovery};
  Watchdog watchdog{options.hangTimeoutSeconds,
                    std::bind_front(&Crew::isExcused, &crew)};
  Auditor auditor{slots, saves.savedStep()};
  Stragglers stragglers{slots, format::ranksPerStage(manifest)};
  Pacer pacer{layout, slots,
              options.failuresPerHour.value_or(
                  manifest.training().failures_per_hour())};

  Tally tally;
  Outcome outcome;
  /// Until the ranks resume.
  bool isCorrupt = false;
  /// Set while a slot has no device.
  std::optional<Clock::time_point> shortSince;
  std::set<int> suspects, replacedStragglers;
};
} // namespace

Result<std::optional<Outcome>> supervise(const format::Manifest &layout,
                                         Stewardship &job) {
  RADDLE_ASSIGN(SnapshotLayout boxes, SnapshotLayout::of(layout));
  return Supervisor(layout, std::move(boxes), job).run();
}

} // namespace raddle::runtime
