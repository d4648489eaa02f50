#include "passes/cpu/transposes.h"

#include <algorithm>
#include <bit>
#include <set>

#include "ir/base/dtypes.h"
#include "ir/program/accesses.h"
#include "passes/cpu/cost_model.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Block;
using ir::Expr;
using ir::Loop;
using ir::SymInt;

/// Elements that are kept in scratch while the outer loop runs.
struct Tile {
  /// The element in memory at which the inner loop starts.
  Expr first;
  SymInt inner_extent;
  SymInt inner_stride;
  SymInt scratch_start;
};

bool has_loop(const Block& block) {
  return std::ranges::any_of(block, [](const auto& each) { return !ir::blocks_of(each).empty(); });
}

/// The loops that run once in each iteration of the block's own, and hold no other.
std::vector<Loop*> innermost_loops(Block& block) {
  std::vector<Loop*> loops;
  for (ir::Statement& statement : block) {
    if (auto* reduce = std::get_if<ir::Reduce>(&statement)) {
      std::ranges::copy(innermost_loops(reduce->body), std::back_inserter(loops));
    } else if (auto* loop = std::get_if<Loop>(&statement); loop && !has_loop(loop->body)) {
      loops.push_back(loop);
    }
  }
  return loops;
}

/// The buffers that the block both stores and loads, which a tile would hold too early or too late.
std::set<ir::BufferId> passed_within(const Block& block) {
  const std::vector<Expr> stores = ir::stores_in(block);
  std::set<ir::BufferId> buffers;
  for (const Expr value : ir::expressions_in(block)) {
    if (value->kind == ir::ExprNode::Kind::load &&
        std::ranges::any_of(stores, [&](Expr store) { return store->slot == value->slot; })) {
      buffers.insert(value->slot);
    }
  }
  ir::for_each_statement(block, [&](const ir::Statement& statement) {
    if (const auto* store = std::get_if<ir::Store>(&statement); store && store->combine) {
      buffers.insert(store->address->slot);
    }
  });
  return buffers;
}

/// Sends the transposed accesses under one outer loop through tiles in scratch.
class Tiler {
 public:
  Tiler(Loop& outer, Schedule& schedule, LoopContext& context)
      : outer_(outer), schedule_(schedule), context_(context) {}

  /// Returns the copies into the tiles, the outer loop, and the copies out of the tiles.
  Block run() {
    for (Loop* inner : innermost_loops(outer_.body)) {
      if (makes_tile(*inner)) {
        tile_accesses(*inner);
      }
    }
    before_.emplace_back(std::move(outer_));
    ir::append(before_, std::move(after_));
    return std::move(before_);
  }

 private:
  [[nodiscard]] const SymInt& vector_axis(const Loop& inner) const {
    return inner.lanes > 1 ? inner.axis : outer_.axis;
  }
  [[nodiscard]] const SymInt& scalar_axis(const Loop& inner) const {
    return inner.lanes > 1 ? outer_.axis : inner.axis;
  }

  static std::int64_t longest(const SymInt& axis) { return ir::extent_of(axis).bounds().high; }

  [[nodiscard]] bool makes_tile(const Loop& inner) const {
    const auto is_long = [](const SymInt& axis) {
      return typical_points({&axis, 1}) >= Costs::shortest_transposed_side;
    };
    return (inner.lanes > 1) != (outer_.lanes > 1) && is_long(inner.axis) && is_long(outer_.axis) &&
           !ir::depends_on(ir::extent_of(inner.axis), outer_.axis) &&
           longest(inner.axis) <= largest_transposed_tile / longest(outer_.axis);
  }

  [[nodiscard]] bool is_transposed(Expr access, const Loop& inner) const {
    const auto stride = ir::stride_of(access->index, vector_axis(inner));
    return access->operands.size() == 1 && ir::is_true(access->operands[0]) && stride &&
           std::abs(typical(*stride)) > ir::widest_shuffled_stride &&
           ir::stride_of(access->index, scalar_axis(inner)) == SymInt(1);
  }

  void tile_accesses(Loop& inner) {
    std::vector<Expr> accesses = ir::accesses_in(inner.body);
    std::erase_if(accesses, [&](Expr access) { return !is_transposed(access, inner); });
    if (accesses.empty()) {
      return;
    }
    const std::set<ir::BufferId> passed = passed_within(outer_.body);
    const std::vector<Expr> stores = ir::stores_in(inner.body);
    std::vector<std::pair<Expr, Expr>> moved;
    for (const Expr access : accesses) {
      if (!passed.contains(access->slot) && tiles_.size() < Costs::most_transposed_tiles) {
        const bool is_store = std::ranges::any_of(stores, [&](Expr one) { return one.is(access); });
        moved.emplace_back(access, in_scratch(access, inner, is_store));
      }
    }
    inner.body = ir::Rewriter(context_.pool, {}, [&](const ir::ExprNode& node) {
      const auto found = std::ranges::find_if(moved, [&](const auto& entry) {
        return node.kind == ir::ExprNode::Kind::load && node.slot == entry.first->slot &&
               node.index == entry.first->index && ir::is_true(node.operands[0]);
      });
      return found == moved.end() ? Expr() : found->second;
    })(inner.body);
  }

  /// Where the access goes instead. Loops that read the same elements share one tile.
  Expr in_scratch(Expr access, const Loop& inner, bool is_store) {
    const auto size = static_cast<std::int64_t>(size_of(access->dtype));
    // An odd number of cache lines, so that a column of the tile does not crowd one set.
    const std::int64_t lines =
        ir::ceil_div(longest(vector_axis(inner)) * size, Costs::cache_line_bytes).constant();
    const std::int64_t row_bytes = (lines > 2 ? lines | 1 : lines) * Costs::cache_line_bytes;
    const Tile wanted{ir::Rewriter(context_.pool, ir::replacing({{inner.axis, 0}}))(access),
                      ir::extent_of(inner.axis),
                      ir::stride_of(access->index, inner.axis).value_or(0),
                      ir::floor_div(schedule_.scratch_bytes, size)};
    const auto known = std::ranges::find_if(tiles_, [&](const Tile& tile) {
      return tile.first.is(wanted.first) && tile.inner_extent == wanted.inner_extent &&
             tile.inner_stride == wanted.inner_stride;
    });
    const SymInt& start = (known == tiles_.end() ? wanted : *known).scratch_start;
    const Expr in_tile =
        context_.pool.load(access->dtype, ir::scratch_buffer,
                           start + (scalar_axis(inner) * (row_bytes / size)) + vector_axis(inner),
                           access->operands[0]);
    if (known == tiles_.end()) {
      tiles_.push_back(wanted);
      schedule_.scratch_bytes = schedule_.scratch_bytes + (longest(scalar_axis(inner)) * row_bytes);
      (is_store ? after_ : before_)
          .emplace_back(copy(is_store ? ir::Store{access, in_tile} : ir::Store{in_tile, access},
                             inner, is_store));
    }
    return in_tile;
  }

  /// The copy between memory and a tile. Its inner loop runs along memory, to finish each cache
  /// line before the next.
  [[nodiscard]] Loop copy(const ir::Store& store, const Loop& inner, bool is_store) const {
    const auto fitting = [](const SymInt& axis, std::int64_t bytes, DType dtype) {
      const double most = static_cast<double>(bytes) / static_cast<double>(size_of(dtype));
      const double lanes = std::min(typical_points({&axis, 1}), most);
      return static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes)));
    };
    const DType dtype = store.value->dtype;
    const SymInt& read_along = is_store ? vector_axis(inner) : scalar_axis(inner);
    const SymInt& written_along = is_store ? scalar_axis(inner) : vector_axis(inner);
    const int written = fitting(written_along, context_.target.vector_bytes, dtype);
    const int read = std::min(fitting(read_along, Costs::shuffled_bytes, dtype), written);
    const Loop along_memory{scalar_axis(inner), is_store ? written : read, 1, {store}};
    return {vector_axis(inner), is_store ? read : written, 1, {along_memory}};
  }

  Loop& outer_;
  Schedule& schedule_;
  LoopContext& context_;
  std::vector<Tile> tiles_;
  Block before_;
  Block after_;
};

/// Whether the statement is a copy into a tile, and the same one in each iteration of the loop.
bool fills_same_tile(const ir::Statement& statement, const Loop& loop, const LoopContext& context) {
  const auto* outer = std::get_if<Loop>(&statement);
  const auto* inner = outer && outer->lanes > 1 && !outer->body.empty()
                          ? std::get_if<Loop>(&outer->body.front())
                          : nullptr;
  if (inner == nullptr || inner->lanes == 1) {
    return false;
  }
  const Expr source = std::get<ir::Store>(inner->body.front()).value;
  const auto moves = [&](const SymInt& value) { return ir::depends_on(value, loop.axis); };
  const auto overwrites = [&](Expr store) {
    return store->slot != ir::scratch_buffer &&
           context.storages[store->slot].home == context.storages[source->slot].home;
  };
  return source->slot != ir::scratch_buffer && !moves(source->index) &&
         !moves(ir::extent_of(outer->axis)) && !moves(ir::extent_of(inner->axis)) &&
         std::ranges::none_of(ir::stores_in(loop.body), overwrites);
}

/// Takes the copies that `fills_same_tile` finds out of the loop, and returns them.
Block hoist_copies(Loop& loop, LoopContext& context) {
  Block copies;
  for (auto place = loop.body.begin(); place != loop.body.end();) {
    if (fills_same_tile(*place, loop, context)) {
      copies.push_back(std::move(*place));
      place = loop.body.erase(place);
    } else {
      ++place;
    }
  }
  if (copies.empty()) {
    return {};
  }
  return {ir::Branch{context.pool.nonnegative(ir::extent_of(loop.axis) - 1), std::move(copies)}};
}

Block with_tiles(Block block, Schedule& schedule, LoopContext& context) {
  Block result;
  for (ir::Statement& statement : block) {
    auto* loop = std::get_if<Loop>(&statement);
    // No copy can go inside a vector loop.
    if (loop == nullptr || loop->lanes == 1) {
      for (Block* inner : ir::blocks_of(statement)) {
        *inner = with_tiles(std::move(*inner), schedule, context);
      }
    }
    if (loop != nullptr && loop->lanes == 1) {
      ir::append(result, hoist_copies(*loop, context));
    }
    ir::append(result, loop ? Tiler(*loop, schedule, context).run() : Block{std::move(statement)});
  }
  return result;
}

}  // namespace

void tile_transposes(Schedule& schedule, LoopContext& context) {
  schedule.body = with_tiles(std::move(schedule.body), schedule, context);
}

}  // namespace frit::passes
