// Tests who writes, keeps and copies each box of a snapshot.

#include "runtime/job/recovery/MirrorRound.h"
#include "runtime/job/recovery/SnapshotFile.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;
using Copies = SnapshotMap::Copies;

/// Four ranks share boxes 0 and 1. Ranks 0 and 1 share box 2; rank 3 has box 3.
SnapshotLayout createLayout() {
  return SnapshotLayout({{.sizeBytes = 100, .replicas = {{0}, {1}, {2}, {3}}},
                         {.sizeBytes = 100, .replicas = {{0}, {1}, {2}, {3}}},
                         {.sizeBytes = 4, .replicas = {{0}, {1}}},
                         {.sizeBytes = 4, .replicas = {{3}}}});
}

std::vector<uint32_t>
boxesIn(const std::vector<SnapshotLayout::Place> &places) {
  std::vector<uint32_t> boxes(places.size());
  std::ranges::transform(places, boxes.begin(), &SnapshotLayout::Place::box);
  return boxes;
}

TEST(SnapshotLayoutTest, TheRanksOfAHostWriteAllThatTheyHoldOnce) {
  SnapshotLayout layout = createLayout();
  EXPECT_THAT(boxesIn(layout.shareOf(0, {0, 1})), ElementsAre(0, 2));
  EXPECT_THAT(boxesIn(layout.shareOf(1, {0, 1})), ElementsAre(1));
  EXPECT_THAT(boxesIn(layout.shareOf(3, {3})), ElementsAre(0, 1, 3));
  EXPECT_THAT(boxesIn(layout.placesOf(2)), ElementsAre(0, 1));
}

TEST(SnapshotLayoutTest, OnlyHoldersOfEveryBoxCoverTheState) {
  EXPECT_TRUE(createLayout().isCoveredBy({false, true, false, true}));
  EXPECT_FALSE(createLayout().isCoveredBy({true, true, true, false}));
}

TEST(SnapshotFileTest, ABoxBearsAStepOnlyWhileItIsWhole) {
  format::FileDescriptor file = take(SnapshotFile::create(createLayout()));
  SnapshotFile writer = take(SnapshotFile::map(createLayout(), file));
  SnapshotFile reader = take(SnapshotFile::map(createLayout(), file));
  auto fill = [&](std::span<std::byte> bytes) {
    EXPECT_EQ(reader.stepOf(1, 3), std::nullopt);
    std::ranges::fill(bytes, std::byte{7});
    return Status();
  };
  for (int64_t step : {0, 5}) {
    ASSERT_THAT(writer.write(1, 3, step, fill), IsOk());
    EXPECT_EQ(reader.stepOf(1, 3), step);
  }
  EXPECT_THAT(valuesOf<char>(reader.bytesOf(1, 3)), ElementsAre(7, 7, 7, 7));
  EXPECT_EQ(reader.stepOf(0, 3), std::nullopt);

  EXPECT_FALSE(
      writer
          .write(1, 3, 6,
                 [](auto) -> Status { return Error(Code::Io, "cut short"); })
          .ok());
  EXPECT_EQ(reader.stepOf(1, 3), std::nullopt);
}

TEST(SnapshotMapTest, ASnapshotIsWholeAcrossHosts) {
  SnapshotLayout layout = createLayout();
  SnapshotMap map(layout);
  map.add("a",
          {{0, 0, 4}, {1, 0, 4}, {2, 0, 4}, {0, 1, 6}, {1, 1, 6}, {2, 1, 6}});
  EXPECT_THAT(map.listWhole(), IsEmpty());
  map.add("b", {{3, 0, 4}, {3, 1, 2}});
  EXPECT_THAT(map.listWhole(), ElementsAre(Snapshot{4, 0}));

  EXPECT_EQ(map.planDelivery({4, 0}, {"a", "a", "c", "c"},
                             {false, true, false, false}),
            (Copies{{{"c", "a"}, {0, 1}}, {{"c", "b"}, {3}}}));
}

TEST(SnapshotMapTest, OnlyBoxesOnOneHostAreMirrored) {
  SnapshotLayout layout = createLayout();
  SnapshotMap map(layout);
  EXPECT_EQ(map.planMirrors({"a", "a", "b", "b"}, "spare"),
            (Copies{{{"b", "a"}, {2}}, {{"a", "b"}, {3}}}));
  EXPECT_EQ(map.planMirrors({"a", "a", "a", "a"}, "spare"),
            (Copies{{{"spare", "a"}, {0, 1, 2, 3}}}));
  EXPECT_THAT(map.planMirrors({"a", "a", "a", "a"}, ""), IsEmpty());
}

MirrorRound createRoundOfTwoHosts() {
  return {6, {{{"b", "a"}, {2}}, {{"a", "b"}, {3}}}};
}

TEST(MirrorRoundTest, ASnapshotIsKeptOnceEveryCopyHasArrived) {
  EXPECT_TRUE(MirrorRound(6, {}).isKept());
  MirrorRound round = createRoundOfTwoHosts();
  round.onCopied("a", /*hasFailed=*/false);
  EXPECT_FALSE(round.isKept());
  round.onCopied("b", /*hasFailed=*/false);
  EXPECT_THAT(round.takeDoubted(), IsEmpty());
  EXPECT_TRUE(round.isKept());
}

TEST(MirrorRoundTest, TheSourceOfAFailedCopyMustShowThatItLives) {
  MirrorRound round = createRoundOfTwoHosts();
  round.onCopied("b", /*hasFailed=*/true);
  EXPECT_THAT(round.takeDoubted(), IsEmpty());
  // It may have sent this just before it died.
  round.onCopied("a", /*hasFailed=*/false);
  EXPECT_FALSE(round.isKept());

  EXPECT_THAT(round.takeDoubted(), ElementsAre("a"));
  EXPECT_FALSE(round.isKept());
  round.excuse("a");
  EXPECT_TRUE(round.isKept());
}

TEST(MirrorRoundTest, ALostSpareHostIsNotWaitedFor) {
  MirrorRound round(6, {{{"spare", "a"}, {0, 1, 2, 3}}});
  round.excuse("spare");
  EXPECT_TRUE(round.isKept());
}

} // namespace
} // namespace raddle::test
