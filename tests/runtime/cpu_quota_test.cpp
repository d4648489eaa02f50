#include "runtime/core/cpu_quota.h"

#include <doctest/doctest.h>

#include "support/files.h"

namespace frit::runtime {
namespace {

/// Stands for the root of a system's files.
struct System {
  void write(std::string_view name, std::string_view text) const {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, text);
  }
  [[nodiscard]] int quota() const { return cpu_quota(root.path()).value_or(-1); }

  testing::ScratchFolder root;
};

TEST_CASE_FIXTURE(System, "cpu quota: version 2 takes the least of a group and its ancestors") {
  CHECK_EQ(quota(), -1);
  write("proc/self/mountinfo",
        "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  write("proc/self/cgroup", "0::/pods/a:b\n");
  write("sys/fs/cgroup/pods/a:b/cpu.max", "max 100000\n");
  CHECK_EQ(quota(), -1);
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  CHECK_EQ(quota(), 3);
  write("sys/fs/cgroup/pods/a:b/cpu.max", "5000 100000\n");
  CHECK_EQ(quota(), 1);

  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  CHECK_EQ(quota(), 4);
  write("sys/fs/cgroup/cpu.max", "400000 0\n");
  CHECK_EQ(quota(), -1);
}

TEST_CASE_FIXTURE(System, "cpu quota: version 1, where a container mounts only its own group") {
  write("proc/self/mountinfo",
        "40 30 0:35 /docker/c /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:36 /docker/c /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/c\n0::/\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK_EQ(quota(), -1);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  CHECK_EQ(quota(), 2);
}

}  // namespace
}  // namespace frit::runtime
