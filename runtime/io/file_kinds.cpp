#include "runtime/io/file_kinds.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <optional>
#include <string>

#include "ir/base/fail.h"

namespace frit::runtime {
namespace {

using namespace std::string_view_literals;

struct Kind {
  std::string_view name;
  std::string_view advice = {};
  /// Set if frit has a reader for the kind.
  std::string_view suffix = {};
};

constexpr Kind lfs_pointer{"a Git LFS pointer", "fetch the real file with `git lfs pull`"};
constexpr Kind zip_archive{
    "a zip archive", "load_npz reads NumPy's, but frit does not read those of PyTorch", ".npz"};
constexpr Kind onnx_model{"an ONNX file", "convert it with `frit convert FILE.onnx -o FILE.frit`"};
constexpr Kind pickle{"a Python pickle"};
constexpr Kind web_page{"a web page", "its download may have failed"};

constexpr std::array<std::pair<std::string_view, Kind>, 14> magic_numbers = {{
    {"version https://git-lfs", lfs_pointer},
    {"PK\3\4", zip_archive},
    {"PK\5\6", zip_archive},
    {"\x93NUMPY", {"a .npy file", {}, ".npy"}},
    {"GGUF", {"a GGUF file"}},
    {"\x89HDF", {"an HDF5 file"}},
    {"\x1f\x8b", {"a gzip file", "decompress it first"}},
    {"\x80\2", pickle},
    {"\x80\3", pickle},
    {"\x80\4", pickle},
    {"\x80\5", pickle},
    {"<!DOCTYPE html", web_page},
    {"<!doctype html", web_page},
    {"<html", web_page},
}};

/// A length of 64 bits, which may look like any magic number, and then a JSON object.
bool is_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv;
}

/// ONNX has no magic number. It is a protocol buffer whose field 1 is a small version, and whose
/// next field is one of 2 to 8.
bool is_onnx(std::string_view start) {
  constexpr std::string_view next_tags = "\x12\x1a\x22\x28\x32\x3a\x42";
  return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < 64 &&
         next_tags.find(start[2]) != std::string_view::npos;
}

std::optional<Kind> kind_of(const std::filesystem::path& path) {
  // A pipe cannot be read again.
  if (std::error_code missing; !std::filesystem::is_regular_file(path, missing)) {
    return std::nullopt;
  }
  std::array<char, 32> bytes{};
  const std::streamsize count = std::ifstream(path).read(bytes.data(), bytes.size()).gcount();
  const std::string_view start(bytes.data(), count);
  if (is_safetensors(start)) {
    return Kind{"a safetensors file", {}, ".safetensors"};
  }
  for (const auto& [magic, kind] : magic_numbers) {
    if (start.starts_with(magic)) {
      return kind;
    }
  }
  return is_onnx(start) ? std::optional(onnx_model) : std::nullopt;
}

/// Those that say nothing of the contents, such as ".bin" and ".tmp", are not here.
constexpr std::array well_known_suffixes = std::to_array<std::string_view>(
    {".bz2",     ".ckpt", ".csv",     ".dot",         ".engine", ".frit", ".ggml", ".gguf",
     ".gz",      ".h5",   ".hdf5",    ".htm",         ".html",   ".jpeg", ".jpg",  ".json",
     ".keras",   ".mat",  ".mlmodel", ".mlpackage",   ".npy",    ".npz",  ".onnx", ".ort",
     ".parquet", ".pb",   ".pdf",     ".pickle",      ".pkl",    ".png",  ".pt",   ".pt2",
     ".pte",     ".pth",  ".py",      ".safetensors", ".so",     ".svg",  ".tar",  ".tflite",
     ".tgz",     ".tsv",  ".txt",     ".xml",         ".xz",     ".yaml", ".zip",  ".zst"});

}  // namespace

void naming_wrong_kinds(const std::filesystem::path& path, std::string_view wanted,
                        std::initializer_list<std::string_view> own_suffixes,
                        const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    const bool is_readable =
        error.kind() != Error::Kind::io && error.kind() != Error::Kind::argument;
    const std::optional<Kind> kind = is_readable ? kind_of(path) : std::nullopt;
    if (!kind || std::ranges::count(own_suffixes, kind->suffix) > 0) {
      throw;
    }
    fail(Error::Kind::format, "{}: this is {}, not {}{}{}", path.string(), kind->name, wanted,
         kind->advice.empty() ? "" : "; ", kind->advice);
  }
}

bool is_onnx_file(const std::filesystem::path& path) {
  const std::optional<Kind> kind = kind_of(path);
  return kind && kind->name == onnx_model.name;
}

void refuse_foreign_suffix(const std::filesystem::path& path, std::string_view written,
                           std::initializer_list<std::string_view> own_suffixes) {
  std::string suffix = path.extension().string();
  std::ranges::transform(suffix, suffix.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (std::ranges::count(well_known_suffixes, suffix) > 0 &&
      std::ranges::count(own_suffixes, suffix) == 0) {
    fail(Error::Kind::argument, "{}: this would be {}, not a {} file; use the suffix {}",
         path.string(), written, suffix, *own_suffixes.begin());
  }
}

}  // namespace frit::runtime
