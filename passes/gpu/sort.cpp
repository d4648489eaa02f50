#include "passes/gpu/sort.h"

#include <array>
#include <bit>

#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"
#include "passes/gpu/schedule.h"
#include "passes/loops/estimates.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Expr;
using ir::Primitive;
using ir::SymInt;

/// More keys than any GPU's memory holds.
constexpr std::int64_t longest_row = std::int64_t{1} << 38;
/// Stands for the length of the runs, so that all merges share one kernel.
constexpr int width_symbol = INT32_MAX;

/// A thread's key, within a line of sorted runs.
struct Key {
  Expr value;
  Expr is_present;
  /// The run that it is in, and its place there.
  SymInt run;
  Expr rank;
};

/// Keys that lie side by side in a buffer.
struct Line {
  ir::BufferId buffer = 0;
  SymInt start;
  SymInt length;
};

/// Where a row's keys, and the positions that they came from, wait for the next merge.
struct Runs {
  ir::BufferId keys = 0;
  ir::BufferId positions = 0;
};

class SortBuilder {
 public:
  SortBuilder(const ir::LibraryCall& library_call, LoopContext& context)
      : library_call_(library_call),
        sort_(std::get<ir::Sort>(library_call.work)),
        context_(context),
        pool_(context.pool),
        rows_(ir::product(library_call.batch)) {
    const double likely = std::clamp<double>(typical(sort_.length), 1, Costs::longest_sorted_tile);
    tile_ = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(likely)));
    const ir::Shape sizes{rows_ * sort_.length * is_longer_than(tile_)};
    for (Runs& runs : runs_) {
      runs = {context.new_storage(ir::TensorType::contiguous(library_call.dtype, sizes)),
              context.new_storage(ir::TensorType::contiguous(DType::i64, sizes))};
    }
  }

  ir::Steps run(KernelTable& kernels) {
    ir::Steps steps{launch_blocks(sort_tiles(), kernels)};
    const SymInt symbol = SymInt::symbol(width_symbol);
    const std::int64_t longest = std::min(sort_.length.bounds().high, longest_row);
    for (std::int64_t width = tile_; width < longest; width *= Costs::runs_at_once) {
      ir::Launch launch = launch_blocks(merge_runs(symbol), kernels);
      std::ranges::replace(launch.sizes, symbol, SymInt(width));
      launch.items = launch.items * is_longer_than(width);
      steps.emplace_back(std::move(launch));
      std::swap(runs_[0], runs_[1]);
    }
    return steps;
  }

 private:
  /// 1 or 0.
  [[nodiscard]] SymInt is_longer_than(std::int64_t width) const {
    return ir::min(ir::max(sort_.length - width, 0), 1);
  }

  /// The key's rank once its run is merged with the others of its group of `runs`.
  Expr merged_rank(const Key& key, const Line& line, const SymInt& width, int runs,
                   ir::Block& body) {
    const SymInt own = ir::mod(key.run, runs);
    Expr rank = key.rank;
    for (int step = 1; step < runs; ++step) {
      const SymInt other = ir::mod(key.run + step, runs);
      const SymInt first = (key.run - own + other) * width;
      const SymInt place = context_.new_axis(ir::max(ir::min(width, line.length - first), 0));
      const Expr rival =
          pool_.load(library_call_.dtype, line.buffer, line.start + first + place, key.is_present);
      // Of equal keys, those in earlier runs go first.
      const Expr precedes =
          ir::select(is_below(other, own, pool_), ir::apply(Primitive::le, {rival, key.value}),
                     ir::apply(Primitive::lt, {rival, key.value}));
      const Expr count = pool_.accumulator(DType::i64, static_cast<std::uint32_t>(body.size()));
      body.emplace_back(ir::Search{count, place, precedes});
      rank = ir::apply(Primitive::add, {rank, count});
    }
    return rank;
  }

  void store(ir::Block& body, ir::BufferId buffer, const SymInt& index, Expr value,
             Expr condition) {
    const Expr address = pool_.load(value->dtype, buffer, index, condition);
    if (address->kind == ir::ExprNode::Kind::load) {
      body.emplace_back(ir::Store{address, value});
    }
  }

  /// Leaves a key of a run of `width` for the next merge or, if the row is one run, as a result.
  void put(ir::Block& body, const Key& key, Expr position, const SymInt& row, const SymInt& width,
           const Runs& runs) {
    const SymInt place = key.run * width + ir::ExprPool::as_index(key.rank, width);
    const Expr continues = both(key.is_present, is_below(width, sort_.length, pool_));
    store(body, runs.keys, row * sort_.length + place, key.value, continues);
    store(body, runs.positions, row * sort_.length + place, position, continues);
    const Expr is_result =
        both(pool_.nonnegative(width - sort_.length), is_below(place, sort_.count, pool_));
    store(body, library_call_.result, row * sort_.count + place, position,
          both(key.is_present, is_result));
  }

  Schedule sort_tiles() {
    const std::int64_t block_tiles = std::max<std::int64_t>(Costs::usual_block / tile_, 1);
    const SymInt row_tiles = ir::ceil_div(sort_.length, tile_);
    const SymInt item = context_.new_axis(ir::ceil_div(rows_ * row_tiles, block_tiles));
    const SymInt slot = context_.new_axis(block_tiles);
    const SymInt thread = context_.new_axis(tile_);
    const ir::Shape tile = coordinates_of(item * block_tiles + slot, {rows_, row_tiles});
    const SymInt position = tile[1] * tile_ + thread;

    const ir::Strided& keys = library_call_.operands[0];
    ir::Shape index = coordinates_of(tile[0], library_call_.batch);
    index.push_back(position);
    Key key{.is_present =
                both(is_below(tile[0], rows_, pool_), is_below(position, sort_.length, pool_)),
            .rank = pool_.index(0)};
    key.value = pool_.load(library_call_.dtype, keys.buffer, keys.offset + dot(index, keys.strides),
                           key.is_present);

    Schedule schedule{.parallel = {item, slot, thread},
                      .body = {ir::Evaluate{key.value}},
                      .shared_bytes = block_tiles * tile_ *
                                      static_cast<std::int64_t>(size_of(library_call_.dtype))};
    const Line line{ir::shared_buffer, slot * tile_, sort_.length - tile[1] * tile_};
    for (std::int64_t width = 1; width < tile_; width *= 2) {
      key.run = ir::floor_div(thread, width);
      const SymInt place = key.run * width + ir::ExprPool::as_index(key.rank, width);
      store(schedule.body, line.buffer, line.start + place, key.value, key.is_present);
      schedule.body.emplace_back(ir::Barrier{});
      key.rank = merged_rank(key, line, width, 2, schedule.body);
      schedule.body.emplace_back(ir::Barrier{});
    }
    key.run = tile[1];
    put(schedule.body, key, pool_.index(position), tile[0], tile_, runs_[0]);
    return schedule;
  }

  Schedule merge_runs(const SymInt& width) {
    const SymInt item = context_.new_axis(ir::ceil_div(rows_ * sort_.length, Costs::usual_block));
    const SymInt thread = context_.new_axis(Costs::usual_block);
    const SymInt flat = item * Costs::usual_block + thread;
    const ir::Shape point = coordinates_of(flat, {rows_, sort_.length});
    const Expr is_present = is_below(flat, rows_ * sort_.length, pool_);
    Key key{.value = pool_.load(library_call_.dtype, runs_[0].keys, flat, is_present),
            .is_present = is_present,
            .run = ir::floor_div(point[1], width),
            .rank = pool_.index(ir::mod(point[1], width))};
    const Expr position = pool_.load(DType::i64, runs_[0].positions, flat, is_present);

    Schedule schedule{.parallel = {item, thread}, .body = {ir::Evaluate{key.value}}};
    const Line line{runs_[0].keys, point[0] * sort_.length, sort_.length};
    key.rank = merged_rank(key, line, width, Costs::runs_at_once, schedule.body);
    key.run = ir::floor_div(key.run, Costs::runs_at_once);
    put(schedule.body, key, position, point[0], width * Costs::runs_at_once, runs_[1]);
    return schedule;
  }

  const ir::LibraryCall& library_call_;
  const ir::Sort& sort_;
  LoopContext& context_;
  ir::ExprPool& pool_;
  SymInt rows_;
  std::int64_t tile_ = 1;
  /// Each merge reads the first and fills the second.
  std::array<Runs, 2> runs_;
};

}  // namespace

ir::Steps sort_launches(const ir::LibraryCall& library_call, KernelTable& kernels,
                        LoopContext& context) {
  const auto& sort = std::get<ir::Sort>(library_call.work);
  if (sort.count == 0 || sort.length == 0 || ir::product(library_call.batch) == 0) {
    return {};
  }
  return SortBuilder(library_call, context).run(kernels);
}

}  // namespace frit::passes::gpu
