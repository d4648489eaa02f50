#pragma once

#include "passes/decompositions/value.h"

// The forms in which a CPU's products take their right factor.
namespace frit::passes {

/// Matrices [..., depth, columns] as prim.packed_matmul wants them.
Value panels_of(const Value& matrices);

/// The half from which `x` was widened, through any views since; or else `x`.
Value unwidened(const Value& x);

bool is_view_primitive(ir::Op op);

}  // namespace frit::passes
