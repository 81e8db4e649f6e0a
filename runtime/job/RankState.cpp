// Each variable of the state is a piece of a checkpoint.

#include "runtime/job/RankState.h"

#include "runtime/checkpoint/Checkpoint.h"

#include <algorithm>
#include <cstring>

namespace raddle::runtime {

using namespace format;
using checkpoint::Checkpoint;
using checkpoint::Piece;

/// By default, training goes on for this many times as long as a snapshot took.
constexpr int kSnapshotSpacing = 64;
constexpr std::chrono::milliseconds kMinSnapshotInterval(250);
/// What the first is taken to cost, since it must also be given its pages.
constexpr std::chrono::nanoseconds kFirstSnapshotTimePerByte(1);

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

std::span<std::byte> RankState::find(const SnapshotLayout::Place &place,
                                     int generation) const {
  return snapshots.bytes().subspan(generation * layout.generationBytes() +
                                       place.offsetBytes,
                                   place.sizeBytes);
}

Status RankState::loadSnapshot(int generation) {
  hasLoaded = true;
  for (const SnapshotLayout::Place &place : layout.placesOf(rank)) {
    RADDLE_TRY(executor.writeVariable(place.variable, find(place, generation)));
    link.flight.noteProgress();
  }
  return {};
}

void RankState::scheduleSnapshot(Clock::duration cost) {
  snapshotDue =
      Clock::now() +
      std::max<Clock::duration>(kSnapshotSpacing * cost, kMinSnapshotInterval);
}

Status RankState::snapshot(int64_t step, int generation,
                           const std::vector<bool> &holders) {
  Clock::time_point start = Clock::now();
  for (const SnapshotLayout::Place &place : layout.shareOf(rank, holders)) {
    RADDLE_TRY(executor.readVariable(place.variable, find(place, generation)));
    link.flight.noteProgress();
  }
  auto parts = static_cast<int>(std::ranges::count(holders, true));
  link.send(Message::of(Message::Kind::Snapshotted,
                        SnapshotReport{step, generation, parts}));
  if (snapshotDue != Clock::time_point::max())
    scheduleSnapshot(Clock::now() - start);
  return {};
}

Status RankState::open(const TrainOptions &options,
                       const FileDescriptor &snapshotFile) {
  RADDLE_ASSIGN(layout, SnapshotLayout::of(plan.manifest()));
  RADDLE_ASSIGN(snapshots,
                Mapping::ofFile(snapshotFile, Mapping::Access::ReadWrite));
  if (!options.snapshotEvery && snapshots.sizeBytes() != 0 && layout.isModest())
    scheduleSnapshot(kFirstSnapshotTimePerByte * layout.generationBytes());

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
  auto noteStall = [&] {
    stallSeconds =
        std::chrono::duration<double>(Clock::now() - stallStart).count();
  };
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
  Status status = writer->save(staging, copy, report);
  if (!status.ok())
    isWriting = false;
  return status;
}

} // namespace raddle::runtime
