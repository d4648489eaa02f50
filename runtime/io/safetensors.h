#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "runtime/io/stored_tensors.h"

namespace frit::runtime {

using Metadata = std::map<std::string, std::string>;

/// The file's metadata is ignored unless there is a place for it.
StoredTensors read_safetensors(const std::filesystem::path& path, const Wanted& is_wanted,
                               Metadata* metadata = nullptr);
/// Reads every tensor, and raises if frit lacks the dtype of one.
NamedArrays read_safetensors(const std::filesystem::path& path, Metadata* metadata = nullptr);
/// Reads none of the tensors.
Metadata read_safetensors_metadata(const std::filesystem::path& path);

/// The format has no c128, so that raises.
void write_safetensors(const std::filesystem::path& path, const NamedArrays& arrays,
                       const Metadata& metadata = {});

}  // namespace frit::runtime
