#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "runtime/array.h"

namespace frit::runtime {

using NamedArrays = std::map<std::string, Array>;

/// The file's metadata is ignored.
NamedArrays read_safetensors(const std::filesystem::path& path);

/// The format has no c128, so that raises.
void write_safetensors(const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace frit::runtime
