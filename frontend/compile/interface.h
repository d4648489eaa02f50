#pragma once

#include "frontend/compile/variant.h"
#include "ir/format/interface.h"

namespace frit::frontend {

/// Describes the variant's arguments and results in its traced graph, so that the graph can be
/// saved and called without the signature. The inputs are the tensors, then the scalars, then the
/// rest. It needs the trace's symbol scope.
void add_interface(Variant& variant, bool reads_layouts);

/// A scalar that is not symbolic, as a file holds it.
ir::Argument plain_value(const Scalar& scalar);

}  // namespace frit::frontend
