#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/graph/graph.h"

// Finds the unrolled loops in a functional graph, for passes/rolling/roll_loops.h.
namespace frit::passes {

/// `count` iterations of `period` nodes each, from node `begin`. The iterations differ only in
/// their offsets (passes/rolling/offsets.h), which advance evenly. An operand is either the same
/// value in all of them, or lies the same distance back in all of them.
struct Repeat {
  /// No value is read more than this many iterations after its own, but for those of the last
  /// iterations and those that are collected.
  static constexpr std::uint32_t longest_lag = 4;
  /// Unless a loop of this many has the same body. Then half as many are enough.
  static constexpr std::uint32_t fewest_iterations = 8;

  std::uint32_t begin = 0;
  std::uint32_t period = 0;
  std::uint32_t count = 0;

  [[nodiscard]] std::uint32_t end() const { return begin + (period * count); }
};

/// Whether the node may collect a value from each iteration of a loop, as `stack(history)` does.
bool collects(const ir::Node& node);

/// Whether a node's results have other sizes in the next iteration.
bool changes_size(const ir::Graph& graph, std::uint32_t position, std::uint32_t period);

/// Repeats that are wanted and do not overlap, in order. This takes linear time.
std::vector<Repeat> find_repeats(const ir::Graph& graph,
                                 const std::function<bool(const Repeat&)>& is_wanted);

}  // namespace frit::passes
