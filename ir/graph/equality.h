#pragma once

#include <cstddef>

#include "ir/graph/graph.h"

// Whether two calls or two graphs compute the same thing in the same way. The names of placeholders
// and the sources of nodes play no part.
namespace frit::ir {

bool identical(const Call<ValueId>& left, const Call<ValueId>& right);
bool identical(const Graph& left, const Graph& right);

/// Identical calls and graphs have equal hashes.
std::size_t structural_hash(const Call<ValueId>& call);
std::size_t structural_hash(const Graph& graph);

}  // namespace frit::ir
