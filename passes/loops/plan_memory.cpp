#include "passes/loops/plan_memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "ir/base/fail.h"
#include "ir/base/free_ranges.h"
#include "ir/sizes/bound_symbols.h"
#include "ir/sizes/loop_index.h"
#include "passes/loops/backend.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::SymInt;

/// The bytes that a tensor covers, and how far into them its first element lies.
struct Span {
  SymInt origin;
  SymInt bytes;
  /// If not, the tensor may be empty, and then covers none of those bytes.
  bool is_exact = true;
};

Span span_of(const ir::TensorType& layout) {
  const SymInt element = size_of(layout.dtype);
  const ir::TensorType dense =
      ir::TensorType::dense(layout.dtype, layout.sizes, ir::stride_order(layout));
  if (dense.strides == layout.strides) {
    return {0, layout.numel() * element};
  }
  SymInt before = 0;
  SymInt after = 1;
  for (std::size_t axis = 0; axis < layout.sizes.size(); ++axis) {
    const SymInt reach = ir::max(layout.sizes[axis] - 1, 0) * layout.strides[axis];
    before = before - ir::min(reach, 0);
    after = after + ir::max(reach, 0);
  }
  return {before * element, (before + after) * element, ir::provably_less(0, layout.numel())};
}

std::vector<BufferId> buffers_of(const ir::Step& step) {
  if (const auto* library_call = std::get_if<ir::LibraryCall>(&step)) {
    std::vector<BufferId> buffers = library_call->reads();
    std::ranges::copy(library_call->writes(), std::back_inserter(buffers));
    return buffers;
  }
  return std::get<ir::Launch>(step).buffers;
}

/// Where a buffer lies in the storage that owns its memory.
Placement owner_of(BufferId buffer, const std::vector<Storage>& storages) {
  Placement at{storages[buffer].home};
  while (const auto& within = storages[at.buffer].within) {
    at = {storages[within->buffer].home, at.bytes + within->bytes};
  }
  return at;
}

/// Takes the free slot that is nearest in size, and of equals the one freed last, as it is
/// likeliest to be in cache.
std::size_t take_slot(std::vector<std::size_t>& free, std::vector<ir::Slot>& slots,
                      const SymInt& bytes) {
  if (free.empty()) {
    slots.push_back({bytes});
    return slots.size() - 1;
  }
  const double wanted = typical(bytes);
  // To look at every free slot would take quadratic time.
  constexpr std::ptrdiff_t most_considered = 128;
  const auto considered = std::min(std::ssize(free), most_considered);
  const auto nearest = std::ranges::min_element(
      free.rbegin(), free.rbegin() + considered, {},
      [&](std::size_t slot) { return std::abs(typical(slots[slot].bytes) - wanted); });
  const std::size_t slot = *nearest;
  free.erase(std::next(nearest).base());
  slots[slot].bytes = ir::max(slots[slot].bytes, bytes);
  return slot;
}

/// A buffer's size, and the steps over which it is live. Matmuls that run at once are one step.
struct Life {
  BufferId buffer = 0;
  Span span;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// The whole program, or one branch of an If.
struct Region {
  std::size_t parent = 0;
  std::vector<ir::Slot::Outcome> only_if;
  /// Of the buffers for which this is the innermost region that has all their uses, in the order
  /// in which they start.
  std::vector<Life> lives;
};

/// Finds when each buffer other than an input is live, and to which region it belongs. Time runs
/// through the true branch of an If and then through the false one.
class Liveness {
 public:
  explicit Liveness(const std::vector<Storage>& storages)
      : storages_(storages), life_of_(storages.size()) {}

  std::vector<Region> regions_of(const ir::Steps& steps) && {
    walk_region(steps, {});
    extend_over_loops();
    for (std::size_t number = 0; number < lives_.size(); ++number) {
      regions_[owners_[number]].lives.push_back(std::move(lives_[number]));
    }
    for (Region& region : regions_) {
      std::ranges::stable_sort(region.lives, {}, &Life::first);
    }
    return std::move(regions_);
  }

 private:
  /// The times of a While, and the lives that its body uses.
  struct Loop {
    std::size_t first = 0;
    std::size_t last = 0;
    std::vector<std::size_t> used = {};
  };

  void walk_region(const ir::Steps& steps, const Region& region) {
    regions_.push_back(region);
    walk(steps, regions_.size() - 1);
  }

  void walk(const ir::Steps& steps, std::size_t region) {
    for (const ir::Step& step : steps) {
      time_ += joins_previous(step) ? 0 : 1;
      if (const auto* choice = std::get_if<ir::If>(&step)) {
        walk(*choice, region);
      } else if (const auto* loop = std::get_if<ir::While>(&step)) {
        walk(*loop, region);
      } else {
        for (const BufferId buffer : buffers_of(step)) {
          use(buffer, region);
        }
      }
    }
  }

  void walk(const ir::If& choice, std::size_t region) {
    if (choice.flag) {
      use(*choice.flag, region);
      walk(choice.if_true, region);
      walk(choice.if_false, region);
      return;
    }
    Region branch{.parent = region, .only_if = regions_[region].only_if};
    branch.only_if.push_back({choice.condition, true});
    walk_region(choice.if_true, branch);
    branch.only_if.back().holds = false;
    walk_region(choice.if_false, branch);
  }

  void walk(const ir::While& loop, std::size_t region) {
    open_loops_.push_back(loops_.size());
    loops_.push_back({.first = time_});
    if (!loop.count) {
      use(loop.flag, region);
    }
    walk(loop.body, region);
    loops_[open_loops_.back()].last = time_;
    open_loops_.pop_back();
  }

  /// What a loop shares with the steps around it, or with the caller, lasts through all iterations.
  void extend_over_loops() {
    for (const Loop& loop : loops_) {
      for (const std::size_t number : loop.used) {
        Life& life = lives_[number];
        if (life.first < loop.first || life.last > loop.last ||
            storages_[life.buffer].place.kind == ir::Buffer::Kind::destination) {
          life.first = std::min(life.first, loop.first);
          life.last = std::max(life.last, loop.last);
        }
      }
    }
  }

  void use(BufferId buffer, std::size_t region) {
    const BufferId home = owner_of(buffer, storages_).buffer;
    if (storages_[home].place.kind == ir::Buffer::Kind::input) {
      return;
    }
    const std::size_t number = life_of_[home].value_or(lives_.size());
    if (number == lives_.size()) {
      life_of_[home] = number;
      const auto [origin, bytes, is_exact] = span_of(storages_[home].layout);
      lives_.push_back({home, {origin, ir::bound_over_iterations(bytes), is_exact}, time_});
      owners_.push_back(region);
    }
    lives_[number].last = time_;
    for (const std::size_t loop : open_loops_) {
      loops_[loop].used.push_back(number);
    }
    // A region's number is higher than its parent's, so this climbs to the common ancestor.
    for (std::size_t& owner = owners_[number]; owner != region;) {
      std::size_t& deeper = owner > region ? owner : region;
      deeper = regions_[deeper].parent;
    }
  }

  const std::vector<Storage>& storages_;
  std::vector<std::optional<std::size_t>> life_of_;
  std::vector<Life> lives_;
  std::vector<std::size_t> owners_;
  std::vector<Region> regions_;
  std::vector<Loop> loops_;
  std::vector<std::size_t> open_loops_;
  std::size_t time_ = 0;
};

/// bytes = count * unit, where the unit is a multiple of the alignment. Buffers of one unit keep
/// their proportions in every call, so they can be laid out as if their sizes were constant.
struct Measure {
  std::int64_t count = 1;
  SymInt unit;
};

std::optional<Measure> measure_of(const SymInt& bytes, std::int64_t alignment) {
  if (bytes.is_constant()) {
    return Measure{ir::ceil_div(bytes, alignment).constant(), alignment};
  }
  std::int64_t factor = bytes.constant();
  for (const ir::Term& term : bytes.terms()) {
    factor = std::gcd(factor, term.coefficient);
  }
  const auto unit =
      factor % alignment == 0 ? ir::exact_div(bytes, factor / alignment) : std::nullopt;
  return unit ? std::optional(Measure{factor / alignment, *unit}) : std::nullopt;
}

/// A best-fit allocator of offsets, to which buffers come in the order in which they start.
class Ranges {
 public:
  explicit Ranges(std::int64_t limit = INT64_MAX) { free_.add({0, limit}); }

  std::optional<std::int64_t> take(std::int64_t count, const Life& life) {
    for (; !taken_.empty() && taken_.begin()->first < life.first; taken_.erase(taken_.begin())) {
      free_.add(taken_.begin()->second);
    }
    const std::optional<std::int64_t> start = free_.take(count);
    if (start) {
      taken_.emplace(life.last, ir::FreeRanges::Range{*start, *start + count});
      reach_ = std::max(reach_, *start + count);
    }
    return start;
  }

  [[nodiscard]] std::int64_t reach() const { return reach_; }

 private:
  ir::FreeRanges free_;
  /// By the last step at which each is live.
  std::multimap<std::size_t, ir::FreeRanges::Range> taken_;
  std::int64_t reach_ = 0;
};

/// Temporaries of one unit that are laid out together, or one that has no unit.
struct Pool {
  SymInt unit;
  Ranges ranges;
  std::vector<BufferId> members;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// The largest result of some unit, whose memory is free for temporaries until it is written.
struct Loan {
  const Life* result = nullptr;
  std::int64_t count = 0;
  Ranges ranges;
};

std::unordered_map<SymInt, Loan> find_loans(const std::vector<Life>& lives,
                                            const std::vector<ir::Buffer>& places,
                                            std::int64_t alignment) {
  std::unordered_map<SymInt, Loan> loans;
  for (const Life& life : lives) {
    const SymInt& bytes = life.span.bytes;
    if (places[life.buffer].kind != ir::Buffer::Kind::destination || life.span.origin != 0 ||
        !life.span.is_exact) {
      continue;
    }
    const SymInt whole = bytes.is_constant() ? ir::floor_div(bytes, alignment) * alignment : bytes;
    const auto measure = measure_of(whole, alignment);
    if (measure && measure->count > loans[measure->unit].count) {
      loans[measure->unit] = {&life, measure->count, Ranges(measure->count)};
    }
  }
  return loans;
}

/// Pools that are never live together share a slot.
void assign_slots(const std::vector<Pool>& pools, std::vector<ir::Buffer>& places,
                  std::vector<ir::Slot>& slots) {
  std::vector<std::size_t> free;
  std::multimap<std::size_t, std::size_t> in_use_until;
  for (const Pool& pool : pools) {
    while (!in_use_until.empty() && in_use_until.begin()->first < pool.first) {
      free.push_back(in_use_until.extract(in_use_until.begin()).mapped());
    }
    const std::size_t slot = take_slot(free, slots, pool.unit * pool.ranges.reach());
    in_use_until.emplace(pool.last, slot);
    for (const BufferId member : pool.members) {
      places[member].index = slot;
    }
  }
}

void plan_region(const Region& region, std::int64_t alignment, std::vector<ir::Buffer>& places,
                 std::vector<ir::Slot>& slots) {
  const std::vector<Life>& lives = region.lives;
  std::unordered_map<SymInt, Loan> loans = find_loans(lives, places, alignment);

  std::vector<Pool> pools;
  std::unordered_map<SymInt, std::size_t> pool_of;
  for (const Life& life : lives) {
    ir::Buffer& place = places[life.buffer];
    if (place.kind != ir::Buffer::Kind::temporary) {
      continue;
    }
    const auto measure = measure_of(life.span.bytes, alignment);
    const auto [count, unit] = measure.value_or(Measure{1, life.span.bytes});
    std::optional<std::int64_t> start;
    if (const auto loan = loans.find(unit); measure && loan != loans.end() &&
                                            loan->second.count > 0 &&
                                            life.last < loan->second.result->first) {
      start = loan->second.ranges.take(count, life);
      place = start ? places[loan->second.result->buffer] : place;
    }
    if (!start) {
      const std::size_t number =
          measure ? pool_of.try_emplace(unit, pools.size()).first->second : pools.size();
      if (number == pools.size()) {
        pools.push_back({.unit = unit, .ranges = Ranges(), .first = life.first});
      }
      Pool& pool = pools[number];
      start = pool.ranges.take(count, life);
      pool.members.push_back(life.buffer);
      pool.last = std::max(pool.last, life.last);
    }
    if (!start) {
      fail(Error::Kind::resource, "the temporaries of a call would take more than 2^63 bytes");
    }
    place.origin = unit * *start + life.span.origin;
  }
  const std::size_t first_slot = slots.size();
  assign_slots(pools, places, slots);
  for (ir::Slot& slot : std::span(slots).subspan(first_slot)) {
    slot.only_if = region.only_if;
  }
}

}  // namespace

void plan_memory(ir::Program& program, const LoopContext& context) {
  std::vector<ir::Buffer> places;
  std::ranges::transform(context.storages, std::back_inserter(places), &Storage::place);
  for (const Region& region : Liveness(context.storages).regions_of(program.steps)) {
    // Buffers can share memory only if their sizes are known at the same step.
    std::map<std::optional<int>, Region> parts;
    for (const Life& life : region.lives) {
      Region& part = parts[ir::last_needed({&life.span.bytes, 1}, program.bound_symbols)];
      part.only_if = region.only_if;
      part.lives.push_back(life);
    }
    for (const auto& [symbol, part] : parts) {
      plan_region(part, context.backend.traits.alignment, places, program.slots);
    }
  }
  for (BufferId buffer = 0; buffer < places.size(); ++buffer) {
    const auto [owner, bytes] = owner_of(buffer, context.storages);
    ir::Buffer& place = program.buffers.emplace_back(places[owner]);
    place.origin = place.origin + bytes;
  }
}

}  // namespace frit::passes
