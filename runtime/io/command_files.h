#pragma once

// What -i and -o mean, to the `frit` command and to a program that was built ahead of time.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/array.h"
#include "runtime/io/stored_tensors.h"

namespace frit::runtime {

enum ExitStatus : std::uint8_t { success = 0, mismatch = 1, bad_input = 2, internal_fault = 3 };

/// Runs a command. If that raises, it prints the message after the program's name.
ExitStatus exit_status_of(std::string_view program, const std::function<ExitStatus()>& command);

/// A plain number, whose bytes are the first of `bits`.
Array number_array(DType dtype, std::int64_t bits);

using BundleReader = StoredTensors (*)(const std::filesystem::path&, const Wanted&);

/// A value for each of the names that a source gives. A source is NAME=FILE.npy; NAME=NUMBER; a
/// file of several tensors, matched by name; or FILE.npy, for the first name left. The caller names
/// the reader of .npz files, so that only programs that read them link zlib.
std::vector<std::optional<Array>> read_inputs(std::span<const std::string> names,
                                              std::span<const std::string> sources,
                                              BundleReader read_npz);

/// Raises now unless `write_outputs` could write so many outputs there.
void check_output_paths(std::span<const std::string> paths, std::size_t outputs);

/// Takes one .safetensors file, or a .npy file for each output. With no path it prints them.
void write_outputs(std::span<const std::string> paths, std::span<const std::string> names,
                   std::span<const Array> outputs);

}  // namespace frit::runtime
