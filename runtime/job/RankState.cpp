// Each variable of the state is a piece of a checkpoint.

#include "runtime/job/RankState.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/device/HostCpu.h"

#include <algorithm>
#include <cstring>

namespace raddle::runtime {

using namespace format;
using checkpoint::Checkpoint;
using checkpoint::Piece;

/// By default, training goes on for this many times as long as a snapshot took.
constexpr int kSnapshotSpacing = 64;
constexpr double kMinSnapshotIntervalSeconds = 0.25;
/// What the first is taken to cost, since it must also be given its pages.
constexpr double kFirstSnapshotSecondsPerByte = 1e-9;

RankState::RankState(const PlanFile &plan, int rank, Executor &executor,
                     TrainingLink &link)
    : plan(plan), rank(rank), executor(executor), link(link) {}

Piece RankState::pieceOf(int variable) const {
  const Variable &declared = executor.program().variables(variable);
  const VariableBox &box = executor.boxes()[variable];
  return {declared.tensor(),
          declared.kind(),
          {box.start, box.shape},
          declared.type()};
}

const StateTensor &RankState::tensorOf(int variable) const {
  return plan.manifest().training().tensors(
      static_cast<int>(executor.program().variables(variable).tensor()));
}

Status RankState::load(const Source &source) {
  for (int index = 0; index < executor.program().variables_size(); ++index) {
    const Variable &variable = executor.program().variables(index);
    if (!isState(variable))
      continue;
    RADDLE_ASSIGN(std::optional<Recipe> values, source(index));
    if (!values && hasLoaded)
      values = Recipe::bytes(std::array<std::byte, 1>(), U8, {})
                   .cast(variable.type())
                   .broadcast(executor.boxes()[index].shape);
    if (values)
      RADDLE_TRY(executor.writeVariable(index, *values));
    link.flight.noteProgress();
  }
  hasLoaded = true;
  return {};
}

Status RankState::loadFirstValues(const std::string &weightsPath) {
  RADDLE_ASSIGN(std::vector<Recipe> values, plan.firstValues(weightsPath));
  return load([&](int index) -> std::optional<Recipe> {
    Piece piece = pieceOf(index);
    if (piece.kind != Variable::TENSOR)
      return std::nullopt;
    return executor.boxes()[index].cutFrom(values[piece.tensor]);
  });
}

Status RankState::loadCheckpoint(const std::string &path) {
  RADDLE_ASSIGN(Checkpoint source,
                Checkpoint::open(path, Checkpoint::Check::Structure));
  return load([&](int index) {
    Piece piece = pieceOf(index);
    return source.read(tensorOf(index), piece.kind, piece.box, piece.type);
  });
}

Status RankState::loadSnapshot(Snapshot snapshot) {
  hasLoaded = true;
  for (auto [box, variable] : snapshots.layout().placesOf(rank)) {
    if (snapshots.stepOf(snapshot.generation, box) != snapshot.step)
      return Error(Code::Internal,
                   "its host lacks part of the snapshot of step ",
                   snapshot.step);
    RADDLE_TRY(executor.writeVariable(
        variable, snapshots.bytesOf(snapshot.generation, box)));
    link.flight.noteProgress();
  }
  return {};
}

void RankState::beginEpoch(const std::vector<int> &sharers) {
  // Unasked, a host's generations and mirrors take at most this part of it.
  constexpr int kMemoryShare = 4;
  auditCount = 0;
  lastAudit.reset();
  if (snapshots.boxCount() == 0)
    return;
  const SnapshotLayout &layout = snapshots.layout();
  share = layout.shareOf(rank, sharers);
  uint64_t hostBytes = std::min(2 * sharers.size() * layout.sizeBytesOf(share),
                                layout.generationBytes());
  isShareModest = hostBytes * SnapshotFile::kGenerations <=
                  usableMemoryBytes() / kMemoryShare;
}

bool RankState::affordsSnapshot() const {
  double costSeconds =
      snapshotSeconds
          ? *snapshotSeconds
          : kFirstSnapshotSecondsPerByte *
                static_cast<double>(snapshots.layout().sizeBytesOf(share));
  return isShareModest && secondsSince(snapshotTime) >=
                              std::max({kSnapshotSpacing * costSeconds,
                                        kMinSnapshotIntervalSeconds,
                                        link.intervals().snapshotSeconds});
}

Status RankState::snapshot(Snapshot snapshot, bool isLoan) {
  Clock::time_point start = Clock::now();
  for (auto [box, variable] : share) {
    RADDLE_TRY(snapshots.write(snapshot.generation, box, snapshot.step,
                               [&](std::span<std::byte> target) {
                                 return executor.readVariable(variable, target);
                               }));
    link.flight.noteProgress();
  }
  if (!isLoan) {
    RADDLE_TRY(audit(snapshot.step));
    snapshotSeconds = secondsSince(start);
  }
  snapshotTime = Clock::now();
  link.send(Message::of(Message::Kind::Snapshotted,
                        SnapshotReport{snapshot, secondsSince(start)}));
  return {};
}

Status RankState::audit(int64_t step) {
  if (!audits)
    return {};
  std::map<uint32_t, Hasher> hashers;
  for (auto [box, variable] : snapshots.layout().placesOf(rank))
    if (const auto &place = snapshots.layout().boxes()[box];
        place.replicas.size() > 1) {
      RADDLE_TRY(executor.hashVariable(variable, hashers[place.group]));
      link.flight.noteProgress();
    }
  std::vector<Digest> digests;
  digests.reserve(hashers.size());
  for (const auto &[group, hasher] : hashers)
    digests.push_back({group, hasher.checksum()});
  link.send(Message::of(Message::Kind::Digested, AuditRound{auditCount++, step},
                        packList(digests)));
  lastAudit = step;
  return {};
}

Result<uint64_t> RankState::hashGradients() {
  Hasher hasher;
  for (int index = 0; index < executor.program().variables_size(); ++index)
    if (executor.program().variables(index).kind() == Variable::GRADIENT) {
      RADDLE_TRY(executor.hashVariable(index, hasher));
      link.flight.noteProgress();
    }
  return hasher.checksum();
}

Status RankState::open(const TrainOptions &options,
                       const FileDescriptor &snapshotFile) {
  RADDLE_ASSIGN(SnapshotLayout layout, SnapshotLayout::of(plan.manifest()));
  bool hasState = !layout.boxes().empty();
  RADDLE_ASSIGN(snapshots, SnapshotFile::map(std::move(layout), snapshotFile));
  if (hasState && snapshots.boxCount() == 0 &&
      options.snapshotEvery.value_or(0) != 0)
    return Error(Code::InvalidArgument,
                 "the limit on the size of a file leaves no room for "
                 "snapshots; raise `ulimit -f`, or leave out --snapshot-every");
  audits = options.verifyEvery.has_value();

  if (!options.checkpointFolder.empty()) {
    std::vector<Piece> pieces;
    for (int index = 0; index < executor.program().variables_size(); ++index)
      if (executor.boxes()[index].isSaved) {
        saved.push_back({index});
        pieces.push_back(pieceOf(index));
      }
    writer.emplace(plan.manifest().training(), rank, std::move(pieces));
    RADDLE_TRY(writer->prepare());
  }
  return {};
}

template <typename Number>
static bool areFinite(std::span<const std::byte> bytes) {
  using Wide =
      std::conditional_t<std::is_same_v<Number, double>, double, float>;
  int nonFinite = 0;
  for (size_t index = 0; index < bytes.size() / sizeof(Number); ++index) {
    Number value;
    std::memcpy(&value, &bytes[index * sizeof(value)], sizeof(value));
    nonFinite |= !std::isfinite(static_cast<Wide>(value));
  }
  return nonFinite == 0;
}

Status RankState::checkCopiesAreFinite() const {
  for (const auto &[index, copy] : saved) {
    bool isFinite = true;
    // A buffer, such as a mask, may well hold infinities.
    if (tensorOf(index).trains())
      visitElementType(pieceOf(index).type, [&]<typename Number>(Number) {
        isFinite = areFinite<Number>(copy);
      });
    if (!isFinite)
      return Error(Code::InvalidArgument, "'", tensorOf(index).names(0),
                   "' or its optimizer state is not finite; lower --lr");
  }
  return {};
}

Status RankState::save(const std::string &staging, int64_t step,
                       Clock::time_point stallStart) {
  auto noteStall = [&] { stallSeconds = secondsSince(stallStart); };
  auto copy = [&](size_t piece, std::span<std::byte> target) {
    saved[piece].copy = target;
    Status status = executor.readVariable(saved[piece].index, target);
    noteStall();
    link.flight.noteProgress();
    return status;
  };
  auto report = [this, step,
                 epoch = link.epoch()](const Result<checkpoint::Shard> &shard) {
    // A finite gradient can still make an update that overflows.
    Status status = shard.ok() ? checkCopiesAreFinite() : shard.error();
    std::lock_guard lock(saveMutex);
    link.send(status.ok() ? Message::of(Message::Kind::ShardWritten,
                                        ShardReport{*shard, stallSeconds})
                          : Message::failure(status.error().within(
                                                 "cannot save step ", step),
                                             Message::Kind::ShardFailed),
              epoch);
    isWriting = false;
  };
  writer->wait();
  noteStall();
  isWriting = true;
  std::lock_guard lock(saveMutex);
  Status status = writer->save(staging, copy, report);
  if (status.ok())
    return audit(step);
  isWriting = false;
  return status;
}

} // namespace raddle::runtime
