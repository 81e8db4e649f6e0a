// Plays the supervisor and the ranks of a job in one process.

#include "test/unit/checkpoint/TestJob.h"

#include <cstring>

namespace raddle::test {

JobTest::JobTest() {
  auto add = [&](const std::vector<std::string> &names,
                 format::ElementType type, const format::Shape &shape) {
    format::StateTensor &tensor = *training.add_tensors();
    tensor.mutable_names()->Assign(names.begin(), names.end());
    tensor.mutable_shape()->Assign(shape.begin(), shape.end());
    tensor.set_type(type);
  };
  add({"embed::w@0", "head.w"}, format::F16, {kRows, kColumns});
  add({"scale"}, format::F32, {});
  add({"nothing"}, format::I64, {0, 4});
  training.mutable_tensors(kMatrix)->set_trains(true);
  training.set_optimizer(format::Training::ADAMW);
}

Layout JobTest::layoutOf(const std::vector<Box> &boxes) {
  Layout layout;
  for (const Box &box : boxes)
    layout.push_back({{kMatrix, Variable::TENSOR, box},
                      {kMatrix, Variable::FIRST_MOMENT, box},
                      {kMatrix, Variable::SECOND_MOMENT, box}});
  layout.front().push_back({kScalar});
  return layout;
}

std::vector<float> JobTest::expected(int64_t step, const Piece &piece) const {
  int64_t base = step * 7 + piece.kind * 100;
  if (piece.tensor == kScalar)
    return {static_cast<float>(base)};
  const auto &[start, shape] = piece.box;
  std::vector<float> values;
  for (int64_t row = start[0]; row < start[0] + shape[0]; ++row)
    for (int64_t column = start[1]; column < start[1] + shape[1]; ++column)
      values.push_back(
          static_cast<float>((base + row * kColumns + column) % 2048));
  return values;
}

ShardWriter::CopyPiece JobTest::copierOf(int64_t step, int rank) const {
  return [this, step, rank](size_t index, std::span<std::byte> target) {
    std::vector<float> values = expected(step, layout[rank][index]);
    EXPECT_EQ(target.size(), bytesOf(values).size());
    std::memcpy(target.data(), values.data(), target.size());
    return Status();
  };
}

Progress JobTest::progressAt(int64_t step) {
  return {.step = step,
          .rowsConsumed = step * 8,
          .seed = UINT64_MAX - 1,
          .isShuffled = true,
          .globalBatch = 8,
          .dataRows = 1000};
}

Folder JobTest::openFolder() {
  return take(Folder::open(folder, training, [this](const std::string &text) {
    warnings.push_back(text);
  }));
}

Result<Shard> JobTest::writeShard(const std::string &staging, int64_t step,
                                  int rank) {
  Result<Shard> shard = Error(Code::Internal, "nothing was reported");
  ShardWriter writer(training, rank, layout[rank]);
  RADDLE_TRY(writer.prepare());
  RADDLE_TRY(writer.save(staging, copierOf(step, rank),
                         [&](const Result<Shard> &result) { shard = result; }));
  writer.wait();
  return shard;
}

Status JobTest::save(Folder &job, int64_t step) {
  RADDLE_ASSIGN(std::string staging, job.beginSave());
  std::vector<Shard> shards;
  for (int rank = 0; rank < std::ssize(layout); ++rank) {
    Result<Shard> shard = writeShard(staging, step, rank);
    if (!shard.ok()) {
      job.abandon(staging);
      return shard.error();
    }
    shards.push_back(*shard);
  }
  RADDLE_TRY(job.commit(staging, progressAt(step), shards));
  return {};
}

void JobTest::saveSteps(const std::vector<int64_t> &steps) {
  Folder job = openFolder();
  for (int64_t step : steps)
    ASSERT_THAT(save(job, step), IsOk());
}

std::vector<float> JobTest::load(const Checkpoint &checkpoint,
                                 const Piece &piece) {
  format::Recipe recipe =
      take(checkpoint.read(training.tensors(static_cast<int>(piece.tensor)),
                           piece.kind, piece.box, piece.type))
          .value();
  EXPECT_EQ(recipe.shape(), piece.box.shape);
  format::StridedTensor tensor = take(recipe.materialize());
  return valuesOf<float>({tensor.data, tensor.sizeBytes()});
}

void JobTest::expectHolds(const Checkpoint &checkpoint, int64_t step) {
  EXPECT_EQ(checkpoint.progress(), progressAt(step));
  Layout whole = layoutOf({Box::whole({kRows, kColumns})});
  for (const Piece &piece : whole.front())
    EXPECT_EQ(load(checkpoint, piece), expected(step, piece));
}

std::vector<int64_t> JobTest::listSteps() const {
  std::vector<int64_t> steps;
  for (const Entry &entry : take(listCheckpoints(folder)))
    steps.push_back(entry.step);
  return steps;
}

std::map<std::string, std::string> JobTest::snapshot() const {
  std::map<std::string, std::string> files;
  for (const auto &entry :
       std::filesystem::recursive_directory_iterator(folder))
    files[entry.path()] = entry.is_directory() ? "" : readText(entry.path());
  return files;
}

int JobTest::countNamesWith(std::string_view prefix) const {
  int count = 0;
  for (const std::string &name : listFolder())
    count += name.starts_with(prefix);
  return count;
}

std::string JobTest::fileOf(int64_t step, const std::string &name) const {
  return folder / folderNameOf(step) / name;
}

void JobTest::flipBit(const std::string &path, int64_t offset) {
  auto written = std::filesystem::last_write_time(path);
  std::string bytes = readText(path);
  bytes.at(offset) ^= 1;
  writeText(path, bytes);
  // The file system's clock may not have ticked since the save.
  std::filesystem::last_write_time(path, written + std::chrono::seconds(1));
}

} // namespace raddle::test
