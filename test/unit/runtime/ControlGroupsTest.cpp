// Tests the reading of limits on made-up trees of both versions.

#include "runtime/device/ControlGroups.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {

class ControlGroupsTest : public FolderTest {
protected:
  void join(std::string_view groups) { put("proc/self/cgroup", groups); }
  void set(const std::string &name, std::string_view value) {
    put("sys/fs/cgroup/" + name, value);
  }

  void expectLimits(int64_t cores, uint64_t memoryBytes) const {
    runtime::GroupLimits limits = runtime::readGroupLimits(folder);
    EXPECT_EQ(limits.cores, cores);
    EXPECT_EQ(limits.memoryBytes, memoryBytes);
  }

private:
  void put(const std::string &name, std::string_view text) {
    std::filesystem::create_directories((folder / name).parent_path());
    writeText(path(name), text);
  }
};

TEST_F(ControlGroupsTest, TheLeastLimitOfNestedGroupsHolds) {
  join("0::/slurm/job:7/step\n");
  set("slurm/job:7/step/cpu.max", "max 100000\n");
  set("slurm/job:7/step/memory.max", "max\n");
  set("other/cpu.max", "100000 100000\n");
  expectLimits(INT64_MAX, UINT64_MAX);

  set("slurm/cpu.max", "250000 100000\n");
  set("slurm/job:7/cpu.max", "800000 100000\n");
  set("slurm/memory.max", "8192\n");
  set("slurm/job:7/memory.max", "4096\n");
  expectLimits(3, 4096);
}

TEST_F(ControlGroupsTest, Version1HasATreeForEachController) {
  join("4:memory:/slurm/job\n2:cpu,cpuacct:/docker/unseen\n0::/\n");
  set("memory/slurm/job/memory.limit_in_bytes", "4096\n");
  set("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  set("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  expectLimits(INT64_MAX, 4096);

  set("cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  expectLimits(2, 4096);
}

} // namespace
} // namespace raddle::test
