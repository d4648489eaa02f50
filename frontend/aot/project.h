#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/aot/description.h"

namespace frit::frontend::aot {

/// The folder that `frit build` writes.
class Project {
 public:
  /// The name may be any text. What is not safe in C, CMake or a file's name is replaced.
  Project(std::filesystem::path folder, std::string_view name);

  [[nodiscard]] std::filesystem::path file(std::string_view suffix) const;
  /// Of the `frit_program`.
  [[nodiscard]] std::string symbol() const { return name_ + "_program"; }

  /// Raises if a file cannot be written, or would replace a header, weights or a CMakeLists.txt
  /// that frit did not write.
  void check_files() const;
  /// Writes all but the weights.
  void write(std::string_view object_file, const runtime::aot::Description& description,
             bool calls_linalg) const;

 private:
  [[nodiscard]] std::string header(const runtime::aot::Description& description) const;
  [[nodiscard]] std::string cmake_lists(const ir::Target& target, bool calls_linalg) const;

  std::filesystem::path folder_;
  std::string name_;
};

}  // namespace frit::frontend::aot
