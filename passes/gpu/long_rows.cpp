#include "passes/gpu/long_rows.h"

#include <bit>
#include <map>
#include <ranges>
#include <set>

#include "ir/base/dtypes.h"
#include "ir/program/combine.h"
#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"
#include "passes/gpu/thread_plan.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Accumulate;
using ir::Expr;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;
using Result = ir::Accumulator::Result;

/// The rows that one block takes together. Where they are columns, that is a warp's worth.
std::int64_t rows_in_block(const Kernel& kernel, LoopContext& context) {
  if (!plan_threads(kernel, Costs::work_of_one_block, context).is_across_rows) {
    return 1;
  }
  return std::clamp<std::int64_t>(rows_of(kernel).bounds().high, 1, Costs::narrowest_warp);
}

std::set<std::uint32_t> accumulators_among(const std::vector<Expr>& values) {
  std::set<std::uint32_t> ids;
  for (const Expr value : values) {
    if (value->kind == Kind::accumulator) {
      ids.insert(value->slot);
    }
  }
  return ids;
}

Accumulate& step_of(Sweep& sweep, std::uint32_t id) {
  return std::get<Accumulate>(*std::ranges::find_if(sweep.body, [id](const ir::Statement& each) {
    const auto* step = std::get_if<Accumulate>(&each);
    return step != nullptr && step->accumulator->slot == id;
  }));
}

/// A sweep whose ordered axes have been cut.
struct Parts {
  /// Its ordered axes run through one part.
  Sweep sweep;
  Shape rows;
  /// The axes that say which part it is.
  Shape numbers;
  /// Both of those, in the order of memory.
  Shape outer;
  double likely_length = 1;
};

class RowSplitter {
 public:
  RowSplitter(const Kernel& kernel, LoopContext& context) : kernel_(kernel), context_(context) {
    for (const Sweep& sweep : kernel.sweeps) {
      for (const ir::Accumulator& accumulator : sweep.accumulators) {
        next_id_ = std::max(next_id_, accumulator.id + 1);
      }
    }
  }

  std::vector<Piece> run() && {
    for (std::size_t index = 0; index < kernel_.sweeps.size(); ++index) {
      const Sweep& given = kernel_.sweeps[index];
      if (!has_effects(given)) {
        continue;
      }
      // Work on a row's results needs no launch of its own.
      const bool continues = given.all_axes().empty() && !pieces_.empty() &&
                             pieces_.back().kernel.outer == kernel_.outer;
      if (!continues) {
        stored_results_.merge(results_of_last_piece_);
      }
      Sweep sweep = in_global_memory(given);
      store_results(sweep, index + 1);
      if (continues) {
        pieces_.back().kernel.sweeps.push_back(std::move(sweep));
      } else {
        add_alone(std::move(sweep));
      }
    }
    return std::move(pieces_);
  }

 private:
  Expr new_array(DType dtype, const Shape& axes) {
    const auto layout = ir::TensorType::contiguous(dtype, extents_of(axes));
    return context_.element(context_.new_storage(layout), axes);
  }

  /// Moves the accesses to scratch, and to the results of earlier pieces, to buffers.
  Sweep in_global_memory(Sweep sweep) {
    ir::Rewriter rewrite(context_.pool, {}, [&](ir::ExprNode& node) {
      if (node.kind == Kind::load && node.slot == ir::scratch_buffer) {
        const Expr row = scratch_row(node.dtype);
        node.slot = row->slot;
        node.index = node.index + row->index;
      }
      const bool is_stored = node.kind == Kind::accumulator && stored_results_.contains(node.slot);
      return is_stored ? stored_results_.at(node.slot) : Expr();
    });
    sweep.body = rewrite(sweep.body);
    sweep.after = rewrite(sweep.after);
    return sweep;
  }

  /// The first element of the row's scratch.
  Expr scratch_row(DType dtype) {
    if (!scratch_rows_.contains(dtype)) {
      Shape sizes = extents_of(kernel_.outer);
      sizes.push_back(ir::floor_div(kernel_.scratch_bytes, size_of(dtype)));
      const ir::BufferId buffer = context_.new_storage(ir::TensorType::contiguous(dtype, sizes));
      scratch_rows_.emplace(dtype, context_.element(buffer, kernel_.outer));
    }
    return scratch_rows_.at(dtype);
  }

  /// Stores the sweep's results that are read from the sweep numbered `next` onward.
  void store_results(Sweep& sweep, std::size_t next) {
    const Kernel rest{.sweeps = {kernel_.sweeps.begin() + static_cast<std::ptrdiff_t>(next),
                                 kernel_.sweeps.end()}};
    const auto read = accumulators_among(ir::expressions_in(statements_of(rest)));
    for (const ir::Accumulator& accumulator : sweep.accumulators) {
      if (read.contains(accumulator.id)) {
        const Expr result = step_of(sweep, accumulator.id).accumulator;
        const Expr address = new_array(result->dtype, kernel_.outer);
        sweep.after.emplace_back(ir::Store{address, result});
        results_of_last_piece_.emplace(accumulator.id, address);
      }
    }
  }

  /// The sweep's independent axes become rows, which may be enough to fill the GPU.
  void add_alone(Sweep sweep) {
    Kernel alone{.outer = joined(kernel_.outer, std::exchange(sweep.axes, {})),
                 .sweeps = {std::move(sweep)}};
    if (!when_to_split(alone, context_)) {
      pieces_.push_back({std::move(alone), Costs::long_row});
    } else if (alone.sweeps[0].accumulators[0].is_scan) {
      add_scans(cut(alone));
    } else {
      add_reductions(cut(alone));
    }
  }

  Parts cut(const Kernel& alone) {
    const std::int64_t together = rows_in_block(alone, context_);
    const auto shortest = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(Costs::least_block_work / together)));
    // Parts grow with the work, so that their results stay few.
    const SymInt work = rows_of(alone) * longest_sweep_of(alone);
    SymInt length =
        (ir::floor_div(work, Costs::blocks_wanted * Costs::least_block_work) + 1) * shortest;

    Parts parts{.sweep = alone.sweeps[0],
                .rows = alone.outer,
                .likely_length = static_cast<double>(shortest)};
    ir::AxisMap within;
    for (SymInt& axis : std::views::reverse(parts.sweep.ordered)) {
      const SymInt extent = ir::extent_of(axis);
      const bool is_outermost = &axis == parts.sweep.ordered.data();
      if (is_outermost || !ir::provably_nonnegative(length - extent)) {
        const SymInt number = context_.new_axis(ir::ceil_div(extent, length));
        const SymInt step = context_.new_axis(ir::min(length, extent - number * length));
        parts.numbers.insert(parts.numbers.begin(), number);
        within.emplace_back(std::exchange(axis, step), number * length + step);
      }
      length = ir::max(ir::floor_div(length, ir::max(extent, 1)), 1);
    }
    parts.sweep.body = ir::Rewriter(context_.pool, ir::replacing(within))(parts.sweep.body);
    parts.outer =
        together > 1 ? joined(parts.numbers, parts.rows) : joined(parts.rows, parts.numbers);
    return parts;
  }

  /// Adds an accumulator to a sweep over the parts, and gives the element that holds its result.
  Expr partial(Sweep& sweep, ir::Accumulator accumulator, Accumulate step, const Shape& outer) {
    const bool is_integer = step.position || accumulator.result == Result::exponent;
    accumulator.id = next_id_++;
    step.accumulator =
        context_.pool.accumulator(is_integer ? DType::i64 : accumulator.dtype, accumulator.id);
    const Expr address = new_array(step.accumulator->dtype, outer);
    sweep.accumulators.push_back(accumulator);
    sweep.body.emplace_back(step);
    sweep.after.emplace_back(ir::Store{address, step.accumulator});
    return address;
  }

  /// Makes `sweep` reduce the values of `step` over each part. Gives the step that combines the
  /// parts' results.
  Accumulate partials(Sweep& sweep, Reduction reduction, Accumulate step, const Shape& outer) {
    const Expr value = step.value;
    const auto reduced = [&](Reduction kind, Result result, Expr position) {
      return partial(sweep, {.reduction = kind, .dtype = value->dtype, .result = result},
                     {.value = value, .position = position}, outer);
    };
    if (ir::finds_position(reduction)) {
      const Reduction best = reduction == Reduction::argmax ? Reduction::max : Reduction::min;
      step.value = reduced(best, Result::value, {});
      step.position = reduced(reduction, Result::value, step.position);
    } else if (reduction == Reduction::prod && ir::is_floating(value->dtype)) {
      // The product of a part may be out of range where no running product is.
      step.value = reduced(reduction, Result::significand, {});
      step.position = reduced(reduction, Result::exponent, {});
    } else {
      step.value = reduced(reduction, Result::value, {});
    }
    return step;
  }

  void add_reductions(Parts parts) {
    Sweep each{.ordered = parts.sweep.ordered, .body = parts.sweep.body};
    std::erase_if(each.body, [](const ir::Statement& statement) {
      return std::holds_alternative<Accumulate>(statement);
    });
    Sweep all{.ordered = parts.numbers,
              .accumulators = parts.sweep.accumulators,
              .after = parts.sweep.after};
    for (const ir::Accumulator& accumulator : all.accumulators) {
      all.body.emplace_back(
          partials(each, accumulator.reduction, step_of(parts.sweep, accumulator.id), parts.outer));
    }
    pieces_.push_back({{parts.outer, {std::move(each)}}, parts.likely_length});
    pieces_.push_back({{parts.rows, {std::move(all)}}, Costs::blocks_wanted});
  }

  /// Floats are added and multiplied in f64, and so must be carried from part to part in it.
  void widen_scans(Sweep& sweep) const {
    std::set<std::uint32_t> widened;
    for (ir::Accumulator& accumulator : sweep.accumulators) {
      if (accumulator.dtype == DType::f32 && accumulator.reduction <= Reduction::prod) {
        accumulator.dtype = DType::f64;
        widened.insert(accumulator.id);
      }
    }
    for (const std::uint32_t id : widened) {
      Accumulate& step = step_of(sweep, id);
      step.value = ir::cast(step.value, DType::f64);
    }
  }

  /// Makes a scan start each part from `carried`, which the scan over the parts gives.
  void start_from(Accumulate& step, Reduction reduction, Expr carried, const Parts& parts) const {
    const SymInt& number = parts.numbers[0];
    ir::ExprPool& pool = context_.pool;
    const Expr takes_carry =
        both(pool.nonnegative(number - 1), pool.nonnegative(-parts.sweep.ordered[0]));
    const Expr carry = ir::Rewriter(pool, ir::replacing({{number, number - 1}}))(carried);
    step.value = ir::select(
        takes_carry, ir::combined(reduction, only_if(carry, takes_carry), step.value), step.value);
  }

  /// One scan may read another. The totals of its parts then wait until that one has its carries.
  void add_scans(Parts parts) {
    widen_scans(parts.sweep);
    // The scans that have their carries.
    Sweep started{.ordered = parts.sweep.ordered};
    for (const ir::Accumulator& scan : parts.sweep.accumulators) {
      Accumulate& step = step_of(parts.sweep, scan.id);
      const auto is_running = [&](const ir::Accumulator& earlier) {
        return accumulators_among(ir::reachable({&step.value, 1})).contains(earlier.id);
      };
      Sweep totals = std::ranges::any_of(started.accumulators, is_running)
                         ? started
                         : Sweep{.ordered = started.ordered};
      Accumulate across = partials(totals, scan.reduction, step, parts.outer);
      across.accumulator = context_.pool.make({.kind = Kind::accumulator,
                                               .dtype = scan.dtype,
                                               .slot = scan.id,
                                               .index = parts.numbers[0]});
      const Expr carried = new_array(scan.dtype, parts.outer);
      const Sweep carries{.ordered = parts.numbers,
                          .accumulators = {scan},
                          .body = {across, ir::Store{carried, across.accumulator}}};
      pieces_.push_back({{parts.outer, {std::move(totals)}}, parts.likely_length});
      pieces_.push_back({{parts.rows, {carries}}, Costs::blocks_wanted});

      start_from(step, scan.reduction, carried, parts);
      started.accumulators.push_back(scan);
      started.body.emplace_back(step);
    }
    pieces_.push_back({{parts.outer, {std::move(parts.sweep)}}, parts.likely_length});
  }

  const Kernel& kernel_;
  LoopContext& context_;
  std::vector<Piece> pieces_;
  /// The elements that hold the results of accumulators, by their ids. The piece that computes a
  /// result goes on reading the accumulator.
  std::map<std::uint32_t, Expr> stored_results_;
  std::map<std::uint32_t, Expr> results_of_last_piece_;
  std::map<DType, Expr> scratch_rows_;
  std::uint32_t next_id_ = 0;
};

}  // namespace

std::optional<ir::Condition> when_to_split(const Kernel& kernel, LoopContext& context) {
  const SymInt length = longest_sweep_of(kernel);
  if (is_serial(kernel) ||
      length.bounds().high <= Costs::work_of_one_block / Costs::narrowest_warp) {
    return std::nullopt;
  }
  // The cache cannot keep such rows for a second pass, and each pass may want a layout of its own.
  const auto is_pass = [](const Sweep& sweep) { return !sweep.all_axes().empty(); };
  if (length.bounds().low > Costs::work_of_one_block &&
      std::ranges::count_if(kernel.sweeps, is_pass) > 1) {
    return ir::Condition();
  }
  const std::int64_t together = rows_in_block(kernel, context);
  return all_at_most({{rows_of(kernel), (Costs::blocks_to_fill_gpu * together) - 1},
                      {(Costs::work_of_one_block / together) + 1, length}});
}

std::vector<Piece> split_rows(const Kernel& kernel, LoopContext& context) {
  return RowSplitter(kernel, context).run();
}

}  // namespace frit::passes::gpu
