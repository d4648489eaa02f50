#pragma once

#include <filesystem>

#include "runtime/io/stored_tensors.h"

namespace frit::runtime {

/// A zip archive of .npy files, stored or deflated. The names do not include the suffix.
StoredTensors read_npz(const std::filesystem::path& path, const Wanted& is_wanted);

}  // namespace frit::runtime
