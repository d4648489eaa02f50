#include "passes/gpu/restructure.h"

#include <cmath>
#include <ranges>

#include "ir/program/combine.h"
#include "ir/sizes/guards.h"
#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"
#include "passes/loops/estimates.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

Kernel pointwise(Shape axes, ir::Store store) {
  return {.outer = std::move(axes), .sweeps = {{.body = {store}}}};
}

/// The coordinates of an address that come from data, if two iterations with the same outer axes
/// meet exactly when they agree on all of them.
std::optional<Shape> data_coordinates(Expr address, const Shape& ordered,
                                      const LoopContext& context) {
  const ir::TensorType& layout = context.storages[address->slot].layout;
  Shape coordinates;
  ir::for_each_atom(address->index, [&](const SymInt& atom) {
    if (atom.as_atom()->kind == ir::Atom::Kind::indirect && !contains(coordinates, atom)) {
      coordinates.push_back(atom);
    }
  });
  std::vector<bool> is_taken(layout.sizes.size());
  const auto takes_an_axis = [&](const SymInt& coordinate) {
    for (std::size_t axis = 0; axis < is_taken.size(); ++axis) {
      if (!is_taken[axis] && ir::extent_of(coordinate) == layout.sizes[axis] &&
          ir::stride_of(address->index, coordinate) == layout.strides[axis]) {
        is_taken[axis] = true;
        return true;
      }
    }
    return false;
  };
  const auto moves_it = [&](const SymInt& axis) { return ir::depends_on(address->index, axis); };
  if (std::ranges::any_of(ordered, moves_it) || !std::ranges::all_of(coordinates, takes_an_axis)) {
    return std::nullopt;
  }
  return coordinates;
}

/// Of the iterations that meet at an element, the last must win. They first agree on which that is.
std::vector<Kernel> elect_last_writers(const Kernel& kernel, const ir::Store& store,
                                       const Shape& coordinates, LoopContext& context) {
  const Shape& ordered = kernel.sweeps[0].ordered;
  Shape keyed = kernel.outer;
  std::erase_if(keyed, [&](const SymInt& axis) {
    return std::ranges::none_of(store.address->operands,
                                [&](Expr operand) { return varies_along(operand, axis); });
  });
  const auto turns = ir::TensorType::contiguous(DType::i64, extents_of(ordered));
  const DType dtype = turns.numel().bounds().high <= INT32_MAX ? DType::i32 : DType::i64;
  const Expr turn = ir::cast(context.pool.index(dot(ordered, turns.strides)), dtype);

  const Shape key = joined(keyed, coordinates);
  const ir::BufferId last_turns =
      context.new_storage(ir::TensorType::contiguous(dtype, extents_of(key)));
  const Expr last = context.element(last_turns, key, store.address->operands[0]);
  const Expr wins = ir::apply(ir::Primitive::eq, {last, turn});
  return {pointwise(joined(keyed, ordered), {last, context.pool.integer(dtype, 0)}),
          pointwise(joined(keyed, ordered), {last, turn, ir::Reduction::max}),
          pointwise(joined(kernel.outer, ordered), {only_if(store.address, wins), store.value})};
}

/// What one sweep stores for later ones.
struct RowArray {
  /// Says which iteration stores an element, counted from `start`.
  Stage producer;
  SymInt start;
  Expr value;
  double points = 0;
};

class RowForwarder {
 public:
  RowForwarder(Kernel& kernel, LoopContext& context)
      : kernel_(kernel), context_(context), stores_(ir::stores_in(statements_of(kernel))) {
    stays_in_registers_ = std::ranges::all_of(kernel.sweeps, [](const Sweep& sweep) {
      return ir::product(extents_of(sweep.all_axes())).bounds().high <= Costs::longest_register_row;
    });
  }

  void run() {
    for (Sweep& sweep : kernel_.sweeps) {
      ir::Rewriter forward(context_.pool, {}, [&](ir::ExprNode& node) {
        return node.kind == Kind::load ? forwarded(node, sweep) : Expr();
      });
      for (ir::Block* block : {&sweep.body, &sweep.after}) {
        for (ir::Statement& statement : *block) {
          if (auto* store = std::get_if<ir::Store>(&statement)) {
            store->value = forward(store->value);
          } else {
            statement = forward(ir::Block{statement}).front();
          }
        }
      }
      for (const ir::Statement& statement : sweep.body) {
        if (const auto* store = std::get_if<ir::Store>(&statement)) {
          arrays_.push_back(array_of(*store, sweep));
        }
      }
    }
    drop_unread_scratch();
  }

 private:
  [[nodiscard]] RowArray array_of(const ir::Store& store, const Sweep& sweep) const {
    const bool is_scratch = store.address->slot == ir::scratch_buffer;
    const Shape axes = joined(is_scratch ? Shape() : kernel_.outer, sweep.all_axes());
    ir::AxisMap origin;
    for (const SymInt& axis : axes) {
      origin.emplace_back(axis, 0);
    }
    return {.producer = {.axes = axes, .address = store.address},
            .start = ir::substitute(store.address->index, ir::replacing(origin)),
            .value = is_worth_repeating(store, sweep) ? store.value : Expr(),
            .points = typical_points(sweep.all_axes())};
  }

  [[nodiscard]] bool is_worth_repeating(const ir::Store& store, const Sweep& sweep) const {
    const std::vector<Expr> parts = ir::reachable({&store.value, 1});
    int streams = 0;
    for (const Expr part : parts) {
      const bool is_running = part->kind == Kind::accumulator && part->index != 0;
      const auto overwrites_it = [&](Expr address) {
        return share_memory(address->slot, part->slot, context_);
      };
      if (is_running || (part->kind == Kind::load && std::ranges::any_of(stores_, overwrites_it))) {
        return false;
      }
      const auto moves = [&](const SymInt& axis) { return ir::depends_on(part->index, axis); };
      streams += part->kind == Kind::load && std::ranges::any_of(sweep.all_axes(), moves) ? 1 : 0;
    }
    // Reading a long row's inputs again, from the cache, beats writing it out and reading it back.
    const bool saves_traffic =
        store.address->slot == ir::scratch_buffer && streams <= Costs::most_repeated_streams;
    return stays_in_registers_ ? parts.size() <= Costs::most_held_expressions
                               : saves_traffic && parts.size() <= Costs::most_repeated_expressions;
  }

  [[nodiscard]] Expr forwarded(const ir::ExprNode& load, const Sweep& reader) const {
    for (const RowArray& array : std::views::reverse(arrays_)) {
      const Expr address = array.producer.address;
      const SymInt offset = load.index - array.start;
      if (address->slot != load.slot || address->dtype != load.dtype) {
        continue;
      }
      const SymInt count = ir::product(extents_of(array.producer.axes));
      if (load.slot == ir::scratch_buffer &&
          (!ir::provably_nonnegative(offset) || !ir::provably_less(offset, count))) {
        continue;
      }
      const auto iteration = writing_iteration(array.producer, offset);
      if (!array.value || !iteration || !ir::is_true(load.operands[0]) ||
          !ir::is_true(address->operands[0]) || typical_points(reader.all_axes()) > array.points) {
        return {};
      }
      return ir::Rewriter(context_.pool, ir::replacing(*iteration))(array.value);
    }
    return {};
  }

  void drop_unread_scratch() {
    const std::vector<Expr> loads = loads_among(ir::expressions_in(statements_of(kernel_)));
    if (std::ranges::any_of(loads, [](Expr load) { return load->slot == ir::scratch_buffer; })) {
      return;
    }
    kernel_.scratch_bytes = 0;
    for (Sweep& sweep : kernel_.sweeps) {
      for (ir::Block* block : {&sweep.body, &sweep.after}) {
        for (ir::Statement& statement : *block) {
          const auto* store = std::get_if<ir::Store>(&statement);
          if (store != nullptr && store->address->slot == ir::scratch_buffer) {
            statement = ir::Evaluate{store->value};
          }
        }
      }
    }
    std::erase_if(kernel_.sweeps,
                  [](const Sweep& sweep) { return !sweep.axes.empty() && !has_effects(sweep); });
  }

  Kernel& kernel_;
  LoopContext& context_;
  std::vector<Expr> stores_;
  bool stays_in_registers_ = false;
  std::vector<RowArray> arrays_;
};

/// The loads that are contiguous along `across`, and would fetch a sector for each step `along`.
std::vector<Expr> transposed_loads(const ir::Block& body, const SymInt& along,
                                   const SymInt& across) {
  std::vector<Expr> loads = loads_among(ir::expressions_in(body));
  std::erase_if(loads, [&](Expr load) {
    const auto stride = ir::stride_of(load->index, along);
    // Complex numbers and pairs have a stride of 2.
    const auto step = ir::stride_of(load->index, across);
    return !stride || (step != SymInt(1) && step != SymInt(2)) ||
           std::abs(typical(*stride)) * static_cast<double>(size_of(load->dtype)) <
               Costs::sector_bytes;
  });
  return loads;
}

void load_through_tiles(Kernel& kernel, const SymInt& across, std::vector<Expr> loads,
                        LoopContext& context) {
  loads.resize(std::min(loads.size(), Costs::most_transposed_tiles));
  std::int64_t point_bytes = 0;
  for (const Expr load : loads) {
    point_bytes += static_cast<std::int64_t>(size_of(load->dtype));
  }
  const std::int64_t side = Costs::transposed_tile_side(point_bytes);
  // One more than the side, so that a column of the tile lies in different banks.
  const std::int64_t pitch = side + 1;

  const Shape whole{kernel.outer.back(), across};
  std::erase_if(kernel.outer, [&](const SymInt& axis) { return contains(whole, axis); });
  Shape tiles;
  for (const SymInt& axis : whole) {
    tiles.push_back(context.new_axis(ir::ceil_div(ir::extent_of(axis), side)));
  }
  kernel.outer.insert(kernel.outer.end(), tiles.rbegin(), tiles.rend());
  const auto enter_tile = [&](Shape& within) {
    ir::AxisMap point;
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      const SymInt first = tiles[axis] * side;
      within.push_back(context.new_axis(ir::min(side, ir::extent_of(whole[axis]) - first)));
      point.emplace_back(whole[axis], first + within.back());
    }
    return ir::replacing(point);
  };

  Sweep fill;
  Sweep use;
  ir::Rewriter for_fill(context.pool, enter_tile(fill.axes));
  ir::Rewriter for_use(context.pool, enter_tile(use.axes));
  std::vector<std::pair<Expr, Expr>> tiled;
  for (const Expr load : loads) {
    const auto size = static_cast<std::int64_t>(size_of(load->dtype));
    const auto cell = [&](const Shape& within) {
      const SymInt start = ir::floor_div(kernel.scratch_bytes, size);
      return context.pool.load(load->dtype, ir::scratch_buffer,
                               start + within[0] * pitch + within[1], context.pool.truth(true));
    };
    fill.body.emplace_back(ir::Store{cell(fill.axes), for_fill(load)});
    tiled.emplace_back(for_use(load), cell(use.axes));
    kernel.scratch_bytes = kernel.scratch_bytes + ir::ceil_div(side * pitch * size, 64) * 64;
  }
  ir::Rewriter read_tiles(context.pool, {}, [&](const ir::ExprNode& node) {
    const auto found = std::ranges::find_if(tiled, [&](const auto& entry) {
      const Expr load = entry.first;
      return node.kind == Kind::load && node.slot == load->slot && node.dtype == load->dtype &&
             node.index == load->index && node.operands[0].is(load->operands[0]);
    });
    return found == tiled.end() ? Expr() : found->second;
  });
  use.body = read_tiles(for_use(kernel.sweeps[0].body));
  std::ranges::reverse(use.axes);
  kernel.sweeps = {std::move(fill), std::move(use)};
}

}  // namespace

std::vector<Kernel> parallelize_scatter(Kernel kernel, LoopContext& context) {
  const ir::Store* store = lone_store(kernel);
  if (store == nullptr) {
    return {std::move(kernel)};
  }
  Sweep& sweep = kernel.sweeps.front();
  if (longest_sweep_of(kernel).bounds().high <= Costs::longest_serial_scatter) {
    if (store->combine) {
      const Expr result = ir::combined(*store->combine, store->address, store->value);
      sweep.body = {ir::Store{store->address, result}};
    }
    return {std::move(kernel)};
  }
  const auto changes_value = [&](const SymInt& axis) { return varies_along(store->value, axis); };
  if (store->combine || std::ranges::none_of(sweep.ordered, changes_value)) {
    return {pointwise(joined(kernel.outer, sweep.all_axes()), *store)};
  }
  const auto coordinates = data_coordinates(store->address, sweep.ordered, context);
  if (coordinates && sweep.axes.empty()) {
    return elect_last_writers(kernel, *store, *coordinates, context);
  }
  return {std::move(kernel)};
}

void forward_rows(Kernel& kernel, LoopContext& context) {
  if (kernel.sweeps.size() > 1) {
    RowForwarder(kernel, context).run();
  }
}

void tile_transposes(Kernel& kernel, LoopContext& context) {
  const auto is_long = [](const SymInt& axis) {
    return typical(ir::extent_of(axis)) >= Costs::shortest_transposed_side;
  };
  if (kernel.sweeps.size() != 1 || !kernel.sweeps[0].all_axes().empty() ||
      !kernel.sweeps[0].accumulators.empty() || kernel.outer.size() < 2 ||
      !is_long(kernel.outer.back())) {
    return;
  }
  // A scatter's axes are in no useful order, and it may read the element that it stores.
  const ir::Block& body = kernel.sweeps[0].body;
  if (std::ranges::any_of(ir::stores_in(body), [&](Expr address) {
        return address->operands.size() > 1 ||
               std::ranges::any_of(ir::expressions_in(body),
                                   [&](Expr value) { return value.is(address); });
      })) {
    return;
  }
  for (const SymInt& across : Shape(kernel.outer.begin(), kernel.outer.end() - 1)) {
    const std::vector<Expr> loads = transposed_loads(body, kernel.outer.back(), across);
    if (is_long(across) && !loads.empty()) {
      load_through_tiles(kernel, across, loads, context);
      return;
    }
  }
}

}  // namespace frit::passes::gpu
