#pragma once

#include <nanobind/nanobind.h>

namespace frit::python {

/// Adds the table of ops, and the functions that call an op with Python's values.
void bind_ops(nanobind::module_& module);

}  // namespace frit::python
