// Each variable of the state is a piece of a checkpoint.

#include "runtime/job/RankState.h"

#include "runtime/checkpoint/Checkpoint.h"

#include <cstring>

namespace raddle::runtime {

using namespace format;
using checkpoint::Checkpoint;
using checkpoint::Piece;

RankState::RankState(const PlanFile &plan, int rank, Executor &executor,
                     const SupervisorLink &link)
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

Status RankState::loadFirstValues(const std::string &weightsPath) {
  RADDLE_ASSIGN(std::vector<Recipe> values, plan.firstValues(weightsPath));
  for (int index = 0; index < executor.program().variables_size(); ++index)
    if (Piece piece = pieceOf(index); piece.kind == Variable::TENSOR)
      RADDLE_TRY(executor.writeVariable(
          index, executor.boxes()[index].cutFrom(values[piece.tensor])));
  return {};
}

Status RankState::loadCheckpoint(const std::string &path) {
  RADDLE_ASSIGN(Checkpoint source,
                Checkpoint::open(path, Checkpoint::Check::Structure));
  for (int index = 0; index < executor.program().variables_size(); ++index) {
    Piece piece = pieceOf(index);
    if (piece.kind != Variable::TENSOR &&
        piece.kind != Variable::FIRST_MOMENT &&
        piece.kind != Variable::SECOND_MOMENT)
      continue;
    RADDLE_ASSIGN(
        std::optional<Recipe> values,
        source.read(tensorOf(index), piece.kind, piece.box, piece.type));
    if (values)
      RADDLE_TRY(executor.writeVariable(index, *values));
  }
  return {};
}

Status RankState::load(const Assignment &assignment) {
  if (!assignment.options.checkpointFolder.empty()) {
    std::vector<Piece> pieces;
    for (int index = 0; index < executor.program().variables_size(); ++index)
      if (executor.boxes()[index].isSaved) {
        saved.push_back({index});
        pieces.push_back(pieceOf(index));
      }
    writer.emplace(plan.manifest().training(), rank, std::move(pieces));
    RADDLE_TRY(writer->prepare());
  }
  return assignment.checkpointPath.empty()
             ? loadFirstValues(assignment.options.weightsPath)
             : loadCheckpoint(assignment.checkpointPath);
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
    return status;
  };
  auto report = [this, step](const Result<checkpoint::Shard> &shard) {
    // A finite gradient can still make an update that overflows.
    Status status = shard.ok() ? checkCopiesAreFinite() : shard.error();
    link.send(status.ok() ? Message::of(Message::Kind::ShardWritten,
                                        ShardReport{*shard, stallSeconds})
                          : Message::failure(status.error().within(
                                "cannot save step ", step)));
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
