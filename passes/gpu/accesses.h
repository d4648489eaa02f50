#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "passes/loops/sweeps.h"

// Small things that the GPU schedules share.
namespace frit::passes::gpu {

inline ir::Expr both(ir::Expr left, ir::Expr right) {
  return ir::apply(ir::Primitive::bit_and, {left, right});
}

inline ir::Expr is_below(const ir::SymInt& index, const ir::SymInt& limit, ir::ExprPool& pool) {
  return pool.nonnegative(limit - 1 - index);
}

/// The same element, where a further condition holds too.
inline ir::Expr only_if(ir::Expr address, ir::Expr condition) {
  return address->pool->load(address->dtype, address->slot, address->index,
                             both(address->operands[0], condition));
}

inline std::vector<ir::Expr> loads_among(std::vector<ir::Expr> values) {
  std::erase_if(values, [](ir::Expr value) { return value->kind != ir::ExprNode::Kind::load; });
  return values;
}

/// Whether the value, or anything from which it is computed, moves along the axis.
inline bool varies_along(ir::Expr value, const ir::SymInt& axis) {
  return std::ranges::any_of(ir::reachable({&value, 1}),
                             [&](ir::Expr each) { return ir::depends_on(each->index, axis); });
}

inline bool has_variable(const ir::SymInt& value, ir::Atom::Kind kind) {
  bool found = false;
  ir::for_each_atom(value, [&](const ir::SymInt& atom) { found |= atom.as_atom()->kind == kind; });
  return found;
}

/// The condition that the first of each pair is at most the second, without the guards that always
/// hold. It is absent if one never does.
inline std::optional<ir::Condition> all_at_most(
    const std::vector<std::pair<ir::SymInt, ir::SymInt>>& pairs) {
  ir::Condition condition;
  for (const auto& [low, high] : pairs) {
    if (ir::provably_less(high, low)) {
      return std::nullopt;
    }
    if (!ir::provably_nonnegative(high - low)) {
      condition.guards.push_back({low, ir::Guard::Relation::at_most, high});
    }
  }
  return condition;
}

inline ir::SymInt rows_of(const Kernel& kernel) {
  return ir::product(extents_of(kernel.outer));
}

/// The points that a row has in its longest sweep.
inline ir::SymInt longest_sweep_of(const Kernel& kernel) {
  std::optional<ir::SymInt> longest;
  for (const Sweep& sweep : kernel.sweeps) {
    if (const ir::Shape extents = extents_of(sweep.all_axes()); !extents.empty()) {
      longest = ir::max(ir::product(extents), longest.value_or(0));
    }
  }
  return longest.value_or(1);
}

/// Whether its stores must keep their order, so that one thread makes all those of a row.
inline bool is_serial(const Kernel& kernel) {
  return std::ranges::any_of(kernel.sweeps, [](const Sweep& sweep) {
    return sweep.accumulators.empty() && !sweep.ordered.empty();
  });
}

/// Whether it accumulates, stores or checks anything.
inline bool has_effects(const Sweep& sweep) {
  const auto is_check = [](ir::Expr value) { return value->kind == ir::ExprNode::Kind::check; };
  return !sweep.accumulators.empty() || !ir::stores_in(sweep.body).empty() ||
         std::ranges::any_of(ir::expressions_in(sweep.body), is_check);
}

/// The kernel's only statement, if that is a store, as a scatter's is.
inline const ir::Store* lone_store(const Kernel& kernel) {
  const bool is_alone = kernel.sweeps.size() == 1 && kernel.sweeps[0].body.size() == 1;
  return is_alone ? std::get_if<ir::Store>(kernel.sweeps[0].body.data()) : nullptr;
}

/// Everything that the kernel evaluates and stores, in order, without its loops.
inline ir::Block statements_of(const Kernel& kernel) {
  ir::Block all;
  for (const Sweep& sweep : kernel.sweeps) {
    all.insert(all.end(), sweep.body.begin(), sweep.body.end());
    all.insert(all.end(), sweep.after.begin(), sweep.after.end());
  }
  return all;
}

/// Whether one of two buffers is the other, written in place.
inline bool share_memory(ir::BufferId first, ir::BufferId second, const LoopContext& context) {
  return first != second && first < ir::shared_buffer && second < ir::shared_buffer &&
         context.storages[first].home == context.storages[second].home;
}

/// The point that is number `flat` in row-major order. Past the end, the first coordinate is too.
inline ir::Shape coordinates_of(ir::SymInt flat, const ir::Shape& extents) {
  ir::Shape coordinates(extents.size());
  for (std::size_t axis = extents.size(); axis-- > 1;) {
    const ir::SymInt rest = ir::floor_div(flat, extents[axis]);
    coordinates[axis] = flat - rest * extents[axis];
    flat = rest;
  }
  if (!coordinates.empty()) {
    coordinates[0] = flat;
  }
  return coordinates;
}

}  // namespace frit::passes::gpu
