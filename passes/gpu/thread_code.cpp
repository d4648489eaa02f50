#include "passes/gpu/thread_code.h"

#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "ir/base/fail.h"
#include "ir/program/accesses.h"
#include "ir/program/combine.h"
#include "passes/gpu/accesses.h"

namespace frit::passes::gpu {
namespace {

using ir::Block;
using ir::Expr;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

/// The most that any GPU gives a block without being asked.
constexpr std::int64_t shared_memory_bytes = 49152;
/// What the emitter may need of that for each thread, to join accumulators.
constexpr std::int64_t exchange_bytes = 16;
/// The most additions into one f32 accumulator. A longer sum is kept in f64.
constexpr std::int64_t longest_chain = 256;
/// Until a point is chosen, a placeholder accumulator says whether an axis is in range. Its
/// number is this plus the id of the axis.
constexpr std::uint32_t first_range_slot = 1U << 30U;

std::uint32_t range_slot(const SymInt& axis) {
  return first_range_slot + axis.as_atom()->id;
}

/// Makes each load and check wait on the range of those axes that it depends on, and on no other,
/// so that what is the same for several points stays one expression.
class RangeGuards {
 public:
  RangeGuards(const Shape& outer, const Sweep& sweep, ir::ExprPool& pool)
      : axes_(outer), outer_count_(outer.size()), sweep_(sweep), pool_(pool) {
    std::ranges::copy(sweep.all_axes(), std::back_inserter(axes_));
  }

  void guard(ir::ExprNode& node) {
    if (node.kind != Kind::load && node.kind != Kind::check) {
      return;
    }
    Expr in_range = pool_.truth(true);
    for (const std::size_t axis : axes_of(node)) {
      in_range = both(in_range, pool_.accumulator(DType::boolean, range_slot(axes_[axis])));
    }
    if (node.kind == Kind::load) {
      node.operands[0] = both(node.operands[0], in_range);
    } else {
      const Expr is_idle = ir::apply(ir::Primitive::bit_not, {in_range});
      node.operands[1] = ir::apply(ir::Primitive::bit_or, {node.operands[1], is_idle});
    }
  }

 private:
  /// How many leading axes a node depends on without naming them.
  [[nodiscard]] std::size_t implied_axes(const ir::ExprNode& node) const {
    if (node.kind == Kind::accumulator && node.slot < first_range_slot) {
      const bool is_own = std::ranges::count(sweep_.accumulators, node.slot, &ir::Accumulator::id);
      return outer_count_ + (is_own ? sweep_.axes.size() : 0);
    }
    return node.kind == Kind::load && node.slot >= ir::shared_buffer ? outer_count_ : 0;
  }

  std::set<std::size_t> axes_of(const ir::ExprNode& node) {
    std::set<std::size_t> found;
    const std::size_t implied = implied_axes(node);
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      if (axis < implied || ir::depends_on(node.index, axes_[axis])) {
        found.insert(axis);
      }
    }
    for (const Expr operand : node.operands) {
      if (!known_.contains(operand->id)) {
        known_.emplace(operand->id, axes_of(*operand));
      }
      const std::set<std::size_t>& inherited = known_.at(operand->id);
      found.insert(inherited.begin(), inherited.end());
    }
    return found;
  }

  Shape axes_;
  std::size_t outer_count_;
  const Sweep& sweep_;
  ir::ExprPool& pool_;
  std::unordered_map<int, std::set<std::size_t>> known_;
};

/// One copy of a body: a point of one spread, within a point of the spread around it.
class Point {
 public:
  Point(Point* parent, ir::AxisMap axes, ir::ExprPool& pool)
      : parent(parent),
        axes(std::move(axes)),
        rewrite(pool, ir::replacing(this->axes),
                [this](ir::ExprNode& node) { return edit(node); }) {}
  Point(const Point&) = delete;
  Point& operator=(const Point&) = delete;

  Point* parent;
  /// With those of the parent.
  ir::AxisMap axes;
  /// The expression that stands for each accumulator at this point.
  std::map<std::uint32_t, Expr> accumulated;
  /// Whether the point exists in its own spread, and is no other thread's.
  Expr is_own;
  /// The same, for the spreads around it too.
  Expr is_active;
  ir::Rewriter rewrite;

 private:
  Expr edit(ir::ExprNode& node) const {
    if (node.kind == Kind::nonnegative) {
      // Dividing 4*i + 1 >= 0 by 4 shows that it is the same test in every lane.
      std::int64_t divisor = 0;
      for (const ir::Term& term : node.index.terms()) {
        divisor = std::gcd(divisor, term.coefficient);
      }
      node.index = ir::floor_div(node.index, std::max<std::int64_t>(divisor, 1));
    }
    if (node.kind != Kind::accumulator) {
      return {};
    }
    const Point* owner = this;
    while (owner != nullptr && !owner->accumulated.contains(node.slot)) {
      owner = owner->parent;
    }
    ensure(owner != nullptr, "an accumulator is read after it is complete");
    return owner->accumulated.at(node.slot);
  }
};

using Points = std::vector<Point*>;

class ThreadCode {
 public:
  ThreadCode(const Kernel& kernel, const ThreadPlan& plan, LoopContext& context)
      : kernel_(kernel),
        plan_(plan),
        context_(context),
        pool_(context.pool),
        item_rows_(plan.rows.threads * plan.rows.lanes * plan.rows.unroll),
        row_in_item_(context.new_axis(item_rows_)) {
    const Block statements = statements_of(kernel);
    loads_ = loads_among(ir::expressions_in(statements));
    for (const Expr address : ir::stores_in(statements)) {
      reads_own_stores_ |= kernel.sweeps.size() > 1 && is_loaded(address->slot);
    }
    const SymInt bytes = kernel.scratch_bytes * item_rows_;
    if (bytes.is_constant() &&
        bytes.constant() + (exchange_bytes * plan.block_threads()) <= shared_memory_bytes) {
      schedule_.shared_bytes = bytes.constant();
    } else {
      schedule_.scratch_bytes = bytes;
    }
  }

  Schedule run() {
    const SymInt item = context_.new_axis(plan_.rows.trips());
    schedule_.parallel = {item};
    name_threads();
    const Points rows = points_of(plan_.rows, item, {nullptr});
    for (std::size_t index = 0; index < kernel_.sweeps.size(); ++index) {
      append(schedule_.body, sweep_code(guarded(kernel_.sweeps[index]), plan_.sweeps[index], rows));
      // After the last sweep too, as the block's next item will use the same scratch.
      if (reads_own_stores_ && (index + 1 < kernel_.sweeps.size() || kernel_.scratch_bytes != 0)) {
        schedule_.body.emplace_back(ir::Barrier{});
      }
    }
    return std::move(schedule_);
  }

 private:
  [[nodiscard]] bool is_loaded(ir::BufferId buffer) const {
    return std::ranges::any_of(loads_, [&](Expr load) { return load->slot == buffer; });
  }

  /// Cuts the thread's number wherever some spread does, so that each needs only a sum of pieces.
  void name_threads() {
    std::set<int, std::greater<>> cuts{1, plan_.block_threads()};
    const auto cut = [&](const Spread& spread) {
      if (spread.threads > 1) {
        cuts.insert({spread.thread_stride, spread.thread_stride * spread.threads});
      }
    };
    cut(plan_.rows);
    for (const SweepPlan& sweep : plan_.sweeps) {
      cut(sweep.axes);
      cut(sweep.ordered);
    }
    for (auto high = cuts.begin(), low = std::next(high); low != cuts.end(); high = low++) {
      schedule_.parallel.push_back(context_.new_axis(*high / *low));
      pieces_.emplace(*low, schedule_.parallel.back());
    }
  }

  /// Which of the spread's threads this is.
  [[nodiscard]] SymInt member_of(const Spread& spread) const {
    SymInt member = 0;
    for (const auto& [stride, piece] : pieces_) {
      if (stride >= spread.thread_stride && stride < spread.thread_stride * spread.threads) {
        member = member + piece * (stride / spread.thread_stride);
      }
    }
    return member;
  }

  Sweep guarded(Sweep sweep) {
    RangeGuards guards(plan_.rows.axes, sweep, pool_);
    ir::Rewriter rewrite(pool_, {}, [&](ir::ExprNode& node) {
      if (node.kind == Kind::load && node.slot == ir::scratch_buffer) {
        place_in_block(node);
      }
      guards.guard(node);
      return Expr();
    });
    sweep.body = rewrite(sweep.body);
    sweep.after = rewrite(sweep.after);
    return sweep;
  }

  /// Rows that neighbouring threads take interleave their scratch.
  void place_in_block(ir::ExprNode& access) const {
    const SymInt length = ir::floor_div(kernel_.scratch_bytes, size_of(access.dtype));
    access.index = plan_.rows.thread_stride == 1 ? access.index * item_rows_ + row_in_item_
                                                 : access.index + row_in_item_ * length;
    access.slot = schedule_.shared_bytes > 0 ? ir::shared_buffer : ir::scratch_buffer;
  }

  /// The points of one trip: for each parent, for each vector, for each lane.
  Points points_of(const Spread& spread, const SymInt& trip, const Points& parents) {
    const Shape extents = spread.vector_extents();
    std::vector<std::pair<SymInt, Shape>> vectors;
    for (int part = 0; part < spread.unroll; ++part) {
      const SymInt place = member_of(spread) + part * spread.threads;
      const SymInt flat = trip * (spread.threads * spread.unroll) + place;
      vectors.emplace_back(flat, coordinates_of(flat, extents));
    }
    Points points;
    for (Point* parent : parents) {
      for (const auto& [flat, coordinates] : vectors) {
        for (int lane = 0; lane < spread.lanes; ++lane) {
          ir::AxisMap axes = parent != nullptr ? parent->axes : ir::AxisMap();
          for (std::size_t axis = 0; axis < extents.size(); ++axis) {
            const SymInt& at = coordinates[axis];
            axes.emplace_back(spread.axes[axis],
                              axis + 1 == extents.size() ? at * spread.lanes + lane : at);
          }
          if (parent == nullptr) {
            axes.emplace_back(row_in_item_, flat * spread.lanes + lane - trip * item_rows_);
          }
          points.push_back(&points_.emplace_back(parent, std::move(axes), pool_));
          set_ranges(*points.back(), spread, extents, flat, lane);
        }
      }
    }
    return points;
  }

  void set_ranges(Point& point, const Spread& spread, const Shape& extents, const SymInt& flat,
                  int lane) {
    const SymInt count = ir::product(extents);
    const Expr exists = is_multiple_of(count, std::int64_t{spread.threads} * spread.unroll)
                            ? pool_.truth(true)
                            : is_below(flat, count, pool_);
    point.is_own = extents.empty() ? exists : pool_.truth(true);
    point.is_active = point.parent ? both(point.parent->is_active, point.is_own) : point.is_own;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const SymInt& extent = ir::extent_of(spread.axes[axis]);
      const int lanes = axis + 1 == extents.size() ? spread.lanes : 1;
      Expr in_range = axis == 0 ? exists : pool_.truth(true);
      if (extents[axis] * lanes != extent) {
        // Lanes that are in range together share one test.
        const int shift = lanes > 1 && is_multiple_of(extent, lanes) ? lane : 0;
        const Expr fits =
            is_below(point.rewrite(spread.axes[axis]) - shift, point.rewrite(extent), pool_);
        in_range = extents.size() == 1 ? fits : both(in_range, fits);
      }
      point.accumulated.emplace(range_slot(spread.axes[axis]), in_range);
      point.is_own = both(point.is_own, in_range);
      point.is_active = both(point.is_active, in_range);
    }
  }

  /// The counter of a spread's loop, which is 0 if there is one trip.
  SymInt trip_of(const Spread& spread) {
    const SymInt trips = spread.trips();
    return trips == 1 ? 0 : context_.new_axis(trips);
  }

  static Block looped(const SymInt& trip, Block body) {
    return trip == 0 ? std::move(body) : Block{ir::Loop{.axis = trip, .body = std::move(body)}};
  }

  Block sweep_code(const Sweep& sweep, const SweepPlan& plan, const Points& rows) {
    const SymInt outer_trip = trip_of(plan.axes);
    const SymInt inner_trip = trip_of(plan.ordered);
    // A pass over a long row starts where the last one ended, which is likeliest to be in cache.
    const bool may_turn = sweep.ordered.empty() ||
                          (!sweep.accumulators.empty() && !sweep.accumulators.front().is_scan);
    const bool is_backward = may_turn && ended_at_back_;
    if (outer_trip != 0 || inner_trip != 0) {
      ended_at_back_ = !is_backward;
    }
    const auto turned = [&](const SymInt& trip) {
      return is_backward && trip != 0 ? ir::extent_of(trip) - 1 - trip : trip;
    };
    const Points lines = sweep.axes.empty() ? rows : points_of(plan.axes, turned(outer_trip), rows);
    const Points points = points_of(plan.ordered, turned(inner_trip), lines);

    ir::Reduce reduce;
    Block body;
    Block stores;
    for (const ir::Statement& statement : sweep.body) {
      if (const auto* step = std::get_if<ir::Accumulate>(&statement)) {
        const auto given =
            std::ranges::find(sweep.accumulators, step->accumulator->slot, &ir::Accumulator::id);
        const std::size_t each = points.size() / lines.size();
        for (std::size_t first = 0; first < points.size(); first += each) {
          const ir::Accumulator& own =
              reduce.accumulators.emplace_back(accumulator_for(*given, plan));
          const auto line = std::span(points).subspan(first, each);
          append(body, own.is_scan ? scan_steps(*step, own, line, plan.ordered.lanes)
                                   : reduction_steps(*step, own, line));
        }
      } else {
        copy_statement(statement, points, pool_.truth(true), body, stores);
      }
    }
    body = looped(inner_trip, with_stores(std::move(body), std::move(stores)));
    if (!reduce.accumulators.empty()) {
      reduce.body = std::move(body);
      body = {std::move(reduce)};
    }

    // Every thread of a line has its results, and the first stores them.
    Block after;
    Block last_stores;
    for (const ir::Statement& statement : sweep.after) {
      copy_statement(statement, lines, is_below(member_of(plan.ordered), 1, pool_), after,
                     last_stores);
    }
    append(body, with_stores(std::move(after), std::move(last_stores)));
    return looped(outer_trip, std::move(body));
  }

  static void copy_statement(const ir::Statement& statement, const Points& points, Expr may_store,
                             Block& body, Block& stores) {
    for (Point* point : points) {
      for (const Expr value : ir::values_of(statement)) {
        body.emplace_back(ir::Evaluate{point->rewrite(value)});
      }
      const auto* store = std::get_if<ir::Store>(&statement);
      Expr address = store != nullptr ? point->rewrite(store->address) : Expr();
      for (const Expr condition : {point->is_active, may_store}) {
        // An address whose condition never holds folds to a constant.
        address = address && address->kind == Kind::load ? only_if(address, condition) : Expr();
      }
      if (address && address->kind == Kind::load) {
        stores.emplace_back(ir::Store{address, point->rewrite(store->value), store->combine});
      }
    }
  }

  /// A store in place waits until the rest of the team has read what it replaces.
  [[nodiscard]] Block with_stores(Block body, Block stores) const {
    const auto replaces_a_load = [&](Expr address) {
      return std::ranges::any_of(
          loads_, [&](Expr load) { return share_memory(load->slot, address->slot, context_); });
    };
    if (plan_.team > 1 && std::ranges::any_of(ir::stores_in(stores), replaces_a_load)) {
      body.emplace_back(ir::Barrier{});
    }
    append(body, std::move(stores));
    return body;
  }

  ir::Accumulator accumulator_for(ir::Accumulator accumulator, const SweepPlan& plan) {
    const bool is_long_sum = accumulator.reduction == Reduction::sum &&
                             plan.ordered.trips().bounds().high > longest_chain;
    const bool is_wide = is_long_sum || accumulator.reduction == Reduction::prod ||
                         (accumulator.is_scan && accumulator.reduction == Reduction::sum);
    if (ir::is_floating(accumulator.dtype) && is_wide) {
      accumulator.dtype = DType::f64;
    }
    accumulator.id = accumulator_count_++;
    accumulator.threads = plan.ordered.threads;
    accumulator.thread_stride = plan.ordered.thread_stride;
    return accumulator;
  }

  Expr term_at(Point& point, Expr value, Reduction reduction) {
    return ir::select(point.is_own, point.rewrite(value),
                      ir::identity_of(reduction, value->dtype, pool_));
  }

  Expr position_at(Point& point, const ir::Accumulate& step) {
    return step.position ? ir::select(point.is_own, point.rewrite(step.position), pool_.index(0))
                         : Expr();
  }

  /// How many terms a thread may combine before they go to the accumulator.
  static std::size_t terms_at_once(const ir::Accumulate& step, const ir::Accumulator& accumulator) {
    if (!ir::is_floating(accumulator.dtype) || accumulator.reduction != Reduction::prod) {
      return step.position ? 1 : SIZE_MAX;
    }
    // Only the accumulator has an exponent that cannot overflow, but an f64 holds any four f32.
    const bool is_widened = step.value->kind == Kind::apply &&
                            step.value->primitive == ir::Primitive::cast &&
                            step.value->operands[0]->dtype != DType::f64;
    return is_widened ? 4 : 1;
  }

  Block reduction_steps(const ir::Accumulate& step, const ir::Accumulator& accumulator,
                        std::span<Point* const> line) {
    const bool is_integer = ir::finds_position(accumulator.reduction) ||
                            accumulator.result == ir::Accumulator::Result::exponent;
    const Expr shared =
        pool_.accumulator(is_integer ? DType::i64 : accumulator.dtype, accumulator.id);
    line.front()->parent->accumulated[step.accumulator->slot] =
        ir::cast(shared, step.accumulator->dtype);
    Block steps;
    while (!line.empty()) {
      const auto group = line.first(std::min(line.size(), terms_at_once(step, accumulator)));
      line = line.subspan(group.size());
      std::deque<Expr> terms;
      for (Point* point : group) {
        terms.push_back(term_at(*point, step.value, accumulator.reduction));
      }
      while (terms.size() > 1) {
        terms.push_back(ir::combined(accumulator.reduction, terms[0], terms[1]));
        terms.erase(terms.begin(), terms.begin() + 2);
      }
      steps.emplace_back(ir::Accumulate{shared, ir::cast(terms.front(), accumulator.dtype),
                                        position_at(*group.front(), step)});
    }
    return steps;
  }

  /// Each vector is scanned by its thread, and then the team scans the vectors' totals. A term that
  /// has an exponent is no expression's value, so its step gives the result after it.
  Block scan_steps(const ir::Accumulate& step, const ir::Accumulator& accumulator,
                   std::span<Point* const> line, int lanes) {
    ensure(!step.position || lanes == 1, "terms that have exponents are scanned one at a time");
    const Reduction reduction = accumulator.reduction;
    Block steps;
    for (std::size_t first = 0; first < line.size(); first += lanes) {
      const Expr before = pool_.make({.kind = Kind::accumulator,
                                      .dtype = accumulator.dtype,
                                      .slot = accumulator.id,
                                      .index = first});
      Expr running;
      for (Point* point : line.subspan(first, lanes)) {
        const Expr term = ir::cast(term_at(*point, step.value, reduction), accumulator.dtype);
        running = running ? ir::combined(reduction, running, term) : term;
        const Expr result = step.position ? before : ir::combined(reduction, before, running);
        point->accumulated[step.accumulator->slot] = ir::cast(result, step.accumulator->dtype);
      }
      steps.emplace_back(ir::Accumulate{before, running, position_at(*line[first], step)});
    }
    return steps;
  }

  const Kernel& kernel_;
  const ThreadPlan& plan_;
  LoopContext& context_;
  ir::ExprPool& pool_;
  int item_rows_;
  SymInt row_in_item_;
  std::vector<Expr> loads_;
  bool reads_own_stores_ = false;
  bool ended_at_back_ = false;
  /// The parts of the thread's number, by their stride in it.
  std::map<int, SymInt> pieces_;
  std::deque<Point> points_;
  std::uint32_t accumulator_count_ = 0;
  Schedule schedule_;
};

}  // namespace

Schedule thread_code(const Kernel& kernel, const ThreadPlan& plan, LoopContext& context) {
  return ThreadCode(kernel, plan, context).run();
}

}  // namespace frit::passes::gpu
