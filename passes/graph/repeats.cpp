#include "passes/graph/repeats.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/base/hash.h"
#include "ir/graph/equality.h"
#include "ir/graph/interpret.h"
#include "ir/ops/primitives.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::SymInt;
using ir::ValueId;
using Integers = std::vector<std::int64_t>;

/// Arithmetic on offsets up to this size cannot overflow.
constexpr std::int64_t largest_offset = std::int64_t{1} << 40;
/// An update that advances becomes a scatter, which is as fast only for a few elements.
constexpr std::int64_t largest_advancing_update = 64;
/// Nodes are taken for the same place in two iterations if they begin this many alike.
constexpr std::uint32_t context_length = 8;
constexpr int periods_tried = 3;
constexpr std::int64_t comparisons_for_each_node = 24;

bool is_modest(const SymInt& value) {
  return value.is_constant() && value.constant() > -largest_offset &&
         value.constant() < largest_offset;
}

/// Empty unless a cast of that integer gives the same constant.
Integers whole_value_of(const prim::Constant<ValueId>& constant) {
  if (const auto* integer = std::get_if<SymInt>(&constant.value)) {
    return is_modest(*integer) ? Integers{integer->constant()} : Integers();
  }
  const auto* real = std::get_if<double>(&constant.value);
  const bool is_whole = real != nullptr && ir::is_floating(constant.dtype) &&
                        std::abs(*real) < largest_offset && std::trunc(*real) == *real &&
                        (*real != 0 || !std::signbit(*real));
  return is_whole ? Integers{static_cast<std::int64_t>(*real)} : Integers();
}

/// Empty unless each axis of the values moves along the base's axes without wrapping around.
Integers start_of(const prim::Update<ValueId>& update, const ir::Graph& graph) {
  const ir::Shape& sizes = graph.type_of(update.base).sizes;
  const ir::TensorType& values = graph.type_of(update.values);
  const SymInt count = values.numel();
  if (!is_modest(update.offset) || !std::ranges::all_of(update.strides, is_modest) ||
      !count.is_constant() || count == 0 || count.constant() > largest_advancing_update) {
    return {};
  }
  const Integers start = index_at(update.offset.constant(), sizes, update.base_strides);
  Integers last = start;
  for (std::size_t axis = 0; axis < values.sizes.size(); ++axis) {
    if (values.sizes[axis] == 1) {
      continue;
    }
    const Integers step = index_at(update.strides[axis].constant(), sizes, update.base_strides);
    if (step.size() != last.size()) {
      return {};
    }
    for (std::size_t along = 0; along < last.size(); ++along) {
      last[along] += step[along] * (values.sizes[axis].constant() - 1);
    }
  }
  const auto is_inside = [](std::int64_t at, const SymInt& size) { return at < size.constant(); };
  return std::ranges::equal(last, sizes, is_inside) ? start : Integers();
}

int nesting_depth(const ir::Call<ValueId>& call) {
  int depth = 0;
  for (const ir::Subgraph* inner : call.subgraphs()) {
    for (const ir::Node& node : inner->graph().nodes()) {
      depth = std::max(depth, nesting_depth(node.call) + 1);
    }
  }
  return depth;
}

bool fits_in_loop(const ir::Node& node) {
  return node.kind == ir::Node::Kind::call && ir::kind_of(node.call) != prim::Kind::bind_size &&
         nesting_depth(node.call) < ir::Subgraph::max_depth;
}

/// The call without its operands and its offsets.
ir::Call<ValueId> pattern_of(const ir::Call<ValueId>& call, bool has_offsets) {
  ir::Call<ValueId> pattern = call.map([](ValueId) { return ValueId(); });
  if (!has_offsets) {
    return pattern;
  }
  if (auto slice = ir::match<prim::Slice>(pattern)) {
    slice->start = 0;
    return ir::call_of(*slice);
  }
  if (auto update = ir::match<prim::Update>(pattern)) {
    update->offset = 0;
    return ir::call_of(*update);
  }
  return ir::call_of(prim::Constant<ValueId>{SymInt(0), ir::as<prim::Constant>(call).dtype});
}

class Finder {
 public:
  explicit Finder(const ir::Graph& graph)
      : graph_(graph),
        size_(static_cast<std::uint32_t>(graph.nodes().size())),
        last_use_(size_),
        budget_(comparisons_for_each_node * size_) {
    for (std::uint32_t position = 0; position < size_; ++position) {
      offsets_.push_back(offsets_of(graph, graph.nodes()[position]));
      for (const ValueId operand : graph.nodes()[position].call.operands) {
        last_use_[operand.node] = position;
      }
    }
    classify();
    link_contexts();
  }

  std::vector<Repeat> run(std::uint32_t fewest_iterations) {
    std::vector<Repeat> repeats;
    std::uint32_t earliest = 0;
    for (std::uint32_t position = 0; position < size_ && budget_ > 0; ++position) {
      std::uint32_t next = next_alike_[position];
      for (int tried = 0; tried < periods_tried && next != 0; ++tried, next = next_alike_[next]) {
        const Repeat repeat = repeat_through(position, next - position, earliest);
        if (repeat.count >= fewest_iterations) {
          repeats.push_back(repeat);
          earliest = repeat.end();
          position = std::max(position, earliest - 1);
          break;
        }
      }
    }
    return repeats;
  }

 private:
  /// Gives equal numbers to the nodes that make the same call on the same types, offsets aside.
  void classify() {
    std::unordered_multimap<std::size_t, std::pair<std::uint32_t, ir::Call<ValueId>>> known;
    const auto same_type = [this](ValueId left, ValueId right) {
      const ir::TensorType& type = graph_.type_of(left);
      return type.dtype == graph_.type_of(right).dtype && type.sizes == graph_.type_of(right).sizes;
    };
    classes_.resize(size_);
    std::iota(classes_.begin(), classes_.end(), 0);
    for (std::uint32_t position = 0; position < size_; ++position) {
      const ir::Node& node = graph_.nodes()[position];
      if (!fits_in_loop(node)) {
        continue;
      }
      ir::Call<ValueId> pattern = pattern_of(node.call, !offsets_[position].empty());
      std::size_t hash = ir::hash_of(ir::structural_hash(pattern), offsets_[position].size());
      for (const ValueId operand : node.call.operands) {
        hash = ir::hash_of(hash, graph_.type_of(operand).dtype);
        for (const SymInt& size : graph_.type_of(operand).sizes) {
          hash = ir::hash_of(hash, size);
        }
      }
      const auto [begin, end] = known.equal_range(hash);
      const auto same = std::find_if(begin, end, [&](const auto& entry) {
        const auto& [first, its_pattern] = entry.second;
        return ir::identical(pattern, its_pattern) &&
               offsets_[first].size() == offsets_[position].size() &&
               std::ranges::equal(node.call.operands, graph_.nodes()[first].call.operands,
                                  same_type);
      });
      if (same == end) {
        known.emplace(hash, std::pair(position, std::move(pattern)));
      } else {
        classes_[position] = same->second.first;
      }
    }
  }

  void link_contexts() {
    std::unordered_map<std::size_t, std::uint32_t> latest;
    next_alike_.resize(size_);
    for (std::uint32_t position = size_ - std::min(size_, context_length); position-- > 0;) {
      std::size_t hash = 0;
      for (const std::uint32_t each : std::span(classes_).subspan(position, context_length)) {
        hash = ir::hash_of(hash, each);
      }
      next_alike_[position] = std::exchange(latest[hash], position);
    }
  }

  /// Whether the node and the two that follow it at this distance can be one node of a loop's body.
  bool recurs(std::uint32_t first, std::uint32_t period) {
    --budget_;
    const std::uint32_t second = first + period;
    const std::uint32_t third = second + period;
    const std::uint64_t reach = std::uint64_t{Repeat::longest_lag} * period;
    if (third >= size_ || classes_[first] != classes_[second] ||
        classes_[first] != classes_[third] || last_use_[first] > first + reach) {
      return false;
    }
    for (std::size_t number = 0; number < offsets_[first].size(); ++number) {
      if (offsets_[first][number] + offsets_[third][number] != 2 * offsets_[second][number]) {
        return false;
      }
    }
    const auto operands = [this](std::uint32_t at) {
      return std::span(graph_.nodes()[at].call.operands);
    };
    for (std::size_t number = 0; number < operands(first).size(); ++number) {
      const ValueId operand = operands(first)[number];
      const std::uint32_t step = operands(second)[number] == operand ? 0 : period;
      if (operands(second)[number] != ValueId{operand.node + step, operand.result} ||
          operands(third)[number] != ValueId{operand.node + (2 * step), operand.result} ||
          (step != 0 && first - operand.node > reach)) {
        return false;
      }
    }
    return true;
  }

  Repeat repeat_through(std::uint32_t position, std::uint32_t period, std::uint32_t earliest) {
    std::uint32_t end = position;
    while (recurs(end, period)) {
      ++end;
    }
    std::uint32_t begin = position;
    while (end > position && begin > earliest && recurs(begin - 1, period)) {
      --begin;
    }
    if (end - begin < 2 * period) {
      return {};
    }
    begin = narrowest_cut(begin, period);
    const Repeat repeat{begin, period, ((end - begin) / period) + 2};
    return captures_only_earlier_values(repeat) ? repeat : Repeat();
  }

  /// An iteration may be taken to start at any of its nodes. This is the first at which the fewest
  /// elements are live, as those become the carry.
  [[nodiscard]] std::uint32_t narrowest_cut(std::uint32_t begin, std::uint32_t period) const {
    std::vector<double> changes(period);
    for (std::uint32_t offset = 0; offset < period; ++offset) {
      const std::uint32_t position = begin + offset;
      const std::uint32_t last = std::max(last_use_[position], position) - begin;
      double elements = 0;
      for (const ir::TensorType& type : graph_.nodes()[position].types) {
        elements += static_cast<double>(ir::estimate(type.numel()));
      }
      changes[(offset + 1) % period] += elements;
      changes[(last + 1) % period] -= elements;
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return begin + static_cast<std::uint32_t>(std::ranges::min_element(changes) - changes.begin());
  }

  [[nodiscard]] bool captures_only_earlier_values(const Repeat& repeat) const {
    for (std::uint32_t position = repeat.begin; position < repeat.begin + repeat.period;
         ++position) {
      const std::vector<ValueId>& own = graph_.nodes()[position].call.operands;
      const std::vector<ValueId>& next = graph_.nodes()[position + repeat.period].call.operands;
      if (!std::ranges::equal(own, next, [&](ValueId first, ValueId second) {
            return first != second || first.node < repeat.begin;
          })) {
        return false;
      }
    }
    return true;
  }

  const ir::Graph& graph_;
  std::uint32_t size_;
  std::vector<Integers> offsets_;
  std::vector<std::uint32_t> last_use_;
  std::vector<std::uint32_t> classes_;
  /// The next node that begins the same sequence of classes, or 0.
  std::vector<std::uint32_t> next_alike_;
  std::int64_t budget_;
};

}  // namespace

Integers index_at(std::int64_t offset, const ir::Shape& sizes, const ir::Shape& strides) {
  if (!std::ranges::all_of(sizes, is_modest) || !std::ranges::all_of(strides, is_modest)) {
    return {};
  }
  const ir::TensorType layout{DType::u8, sizes, strides};
  const ir::Axes order = ir::stride_order(layout);
  const ir::Shape dense = ir::TensorType::dense(layout.dtype, sizes, order).strides;
  if (offset < 0 || offset >= layout.numel().constant()) {
    return {};
  }
  Integers index(sizes.size());
  for (const std::int64_t axis : order) {
    if (sizes[axis] != 1 && strides[axis] != dense[axis]) {
      return {};
    }
    index[axis] = offset / dense[axis].constant();
    offset %= dense[axis].constant();
  }
  return index;
}

Integers offsets_of(const ir::Graph& graph, const ir::Node& node) {
  if (const auto constant = ir::match<prim::Constant>(node.call)) {
    return whole_value_of(*constant);
  }
  if (const auto slice = ir::match<prim::Slice>(node.call)) {
    return is_modest(slice->start) ? Integers{slice->start.constant()} : Integers();
  }
  const auto update = ir::match<prim::Update>(node.call);
  return update ? start_of(*update, graph) : Integers();
}

std::vector<Repeat> find_repeats(const ir::Graph& graph, std::uint32_t fewest_iterations) {
  return Finder(graph).run(fewest_iterations);
}

}  // namespace frit::passes
