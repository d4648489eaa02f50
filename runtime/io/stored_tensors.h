#pragma once

#include <functional>
#include <map>
#include <string>

#include "runtime/core/array.h"

namespace frit::runtime {

using NamedArrays = std::map<std::string, Array>;

/// Says whether to read the tensor of this name.
using Wanted = std::function<bool(const std::string& name)>;

/// The wanted tensors of a file that holds several.
struct StoredTensors {
  NamedArrays arrays;
  /// The tensors that frit cannot hold, each with the reason.
  std::map<std::string, std::string> unreadable;
};

}  // namespace frit::runtime
