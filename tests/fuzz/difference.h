#pragma once

#include <functional>
#include <optional>
#include <string>

#include "fuzz/program.h"

namespace frit::fuzz {

using Function = std::function<Tensors(const Tensors& inputs, const Numbers& numbers)>;

/// What a candidate throws to pass over a call.
struct Refusal {};

/// Makes each of the program's calls eagerly and through `candidate`, and describes the first
/// difference in errors, results, written inputs or aliasing. What the candidate allocates lies
/// between guard pages.
std::optional<std::string> find_difference(const Program& program, const Function& candidate,
                                           Device device = {});

}  // namespace frit::fuzz
