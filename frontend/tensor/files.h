#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/io/stored_tensors.h"

namespace frit::frontend {

using FileReader = runtime::StoredTensors (*)(const std::filesystem::path&, const runtime::Wanted&);

/// Reads the tensors of these names, or all of them if there are no names. Raises if a named one is
/// missing or unreadable, or if the file has tensors and none of them is readable.
runtime::StoredTensors read_named(FileReader read, const std::string& path,
                                  const std::vector<std::string>& names);

}  // namespace frit::frontend
