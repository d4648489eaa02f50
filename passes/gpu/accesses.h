#pragma once

#include <algorithm>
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
