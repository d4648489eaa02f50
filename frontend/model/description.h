#pragma once

#include <string>

#include "frontend/model/model.h"

namespace frit::frontend {

/// What `frit info` prints: the inputs, outputs, guards, weights and ops of a model.
std::string describe(const detail::ModelState& model);

}  // namespace frit::frontend
