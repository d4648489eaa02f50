#pragma once

#include <nanobind/nanobind.h>

namespace frit::python {

/// Binds `draw`, which runs a random op with a key that the caller gives.
void bind_draws(nanobind::module_& module);

}  // namespace frit::python
