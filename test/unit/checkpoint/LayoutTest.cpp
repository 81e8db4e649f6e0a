// Tests that what any layout saves, any other loads.

#include "runtime/checkpoint/StreamingCopy.h"
#include "test/unit/checkpoint/TestJob.h"

#include <atomic>
#include <future>
#include <random>

namespace raddle::test {
namespace {

using LayoutTest = JobTest;

/// Cuts `box` in two, again and again. Some of the parts are empty.
std::vector<Box> partition(const Box &box, int depth, std::mt19937 &random) {
  if (depth == 0)
    return {box};
  size_t dim = random() % 2;
  auto cut = static_cast<int64_t>(random() % (box.shape[dim] + 1));
  Box first = box;
  Box second = box;
  first.shape[dim] = cut;
  second.start[dim] += cut;
  second.shape[dim] -= cut;
  std::vector<Box> boxes = partition(first, depth - 1, random);
  for (const Box &part : partition(second, depth - 1, random))
    boxes.push_back(part);
  return boxes;
}

TEST_F(LayoutTest, AnyNestedPartitionLoadsAnyOther) {
  std::mt19937 random(1);
  Box whole = Box::whole({kRows, kColumns});
  Folder job = openFolder();
  for (int step = 0; step < 10; ++step) {
    // Three ranks, most with several boxes of the matrix.
    Layout parts = layoutOf(partition(whole, step % 5, random));
    layout.assign(3, {});
    for (const auto &pieces : parts)
      for (const Piece &piece : pieces)
        layout[random() % layout.size()].push_back(piece);
    ASSERT_THAT(save(job, step), IsOk());

    Checkpoint checkpoint = take(job.resume()).value();
    expectHolds(checkpoint, step);
    for (const auto &pieces : layoutOf(partition(whole, 3, random)))
      for (const Piece &piece : pieces)
        EXPECT_EQ(load(checkpoint, piece), expected(step, piece));
  }
}

TEST_F(LayoutTest, PiecesThatNoStraightCutSeparatesLoad) {
  layout = layoutOf({{{0, 0}, {10, 30}},
                     {{0, 30}, {20, 20}},
                     {{20, 20}, {10, 30}},
                     {{10, 0}, {20, 20}},
                     {{10, 20}, {10, 10}}});
  saveSteps({1});
  expectHolds(take(openFolder().resume()).value(), 1);
}

TEST_F(LayoutTest, GapsAndOverlapsAreNeverCommitted) {
  Folder job = openFolder();
  layout = layoutOf({{{0, 0}, {10, kColumns}}, {{11, 0}, {19, kColumns}}});
  EXPECT_THAT(save(job, 1), FailsWith(Code::Corrupt, "[10, 0] is in 0 pieces"));
  // As many elements as the tensor has, but not the right ones.
  layout = layoutOf({{{0, 0}, {10, kColumns}}, {{9, 0}, {20, kColumns}}});
  EXPECT_THAT(save(job, 1), FailsWith(Code::Corrupt, "[9, 0] is in 2 pieces"));
  layout = layoutOf({Box::whole({kRows, kColumns})});
  layout.front().pop_back();
  EXPECT_THAT(save(job, 1), FailsWith(Code::Corrupt, "tensor 'scale'"));
  layout = layoutOf({Box::whole({kRows + 1, kColumns})});
  EXPECT_THAT(save(job, 1), FailsWith(Code::InvalidArgument, "no part of"));
  EXPECT_THAT(listFolder(), ElementsAre(".lock"));
}

TEST_F(LayoutTest, AFrozenTensorHasNoMomentsAndMayTrainLater) {
  saveSteps({1});
  training.mutable_tensors(kScalar)->set_trains(true);
  Checkpoint checkpoint = take(openFolder().resume()).value();
  EXPECT_FALSE(take(checkpoint.read(training.tensors(kScalar),
                                    Variable::FIRST_MOMENT, {}, format::F32)));
}

TEST_F(LayoutTest, TensorsAreFoundByName) {
  saveSteps({1});
  training.mutable_tensors(kMatrix)->mutable_names()->SwapElements(0, 1);
  training.mutable_tensors()->SwapElements(kMatrix, 2);
  Checkpoint checkpoint = take(openFolder().resume()).value();
  Box box = {{3, 15}, {2, 10}};
  EXPECT_EQ(load(checkpoint, {2, Variable::TENSOR, box}),
            expected(1, {kMatrix, Variable::TENSOR, box}));
  EXPECT_THAT(checkpoint.read(training.tensors(2), Variable::TENSOR,
                              {{29, 0}, {2, 1}}, format::F32),
              FailsWith(Code::InvalidArgument, "box of shape [2, 1]"));
}

TEST_F(LayoutTest, ASaveReturnsBeforeItsReportAndWaitsForTheLastOne) {
  layout = layoutOf({Box::whole({kRows, kColumns})});
  Folder job = openFolder();
  std::vector<std::string> staging = {take(job.beginSave()),
                                      take(job.beginSave())};
  std::vector<Shard> shards;
  std::promise<void> returned;
  std::shared_future<void> hasReturned = returned.get_future();
  std::atomic<int> reportCount = 0;
  ShardWriter writer(training, 0, layout[0]);
  for (int step : {0, 1}) {
    auto copy = [&](size_t index, std::span<std::byte> target) {
      EXPECT_EQ(reportCount, step);
      return copierOf(step, 0)(index, target);
    };
    auto report = [&](const Result<Shard> &shard) {
      hasReturned.wait();
      shards.push_back(*shard);
      ++reportCount;
    };
    EXPECT_THAT(writer.save(staging[step], copy, report), IsOk());
    if (step == 0)
      returned.set_value();
  }
  writer.wait();
  for (int step : {0, 1}) {
    std::string path =
        take(job.commit(staging[step], progressAt(step), {&shards[step], 1}));
    expectHolds(take(verify({step, path})), step);
  }
}

TEST(StreamingCopyTest, CopiesExactlyItsTargetAtAnyAlignment) {
  std::vector<std::byte> source(50000);
  std::mt19937 random(2);
  for (std::byte &byte : source)
    byte = static_cast<std::byte>(random());
  for (size_t size : {0, 1, 63, 16384, 16447, 49000})
    for (size_t offset = 0; offset < 64; offset += 7) {
      std::vector<std::byte> actual(source.size());
      std::vector<std::byte> wanted(source.size());
      streamingCopy(&source[3], std::span(actual).subspan(offset, size));
      std::copy_n(&source[3], size, &wanted[offset]);
      EXPECT_TRUE(actual == wanted) << size << " bytes at " << offset;
    }
}

} // namespace
} // namespace raddle::test
