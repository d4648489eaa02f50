#include "passes/loops/fuse.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "passes/loops/backend.h"
#include "passes/loops/decisions.h"
#include "passes/loops/estimates.h"
#include "passes/loops/shared_axes.h"

namespace frit::passes {
namespace {

using ir::AxisMap;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

// Bounds on one kernel, which keep compile time linear.
constexpr std::size_t most_members = 64;
constexpr std::size_t most_expressions = 1200;
/// A stage that brings a loop of its own is emitted several times over, for the vectors of a step
/// and for the loop's tail. Small kernels also let the steps of an unrolled loop share their code.
constexpr int most_instructions_before_loop = 400;
constexpr std::size_t siblings_considered = 6;

/// A group or a library call, with what the pass knows of it.
struct Entry {
  FusedOperation operation;
  /// Entries run in the order of their ranks. Entry n starts with (n, true), and one that is moved
  /// just ahead of it gets (n, false).
  std::pair<std::size_t, bool> rank;
  std::vector<std::size_t> producers;
  std::vector<Expr> loads;
  std::size_t expressions = 0;
  int instructions = 0;
  /// The iterations of its largest member.
  double work = 0;
  /// Why no more stages may join it. Empty while they may.
  Reason closure;
  /// Whether another entry reads or writes what it writes, or overwrites what it reads.
  bool has_consumers = false;
  /// The number of the operation that began it.
  std::size_t founder = 0;

  [[nodiscard]] bool is_closed() const { return !closure.empty(); }
};

double work_of(const Stage& stage) {
  return typical_points(stage.all_axes());
}

int instructions_in(const Stage& stage) {
  int instructions = 0;
  for (const Expr value : stage.expressions()) {
    instructions += instructions_for(value);
  }
  return instructions;
}

/// Whether the shared axes are the outermost of `axes`, in any order.
bool leads(const Shape& axes, const Shape& shared) {
  return std::ranges::all_of(std::span(axes).first(shared.size()),
                             [&](const SymInt& axis) { return contains(shared, axis); });
}

/// Whether `stage` would find little in the cache that the group has read or written, as when a
/// concatenation appends one computed row to many others.
bool reuses_little(const Entry& entry, const Stage& stage) {
  const auto is_common = [&](Expr own) {
    return std::ranges::any_of(entry.loads, [&](Expr other) { return own->slot == other->slot; });
  };
  const auto is_small = [&](const Stage& member) {
    return CostModel::is_negligible(typical_points(member.axes), work_of(stage));
  };
  return std::ranges::all_of(std::get<Group>(entry.operation).members, is_small) &&
         std::ranges::none_of(stage.loads(), is_common);
}

/// Why one kernel over just the shared axes would be slower than two. Empty if it would not.
Reason objection_to(const Entry& entry, const Stage& stage, const AxisMap& shared,
                    const CostModel& costs) {
  const auto& group = std::get<Group>(entry.operation);
  Shape own;
  Shape outer;
  for (const auto& [axis, outer_axis] : shared) {
    own.push_back(axis);
    outer.push_back(outer_axis);
  }
  const bool keeps_outer = outer.size() == group.outer.size();
  if (keeps_outer && own.size() == stage.axes.size()) {
    return {};
  }
  const double work = work_of(stage);
  const double rows = typical_points(outer);
  const double row_work = std::max(work, entry.work) / rows;
  if (shared.empty() && !keeps_outer) {
    const bool is_static = ir::product(extents_of(stage.all_axes())).is_constant() &&
                           ir::product(extents_of(group.outer)).is_constant();
    return is_static && row_work <= CostModel::most_serial_work ? Reason() : apart::no_common_rows;
  }
  // Saving a small stage's buffer is not worth worse loops for a large stage.
  if (!keeps_outer && CostModel::is_negligible(work, entry.work)) {
    return apart::reader_is_small;
  }
  if (!leads(stage.axes, own) || !leads(group.outer, outer)) {
    const bool pays = !CostModel::is_negligible(entry.work, work) && !reuses_little(entry, stage) &&
                      rows >= CostModel::fewest_columns &&
                      row_work * CostModel::cache_line_bytes <= costs.cached_column_bytes;
    return pays ? Reason() : apart::needs_columns;
  }
  if (costs.has_enough_parallelism(rows, row_work)) {
    return {};
  }
  return shared.empty() ? apart::no_common_rows : apart::too_few_rows;
}

class Fuser {
 public:
  explicit Fuser(LoopContext& context) : context_(context) {}

  void add(ir::LibraryCall library_call) {
    const std::vector<std::size_t> producers = producers_of(library_call.reads());
    for (const std::size_t producer : producers) {
      entries_[producer].has_consumers = true;
    }
    for (const ir::BufferId buffer : library_call.writes()) {
      writer_[buffer] = entries_.size();
    }
    if (std::holds_alternative<ir::BindSize>(library_call.work)) {
      last_binding_ = entries_.size();
    }
    const bool is_compound = std::holds_alternative<ir::Compound>(library_call.work);
    Reason closure = is_compound ? apart::is_control_flow : apart::writer_is_library_call;
    if (library_call.matmul() != nullptr) {
      // The readers of a CPU's matmul that has no epilogue already have their reasons.
      closure =
          context_.backend.traits.has_epilogues ? apart::has_epilogue : apart::writer_is_library;
    }
    if (context_.decisions != nullptr) {
      context_.decisions->refuse_rest(current_,
                                      is_compound ? closure : apart::reader_is_library_call);
    }
    entries_.push_back({.operation = std::move(library_call),
                        .rank = {entries_.size(), true},
                        .producers = producers,
                        .closure = closure,
                        .founder = current_});
    ++current_;
  }

  void add(Stage stage) {
    const std::vector<Expr> loads = stage.loads();
    std::vector<ir::BufferId> buffers{stage.buffer()};
    for (const Expr load : loads) {
      buffers.push_back(load->slot);
    }
    const std::vector<std::size_t> producers = producers_of(buffers);
    if (join_pieces(stage, producers)) {
      ++current_;
      return;
    }
    // An update and the copy of its base stay alone, so that `write_in_place` can drop the copy.
    const bool is_closed =
        stage.kind == Stage::Kind::update || context_.storages[stage.buffer()].copy_of.has_value();
    if (is_closed && context_.decisions != nullptr) {
      context_.decisions->refuse_rest(current_, apart::reader_updates);
    }
    if (const auto base = context_.storages[stage.buffer()].copy_of) {
      // What reads the base must stay ahead of the update.
      for (const std::size_t reader : readers_[*base]) {
        entries_[reader].has_consumers = true;
      }
    }
    // A loop's length is read from memory, so it cannot come from an earlier sweep of the kernel.
    const bool comes_first = is_segmented(stage);
    if (comes_first && context_.decisions != nullptr) {
      context_.decisions->refuse_rest(current_, apart::reader_has_segments);
    }
    if (is_closed || comes_first || !join(stage, loads, producers)) {
      entries_.push_back({.operation = Group{stage.axes, {}},
                          .rank = {entries_.size(), true},
                          .closure = is_closed ? apart::writer_updates : Reason(),
                          .founder = current_});
      enter(entries_.size() - 1, std::move(stage), producers);
    }
    ++current_;
  }

  std::vector<FusedOperation> finish() {
    std::ranges::stable_sort(entries_, {}, &Entry::rank);
    std::vector<FusedOperation> operations;
    operations.reserve(entries_.size());
    std::vector<std::size_t> founders;
    for (Entry& entry : entries_) {
      const auto* group = std::get_if<Group>(&entry.operation);
      if (group == nullptr || !group->members.empty()) {
        operations.push_back(std::move(entry.operation));
        founders.push_back(entry.founder);
      }
    }
    if (context_.decisions != nullptr) {
      context_.decisions->keep(founders);
    }
    return operations;
  }

 private:
  /// The entries that write these buffers, the latest first.
  [[nodiscard]] std::vector<std::size_t> producers_of(
      const std::vector<ir::BufferId>& buffers) const {
    std::vector<std::size_t> producers;
    if (last_binding_) {
      producers.push_back(*last_binding_);
    }
    for (const ir::BufferId buffer : buffers) {
      const auto writer = writer_.find(buffer);
      if (writer != writer_.end() && std::ranges::count(producers, writer->second) == 0) {
        producers.push_back(writer->second);
      }
    }
    std::ranges::sort(producers, std::greater{}, [&](std::size_t id) { return entries_[id].rank; });
    return producers;
  }

  /// Whether `mover` runs ahead of `target`, or is a small kernel that could be moved there.
  [[nodiscard]] bool can_precede(std::size_t mover, std::size_t target) const {
    const Entry& moved = entries_[mover];
    const auto [position, is_unmoved] = entries_[target].rank;
    if (moved.rank < entries_[target].rank) {
      return true;
    }
    return is_unmoved && !moved.is_closed() &&
           CostModel::is_negligible(moved.work, entries_[target].work) &&
           std::ranges::all_of(moved.producers, [&, limit = position](std::size_t producer) {
             return entries_[producer].rank.first < limit;
           });
  }

  bool join(Stage& stage, const std::vector<Expr>& loads,
            const std::vector<std::size_t>& producers) {
    std::vector<std::size_t> candidates = producers;
    std::ranges::stable_sort(candidates, std::greater{},
                             [&](std::size_t id) { return entries_[id].work; });
    const std::size_t recent = std::min(siblings_considered, entries_.size());
    // Moving ahead of a library call would keep a large value in memory for longer.
    const double bytes =
        typical_points(stage.axes) * static_cast<double>(size_of(stage.address->dtype));
    const bool stays_late = bytes > context_.costs.cached_tensor_bytes;
    for (std::size_t back = 1; back <= recent; ++back) {
      const FusedOperation& earlier = entries_[entries_.size() - back].operation;
      if (stays_late && std::holds_alternative<ir::LibraryCall>(earlier)) {
        break;
      }
      if (std::ranges::count(producers, entries_.size() - back) == 0) {
        candidates.push_back(entries_.size() - back);
      }
    }
    const std::size_t expressions = stage.expressions().size();
    for (const std::size_t target : candidates) {
      const auto match = match_with(target, stage, loads, expressions, producers);
      const auto* shared = std::get_if<AxisMap>(&match);
      if (shared == nullptr) {
        note_refusal(target, std::get<Reason>(match));
        continue;
      }
      std::vector<std::size_t> others = producers;
      std::erase_if(others, [&](std::size_t id) { return absorb(id, target, stage, *shared); });
      note_joining(target, others);
      merge(target, std::move(stage), *shared, others);
      return true;
    }
    return false;
  }

  /// A piece of a concatenation can join only the pieces that came just before it.
  bool join_pieces(Stage& stage, const std::vector<std::size_t>& producers) {
    if (entries_.empty()) {
      return false;
    }
    const std::size_t target = entries_.size() - 1;
    const auto* group = std::get_if<Group>(&entries_[target].operation);
    const bool is_small = context_.backend.traits.joins_small_pieces && group != nullptr &&
                          group->members.size() < most_members &&
                          work_of(stage) <= CostModel::most_serial_work;
    const auto shared = group != nullptr ? match_piece(*group, stage, is_small) : std::nullopt;
    if (!shared || entries_[target].expressions + stage.expressions().size() > most_expressions ||
        entries_[target].loads.size() + stage.loads().size() > context_.backend.traits.most_loads) {
      return false;
    }
    note_joining(target, producers);
    merge(target, std::move(stage), *shared, producers);
    return true;
  }

  /// The axes along which the stage can join the entry, or why it cannot.
  std::variant<AxisMap, Reason> match_with(std::size_t target, const Stage& stage,
                                           const std::vector<Expr>& loads, std::size_t expressions,
                                           const std::vector<std::size_t>& producers) {
    Entry& entry = entries_[target];
    if (entry.is_closed()) {
      return entry.closure;
    }
    if (entry.expressions + expressions > most_expressions) {
      return apart::kernel_is_full;
    }
    const auto precedes = [&](std::size_t id) { return id == target || can_precede(id, target); };
    if (!std::ranges::all_of(producers, precedes)) {
      return apart::needs_later_step;
    }
    auto shared = std::ranges::count(producers, target) > 0
                      ? match_consumer(std::get<Group>(entry.operation), stage, loads, context_)
                      : match_sibling(std::get<Group>(entry.operation), entry.loads, stage, loads);
    if (!shared) {
      return apart::has_gaps;
    }
    if (shared->size() < stage.axes.size() && entry.instructions > most_instructions_before_loop) {
      return apart::kernel_is_full;
    }
    if (entry.loads.size() + loads.size() > context_.backend.traits.most_loads) {
      return apart::kernel_is_full;
    }
    if (const Reason objection = objection_to(entry, stage, *shared, context_.costs);
        !objection.empty()) {
      return objection;
    }
    return *std::move(shared);
  }

  void note_refusal(std::size_t producer, Reason reason) const {
    if (context_.decisions == nullptr) {
      return;
    }
    for (const Decisions::Access& read : context_.decisions->works[current_].reads) {
      const auto writer = writer_.find(read.buffer);
      if (writer != writer_.end() && writer->second == producer) {
        context_.decisions->refuse(current_, read.buffer, reason);
      }
    }
  }

  void note_joining(std::size_t target, const std::vector<std::size_t>& producers) const {
    if (context_.decisions == nullptr) {
      return;
    }
    for (const std::size_t producer : producers) {
      const Entry& entry = entries_[producer];
      note_refusal(producer, entry.is_closed() ? entry.closure : apart::joined_another);
    }
    context_.decisions->merge(current_, entries_[target].founder);
  }

  /// `stage` is joining `target`, and also reads from `source`. Moves that group into `target` too,
  /// if nothing else reads it yet and all three have the same rows.
  bool absorb(std::size_t source, std::size_t target, const Stage& stage, const AxisMap& shared) {
    Entry& from = entries_[source];
    const Entry& to = entries_[target];
    if (!context_.backend.traits.fuses_producers || from.is_closed() || from.has_consumers ||
        from.rank >= to.rank || CostModel::is_negligible(from.work, to.work) ||
        from.expressions + to.expressions + stage.expressions().size() > most_expressions) {
      return false;
    }
    auto& group = std::get<Group>(from.operation);
    const auto own = match_consumer(group, stage, stage.loads(), context_);
    const auto axes = &AxisMap::value_type::first;
    if (!own || !std::ranges::equal(*own, shared, {}, axes, axes) ||
        !objection_to(from, stage, *own, context_.costs).empty() ||
        group.members.size() + std::get<Group>(to.operation).members.size() >= most_members) {
      return false;
    }
    AxisMap same_row;
    for (std::size_t axis = 0; axis < shared.size(); ++axis) {
      same_row.emplace_back((*own)[axis].second, shared[axis].second);
    }
    ir::Rewriter rewrite(context_.pool, ir::replacing(same_row));
    for (Stage& member : std::exchange(group.members, {})) {
      rename(member, rewrite);
      enter(target, std::move(member), std::exchange(from.producers, {}));
    }
    from.closure = apart::joined_another;
    if (context_.decisions != nullptr) {
      context_.decisions->merge(from.founder, to.founder);
    }
    return true;
  }

  void merge(std::size_t target, Stage stage, const AxisMap& shared,
             const std::vector<std::size_t>& producers) {
    Entry& entry = entries_[target];
    for (const std::size_t producer : producers) {
      if (producer != target && entries_[producer].rank >= entry.rank) {
        entries_[producer].rank = {entry.rank.first, false};
      }
    }
    Shape& outer = std::get<Group>(entry.operation).outer;
    outer.clear();
    for (const auto& [axis, outer_axis] : shared) {
      outer.push_back(outer_axis);
    }
    ir::Rewriter rewrite(context_.pool, ir::replacing(shared));
    rename(stage, rewrite);
    enter(target, std::move(stage), producers);
  }

  void enter(std::size_t target, Stage stage, const std::vector<std::size_t>& producers) {
    Entry& entry = entries_[target];
    for (const std::size_t producer : producers) {
      if (producer != target) {
        entry.producers.push_back(producer);
        entries_[producer].has_consumers = true;
      }
    }
    for (const Expr load : stage.loads()) {
      entry.loads.push_back(load);
      readers_[load->slot].push_back(target);
    }
    entry.expressions += stage.expressions().size();
    entry.instructions += instructions_in(stage);
    entry.work = std::max(entry.work, work_of(stage));
    writer_[stage.buffer()] = target;
    std::vector<Stage>& members = std::get<Group>(entry.operation).members;
    members.push_back(std::move(stage));
    if (members.size() >= most_members) {
      entry.closure = apart::kernel_is_full;
    }
  }

  LoopContext& context_;
  std::vector<Entry> entries_;
  std::unordered_map<ir::BufferId, std::size_t> writer_;
  std::unordered_map<ir::BufferId, std::vector<std::size_t>> readers_;
  /// Whatever follows a step that binds a size may use the size, so that step counts as a producer.
  std::optional<std::size_t> last_binding_;
  /// The number of the operation that is being added.
  std::size_t current_ = 0;
};

}  // namespace

std::vector<FusedOperation> fuse(std::vector<Operation> operations, LoopContext& context) {
  Fuser fuser(context);
  for (Operation& operation : operations) {
    std::visit([&fuser](auto& each) { fuser.add(std::move(each)); }, operation);
  }
  return fuser.finish();
}

}  // namespace frit::passes
