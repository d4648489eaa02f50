#include "passes/prefetch.h"

#include <algorithm>

#include "passes/estimates.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// Smaller tensors are likely to be in a core's own cache already.
constexpr double fewest_elements = 65536;
/// Longer rows would push each other out of it.
constexpr double longest_row = 49152;

/// The loads and stores that go to memory, at addresses that do not come from data.
std::vector<Expr> plain_accesses(const Sweep& sweep) {
  std::vector<Expr> accesses = ir::expressions_in(sweep.body);
  std::ranges::copy(ir::stores_in(sweep.body), std::back_inserter(accesses));
  std::erase_if(accesses, [](Expr access) {
    return access->kind != ir::ExprNode::Kind::load || access->operands.size() > 1 ||
           access->slot == ir::scratch_buffer;
  });
  return accesses;
}

ir::Prefetch prefetch_of(Expr access, const SymInt& offset) {
  ir::ExprPool& pool = *access->pool;
  return {pool.load(access->dtype, access->slot, offset, pool.truth(true))};
}

/// Where a row starts, if the sweep accesses it from end to end and the next row lies after it.
std::optional<SymInt> row_start(Expr access, const Sweep& sweep, const SymInt& row) {
  const Shape axes = sweep.all_axes();
  const auto layout = ir::TensorType::contiguous(access->dtype, extents_of(axes));
  SymInt start = access->index - dot(axes, layout.strides);
  const auto moves = [&](const SymInt& axis) { return ir::depends_on(start, axis); };
  if (std::ranges::any_of(axes, moves) || !moves(row)) {
    return std::nullopt;
  }
  return start;
}

/// Rows that run side by side walk down a narrow strip, which hardware prefetchers do not follow.
void prefetch_next_strip(Kernel& kernel, const Vectorized& vector) {
  std::vector<ir::BufferId> seen;
  for (Sweep& sweep : kernel.sweeps) {
    const double length = typical_points(sweep.all_axes());
    if (length < 8 || length * typical_points(kernel.outer) < fewest_elements) {
      continue;
    }
    for (const Expr access : plain_accesses(sweep)) {
      if (ir::stride_of(access->index, vector.axis) == SymInt(1) &&
          ir::depends_on(access->index, sweep.all_axes().back()) &&
          std::ranges::count(seen, access->slot) == 0) {
        seen.push_back(access->slot);
        sweep.body.emplace_back(prefetch_of(access, access->index + vector.step()));
      }
    }
  }
}

void prefetch_next_row(Kernel& kernel, const VectorPlan& plan) {
  std::vector<std::size_t> looping;
  for (std::size_t index = 0; index < kernel.sweeps.size(); ++index) {
    const auto& vector = plan.within_sweeps[index];
    if (vector && vector->axis == kernel.sweeps[index].all_axes().back()) {
      looping.push_back(index);
    }
  }
  if (kernel.outer.empty() || looping.size() < 2) {
    return;
  }
  // The first sweep is busy with its own loads.
  const std::size_t busiest = *std::ranges::max_element(
      looping.begin() + 1, looping.end(), {},
      [&](std::size_t index) { return instructions_in(kernel.sweeps[index]); });
  const Shape axes = kernel.sweeps[busiest].all_axes();
  const auto layout = ir::TensorType::contiguous(DType::f32, extents_of(axes));
  const double length = typical_points(axes);
  if (length > longest_row || length * typical_points(kernel.outer) < fewest_elements) {
    return;
  }

  const SymInt& row = kernel.outer.back();
  std::vector<ir::BufferId> seen;
  ir::Block prefetches;
  for (const std::size_t index : looping) {
    const Sweep& sweep = kernel.sweeps[index];
    for (const Expr access : plain_accesses(sweep)) {
      auto start = row_start(access, sweep, row);
      if (!start || std::ranges::count(seen, access->slot) > 0) {
        continue;
      }
      seen.push_back(access->slot);
      if (index <= busiest) {
        start = ir::substitute(*start, ir::replacing({{row, row + 1}}));
      }
      prefetches.emplace_back(prefetch_of(access, *start + dot(axes, layout.strides)));
    }
  }
  std::ranges::move(prefetches, std::back_inserter(kernel.sweeps[busiest].body));
}

}  // namespace

void add_prefetches(Kernel& kernel, const VectorPlan& plan) {
  if (plan.across_rows) {
    prefetch_next_strip(kernel, *plan.across_rows);
  } else {
    prefetch_next_row(kernel, plan);
  }
}

}  // namespace frit::passes
