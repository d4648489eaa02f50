#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "frontend/model/model.h"

namespace frit::frontend::aot {

struct BuildOptions {
  /// Of the files, the library target and the C identifiers. It is made into an identifier.
  std::string name;
  /// As FRIT_TARGET spells it.
  std::string target = "host";
  /// A value for each of the file's symbols. The code is tuned for these.
  std::vector<std::int64_t> examples;
  /// Whether the code serves only those sizes.
  bool fixes_sizes = false;
  int threads = 0;
};

/// Compiles the model ahead of time, and writes NAME.o, NAME.h, NAME.weights and CMakeLists.txt in
/// the folder. Returns a warning, which is usually empty.
std::string build(detail::ModelState& model, const std::filesystem::path& folder,
                  const BuildOptions& options);

}  // namespace frit::frontend::aot
