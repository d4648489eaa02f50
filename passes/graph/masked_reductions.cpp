#include "passes/graph/masked_reductions.h"

#include <algorithm>
#include <limits>
#include <map>

#include "ir/base/dtypes.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/same_value.h"
#include "ir/ops/reductions.h"
#include "passes/decompositions/rewrite.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Node;
using ir::ValueId;

/// A tensor that stands for those of its slices which a mask chooses.
struct Selection {
  Value whole;
  ValueId mask;
  /// The axis of the slices, which counts from the end so that broadcasting does not change it.
  std::int64_t axis = -1;
};

/// Whether the op computes each element on its own, and no element can make it raise.
bool is_safe_pointwise(const Node& node) {
  const ir::OpInfo& op = *node.call.op;
  const bool is_pointwise = op.rule == ir::op_named("add")->rule || op.name == "to" ||
                            op.name == "clone" || op.name == "contiguous";
  return is_pointwise && (!op.traits.may_raise || ir::is_floating(node.types.front().dtype));
}

/// What changes no result of the reduction. None if the op is not such a reduction.
std::optional<Literal> identity_of(std::string_view op, DType dtype) {
  const bool is_bool = dtype == DType::boolean;
  if (op == "sum" || op == "mean" || op == "any") {
    return is_bool ? Literal(false) : Literal(0);
  }
  if (ir::is_complex(dtype) || dtype == DType::u64) {
    return std::nullopt;
  }
  if (op == "prod" || op == "all") {
    return is_bool ? Literal(true) : Literal(1);
  }
  const bool is_max = op == "amax" || op == "max";
  if (!is_max && op != "amin" && op != "min") {
    return std::nullopt;
  }
  if (ir::is_floating(dtype)) {
    return (is_max ? -1 : 1) * std::numeric_limits<double>::infinity();
  }
  const auto bits = static_cast<int>(8 * size_of(dtype)) - (ir::is_signed(dtype) ? 1 : 0);
  const std::int64_t highest = INT64_MAX >> (63 - bits);
  const std::int64_t lowest = ir::is_signed(dtype) ? -highest - 1 : 0;
  return is_bool ? Literal(!is_max) : Literal(is_max ? lowest : highest);
}

class Rewriter {
 public:
  explicit Rewriter(const ir::Graph& graph) : graph_(graph) {}

  ir::Graph run() && {
    const auto copy_input = [&](const Node& node, std::size_t /*position*/) {
      return builder_.placeholder(node.name, node.types.front());
    };
    const auto on_call = [&](const Node& node, const Values& values) {
      builder_.set_source(node.source);
      if (const std::optional<Value> reduced = reduce(node, values)) {
        return std::vector{*reduced};
      }
      note(node, values);
      return builder_.emit(node.call.map(values));
    };
    result_.add_output(ids_of(ir::interpret<Value>(graph_, copy_input, on_call)));
    return std::move(result_);
  }

 private:
  void note(const Node& node, const Values& values) {
    std::optional<Selection> selection;
    if (const std::optional<int> symbol = ir::symbol_bound_by(node)) {
      const ir::Call<ValueId>& count = graph_.node_of(node.call.operands.front()).call;
      if (count.op != nullptr && count.op->name == "sum") {
        counts_.emplace(count.operands.front(), ir::SymInt::symbol(*symbol));
      }
    } else if (node.call.op->name == "masked_select_static") {
      selection = selected(node, values);
    } else if (is_safe_pointwise(node)) {
      selection = mapped(node, values);
    }
    if (selection) {
      selections_.emplace(ValueId{static_cast<std::uint32_t>(graph_.position_of(node))},
                          *std::move(selection));
    }
  }

  /// None unless the size is the number of slices that the mask chooses.
  [[nodiscard]] std::optional<Selection> selected(const Node& node, const Values& values) const {
    const auto count = std::ranges::find_if(counts_, [&](const auto& entry) {
      return ir::known_equal(entry.second, node.call.get<ir::SymInt>(3)) &&
             ir::is_same_value(graph_, entry.first, node.call.operands[1]);
    });
    if (count == counts_.end()) {
      return std::nullopt;
    }
    const ValueId mask = count->first;
    const Value& input = values(node.call.operands[0]);
    const std::int64_t first = ir::wrap_axis(node.call.get<std::int64_t>(2), input.rank());
    const Value whole = call("flatten", input, first, first + values(mask).rank() - 1);
    return Selection{whole, mask, first - whole.rank()};
  }

  /// None unless the other operands are the same selection, or are broadcast along its axis.
  std::optional<Selection> mapped(const Node& node, const Values& values) {
    const std::vector<ValueId>& operands = node.call.operands;
    const auto first =
        std::ranges::find_if(operands, [this](ValueId id) { return selections_.contains(id); });
    if (first == operands.end()) {
      return std::nullopt;
    }
    const Selection& model = selections_.at(*first);
    const auto suits = [&](ValueId id) {
      if (const auto own = selections_.find(id); own != selections_.end()) {
        return own->second.mask == model.mask && own->second.axis == model.axis;
      }
      return values(id).rank() < -model.axis || ir::known_equal(values(id).size(model.axis), 1);
    };
    if (!std::ranges::all_of(operands, suits)) {
      return std::nullopt;
    }
    const auto whole_of = [&](ValueId id) {
      return selections_.contains(id) ? selections_.at(id).whole : values(id);
    };
    return Selection{builder_.emit(node.call.map(whole_of)).front(), model.mask, model.axis};
  }

  std::optional<Value> reduce(const Node& node, const Values& values) {
    const std::vector<ValueId>& operands = node.call.operands;
    if (operands.size() != 1 || !selections_.contains(operands.front())) {
      return std::nullopt;
    }
    const auto& [whole, mask, axis] = selections_.at(operands.front());
    const std::string& op = node.call.op->name;
    const std::optional<Literal> identity = identity_of(op, whole.dtype());
    if (!identity) {
      return std::nullopt;
    }
    const auto dim = node.call.arguments.size() > 1 ? node.call.get<std::optional<Axes>>(1)
                                                    : std::optional<Axes>();
    const Axes axes = op == "any" || op == "all" ? ir::listed_axes(dim, whole.rank())
                                                 : ir::reduced_axes(dim, whole.rank());
    if (std::ranges::count(axes, whole.rank() + axis) == 0) {
      return std::nullopt;
    }
    ir::Shape column(-axis, 1);
    column.front() = whole.size(axis);
    const Value filled = where(call("reshape", values(mask), column), whole, *identity);
    if (op != "mean") {
      return builder_.emit({node.call.op, {filled}, node.call.arguments}).front();
    }
    ir::Shape sizes = whole.sizes();
    sizes[whole.rank() + axis] = 1;
    const Value count = call("sum", values(mask)) * ir::product(ir::sizes_along(sizes, axes));
    const DType dtype = node.types.front().dtype;
    const Value total =
        call("sum", call("to", filled, dtype), axes, node.call.get<bool>(2), ir::widened(dtype));
    return call("to", total / count, dtype);
  }

  const ir::Graph& graph_;
  ir::Graph result_{ir::Graph::Form::functional};
  Builder builder_{result_, Builder::Mode::record};
  /// The size that was bound to each mask's sum.
  std::map<ValueId, ir::SymInt> counts_;
  std::map<ValueId, Selection> selections_;
};

}  // namespace

ir::Graph reduce_under_masks(const ir::Graph& graph) {
  return Rewriter(graph).run();
}

}  // namespace frit::passes
