#pragma once

#include <filesystem>
#include <optional>

namespace frit::runtime {

/// How many processors' time the process's control groups allow it, rounded up; or nothing, if they
/// set no limit. It reads versions 1 and 2, from the `proc` and `sys` under `root`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace frit::runtime
