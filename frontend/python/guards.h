#pragma once

// Guards on what a Python function captures. A snapshot is a list of them, begun by _guards.py.

#include <span>

#include "frontend/python/values.h"

namespace frit::python {

bool all_hold(nb::handle guards);
/// Names the first guard that does not hold.
std::string describe_failure(nb::handle guards);

/// Ends a trace. Adds guards on the memory of the tensors that it captured, if there is a snapshot,
/// and raises if it writes or returns one that would wrongly be shared by all calls.
void guard_captures(const BodyScope& scope, std::span<const Tensor> results, nb::handle snapshot);

}  // namespace frit::python
