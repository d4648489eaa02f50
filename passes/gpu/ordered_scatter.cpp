#include "passes/gpu/ordered_scatter.h"

#include "ir/base/dtypes.h"
#include "ir/program/combine.h"
#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"
#include "passes/gpu/schedule.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Expr;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;

/// Whether a step along the axis moves every update by the same distance, as one along the columns
/// of an embedding's gradient does. The same updates then meet, wherever the axis is.
bool only_shifts(Expr address, const SymInt& axis) {
  const std::optional<SymInt> stride = ir::stride_of(address->index, axis);
  const auto varies = [&](Expr operand) { return varies_along(operand, axis); };
  return stride && !has_variable(*stride, ir::Atom::Kind::axis) &&
         !has_variable(*stride, ir::Atom::Kind::indirect) &&
         std::ranges::none_of(address->operands, varies);
}

class OrderedScatter {
 public:
  OrderedScatter(const Kernel& kernel, LoopContext& context)
      : store_(*lone_store(kernel)),
        ordered_(kernel.sweeps[0].ordered),
        updates_(ir::product(extents_of(ordered_))),
        context_(context),
        pool_(context.pool) {
    for (const SymInt& axis : kernel.outer) {
      (only_shifts(store_.address, axis) ? shifting_ : rows_).push_back(axis);
    }
  }

  ir::Steps run(KernelTable& kernels) {
    const Expr key = key_of_update();
    const Shape axes = joined(rows_, ordered_);
    keys_ = context_.new_storage(ir::TensorType::contiguous(key->dtype, extents_of(axes)));
    const Sweep fill{.body = {ir::Store{context_.element(keys_, axes), key}}};
    ir::Steps steps = schedule(Kernel{axes, {fill}}, kernels, context_);

    const auto lines =
        ir::TensorType::contiguous(DType::i64, joined(extents_of(rows_), {updates_}));
    order_ = context_.new_storage(lines);
    const ir::LibraryCall sort{.work = ir::Sort{updates_, updates_},
                               .dtype = key->dtype,
                               .batch = extents_of(rows_),
                               .operands = {{keys_, 0, lines.strides}},
                               .result = order_};
    std::ranges::move(schedule(sort, kernels, context_), std::back_inserter(steps));
    steps.emplace_back(launch_blocks(apply_runs(), kernels));
    return steps;
  }

 private:
  /// Two updates of a row have the same key if they go to the same element.
  [[nodiscard]] Expr key_of_update() const {
    ir::AxisMap origin;
    for (const SymInt& axis : shifting_) {
      origin.emplace_back(axis, 0);
    }
    const SymInt offset = ir::substitute(store_.address->index, ir::replacing(origin));
    const bool is_narrow = offset.bounds().low >= INT32_MIN && offset.bounds().high <= INT32_MAX;
    return ir::cast(pool_.index(offset), is_narrow ? DType::i32 : DType::i64);
  }

  /// Each sorted update has a thread. That of the first in a run of equal keys applies the run.
  Schedule apply_runs() {
    const Shape extents = joined(joined(extents_of(rows_), {updates_}), extents_of(shifting_));
    const SymInt item = context_.new_axis(ir::ceil_div(ir::product(extents), Costs::usual_block));
    const SymInt thread = context_.new_axis(Costs::usual_block);
    const SymInt flat = item * Costs::usual_block + thread;
    const Expr is_present = is_below(flat, ir::product(extents), pool_);
    const Shape point = coordinates_of(flat, extents);
    const SymInt& place = point[rows_.size()];

    const Shape row(point.begin(), point.begin() + std::ssize(rows_));
    const SymInt start = dot(row, context_.storages[order_].layout.strides);
    const auto update_at = [&](const SymInt& at, Expr exists) {
      return ir::ExprPool::as_index(pool_.load(DType::i64, order_, start + at, exists), updates_);
    };
    const auto key_at = [&](const SymInt& at, Expr exists) {
      return pool_.load(context_.storages[keys_].layout.dtype, keys_, start + update_at(at, exists),
                        exists);
    };
    const auto has_own_key = [&](const SymInt& at, Expr exists) {
      return both(exists,
                  ir::apply(Primitive::eq, {key_at(at, exists), key_at(place, is_present)}));
    };

    const Expr follows = has_own_key(place - 1, both(is_present, pool_.nonnegative(place - 1)));
    const Expr leads = both(is_present, ir::apply(Primitive::bit_not, {follows}));
    const Expr remaining = ir::select(leads, pool_.index(updates_ - place), pool_.index(0));
    const SymInt ahead = context_.new_axis(ir::ExprPool::as_index(remaining, updates_ + 1));
    const ir::Search run{pool_.accumulator(DType::i64, 0), ahead,
                         has_own_key(place + ahead, is_present)};

    const SymInt step = context_.new_axis(ir::ExprPool::as_index(run.count, updates_ + 1));
    const Shape update =
        coordinates_of(update_at(place + step, pool_.truth(true)), extents_of(ordered_));
    const Shape values =
        joined(joined(row, update), {point.end() - std::ssize(shifting_), point.end()});
    ir::AxisMap visited;
    for (const SymInt& axis : joined(joined(rows_, ordered_), shifting_)) {
      visited.emplace_back(axis, values[visited.size()]);
    }
    const Expr result = ir::combined(store_.combine.value(), store_.address, store_.value);
    const ir::Block body =
        ir::Rewriter(pool_, ir::replacing(visited))(ir::Block{ir::Store{store_.address, result}});
    return {.parallel = {item, thread},
            .body = {ir::Evaluate{remaining}, run, ir::Loop{.axis = step, .body = body}}};
  }

  ir::Store store_;
  /// The axes along which updates may meet, and the number of their points.
  Shape ordered_;
  SymInt updates_;
  /// The other axes. Each row is sorted by itself, and that order serves the shifting axes.
  Shape rows_;
  Shape shifting_;
  LoopContext& context_;
  ir::ExprPool& pool_;
  ir::BufferId keys_ = 0;
  ir::BufferId order_ = 0;
};

}  // namespace

bool needs_float_atomics(const Kernel& kernel) {
  const ir::Store* store = lone_store(kernel);
  return store != nullptr && store->combine && ir::is_floating(store->value->dtype) &&
         longest_sweep_of(kernel).bounds().high > Costs::longest_serial_scatter;
}

ir::Steps ordered_scatter(const Kernel& kernel, KernelTable& kernels, LoopContext& context) {
  return OrderedScatter(kernel, context).run(kernels);
}

}  // namespace frit::passes::gpu
