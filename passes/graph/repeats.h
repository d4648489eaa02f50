#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph/graph.h"

// Finds the unrolled loops in a graph of primitives, for passes/graph/roll_loops.h.
namespace frit::passes {

/// The integers of a call that may advance from one iteration to the next. They are the value of a
/// whole constant, the start of a slice, or the index at which a small update starts.
std::vector<std::int64_t> offsets_of(const ir::Graph& graph, const ir::Node& node);

/// The index of the element at `offset` of a dense static layout. Empty if there is none.
std::vector<std::int64_t> index_at(std::int64_t offset, const ir::Shape& sizes,
                                   const ir::Shape& strides);

/// `count` iterations of `period` nodes each, from node `begin`. The iterations differ only in
/// their offsets, which advance evenly. An operand is either the same value in all of them, or lies
/// the same distance back in all of them.
struct Repeat {
  /// No value is read more than this many iterations after its own, but for those of the last ones.
  static constexpr std::uint32_t longest_lag = 4;

  std::uint32_t begin = 0;
  std::uint32_t period = 0;
  std::uint32_t count = 0;

  [[nodiscard]] std::uint32_t end() const { return begin + (period * count); }
};

/// Repeats of at least `fewest_iterations` that do not overlap, in order. This takes linear time.
std::vector<Repeat> find_repeats(const ir::Graph& graph, std::uint32_t fewest_iterations);

}  // namespace frit::passes
