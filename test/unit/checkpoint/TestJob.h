// A job whose state is a known function of its step.

#ifndef RADDLE_TEST_UNIT_CHECKPOINT_TESTJOB_H
#define RADDLE_TEST_UNIT_CHECKPOINT_TESTJOB_H

#include "runtime/checkpoint/Folder.h"
#include "runtime/checkpoint/ShardWriter.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {

using namespace checkpoint;
using format::Variable;

/// The pieces of each rank.
using Layout = std::vector<std::vector<Piece>>;

/// The tensors of the model: a tied f16 matrix that trains, a frozen scalar,
/// and an empty one.
constexpr uint32_t kMatrix = 0;
constexpr uint32_t kScalar = 1;
constexpr int64_t kRows = 30;
constexpr int64_t kColumns = 50;

class JobTest : public FolderTest {
protected:
  JobTest();

  /// Gives each rank one box of the matrix and of its moments.
  static Layout layoutOf(const std::vector<Box> &boxes);
  /// Small whole numbers, which f16 holds exactly.
  std::vector<float> expected(int64_t step, const Piece &piece) const;
  ShardWriter::CopyPiece copierOf(int64_t step, int rank) const;
  static Progress progressAt(int64_t step);

  Folder openFolder();
  Result<Shard> writeShard(const std::string &staging, int64_t step, int rank);
  Status save(Folder &job, int64_t step);
  /// As a job of its own, which prunes nothing.
  void saveSteps(const std::vector<int64_t> &steps);

  std::vector<float> load(const Checkpoint &checkpoint, const Piece &piece);
  void expectHolds(const Checkpoint &checkpoint, int64_t step);
  std::vector<int64_t> listSteps() const;
  /// Each file's path and contents.
  std::map<std::string, std::string> snapshot() const;
  int countNamesWith(std::string_view prefix) const;

  std::string fileOf(int64_t step, const std::string &name) const;
  static void flipBit(const std::string &path, int64_t offset);

  format::Training training;
  Layout layout =
      layoutOf({{{0, 0}, {kRows, 20}}, {{0, 20}, {kRows, kColumns - 20}}});
  std::vector<std::string> warnings;
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_CHECKPOINT_TESTJOB_H
