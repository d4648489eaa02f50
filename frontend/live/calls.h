#pragma once

// What a C++ function does with its state in a call, and in the rehearsals that must leave that
// state alone. `compare` and `profile` are here too, under the names in their public headers.

#include <frit/compile.h>

#include <cstddef>

namespace frit::frontend::live {

/// Runs the body, and then its ops. The last `destinations` tensors only receive results.
detail::Leaves call(const detail::Function& function, const detail::Body& body,
                    const detail::Leaves& arguments, std::size_t destinations);

/// Compiles what a call would run.
void prepare(const detail::Function& function, const detail::Body& body,
             const detail::Leaves& arguments);

enum class Assignments : bool { allowed, refused };

/// A function that has traced the body once, for the arguments of the newest variant, and so holds
/// what the body captures and guards on what it reads. It can be saved, but may have no code to
/// run. If the body leaves new tensors in variables, it is the function itself.
detail::Function traced_once(const detail::Function& function, const detail::Body& body,
                             Assignments assignments);

}  // namespace frit::frontend::live
