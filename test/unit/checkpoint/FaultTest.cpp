// Tests jobs that are killed, or that run out of disk.

#include "test/unit/checkpoint/TestJob.h"

#include <csignal>
#include <random>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace raddle::test {
namespace {

using format::FileDescriptor;

class FaultTest : public JobTest {
protected:
  static constexpr int kSkipped = 77;

  template <typename Body> static pid_t startChild(Body body) {
    std::fflush(nullptr);
    pid_t child = fork();
    if (child < 0)
      throw std::runtime_error("cannot fork");
    if (child != 0)
      return child;
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(HasFailure());
  }

  static int statusOf(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  /// Resumes and saves for ever, and announces each step that it commits.
  void train(int keep, const FileDescriptor &announcements) {
    Folder job = openFolder();
    std::optional<Checkpoint> resumed = take(job.resume());
    for (int64_t step = resumed ? resumed->progress().step + 1 : 1;; ++step) {
      ASSERT_THAT(save(job, step), IsOk());
      ASSERT_TRUE(announcements.writeAll(std::as_bytes(std::span(&step, 1))));
      ASSERT_THAT(job.prune(keep), IsOk());
    }
  }
};

TEST_F(FaultTest, AKilledJobAlwaysLeavesWholeCheckpoints) {
  std::mt19937 random(4);
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    FileDescriptor reader(ends[0]);
    FileDescriptor writer(ends[1]);
    pid_t child = startChild([&] { train(/*keep=*/round % 2 + 1, writer); });
    writer = {};
    int64_t committed = 0;
    auto awaitCommit = [&] {
      return read(reader.get(), &committed, sizeof(committed)) > 0;
    };
    // The instants are spread over one cycle, however fast the disk is.
    awaitCommit();
    auto start = std::chrono::steady_clock::now();
    awaitCommit();
    std::this_thread::sleep_for(
        (std::chrono::steady_clock::now() - start) *
        std::uniform_real_distribution(0.0, 1.2)(random));
    kill(child, SIGKILL);
    ASSERT_TRUE(WIFSIGNALED(statusOf(child)));
    while (awaitCommit()) {
    }

    for (const Entry &entry : take(listCheckpoints(folder)))
      expectHolds(take(verify(entry)), entry.step);
    EXPECT_GE(take(openFolder().resume()).value().progress().step, committed);
    EXPECT_EQ(listFolder().size(), listSteps().size() + 1);
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(FaultTest, AWorkerDoesNotInheritTheLock) {
  std::optional<Folder> job = openFolder();
  // Its first output shows that it has started, and so closed what it will.
  FILE *worker = popen("exec yes 2>&-", "r");
  ASSERT_NE(worker, nullptr);
  EXPECT_EQ(std::fgetc(worker), 'y');
  job.reset();
  EXPECT_THAT(Folder::open(folder, training, nullptr), IsOk());
  pclose(worker);
}

TEST_F(FaultTest, AFileSizeLimitIsNamedAndLosesNothing) {
  saveSteps({1});
  auto before = snapshot();
  EXPECT_EQ(statusOf(startChild([&] {
              rlimit limit = {5000, 5000};
              ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
              Folder job = openFolder();
              EXPECT_THAT(save(job, 2), FailsWith(Code::Io, "file size limit"));
            })),
            0);
  EXPECT_EQ(snapshot(), before);
}

TEST_F(FaultTest, AFullDiskIsNamedAndLosesNothing) {
  int status = statusOf(startChild([&] {
    std::string user = joinText("0 ", getuid(), " 1");
    std::string group = joinText("0 ", getgid(), " 1");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
      _exit(kSkipped);
    writeText("/proc/self/setgroups", "deny");
    writeText("/proc/self/uid_map", user);
    writeText("/proc/self/gid_map", group);
    if (mount("none", folder.c_str(), "tmpfs", 0, "size=1m") != 0)
      _exit(kSkipped);

    saveSteps({1});
    Folder job = openFolder();
    writeText(path("filler"), std::string(1 << 20, 'x'));
    // With a page more each time, the disk fills at each of a save's files.
    int failureCount = 0;
    for (auto before = snapshot();; before = snapshot(), ++failureCount) {
      Status saved = save(job, 2);
      if (saved.ok())
        break;
      ASSERT_THAT(saved, FailsWith(Code::Io, "the disk is full"));
      ASSERT_TRUE(snapshot() == before);
      std::filesystem::resize_file(path("filler"),
                                   std::filesystem::file_size(path("filler")) -
                                       getpagesize());
    }
    EXPECT_GE(failureCount, 3);
    expectHolds(take(job.resume()).value(), 2);
  }));
  if (WIFEXITED(status) && WEXITSTATUS(status) == kSkipped)
    GTEST_SKIP() << "this machine lets no user mount a small disk";
  EXPECT_EQ(status, 0);
}

} // namespace
} // namespace raddle::test
