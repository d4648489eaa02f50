#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph/graph.h"
#include "passes/loops/reasons.h"

namespace frit::passes {

/// What a node of a decomposed graph is to lowering.
enum class Role : std::uint8_t {
  input,
  output,
  constant,
  iota,
  scalar,
  check,
  reshape,
  permute,
  broadcast,
  slice,
  concat,
  gather,
  /// A reduction over so few elements that it is written out.
  short_reduce,
  // These always fill a buffer.
  reduce,
  scan,
  /// A concat of too many pieces to choose among at each element.
  wide_concat,
  contiguous,
  update,
  scatter,
  /// A matmul or a sort, which the runtime carries out.
  library_call,
};

struct Materialization {
  std::vector<Role> roles;
  /// Why a node gets a buffer. Those with no reason are computed inside each of their consumers.
  std::vector<Reason> stored;
};

/// The backward sweep of fusion: weighs recomputing each value against storing it. Storing is the
/// safe side, as the forward sweep removes a buffer whose readers end up in its kernel.
Materialization choose_stored(const ir::Graph& graph, const std::vector<Reason>& required);

}  // namespace frit::passes
