// Copies pieces into the image of a shard, which a thread then writes.

#include "runtime/checkpoint/ShardWriter.h"

#include "runtime/checkpoint/Store.h"
#include "runtime/format/Checksum.h"
#include "runtime/format/Safetensors.h"
#include "runtime/format/WeightRecipe.h"

#include <cstring>
#include <deque>
#include <unistd.h>

namespace raddle::checkpoint {

ShardWriter::ShardWriter(format::Training training, int rank,
                         std::vector<Piece> pieces)
    : training(std::move(training)), rank(rank), pieces(std::move(pieces)) {}

static uint64_t sizeBytesOf(const Piece &piece) {
  return format::denseSizeBytes(piece.type, piece.box.shape).value_or(0);
}

static bool isStateOf(const format::Training &training, const Piece &piece) {
  if (std::cmp_greater_equal(piece.tensor, training.tensors_size()))
    return false;
  const auto &tensor = training.tensors(static_cast<int>(piece.tensor));
  return !tensor.names().empty() && !nameOf(piece.kind).empty() &&
         format::isKnown(piece.type) &&
         piece.box.liesWithin(format::statedShape(tensor));
}

Status ShardWriter::layOut() {
  std::deque<std::string> names;
  std::vector<format::TensorView> entries;
  std::vector<size_t> pieceOfEntry;
  uint64_t elementBytes = 0;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Piece &piece = pieces[index];
    if (!isStateOf(training, piece))
      return Error(Code::InvalidArgument, "rank ", rank,
                   " cannot save a box of shape ",
                   format::printShape(piece.box.shape), " at ",
                   format::printShape(piece.box.start), " of tensor ",
                   piece.tensor, ": it is no part of the model's state");
    if (piece.box.isEmpty())
      continue;
    names.push_back(entryNameOf(
        piece, training.tensors(static_cast<int>(piece.tensor)).names(0)));
    entries.push_back({names.back(), piece.type, piece.box.shape});
    pieceOfEntry.push_back(index);
    elementBytes += sizeBytesOf(piece);
  }
  RADDLE_ASSIGN(auto layout, format::layOutSafetensors(entries));
  uint64_t offsetBytes = layout.header.size();
  auto memory = format::Mapping::allocate(offsetBytes + elementBytes);
  if (!memory.ok())
    return memory.error().within("rank ", rank, " has no room to stage a save");

  buffer = std::make_shared<format::Mapping>(*std::move(memory));
  image = buffer->bytes().first(offsetBytes + elementBytes);
  std::memcpy(image.data(), layout.header.data(), layout.header.size());
  places.resize(pieces.size());
  for (size_t entry : layout.order) {
    size_t index = pieceOfEntry[entry];
    places[index] = image.subspan(offsetBytes, sizeBytesOf(pieces[index]));
    offsetBytes += places[index].size();
  }
  return {};
}

Status ShardWriter::prepare() {
  if (buffer)
    return {};
  RADDLE_TRY(layOut());
  background = std::jthread([owner = buffer, places = places] {
    size_t pageBytes = getpagesize();
    for (std::span<std::byte> place : places)
      for (size_t offset = 0; offset < place.size(); offset += pageBytes)
        place[offset] = {};
  });
  return {};
}

Status ShardWriter::save(const std::string &staging, const CopyPiece &copy,
                         Report report) {
  wait();
  if (!buffer)
    RADDLE_TRY(layOut());
  for (size_t index = 0; index < places.size(); ++index)
    if (!places[index].empty())
      RADDLE_TRY(copy(index, places[index]));
  background = std::jthread([owner = buffer, image = image, rank = rank,
                             staging, report = std::move(report)] {
    Shard shard = {rank, image.size(), format::checksum(image)};
    Status written = store::write(staging + "/" + shardNameOf(rank), image);
    report(written.ok() ? Result<Shard>(shard) : written.error());
  });
  return {};
}

void ShardWriter::wait() {
  if (background.joinable())
    background.join();
}

} // namespace raddle::checkpoint
