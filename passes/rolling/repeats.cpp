#include "passes/rolling/repeats.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/base/hash.h"
#include "ir/ops/primitives/primitives.h"
#include "passes/rolling/offsets.h"

namespace frit::passes {
namespace {

using ir::ValueId;
using IsWanted = std::function<bool(const Repeat&)>;
using Integers = std::vector<std::int64_t>;

/// Nodes are taken for the same place in two iterations if they begin this many alike.
constexpr std::uint32_t context_length = 8;
constexpr int periods_tried = 3;
/// With fewer iterations, a loop inside another is better left unrolled, so that they can fuse.
constexpr std::uint32_t shortest_inner_loop = 16;
constexpr double prohibitive_elements = 1e12;
constexpr std::int64_t comparisons_for_each_node = 24;

struct HashOfIntegers {
  std::size_t operator()(const Integers& integers) const {
    std::size_t hash = 0;
    for (const std::int64_t integer : integers) {
      hash = ir::hash_of(hash, integer);
    }
    return hash;
  }
};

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
  return node.kind == ir::Node::Kind::call && nesting_depth(node.call) < ir::Subgraph::max_depth;
}

class Finder {
 public:
  explicit Finder(const ir::Graph& graph)
      : graph_(graph),
        size_(static_cast<std::uint32_t>(graph.nodes().size())),
        last_use_(size_),
        is_collected_(size_),
        budget_(comparisons_for_each_node * size_) {
    for (std::uint32_t position = 0; position < size_; ++position) {
      const bool is_collection = collects(graph.nodes()[position]);
      for (const ValueId operand : graph.nodes()[position].call.operands) {
        if (is_collection) {
          is_collected_[operand.node] = true;
        } else {
          last_use_[operand.node] = position;
        }
      }
    }
    classify();
    link_contexts();
  }

  std::vector<Repeat> run(const IsWanted& is_wanted) {
    std::vector<Repeat> repeats;
    find_in(0, size_, size_, is_wanted, repeats);
    // The rows of a triangle that grows are too short until a long one has been seen.
    if (std::ranges::any_of(too_short_, [this](auto body) { return long_.contains(body); })) {
      repeats.clear();
      budget_ = comparisons_for_each_node * size_;
      find_in(0, size_, size_, is_wanted, repeats);
    }
    return repeats;
  }

 private:
  /// Adds the repeats that reach into [begin, end), and have periods below `limit`.
  void find_in(std::uint32_t begin, std::uint32_t end, std::uint32_t limit,
               const IsWanted& is_wanted, std::vector<Repeat>& repeats) {
    // For each period, how far it is known to give nothing.
    std::unordered_map<std::uint32_t, std::uint32_t> searched;
    for (std::uint32_t position = begin; position < end && budget_ > 0; ++position) {
      std::uint32_t next = next_alike_[position];
      for (int tried = 0; tried < periods_tried && next != 0; ++tried, next = next_alike_[next]) {
        const std::uint32_t period = next - position;
        if (period >= limit || position < searched[period]) {
          continue;
        }
        const std::uint32_t earliest = repeats.empty() ? 0 : repeats.back().end();
        searched[period] = end_of_recurrence(position, period);
        const Repeat repeat = repeat_through(position, searched[period], period, earliest);
        if (repeat.count == 0 || !is_wanted(repeat) || !is_long_enough(repeat)) {
          continue;
        }
        // A long iteration may hold loops of its own. Those go first, and this one goes next time.
        const std::size_t found = repeats.size();
        if (period >= shortest_inner_loop * context_length) {
          const IsWanted is_long = [&](const Repeat& inner) {
            return inner.count >= shortest_inner_loop && is_wanted(inner);
          };
          find_in(position, repeat.end(), period, is_long, repeats);
        }
        if (repeats.size() == found) {
          repeats.push_back(repeat);
        }
        position = std::max({position + 1, repeat.end(), repeats.back().end()}) - 1;
        break;
      }
    }
  }

  /// A short run of a long loop's body is rolled too, so that an outer loop can take in both.
  bool is_long_enough(const Repeat& repeat) {
    // A sum does not depend on the node at which an iteration is taken to start.
    std::size_t body = 0;
    for (const std::uint32_t each : std::span(classes_).subspan(repeat.begin, repeat.period)) {
      body += ir::hash_of(repeat.period, each);
    }
    if (repeat.count >= Repeat::fewest_iterations) {
      long_.insert(body);
    } else if (!long_.contains(body)) {
      too_short_.insert(body);
    }
    return long_.contains(body);
  }

  /// Gives equal numbers to the nodes that have equal patterns, and notes their offsets.
  void classify() {
    std::unordered_map<Integers, std::uint32_t, HashOfIntegers> known;
    Description description;
    classes_.resize(size_);
    std::iota(classes_.begin(), classes_.end(), 0);
    for (std::uint32_t position = 0; position < size_; ++position) {
      offset_starts_.push_back(description.offsets.size());
      if (const ir::Node& node = graph_.nodes()[position]; fits_in_loop(node)) {
        description.pattern.assign(1, is_collected_[position] ? 1 : 0);
        describe(graph_, node, description);
        classes_[position] = known.try_emplace(description.pattern, position).first->second;
      }
    }
    offset_starts_.push_back(description.offsets.size());
    offsets_ = std::move(description.offsets);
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
    const auto offset = [this](std::uint32_t at, std::size_t number) {
      return offsets_[offset_starts_[at] + number];
    };
    for (std::size_t number = 0; number < offset_starts_[first + 1] - offset_starts_[first];
         ++number) {
      if (offset(first, number) + offset(third, number) != 2 * offset(second, number)) {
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

  std::uint32_t end_of_recurrence(std::uint32_t position, std::uint32_t period) {
    while (recurs(position, period)) {
      ++position;
    }
    return position;
  }

  /// The nodes from `position` to `end` recur. The repeat may start sooner, from `earliest` on.
  Repeat repeat_through(std::uint32_t position, std::uint32_t end, std::uint32_t period,
                        std::uint32_t earliest) {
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
  /// elements are live, as those become the carry. A carry cannot change its size.
  [[nodiscard]] std::uint32_t narrowest_cut(std::uint32_t begin, std::uint32_t period) const {
    std::vector<double> changes(period);
    for (std::uint32_t offset = 0; offset < period; ++offset) {
      const std::uint32_t position = begin + offset;
      const std::uint32_t last = std::max(last_use_[position], position) - begin;
      double elements = changes_size(graph_, position, period) ? prohibitive_elements : 0;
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
  /// Those of all the nodes, and where each node's begin.
  Integers offsets_;
  std::vector<std::size_t> offset_starts_;
  /// Not counting the nodes that collect.
  std::vector<std::uint32_t> last_use_;
  std::vector<bool> is_collected_;
  std::vector<std::uint32_t> classes_;
  /// The next node that begins the same sequence of classes, or 0.
  std::vector<std::uint32_t> next_alike_;
  /// Hashes of the bodies of the repeats so far.
  std::unordered_set<std::size_t> long_;
  std::unordered_set<std::size_t> too_short_;
  std::int64_t budget_;
};

}  // namespace

bool collects(const ir::Node& node) {
  static const ir::Op stack = ir::op_named("stack");
  constexpr std::size_t fewest_collected = 16;
  return node.call.op == stack && node.call.operands.size() >= fewest_collected;
}

bool changes_size(const ir::Graph& graph, std::uint32_t position, std::uint32_t period) {
  return !std::ranges::equal(graph.nodes()[position].types, graph.nodes()[position + period].types,
                             {}, &ir::TensorType::sizes, &ir::TensorType::sizes);
}

std::vector<Repeat> find_repeats(const ir::Graph& graph, const IsWanted& is_wanted) {
  return Finder(graph).run(is_wanted);
}

}  // namespace frit::passes
