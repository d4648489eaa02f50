#include "runtime/core/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t unlimited = std::numeric_limits<int>::max();

bool lists_cpu(const std::string& comma_list) {
  return ("," + comma_list + ",").find(",cpu,") != std::string::npos;
}

/// The process's group in one hierarchy. Its line is "4:cpu,cpuacct:/path" in version 1, and
/// "0::/path" in version 2.
fs::path group_of_process(const fs::path& root, bool is_version_2) {
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) {
      return path;
    }
  }
  return {};
}

/// A group with no limit has the quota "max" in version 2, and -1 in version 1.
std::int64_t limit_of_group(const fs::path& folder, bool is_version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_version_2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ((quota - 1) / period) + 1 : unlimited;
}

/// The least limit of the process's group, and of its ancestors, that one mount shows. Its line is
/// "id parent device top place options... - type source options".
std::int64_t limit_in_mount(const fs::path& root, const std::string& line) {
  std::istringstream fields(line);
  std::string skipped;
  std::string top;
  std::string place;
  fields >> skipped >> skipped >> skipped >> top >> place;
  while (fields >> skipped && skipped != "-") {
  }
  std::string type;
  std::string options;
  fields >> type >> skipped >> options;
  const bool is_version_2 = type == "cgroup2";
  if (!is_version_2 && !(type == "cgroup" && lists_cpu(options))) {
    return unlimited;
  }
  const fs::path below = group_of_process(root, is_version_2).lexically_relative(top);
  if (below.empty() || *below.begin() == "..") {
    return unlimited;
  }
  fs::path folder = root / fs::path(place).relative_path();
  std::int64_t limit = limit_of_group(folder, is_version_2);
  for (const fs::path& name : below) {
    limit = std::min(limit, limit_of_group(folder /= name, is_version_2));
  }
  return limit;
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  std::int64_t limit = unlimited;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    limit = std::min(limit, limit_in_mount(root, line));
  }
  return limit < unlimited ? std::optional<int>(limit) : std::nullopt;
}

}  // namespace frit::runtime
