#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string_view>

// Kinds of files that users mistake for each other, by their first bytes and by their suffixes.
namespace frit::runtime {

/// Runs `read`, which wants a file of the kind `wanted`, such as "a .npy file". If that raises, and
/// the file is of a well-known kind whose suffix is not among `own_suffixes`, the error names it.
void naming_wrong_kinds(const std::filesystem::path& path, std::string_view wanted,
                        std::initializer_list<std::string_view> own_suffixes,
                        const std::function<void()>& read);

/// By its first bytes. False if it cannot be read.
bool is_onnx_file(const std::filesystem::path& path);

/// Raises if the path ends in the suffix of a well-known format that is not among `own_suffixes`,
/// since the file would not be what its name says. `written` is as `wanted` above.
void refuse_foreign_suffix(const std::filesystem::path& path, std::string_view written,
                           std::initializer_list<std::string_view> own_suffixes);

}  // namespace frit::runtime
