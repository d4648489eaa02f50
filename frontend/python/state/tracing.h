#pragma once

#include <span>

#include "frontend/compile/trace_arguments.h"
#include "frontend/python/state/imports.h"
#include "frontend/python/trees.h"

namespace frit::python {

/// `_core.Trace`: what the Python half asks of the trace that is under way. The Python half drops
/// it when the trace ends.
struct OpenTrace {
  frontend::TraceArguments& arguments;
  std::span<const nb::object> nodes;
  StateImports& imports;
};

}  // namespace frit::python
