// Tests names, the cache, and reading while files move between tiers.

#include "runtime/storage/File.h"
#include "runtime/storage/Tiering.h"
#include "test/unit/runtime/Fixture.h"

#include <atomic>
#include <thread>

namespace raddle::test {
namespace {
using namespace storage;

using StorageTest = FolderTest;

TEST_F(StorageTest, Names) {
  EXPECT_EQ(withoutFileScheme("file:///a%20b/%zz%4"), "/a b/%zz%4");
  EXPECT_EQ(join("s3://b/x?region=r", "y"), "s3://b/x/y?region=r");
  EXPECT_EQ(join("what?/", "y"), "what?/y");
  EXPECT_FALSE(isUri("./a://b"));
  EXPECT_THAT(checkName("s3://bucket/a@b"), IsOk());
  EXPECT_THAT(checkName("gs://a:b/c@bucket"),
              FailsWith(Code::InvalidArgument, "credentials"));
  EXPECT_THAT(checkName("ftp://a"),
              FailsWith(Code::InvalidArgument, "unknown"));
}

TEST_F(StorageTest, CachesThatShareAFolderFillABlockOnce) {
  std::atomic<int> fills = 0;
  std::vector<std::jthread> workers;
  for (int count = 0; count < 4; ++count)
    workers.emplace_back([&] {
      Cache cache(folder, 1 << 20, 0);
      Cache::Handle block = take(cache.get("key", "key", 0, [&] {
        ++fills;
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        return cache.store("key", bytesOf(std::array{7, 8}));
      }));
      EXPECT_THAT(valuesOf<int>(block->bytes), ElementsAre(7, 8));
    });
  workers.clear();
  EXPECT_EQ(fills, 1);
}

TEST_F(StorageTest, BlockUnderAnotherKeysNameIsDamaged) {
  Cache cache(folder, 1 << 20, 0);
  take(cache.store("one", bytesOf(std::array{1})));
  std::filesystem::copy(cache.pathOf("blocks", "one"),
                        cache.pathOf("blocks", "other"));
  EXPECT_EQ(cache.find("other"), nullptr);
}

TEST_F(StorageTest, ReadersNeverMissAFileThatMoves) {
  writeText(path("mounts"), "mounts: {/moving: [hot, cold]}");
  ASSERT_THAT(addMounts(path("mounts")), IsOk());
  setenv("RADDLE_CACHE", path("cache").c_str(), 1);
  ASSERT_THAT(write("raddle:///moving/x", bytesOf(std::array{42})), IsOk());
  std::atomic<bool> isDone = false;
  std::jthread mover([&] {
    for (int count = 0; count < 40; ++count) {
      EXPECT_THAT(makeMove({"", path("hot/x"), path("cold/x")}), IsOk());
      EXPECT_THAT(makeMove({"", path("cold/x"), path("hot/x")}), IsOk());
    }
    isDone = true;
  });
  while (!isDone) {
    int value = 0;
    EXPECT_THAT(take(File::open("raddle:///moving/x"))
                    ->read(0, std::as_writable_bytes(std::span(&value, 1))),
                IsOk());
    EXPECT_EQ(value, 42);
  }
}

TEST_F(StorageTest, TwoNamesOfOneStoreDoNotLoseTheFile) {
  ASSERT_THAT(write(path("hot/x"), bytesOf(std::array{42})), IsOk());
  std::filesystem::create_directory_symlink(path("hot"), path("cold"));
  EXPECT_THAT(makeMove({"", path("hot/x"), path("cold/x")}),
              FailsWith(Code::InvalidArgument, "are one file"));
  EXPECT_EQ(take(list(path("hot"))).size(), 1);
}

} // namespace
} // namespace raddle::test
