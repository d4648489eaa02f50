#include "passes/cpu/prefetch.h"

#include <algorithm>
#include <cmath>

#include "ir/program/accesses.h"
#include "passes/cpu/cost_model.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// The loads and stores that go through the caches, at addresses that do not come from data.
std::vector<Expr> plain_accesses(const ir::Block& block) {
  std::vector<Expr> accesses = ir::accesses_in(block);
  const auto is_streamed = [&](Expr access) {
    return std::ranges::any_of(block, [&](const ir::Statement& statement) {
      const auto* store = std::get_if<ir::Store>(&statement);
      return store != nullptr && store->is_streamed && store->address.is(access);
    });
  };
  std::erase_if(accesses, [&](Expr access) {
    return access->operands.size() > 1 || access->slot == ir::scratch_buffer || is_streamed(access);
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

/// Whether each step of the sweep's inner loop takes the access to another row of memory.
bool walks_down(Expr access, const Sweep& sweep, const SymInt& vector_axis, bool is_across_rows) {
  if (access->slot == ir::scratch_buffer ||
      ir::stride_of(access->index, vector_axis) != SymInt(1)) {
    return false;
  }
  const SymInt inner = sweep.all_axes().back();
  if (access->operands.size() == 1) {
    return std::abs(typical(ir::stride_of(access->index, inner).value_or(0))) >=
           Costs::shortest_strip_stride;
  }
  const auto is_read_along = [&](const SymInt& axis) {
    return std::ranges::any_of(ir::reachable(std::span(access->operands).subspan(1)),
                               [&](Expr value) { return ir::depends_on(value->index, axis); });
  };
  return !is_across_rows && is_read_along(inner) && !is_read_along(vector_axis);
}

/// A vector loop around another walks down a narrow strip, which hardware prefetchers do not
/// follow.
void prefetch_next_strips(Kernel& kernel, const VectorPlan& plan, const Costs& costs) {
  std::vector<ir::BufferId> seen;
  for (std::size_t index = 0; index < kernel.sweeps.size(); ++index) {
    Sweep& sweep = kernel.sweeps[index];
    const auto& vector = plan.across_rows ? plan.across_rows : plan.within_sweeps[index];
    const double length = typical_points(sweep.all_axes());
    if (!vector || length < Costs::shortest_prefetched_strip ||
        (!plan.across_rows && (sweep.ordered.empty() || contains(sweep.ordered, vector->axis)))) {
      continue;
    }
    for (const Expr access : ir::accesses_in(sweep.body)) {
      const double bytes =
          length * typical_points(kernel.outer) * widest_element_bytes({&access, 1});
      if (bytes >= costs.fewest_prefetched_bytes &&
          walks_down(access, sweep, vector->axis, plan.across_rows.has_value()) &&
          std::ranges::count(seen, access->slot) == 0) {
        seen.push_back(access->slot);
        const auto lead =
            Costs::strip_lead_bytes / static_cast<std::int64_t>(size_of(access->dtype));
        sweep.body.emplace_back(
            prefetch_of(access, access->index + std::max<std::int64_t>(lead, vector->step())));
      }
    }
  }
}

void prefetch_next_row(Kernel& kernel, const VectorPlan& plan, const Costs& costs) {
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
  const double row_bytes =
      typical_points(axes) * widest_element_bytes(ir::accesses_in(kernel.sweeps[busiest].body));
  if (row_bytes > costs.longest_prefetched_row_bytes ||
      row_bytes * typical_points(kernel.outer) < costs.fewest_prefetched_bytes) {
    return;
  }

  const SymInt& row = kernel.outer.back();
  std::vector<ir::BufferId> seen;
  ir::Block prefetches;
  for (const std::size_t index : looping) {
    const Sweep& sweep = kernel.sweeps[index];
    for (const Expr access : plain_accesses(sweep.body)) {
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

/// A reduction over the packed rows of a large matrix reads one long stream. The hardware's
/// prefetcher stops at the end of each page, so the kernel fetches ahead by itself.
void prefetch_streams(Kernel& kernel, const VectorPlan& plan, const Costs& costs) {
  if (kernel.outer.empty() || kernel.sweeps.empty() || !plan.within_sweeps.front() ||
      kernel.sweeps.front().accumulators.empty() ||
      std::ranges::any_of(std::span(kernel.sweeps).subspan(1),
                          [](const Sweep& later) { return !later.all_axes().empty(); })) {
    return;
  }
  Sweep& sweep = kernel.sweeps.front();
  const SymInt& row = kernel.outer.back();
  const Shape axes = sweep.all_axes();
  for (const Expr access : plain_accesses(sweep.body)) {
    const auto width = static_cast<std::int64_t>(size_of(access->dtype));
    const double bytes =
        typical_points(axes) * typical_points(kernel.outer) * static_cast<double>(width);
    if (bytes >= costs.fewest_prefetched_bytes && row_start(access, sweep, row) &&
        ir::stride_of(access->index, row) == ir::product(extents_of(axes))) {
      sweep.body.emplace_back(
          prefetch_of(access, access->index + (Costs::stream_lead_bytes / width)));
    }
  }
}

/// The load of the index that chooses the access's row, if it goes through a dense buffer along
/// `walk`, and is all of the address that changes there.
Expr row_index_of(Expr access, const SymInt& walk, const LoopContext& context) {
  const auto moves = [&](Expr value) { return ir::depends_on(value->index, walk); };
  std::vector<Expr> moving = ir::reachable(std::span(access->operands).subspan(1));
  std::erase_if(moving, std::not_fn(moves));
  if (moving.size() != 1 || moving[0]->kind != ir::ExprNode::Kind::load ||
      moving[0]->slot == ir::scratch_buffer || !ir::is_true(moving[0]->operands[0]) ||
      ir::stride_of(moving[0]->index, walk) != SymInt(1)) {
    return {};
  }
  const ir::TensorType& layout = context.storages[moving[0]->slot].layout;
  const bool is_dense =
      layout.strides == ir::TensorType::contiguous(layout.dtype, layout.sizes).strides;
  return is_dense ? moving[0] : Expr();
}

/// A loop over indices into a large table, as in a bag or a scatter of rows, reads ahead in the
/// indices and fetches their rows.
void prefetch_indexed_rows(Sweep& sweep, const SymInt& vector_axis, const LoopContext& context) {
  if (sweep.ordered.empty()) {
    return;
  }
  for (const Expr access : ir::accesses_in(sweep.body)) {
    if (access->slot == ir::scratch_buffer ||
        ir::stride_of(access->index, vector_axis) != SymInt(1)) {
      continue;
    }
    const double bytes =
        typical(context.storages[access->slot].layout.numel()) * widest_element_bytes({&access, 1});
    const Expr index = row_index_of(access, sweep.ordered.back(), context);
    if (!index || ir::depends_on(index->index, vector_axis) ||
        bytes <= Costs(context.target).cached_span_bytes) {
      continue;
    }
    const SymInt last = context.storages[index->slot].layout.numel() - 1;
    const auto read_ahead = [&](ir::ExprNode& node) {
      if (node.kind == index->kind && node.slot == index->slot && node.index == index->index) {
        node.index = ir::min(node.index + Costs::indexed_rows_ahead, last);
      }
      return Expr();
    };
    const ir::Prefetch prefetch =
        prefetch_of(access, ir::Rewriter(*access->pool, {}, read_ahead)(access->index));
    for (const Expr operand : std::span(prefetch.address->operands).subspan(1)) {
      sweep.body.emplace_back(ir::Evaluate{operand});
    }
    sweep.body.emplace_back(prefetch);
  }
}

}  // namespace

void add_prefetches(Kernel& kernel, const VectorPlan& plan, const LoopContext& context) {
  const Costs costs(context.target);
  prefetch_next_strips(kernel, plan, costs);
  if (plan.across_rows) {
    for (Sweep& sweep : kernel.sweeps) {
      prefetch_indexed_rows(sweep, plan.across_rows->axis, context);
    }
  } else {
    prefetch_next_row(kernel, plan, costs);
    prefetch_streams(kernel, plan, costs);
  }
}

ir::Block with_next_tile_prefetched(ir::Block body, const SymInt& across, const SymInt& along,
                                    std::int64_t side) {
  for (const Expr access : plain_accesses(body)) {
    const SymInt stride = ir::stride_of(access->index, along).value_or(0);
    if (stride == 1 && ir::depends_on(access->index, across)) {
      body.emplace_back(prefetch_of(access, access->index + side));
    } else if (stride != 0 && ir::stride_of(access->index, across) == SymInt(1)) {
      // With the axes exchanged, it goes through the same elements along memory.
      const SymInt exchanged = access->index + ((across - along) * (stride - 1));
      body.emplace_back(prefetch_of(access, exchanged + (stride * side)));
    }
  }
  return body;
}

}  // namespace frit::passes
