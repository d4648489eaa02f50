#include "passes/rolling/rolled_loop.h"

#include <frit/error.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/sizes/loop_index.h"
#include "passes/decompositions/decompose.h"
#include "passes/decompositions/value.h"
#include "passes/rolling/offsets.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::TensorType;
using ir::ValueId;
using Carried = RolledLoop::Carried;

bool is_same_type(const TensorType& left, const TensorType& right) {
  return left.dtype == right.dtype && left.is_number == right.is_number &&
         std::ranges::equal(left.sizes, right.sizes, ir::known_equal);
}

/// Makes the loop for one repeat. Its body is the repeat's first iteration, advanced by the index.
class Roller {
 public:
  Roller(const Graph& graph, const Repeat& repeat, int symbol)
      : graph_(graph),
        repeat_(repeat),
        first_(std::span(graph.nodes()).subspan(repeat.begin, repeat.period)),
        loop_{repeat, ir::loop_index(symbol, repeat.count)} {}

  std::optional<RolledLoop> run(const LastUses& uses) && {
    for (const Node& node : first_) {
      find_inputs(node);
    }
    find_carry(uses);
    find_collected(uses);
    try {
      bool keeps_types = false;
      const auto attempt = [&] {
        keeps_types = write_body();
        if (keeps_types) {
          // This is only for its guards. Ops are more alike than primitives, for an outer loop.
          decompose(loop_.body);
        }
      };
      if (ir::holds_in_every_iteration(attempt) && keeps_types) {
        return std::move(loop_);
      }
      return std::nullopt;
    } catch (const Error&) {
      // An op has refused a symbolic argument, or a nested loop's carry would change its size.
      return std::nullopt;
    }
  }

 private:
  [[nodiscard]] const Node& next_of(const Node& node) const {
    return graph_.nodes()[graph_.position_of(node) + repeat_.period];
  }

  [[nodiscard]] bool is_captured(const Node& node, std::size_t operand) const {
    return node.call.operands[operand] == next_of(node).call.operands[operand];
  }

  /// For an operand of the first iteration that is not captured.
  [[nodiscard]] Carried origin_of(ValueId operand) const {
    const std::uint32_t lag = (repeat_.begin + repeat_.period - 1 - operand.node) / repeat_.period;
    return {{operand.node + (lag * repeat_.period), operand.result}, lag};
  }

  static void add_with_shorter_lags(std::set<Carried>& set, Carried carried) {
    for (; carried.second > 0; --carried.second) {
      set.insert(carried);
    }
  }

  void find_inputs(const Node& node) {
    for (std::size_t number = 0; number < node.call.operands.size(); ++number) {
      const ValueId operand = node.call.operands[number];
      if (!is_captured(node, number)) {
        add_with_shorter_lags(is_read_, origin_of(operand));
      } else if (std::ranges::count(loop_.captured, operand) == 0) {
        loop_.captured.push_back(operand);
      }
    }
  }

  void find_carry(const LastUses& uses) {
    std::set<Carried> carried = is_read_;
    const std::uint32_t lags = std::min(Repeat::longest_lag + 1, repeat_.count);
    for (std::uint32_t node = repeat_.end() - (lags * repeat_.period); node < repeat_.end();
         ++node) {
      const std::uint32_t iteration = (node - repeat_.begin) / repeat_.period;
      for (std::uint32_t result = 0; result < graph_.nodes()[node].types.size(); ++result) {
        if (uses.read[{node, result}] >= repeat_.end()) {
          add_with_shorter_lags(
              carried, {{node - (iteration * repeat_.period), result}, repeat_.count - iteration});
        }
      }
    }
    // Its checks alone may keep a loop alive, but it needs a result.
    for (std::uint32_t node = repeat_.begin;
         carried.empty() && node < repeat_.begin + repeat_.period; ++node) {
      if (!graph_.nodes()[node].types.empty() && !changes_size(graph_, node, repeat_.period)) {
        carried.insert({{node}, 1});
      }
    }
    for (const auto& [value, lag] : carried) {
      loop_.carried.emplace_back(value, lag);
      std::optional<ValueId>& first = loop_.first_values.emplace_back();
      if (is_read_.contains({value, lag})) {
        first = {value.node - (lag * repeat_.period), value.result};
      }
    }
  }

  void find_collected(const LastUses& uses) {
    std::set<ValueId> collected;
    for (std::uint32_t node = repeat_.begin; node < repeat_.end(); ++node) {
      for (std::uint32_t result = 0; result < graph_.nodes()[node].types.size(); ++result) {
        if (uses.collected[{node, result}] >= repeat_.end()) {
          collected.insert({repeat_.begin + ((node - repeat_.begin) % repeat_.period), result});
        }
      }
    }
    loop_.collected.assign(collected.begin(), collected.end());
  }

  /// False if what an iteration passes on does not keep its type.
  bool write_body() {
    Builder builder(loop_.body, Builder::Mode::record);
    builder.placeholder("", TensorType::contiguous(DType::i64, {}));
    for (std::size_t number = 0; number < loop_.carried.size(); ++number) {
      const TensorType& type = graph_.type_of(loop_.carried[number].first);
      const std::optional<ValueId>& first = loop_.first_values[number];
      if (first && !is_same_type(graph_.type_of(*first), type)) {
        return false;
      }
      known_.emplace(loop_.carried[number], builder.placeholder("", type));
    }
    for (const ValueId value : loop_.captured) {
      captured_.emplace(value, builder.placeholder("", graph_.type_of(value)));
    }
    for (const Node& node : first_) {
      write(node, builder);
    }
    std::vector<ValueId> outputs;
    const auto give = [&](ValueId value, std::uint32_t lag) {
      const Value& given = known_.at({value, lag});
      outputs.push_back(given.id());
      return given.dtype() == graph_.type_of(value).dtype &&
             std::ranges::equal(given.sizes(), graph_.type_of(value).sizes, ir::guard_equal);
    };
    const bool fits =
        !loop_.carried.empty() &&
        std::ranges::all_of(
            loop_.carried,
            [&](const Carried& each) { return give(each.first, each.second - 1); }) &&
        std::ranges::all_of(loop_.collected, [&](ValueId each) { return give(each, 0); });
    loop_.body.add_output(std::move(outputs));
    return fits;
  }

  void write(const Node& node, Builder& builder) {
    builder.set_source(node.source);
    std::size_t number = 0;
    const ir::Call<Value> call =
        advanced(graph_, node, next_of(node), loop_.index).map([&](ValueId operand) {
          return is_captured(node, number++) ? captured_.at(operand)
                                             : known_.at(origin_of(operand));
        });
    ValueId value{static_cast<std::uint32_t>(graph_.position_of(node))};
    for (Value& result : builder.emit(call)) {
      // A whole number that advances has become an integer.
      if (const TensorType& type = graph_.type_of(value); result.dtype() != type.dtype) {
        result = passes::call("as_number", cast(result, type.dtype));
      }
      known_.emplace(Carried{value, 0}, result);
      ++value.result;
    }
  }

  const Graph& graph_;
  Repeat repeat_;
  std::span<const Node> first_;
  RolledLoop loop_;
  /// Those of the carried values that the body reads.
  std::set<Carried> is_read_;
  /// The values of the body. Those of the current iteration have a lag of 0.
  std::map<Carried, Value> known_;
  std::map<ValueId, Value> captured_;
};

}  // namespace

LastUses::LastUses(const Graph& graph) : collected(graph), read(graph) {
  for (std::uint32_t position = 0; position < graph.nodes().size(); ++position) {
    const Node& node = graph.nodes()[position];
    ir::ValueMap<std::uint32_t>& last = collects(node) ? collected : read;
    for (const ValueId operand : node.call.operands) {
      last[operand] = position;
    }
  }
}

std::optional<RolledLoop> roll(const Graph& graph, const Repeat& repeat, const LastUses& uses,
                               int symbol) {
  if (std::optional<RolledLoop> whole = Roller(graph, repeat, symbol).run(uses)) {
    return whole;
  }
  if (repeat.count < Repeat::fewest_iterations) {
    return std::nullopt;
  }
  // The ends of a triangle have sizes of 0 and 1, which some ops treat apart.
  constexpr std::uint32_t peeled = 2;
  const Repeat middle{repeat.begin + (peeled * repeat.period), repeat.period,
                      repeat.count - (2 * peeled)};
  return Roller(graph, middle, symbol).run(uses);
}

}  // namespace frit::passes
