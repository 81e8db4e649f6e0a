// Tests that files appear whole or not at all.

#include "runtime/format/OutputFile.h"
#include "test/unit/runtime/Fixture.h"

#include <sys/resource.h>

namespace raddle::test {
namespace {
using namespace format;
using OutputFileTest = FolderTest;
namespace fs = std::filesystem;

constexpr std::string_view kNew = "new contents";

TEST_F(OutputFileTest, NothingShowsUntilTheCommit) {
  OutputFile file = take(OutputFile::create(path("out")));
  ASSERT_THAT(file.write(bytesOf(kNew)), IsOk());
  EXPECT_THAT(listFolder(), IsEmpty());
  ASSERT_THAT(file.commit(), IsOk());
  EXPECT_EQ(readText(path("out")), kNew);
}

TEST_F(OutputFileTest, AbandonedFileLeavesTheOldOne) {
  writeText(path("out"), "old");
  ASSERT_THAT(take(OutputFile::create(path("out"))).write(bytesOf(kNew)),
              IsOk());
  EXPECT_EQ(readText(path("out")), "old");
  EXPECT_THAT(listFolder(), ElementsAre("out"));
}

TEST_F(OutputFileTest, ReplacementKeepsLinksAndPermissions) {
  writeText(path("out"), "old");
  fs::permissions(path("out"), fs::perms::owner_all);
  fs::create_symlink("out", path("link"));
  ASSERT_THAT(writeFile(path("link"), bytesOf(kNew)), IsOk());
  EXPECT_EQ(readText(path("out")), kNew);
  EXPECT_EQ(fs::status(path("out")).permissions(), fs::perms::owner_all);
  EXPECT_THAT(listFolder(), testing::UnorderedElementsAre("out", "link"));
}

TEST_F(OutputFileTest, FailedWriteCannotBeCommitted) {
  writeText(path("out"), "old");
  OutputFile file = take(OutputFile::create(path("out")));
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  rlimit tiny = {4, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tiny);
  Status written = file.write(bytesOf(kNew));
  setrlimit(RLIMIT_FSIZE, &before);

  EXPECT_THAT(written, FailsWith(Code::Io, "file size limit"));
  EXPECT_THAT(file.commit(), FailsWith(Code::Io, path("out")));
  EXPECT_EQ(readText(path("out")), "old");
}

TEST_F(OutputFileTest, FullDiskIsExplained) {
  if (!fs::is_character_file("/dev/full"))
    GTEST_SKIP() << "there is no /dev/full";
  EXPECT_THAT(take(OutputFile::create("/dev/full")).write(bytesOf(kNew)),
              FailsWith(Code::Io, "the disk is full"));
}

TEST_F(OutputFileTest, UnusablePathIsRefusedAtOnce) {
  EXPECT_THAT(OutputFile::create(path("absent/out")),
              FailsWith(Code::Io, "create its folder"));
  EXPECT_THAT(OutputFile::create(folder), FailsWith(Code::Io, "name a file"));
}

} // namespace
} // namespace raddle::test
