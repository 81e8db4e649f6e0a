// Tests locking, resuming and pruning, with and without damage.

#include "runtime/format/Checksum.h"
#include "test/unit/checkpoint/TestJob.h"

#include <iomanip>

namespace raddle::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;

class CheckpointFolderTest : public JobTest {
protected:
  void expectRefusal(Code code, const std::string &fragment) {
    fs::create_directory(path(".staging-left"));
    auto before = snapshot();
    EXPECT_THAT(openFolder().resume(), FailsWith(code, fragment));
    EXPECT_EQ(snapshot(), before);
  }

  /// Edits a manifest, and gives it the checksum that then fits.
  void rewriteManifest(int64_t step, std::string_view from,
                       std::string_view to) {
    std::string rest = readText(fileOf(step, kManifestName));
    rest.erase(0, rest.find('\n') + 1);
    rest.replace(rest.find(from), from.size(), to);
    writeText(fileOf(step, kManifestName),
              joinText(R"({"checksum": ")", std::hex, std::setfill('0'),
                       std::setw(16), format::checksum(bytesOf(rest)), "\",\n",
                       rest));
  }
};

TEST_F(CheckpointFolderTest, ANamedJobTakesOverOnlyItsOwnLock) {
  Folder old = take(Folder::open(folder, training, nullptr, "job"));
  for (const char *other : {"", "jo", "job2"})
    EXPECT_THAT(Folder::open(folder, training, nullptr, other),
                FailsWith(Code::InvalidArgument, "in use"));
  Folder next = take(Folder::open(folder, training, nullptr, "job"));
  old = take(Folder::open(path("elsewhere"), training, nullptr));
  EXPECT_THAT(Folder::open(folder, training, nullptr),
              FailsWith(Code::InvalidArgument, "in use"));
}

TEST_F(CheckpointFolderTest, ANewFolderIsCreatedAndStartsAfresh) {
  Folder job = take(Folder::open(path("a/b/"), training, nullptr));
  EXPECT_FALSE(take(job.resume()));
  writeText(path("file"), "");
  EXPECT_THAT(Folder::open(path("file"), training, nullptr),
              FailsWith(Code::Io, path("file")));
}

TEST_F(CheckpointFolderTest, ASecondJobIsRefusedUntilTheFirstEnds) {
  std::optional<Folder> first = openFolder();
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT(Folder::open(path("."), training, nullptr),
                FailsWith(Code::InvalidArgument,
                          joinText("another job (process ", getpid(), ")")));
  first.reset();
  EXPECT_THAT(Folder::open(folder, training, nullptr), IsOk());
}

TEST_F(CheckpointFolderTest, AnOrphanedRankCannotReachTheNextJobsSave) {
  std::string orphaned = take(openFolder().beginSave());
  Folder job = openFolder();
  EXPECT_FALSE(take(job.resume()));
  EXPECT_NE(take(job.beginSave()), orphaned);
  EXPECT_THAT(writeShard(orphaned, 1, 0), FailsWith(Code::Io, orphaned));
  EXPECT_FALSE(fs::exists(orphaned));
}

TEST_F(CheckpointFolderTest, EachDamageIsNamedPassedOverAndSetAside) {
  std::string shard = fileOf(4, shardNameOf(1));
  std::string manifest = fileOf(4, kManifestName);
  std::vector<std::pair<std::function<void()>, std::string>> damages = {
      {[&] { fs::remove(shard); }, "shard-00001.safetensors is missing"},
      {[&] { fs::resize_file(shard, 1000); }, "has 1000 bytes instead of"},
      {[&] { flipBit(shard, 20); }, "safetensors does not match its checksum"},
      {[&] { flipBit(shard, 9000); },
       "safetensors does not match its checksum"},
      {[&] { fs::remove(manifest); }, "manifest.json is missing"},
      {[&] { fs::resize_file(manifest, 0); }, "cut short or changed"},
      {[&] { fs::resize_file(manifest, 200); }, "cut short or changed"},
      {[&] { rewriteManifest(4, "seed", "weed"); }, "'seed' not found"},
      {[&] { rewriteManifest(4, "\"step\": 4", "\"step\": 4.5"); },
       "whole number"},
      {[&] { rewriteManifest(4, "\"step\": 4", "\"step\": 1e300"); },
       "whole number"},
      {[&] { rewriteManifest(4, "\"step\": 4", "\"step\": 3"); }, "of step 3"}};
  saveSteps({2, 4});
  int asideCount = 0;
  for (const auto &[damage, message] : damages) {
    SCOPED_TRACE(message);
    damage();
    warnings.clear();
    Folder job = openFolder();
    expectHolds(take(job.resume()).value(), 2);
    EXPECT_THAT(warnings, Contains(HasSubstr(message)));
    EXPECT_EQ(countNamesWith("damaged-step-00000004"), ++asideCount);
    ASSERT_THAT(save(job, 4), IsOk());
    expectHolds(take(job.resume()).value(), 4);
  }
}

TEST_F(CheckpointFolderTest, AnyFlippedBitOfAManifestIsDamage) {
  std::string text = printManifest({progressAt(1), training, {{0, 8, 9}}});
  ASSERT_THAT(parseManifest(text), IsOk());
  for (char &byte : text)
    for (int bit = 0; bit < 8; ++bit) {
      byte = static_cast<char>(byte ^ (1 << bit));
      ASSERT_THAT(parseManifest(text), FailsWith(Code::Corrupt, "checksum"));
      byte = static_cast<char>(byte ^ (1 << bit));
    }
}

TEST_F(CheckpointFolderTest, AFolderWithNoGoodCheckpointIsRefused) {
  saveSteps({1, 2});
  fs::remove(fileOf(1, shardNameOf(0)));
  flipBit(fileOf(2, shardNameOf(0)), 999);
  expectRefusal(Code::Corrupt, "is missing");
  expectRefusal(Code::Corrupt, "does not match its checksum");
  EXPECT_THAT(openFolder().prune(1), IsOk());
  EXPECT_THAT(listSteps(), ElementsAre(1, 2));
}

TEST_F(CheckpointFolderTest, AnotherModelOrOptimizerIsRefused) {
  saveSteps({1, 2});
  flipBit(fileOf(2, shardNameOf(0)), 999);
  format::Training saved = training;
  auto expectMisfit = [&](const std::string &fragment) {
    expectRefusal(Code::InvalidArgument, fragment);
    training = saved;
  };
  training.mutable_tensors(kMatrix)->set_shape(0, 31);
  expectMisfit("another model's: 'embed::w@0' has shape [30, 50] there and "
               "[31, 50] in the plan");
  training.mutable_tensors(kScalar)->set_names(0, "gain");
  expectMisfit("'gain' is only in the plan, and 1 more");
  training.mutable_tensors()->RemoveLast();
  expectMisfit("'nothing' is only in the checkpoint");
  training.mutable_tensors(kMatrix)->mutable_names()->RemoveLast();
  expectMisfit("is tied to other tensors");
  training.set_optimizer(format::Training::SGD);
  expectMisfit("optimizer adamw, and the plan uses sgd");
}

TEST_F(CheckpointFolderTest, ANewerFormatIsRefusedAndNotPassedOver) {
  saveSteps({1, 2});
  rewriteManifest(2, "\"version\": 1", "\"version\": 2");
  expectRefusal(Code::Unsupported, "version 2 of the checkpoint format");
}

TEST_F(CheckpointFolderTest, PruningKeepsTheNewestAndOtherFiles) {
  saveSteps({1, 2, 10, 100000000});
  fs::create_directory(path("step-3"));
  Folder job = openFolder();
  EXPECT_THAT(job.prune(3), IsOk());
  EXPECT_THAT(listSteps(), ElementsAre(2, 10, 100000000));
  EXPECT_THAT(job.prune(0), IsOk());
  EXPECT_THAT(listFolder(), testing::UnorderedElementsAre(".lock", "step-3",
                                                          "step-100000000"));
}

TEST_F(CheckpointFolderTest, PruningCountsNoDamagedCheckpoint) {
  Folder job = openFolder();
  for (int step : {1, 2, 3, 4})
    ASSERT_THAT(save(job, step), IsOk());
  flipBit(fileOf(4, shardNameOf(0)), 999);
  EXPECT_THAT(job.prune(2), IsOk());
  EXPECT_THAT(listSteps(), ElementsAre(2, 3));
  EXPECT_EQ(countNamesWith("damaged-step-00000004"), 1);
}

TEST_F(CheckpointFolderTest, SavingAStepAgainReplacesOnlyADamagedOne) {
  Folder job = openFolder();
  ASSERT_THAT(save(job, 1), IsOk());
  auto before = snapshot();
  ASSERT_THAT(save(job, 1), IsOk());
  EXPECT_EQ(snapshot(), before);
  flipBit(fileOf(1, shardNameOf(0)), 999);
  ASSERT_THAT(save(job, 1), IsOk());
  expectHolds(take(job.resume()).value(), 1);
  EXPECT_EQ(countNamesWith("damaged-"), 1);
}

} // namespace
} // namespace raddle::test
