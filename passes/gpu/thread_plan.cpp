#include "passes/gpu/thread_plan.h"

#include <bit>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// The least power of two that is at least `wanted`, or `most` if that is less.
int power_of_two(double wanted, int most) {
  const double count = std::clamp(std::ceil(wanted), 1.0, static_cast<double>(most));
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
}

/// The extents or, for those of a tile, the longest that they get.
Shape uniform_extents(const Shape& axes) {
  Shape extents = extents_of(axes);
  double most_points = 1;
  for (const SymInt& extent : extents) {
    most_points *= static_cast<double>(extent.bounds().high);
  }
  const auto in_first_tile = [](const ir::Atom& variable) {
    return variable.kind == ir::Atom::Kind::axis ? std::optional<SymInt>(0) : std::nullopt;
  };
  for (SymInt& extent : extents) {
    if (has_variable(extent, ir::Atom::Kind::axis)) {
      extent = most_points <= Costs::largest_constant_tile ? extent.bounds().high
                                                           : ir::substitute(extent, in_first_tile);
    }
  }
  return extents;
}

/// The extents for which a kernel is planned.
class LikelyExtents {
 public:
  /// The symbolic ones among these axes get equal shares of `points`.
  void add(const Shape& axes, double points) {
    Shape unknown;
    double share = points;
    for (const SymInt& axis : axes) {
      const SymInt& extent = ir::extent_of(axis);
      const auto most = static_cast<double>(std::max<std::int64_t>(extent.bounds().high, 1));
      if (most > points && has_variable(extent, ir::Atom::Kind::symbol)) {
        unknown.push_back(axis);
      } else {
        extents_[axis] = most;
        share /= most;
      }
    }
    for (const SymInt& axis : unknown) {
      const double least = axis == axes.back() ? Costs::usual_size : 1;
      extents_[axis] = std::max(std::pow(share, 1 / static_cast<double>(unknown.size())), least);
    }
  }

  [[nodiscard]] double points(const Shape& axes) const {
    double count = 1;
    for (const SymInt& axis : axes) {
      count *= extents_.at(axis);
    }
    return count;
  }

  [[nodiscard]] double vectors(const Spread& spread) const {
    const double last = spread.axes.empty() ? 1 : extents_.at(spread.axes.back());
    return points(spread.axes) / last * std::ceil(last / spread.lanes);
  }

 private:
  std::unordered_map<SymInt, double> extents_;
};

Shape ending_with(Shape axes, const SymInt& last) {
  std::ranges::stable_partition(axes, [&](const SymInt& axis) { return axis != last; });
  return axes;
}

/// What the planner needs to know of a sweep.
struct Traffic {
  Traffic(const Sweep& sweep, double points) : points(points) {
    scans_product = std::ranges::any_of(sweep.accumulators, [](const ir::Accumulator& each) {
      return each.is_scan && each.reduction == ir::Reduction::prod && ir::is_floating(each.dtype);
    });
    const std::vector<Expr> values = ir::expressions_in(sweep.body);
    for (const Expr value : values) {
      instructions += value->kind == ir::ExprNode::Kind::apply ? info_of(value->primitive).cost : 1;
    }
    accesses = loads_among(values);
    for (const ir::Statement& statement : sweep.body) {
      if (const auto* store = std::get_if<ir::Store>(&statement)) {
        accesses.push_back(store->address);
        has_atomics = has_atomics || store->combine.has_value();
      }
    }
    std::erase_if(accesses, [](Expr access) { return access->slot == ir::scratch_buffer; });
  }

  /// The bytes that one point moves, if neighbouring threads are neighbours along the axis.
  [[nodiscard]] double bytes_along(const SymInt& axis) const {
    double total = 0;
    for (const Expr access : accesses) {
      const auto stride = ir::stride_of(access->index, axis);
      const bool is_gather =
          std::ranges::any_of(std::span(access->operands).subspan(1),
                              [&](Expr coordinate) { return varies_along(coordinate, axis); });
      const bool is_scattered = is_gather || (stride && !stride->is_constant());
      const double bytes = (stride ? std::abs(static_cast<double>(stride->constant())) : 2) *
                           static_cast<double>(size_of(access->dtype));
      total += is_scattered ? Costs::scattered_bytes : std::min(bytes, Costs::scattered_bytes);
    }
    return total;
  }

  /// The same, allowing for the threads that a short axis leaves to start elsewhere.
  [[nodiscard]] double cost_along(const SymInt& axis, double extent) const {
    const double waste = Costs::scattered_bytes / extent;
    return points * (bytes_along(axis) + (waste * static_cast<double>(accesses.size())));
  }

  /// How many neighbours along the axis fill one widest access. None if no access runs along it.
  [[nodiscard]] std::optional<int> lanes_along(const SymInt& axis, int vector_bytes) const {
    std::int64_t widest = 0;
    for (const Expr access : accesses) {
      const auto stride = ir::stride_of(access->index, axis);
      // Complex numbers and pairs have a stride of 2.
      if (stride && stride->is_constant() && stride->constant() >= -1 && stride->constant() <= 2) {
        widest = std::max<std::int64_t>(
            widest, std::abs(stride->constant()) * static_cast<int>(size_of(access->dtype)));
      }
    }
    if (widest == 0) {
      return std::nullopt;
    }
    // A thread multiplies its lanes first, and two f64 may overflow where no running product does.
    const bool is_scalar = has_atomics || (scans_product && widest >= 8);
    const int lanes = is_scalar ? 1 : std::max(vector_bytes / static_cast<int>(widest), 1);
    return std::min(lanes, static_cast<int>(std::bit_floor(static_cast<unsigned>(most_copies()))));
  }

  [[nodiscard]] int most_copies() const {
    const int for_loads =
        Costs::most_loaded_elements / std::max(static_cast<int>(accesses.size()), 1);
    return std::max(std::min(Costs::most_instructions / instructions, for_loads), 1);
  }

  double points;
  int instructions = 1;
  bool has_atomics = false;
  bool scans_product = false;
  /// Of global memory.
  std::vector<Expr> accesses;
};

/// The axis that costs least, and of equals the last.
SymInt cheapest(const Shape& axes, const auto& cost) {
  return *std::ranges::min_element(axes.rbegin(), axes.rend(), {}, cost);
}

class Planner {
 public:
  Planner(const Kernel& kernel, double likely_length, LoopContext& context)
      : kernel_(kernel), costs_(context.target), is_serial_(is_serial(kernel)) {
    plan_.rows.axes = kernel.outer.empty() ? Shape{context.new_axis(1)} : kernel.outer;
    for (const Sweep& sweep : kernel.sweeps) {
      likely_.add(sweep.all_axes(), likely_length);
      traffic_.emplace_back(sweep, likely_.points(sweep.all_axes()));
      plan_.sweeps.push_back({{.axes = sweep.axes}, {.axes = sweep.ordered}});
      longest_ = std::max(longest_, traffic_.back().points);
      has_loops_ = has_loops_ || !sweep.all_axes().empty();
      has_scans_ = has_scans_ || std::ranges::any_of(sweep.accumulators, &ir::Accumulator::is_scan);
    }
    likely_.add(plan_.rows.axes,
                std::max<double>(Costs::likely_points / longest_, Costs::blocks_to_fill_gpu));
  }

  ThreadPlan run() {
    const SymInt across =
        cheapest(plan_.rows.axes, [this](const SymInt& axis) { return bytes_along(axis); });
    double cost_across = 0;
    double cost_along = 0;
    for (std::size_t index = 0; index < traffic_.size(); ++index) {
      if (const auto axis = fastest_axis(index)) {
        cost_across += traffic_[index].cost_along(across, likely_.points({across}));
        cost_along += traffic_[index].cost_along(*axis, likely_.points({*axis}));
      }
    }
    plan_.is_across_rows = !has_loops_ || is_serial_ || cost_across < cost_along;
    if (plan_.is_across_rows) {
      plan_across_rows(across);
    } else {
      plan_along_rows();
    }
    return std::move(plan_);
  }

 private:
  /// The bytes that one row moves, if neighbouring threads are neighbours along the axis.
  [[nodiscard]] double bytes_along(const SymInt& axis) const {
    double bytes = 0;
    for (const Traffic& traffic : traffic_) {
      bytes += traffic.points * traffic.bytes_along(axis);
    }
    return bytes;
  }

  [[nodiscard]] std::optional<SymInt> fastest_axis(std::size_t index) const {
    const Shape axes = kernel_.sweeps[index].all_axes();
    if (axes.empty()) {
      return std::nullopt;
    }
    return cheapest(axes, [&](const SymInt& axis) { return traffic_[index].bytes_along(axis); });
  }

  /// Lines that would start at odd addresses are better done in scalars. A symbolic length is
  /// given the benefit of the doubt, as the kernel tests the addresses.
  static int fitted_lanes(int lanes, const SymInt& axis, bool is_only_axis) {
    const SymInt& extent = ir::extent_of(axis);
    const bool is_long_run = is_only_axis && extent.bounds().high >= Costs::usual_block;
    while (!is_long_run && !has_variable(extent, ir::Atom::Kind::symbol) &&
           !is_multiple_of(extent, lanes)) {
      lanes /= 2;
    }
    return lanes;
  }

  /// All long sweeps get the same lanes, so that a thread meets the same elements in each.
  [[nodiscard]] int lanes_along_rows() const {
    std::optional<int> lanes;
    for (std::size_t index = 0; index < traffic_.size(); ++index) {
      const auto axis = fastest_axis(index);
      if (!axis || !is_long(index)) {
        continue;
      }
      const auto own = traffic_[index].lanes_along(*axis, costs_.widest_access_bytes);
      const auto numbers_parts = [&](const SymInt& row) { return ir::depends_on(*axis, row); };
      const bool is_only_axis = std::ranges::all_of(kernel_.outer, numbers_parts) &&
                                kernel_.sweeps[index].all_axes().size() == 1;
      if (own) {
        lanes = std::min(*own, lanes.value_or(*own));
        // A team's scan costs the same for a vector as for an element, and far more than a load.
        lanes = has_scans_ ? *lanes : fitted_lanes(*lanes, *axis, is_only_axis);
      }
    }
    return lanes.value_or(1);
  }

  [[nodiscard]] bool is_long(std::size_t index) const {
    return traffic_[index].points * Costs::short_sweep_ratio >= longest_;
  }

  /// Whether some row is passed over more than once.
  [[nodiscard]] bool reuses_rows() const {
    const auto is_pass = [this](std::size_t index) { return is_long(index); };
    return has_loops_ &&
           std::ranges::count_if(std::views::iota(std::size_t{0}, traffic_.size()), is_pass) > 1;
  }

  [[nodiscard]] int teams_in_block(double rows, int fewest) const {
    const bool has_barriers = !plan_.is_across_rows && plan_.team > Costs::narrowest_warp;
    const int block = has_barriers ? Costs::usual_team_block : Costs::usual_block;
    const int teams = power_of_two(rows, std::max(block / plan_.team, fewest));
    return plan_.team == 1 ? teams : std::max(teams, Costs::smallest_team_block / plan_.team);
  }

  void plan_along_rows() {
    const int lanes = lanes_along_rows();
    const double vectors = longest_ / lanes;
    const double rows = likely_.points(plan_.rows.axes);
    // A team within one warp needs no barrier, and each thread should have a few loads in flight.
    const double within_warp = std::min<double>(
        vectors > Costs::most_vectors_in_flight ? vectors / 2 : vectors, Costs::narrowest_warp);
    double for_registers =
        vectors / std::clamp(Costs::elements_in_flight / lanes, Costs::fewest_vectors_in_flight,
                             Costs::most_vectors_in_flight);
    if (!reuses_rows()) {
      for_registers = std::min<double>(for_registers, Costs::usual_block);
    }
    const double for_occupancy = std::min(Costs::threads_to_fill_gpu / rows / 2, vectors);
    const bool may_be_largest = longest_ > Costs::longest_register_row && rows < Costs::usual_block;
    plan_.team = power_of_two(std::max({within_warp, for_registers, for_occupancy}),
                              may_be_largest ? Costs::largest_block : Costs::largest_roomy_block);
    plan_.rows.threads = teams_in_block(rows, 1);
    plan_.rows.thread_stride = plan_.team;

    for (std::size_t index = 0; index < traffic_.size(); ++index) {
      SweepPlan& sweep = plan_.sweeps[index];
      const auto axis = fastest_axis(index);
      const bool is_ordered = !axis || contains(sweep.ordered.axes, *axis);
      Spread& fast = is_ordered ? sweep.ordered : sweep.axes;
      Spread& slow = is_ordered ? sweep.axes : sweep.ordered;
      if (axis) {
        fast.axes = ending_with(fast.axes, *axis);
        fast.lanes = is_long(index) ? lanes : 1;
      }
      fast.threads =
          slow.axes.empty() ? plan_.team : power_of_two(likely_.vectors(fast), plan_.team);
      slow.threads = plan_.team / fast.threads;
      slow.thread_stride = fast.threads;
      unroll_sweep(index);
    }
  }

  void plan_across_rows(const SymInt& axis) {
    Spread& rows = plan_.rows;
    rows.axes = ending_with(rows.axes, axis);
    std::optional<int> lanes;
    int most_copies = Costs::most_instructions;
    for (const Traffic& traffic : traffic_) {
      if (const auto own = traffic.lanes_along(axis, costs_.widest_access_bytes)) {
        lanes = std::min(*own, lanes.value_or(*own));
      }
      most_copies = std::min(most_copies, traffic.most_copies());
    }
    rows.lanes = fitted_lanes(lanes.value_or(1), axis, rows.axes.size() == 1 && !has_loops_);
    if (has_loops_) {
      // Each lane has accumulators of its own, and few rows are better spread over more threads.
      const bool has_spare_work =
          likely_.points(rows.axes) * longest_ >= Costs::threads_to_fill_gpu;
      rows.lanes = std::min(rows.lanes, has_spare_work ? Costs::most_rows_in_thread : 1);
    }
    const double vectors = likely_.vectors(rows);
    // A warp should read at least a whole cache line from each of the rows that it visits.
    const int narrowest = power_of_two(
        vectors, std::max(Costs::narrowest_warp / rows.lanes, Costs::fewest_threads_across));
    if (!is_serial_) {
      const double threads =
          Costs::threads_to_fill_gpu * (reuses_rows() ? Costs::team_growth_for_reuse : 1);
      plan_.team =
          power_of_two(std::min(threads / vectors, longest_ / Costs::elements_in_flight),
                       std::min(Costs::largest_roomy_block / narrowest, Costs::usual_block));
    }
    rows.threads = teams_in_block(vectors, narrowest);
    if (!has_loops_) {
      const int usual = Costs::usual_unroll / (rows.lanes == 1 ? 1 : 2);
      const bool is_light = bytes_along(axis) * rows.lanes * usual < Costs::fewest_thread_bytes;
      const int wanted = std::min(is_light ? 2 * usual : usual, most_copies / rows.lanes);
      while (rows.unroll * 2 <= wanted && vectors >= Costs::threads_to_fill_gpu * rows.unroll * 2) {
        rows.unroll *= 2;
      }
    }

    for (std::size_t index = 0; index < traffic_.size(); ++index) {
      SweepPlan& sweep = plan_.sweeps[index];
      sweep.axes.threads = sweep.ordered.axes.empty() && !sweep.axes.axes.empty()
                               ? plan_.team
                               : power_of_two(likely_.vectors(sweep.axes) / 2, plan_.team);
      sweep.ordered.threads = plan_.team / sweep.axes.threads;
      sweep.ordered.thread_stride = rows.threads;
      sweep.axes.thread_stride = rows.threads * sweep.ordered.threads;
      if (!is_serial_) {
        unroll_sweep(index);
      }
    }
  }

  /// One trip, if the registers can hold it; otherwise enough to keep memory busy.
  void unroll_sweep(std::size_t index) {
    SweepPlan& sweep = plan_.sweeps[index];
    Spread& inner = sweep.ordered.axes.empty() ? sweep.axes : sweep.ordered;
    const int lanes = plan_.rows.lanes * sweep.axes.lanes * sweep.ordered.lanes;
    const int elements = Costs::most_held_elements / (plan_.team == Costs::largest_block ? 2 : 1);
    const int most = std::max(std::min(elements, traffic_[index].most_copies()) / lanes, 1);
    const SymInt steps = inner.trips();
    if (steps.is_constant() && steps.constant() <= most) {
      inner.unroll = std::max(static_cast<int>(steps.constant()), 1);
    } else {
      const auto& accumulators = kernel_.sweeps[index].accumulators;
      const double in_flight = !accumulators.empty() && accumulators.front().is_scan
                                   ? Costs::scanned_elements_in_flight
                                   : Costs::elements_in_flight;
      inner.unroll =
          std::min(power_of_two(std::min(likely_.vectors(inner) / inner.threads, in_flight / lanes),
                                lanes == 1 ? Costs::most_vectors_in_flight : Costs::usual_unroll),
                   most);
    }
  }

  const Kernel& kernel_;
  Costs costs_;
  LikelyExtents likely_;
  std::vector<Traffic> traffic_;
  /// The points of a row in its longest sweep.
  double longest_ = 1;
  bool is_serial_;
  bool has_loops_ = false;
  bool has_scans_ = false;
  ThreadPlan plan_;
};

}  // namespace

Shape Spread::vector_extents() const {
  Shape extents = uniform_extents(axes);
  if (!extents.empty()) {
    extents.back() = ir::ceil_div(extents.back(), lanes);
  }
  return extents;
}

SymInt Spread::trips() const {
  return ir::ceil_div(ir::product(vector_extents()), threads * unroll);
}

ThreadPlan plan_threads(const Kernel& kernel, double likely_length, LoopContext& context) {
  return Planner(kernel, likely_length, context).run();
}

bool is_multiple_of(const SymInt& value, std::int64_t factor) {
  const auto divides_term = [factor](const ir::Term& term) {
    return term.coefficient % factor == 0 ||
           std::ranges::any_of(term.factors, [factor](const auto& atom) {
             return atom->kind >= ir::Atom::Kind::min && is_multiple_of(atom->left, factor) &&
                    is_multiple_of(atom->right, factor);
           });
  };
  return value.constant() % factor == 0 && std::ranges::all_of(value.terms(), divides_term);
}

}  // namespace frit::passes::gpu
