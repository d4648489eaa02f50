#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes a simplified graph, and replaces each factorisation whose vectors nothing reads by the
/// method that does not compute them. PyTorch's capture asks for them even for `eigvalsh`.
///
///   w, v, info = prim.linalg(a, "eigh")  ->  w, info = prim.linalg(a, "eigvalsh")
///   q, r = prim.linalg(a, "qr")          ->  the upper triangle of prim.linalg(a, "geqrf")
ir::Graph drop_unread_factors(ir::Graph graph);

}  // namespace frit::passes
