#include "passes/loops/coalesce.h"

#include <algorithm>

namespace frit::passes {
namespace {

using ir::Shape;
using ir::SymInt;

/// Every index in the sweeps that is not a constant.
Shape indices_in(std::span<const Sweep> sweeps) {
  Shape indices;
  for (const Sweep& sweep : sweeps) {
    for (const ir::Block* block : {&sweep.body, &sweep.after}) {
      for (const auto& values : {ir::expressions_in(*block), ir::stores_in(*block)}) {
        for (const ir::Expr value : values) {
          indices.push_back(value->index);
        }
      }
    }
  }
  std::erase_if(indices, [](const SymInt& index) { return index.is_constant(); });
  return indices;
}

bool can_merge(const SymInt& high, const SymInt& low, std::span<const Sweep> sweeps,
               const Shape& indices) {
  for (const Sweep& sweep : sweeps) {
    if (has_extent_along(sweep, high) || has_extent_along(sweep, low)) {
      return false;
    }
  }
  return std::ranges::all_of(indices, [&](const SymInt& index) {
    const auto stride = ir::stride_of(index, low);
    return stride && !ir::depends_on(*stride, high) &&
           ir::stride_of(index, high) == *stride * ir::extent_of(low);
  });
}

void coalesce(Shape& axes, std::span<Sweep> sweeps, LoopContext& context) {
  if (axes.size() < 2) {
    return;
  }
  const Shape indices = indices_in(sweeps);
  Shape merged;
  ir::AxisMap replacements;
  SymInt extent = 1;
  std::size_t first = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    extent = extent * ir::extent_of(axes[axis]);
    if (axis + 1 < axes.size() && can_merge(axes[axis], axes[axis + 1], sweeps, indices)) {
      replacements.emplace_back(axes[axis], 0);
      continue;
    }
    merged.push_back(axis == first ? axes[axis] : context.new_axis(extent));
    replacements.emplace_back(axes[axis], merged.back());
    extent = 1;
    first = axis + 1;
  }
  if (merged.size() == axes.size()) {
    return;
  }
  axes = merged;
  ir::Rewriter rewrite(context.pool, ir::replacing(replacements));
  for (Sweep& sweep : sweeps) {
    sweep.body = rewrite(sweep.body);
    sweep.after = rewrite(sweep.after);
  }
}

}  // namespace

bool has_extent_along(const Sweep& sweep, const SymInt& axis) {
  Shape indices = extents_of(sweep.all_axes());
  for (const int id : data_behind(ir::product(extents_of(sweep.ordered)))) {
    const ir::Expr length = ir::expressions_in(sweep.body).front()->pool->at(id);
    for (const ir::Expr value : ir::reachable({&length, 1})) {
      indices.push_back(value->index);
    }
  }
  return std::ranges::any_of(indices,
                             [&](const SymInt& index) { return ir::depends_on(index, axis); });
}

void coalesce_axes(Kernel& kernel, LoopContext& context) {
  coalesce(kernel.outer, kernel.sweeps, context);
  for (Sweep& sweep : kernel.sweeps) {
    coalesce(sweep.axes, {&sweep, 1}, context);
    coalesce(sweep.ordered, {&sweep, 1}, context);
  }
}

}  // namespace frit::passes
