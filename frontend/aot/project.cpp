#include "frontend/aot/project.h"

#include <dlfcn.h>
#include <frit/version.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "ir/base/fail.h"
#include "runtime/io/file.h"

namespace frit::frontend::aot {
namespace {

namespace fs = std::filesystem;
using runtime::aot::Description;

/// It is on the first line of each text file, so that a later build may replace the file.
constexpr std::string_view mark = "Written by `frit build`";
constexpr std::string_view lists_name = "CMakeLists.txt";

bool is_plain(char letter) {
  return static_cast<unsigned char>(letter) < 128 && (std::isalnum(letter) != 0 || letter == '_');
}

std::string identifier_for(std::string_view name) {
  // CMake's generators and the program have targets of these names.
  constexpr auto reserved = std::to_array<std::string_view>(
      {"all", "clean", "depend", "edit_cache", "frit", "help", "install", "list_install_components",
       "package", "package_source", "preinstall", "rebuild_cache", "run", "test"});
  constexpr std::size_t longest = 100;
  std::string text(name.substr(0, longest));
  std::ranges::replace_if(text, std::not_fn(is_plain), '_');
  if (text.empty() || std::isalpha(text.front()) == 0 || std::ranges::count(reserved, text) > 0 ||
      text.starts_with("frit_")) {
    text.insert(0, text.empty() ? "model" : "model_");
  }
  return text;
}

/// A user's text, with nothing that could end a comment, join lines or make a trigraph.
std::string for_comment(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool is_safe = is_plain(letter) || std::string_view(" .,:-=[]").find(letter) != text.npos;
    safe += is_safe ? std::string(1, letter)
                    : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return safe;
}

/// Raises unless the file can be written, and is missing or has this text near its start.
void check_replaceable(const fs::path& path, std::string_view text) {
  runtime::check_writable(path);
  if (std::error_code missing; !fs::is_regular_file(path, missing)) {
    return;
  }
  runtime::with_path(path, [&] {
    const runtime::InputFile old(path);
    if (old.read(0, std::min<std::int64_t>(old.size(), 80)).find(text) == std::string::npos) {
      fail(Error::Kind::io, "frit did not write this file, so it will not replace it");
    }
  });
}

/// The folder of frit's CMake package, which lies beside this library, as the text of a quoted
/// argument.
std::string package_folder() {
  Dl_info library{};
  ensure(dladdr(mark.data(), &library) != 0, "the library knows its own file");
  const fs::path folder = fs::weakly_canonical(library.dli_fname).parent_path() / "cmake" / "frit";
  std::string text;
  for (const char letter : folder.native()) {
    text += std::string_view("\\\"$;").find(letter) != text.npos ? "\\" : "";
    text += letter;
  }
  return text;
}

}  // namespace

Project::Project(fs::path folder, std::string_view name)
    : folder_(std::move(folder)), name_(identifier_for(name)) {}

fs::path Project::file(std::string_view suffix) const {
  return folder_ / fmt::format("{}{}", name_, suffix);
}

void Project::check_files() const {
  runtime::check_writable(file(".o"));
  check_replaceable(file(".h"), mark);
  check_replaceable(file(".weights"), runtime::aot::weights_signature);
  check_replaceable(folder_ / lists_name, mark);
}

void Project::write(std::string_view object_file, const Description& description,
                    bool calls_linalg) const {
  runtime::write_text(file(".o"), object_file);
  runtime::write_text(file(".h"), header(description));
  runtime::write_text(folder_ / lists_name, cmake_lists(description.target, calls_linalg));
}

std::string Project::header(const Description& description) const {
  std::string table;
  const auto add_row = [&](const char* kind, std::size_t index, const std::string& name,
                           const ir::TensorType& type, const char* remark) {
    // Sizes are formulas, in which a star and a slash are never neighbours.
    table += fmt::format(" *   {} {}: {}, {}{}{}\n", kind, index, for_comment(name),
                         name_of(type.dtype), ir::to_string(type.sizes), remark);
  };
  std::size_t inputs = 0;
  for (const runtime::aot::Input& input : description.inputs) {
    if (!input.fixed_bits) {
      add_row("input", inputs++, input.name, input.type, input.is_written ? ", written" : "");
    }
  }
  for (std::size_t index = 0; const auto& [name, type] : description.outputs) {
    add_row("output", index++, name, type, "");
  }
  return fmt::format(R"(/* {mark}, for {target}.
 * Give {symbol} and the path of {name}.weights to frit_open.
 * Compiled variants: {variants}.
 *
{table} */

#ifndef FRIT_MODEL_{name}_H
#define FRIT_MODEL_{name}_H

#include <frit/runtime.h>

#ifdef __cplusplus
extern "C" {{
#endif

extern const frit_program {symbol};

enum {{ {name}_input_count = {inputs}, {name}_output_count = {outputs} }};

#ifdef __cplusplus
}}
#endif

#endif
)",
                     fmt::arg("mark", mark), fmt::arg("target", to_string(description.target)),
                     fmt::arg("symbol", symbol()), fmt::arg("name", name_),
                     fmt::arg("variants", description.variants.size()), fmt::arg("table", table),
                     fmt::arg("inputs", inputs), fmt::arg("outputs", description.outputs.size()));
}

std::string Project::cmake_lists(const ir::Target& target, bool calls_linalg) const {
  const bool is_x86 = target.architecture == ir::Target::Architecture::x86_64;
  return fmt::format(R"cmake(# {mark}. Configure this folder, or give it to add_subdirectory.
cmake_minimum_required(VERSION 3.25)
project("{name}" LANGUAGES CXX)

find_package(frit {version} EXACT REQUIRED HINTS "{package}")
frit_add_model("{name}" {architecture}{linalg})
if(PROJECT_IS_TOP_LEVEL)
  frit_add_runner(run "{name}")
endif()
)cmake",
                     fmt::arg("mark", mark), fmt::arg("name", name_),
                     fmt::arg("version", version()), fmt::arg("package", package_folder()),
                     fmt::arg("architecture", is_x86 ? "x86_64" : "aarch64"),
                     fmt::arg("linalg", calls_linalg ? " LINALG" : ""));
}

}  // namespace frit::frontend::aot
