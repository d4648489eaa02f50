#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace frit::testing {

/// A file under tests/fixtures.
std::filesystem::path fixture(std::string_view name);

std::string contents_of(const std::filesystem::path& path);

/// An empty folder that is removed, with all that it holds, on destruction.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  /// Makes a file, and gives its path.
  std::filesystem::path write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace frit::testing
