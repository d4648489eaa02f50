#pragma once

#include <filesystem>

#include "runtime/io/stored_tensors.h"

namespace frit::runtime {

/// Reads a safetensors file, the JSON index of a checkpoint that is split into several, or a folder
/// that holds one of the two. A shard that has no wanted tensor is not opened.
StoredTensors read_checkpoint(const std::filesystem::path& path, const Wanted& is_wanted);

}  // namespace frit::runtime
