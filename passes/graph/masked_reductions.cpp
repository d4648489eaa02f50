#include "passes/graph/masked_reductions.h"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/nesting.h"
#include "ir/graph/same_value.h"
#include "ir/ops/axes.h"
#include "ir/ops/indexing/scatter.h"
#include "ir/ops/primitives/transforms.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/size_bindings.h"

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

bool is_selection(const Node& node) {
  static const ir::Op select = ir::op_named("masked_select_static");
  return node.call.op == select && node.call.get<bool>(4);
}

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

/// The mask as one axis, which broadcasts against a selection along `axis`.
Value lined_up(const Value& mask, std::int64_t axis) {
  ir::Shape column(-axis, 1);
  column.front() = mask.type().numel();
  return call("reshape", mask, column);
}

class Rewriter {
 public:
  Rewriter(const ir::Graph& graph, Derivatives derivatives)
      : graph_(graph), derivatives_(derivatives) {}

  ir::Graph run() && {
    const auto copy_input = [&](const Node& node, std::size_t /*position*/) {
      return builder_.placeholder(node.name, node.types.front());
    };
    const auto on_call = [&](const Node& node, const Values& values) {
      builder_.set_source(node.source);
      for (const auto rewrite : {&Rewriter::reduce, &Rewriter::put_back, &Rewriter::count_in}) {
        if (const std::optional<Value> result = (this->*rewrite)(node, values)) {
          return std::vector{*result};
        }
      }
      note(node, values);
      return builder_.emit(ir::with_graphs(node.call.map(values), [this](const ir::Graph& inner) {
        return has_selections(inner) ? Rewriter(inner, derivatives_).run() : inner;
      }));
    };
    result_.add_output(ids_of(ir::interpret<Value>(graph_, copy_input, on_call)));
    return remove_dead_code(std::move(result_));
  }

 private:
  void note(const Node& node, const Values& values) {
    std::optional<Selection> selection;
    if (const std::optional<int> symbol = ir::symbol_bound_by(node)) {
      counts_.emplace(ir::SymInt::symbol(*symbol), node.call.operands.front());
    } else if (is_selection(node)) {
      selection = selected(node, values);
    } else if (is_safe_pointwise(node)) {
      selection = mapped(node, values);
    }
    if (selection) {
      selections_.emplace(ValueId{static_cast<std::uint32_t>(graph_.position_of(node))},
                          *std::move(selection));
    }
  }

  [[nodiscard]] bool must_mask(DType dtype) const {
    return derivatives_ == Derivatives::may_be_taken && ir::is_differentiable(dtype);
  }

  [[nodiscard]] Selection selected(const Node& node, const Values& values) const {
    const ValueId mask = node.call.operands[1];
    const Value& input = values(node.call.operands[0]);
    const std::int64_t first = ir::wrap_axis(node.call.get<std::int64_t>(2), input.rank());
    const Value whole = call("flatten", input, first, first + values(mask).rank() - 1);
    const std::int64_t axis = first - whole.rank();
    return {must_mask(whole.dtype()) ? where(lined_up(values(mask), axis), whole, 0) : whole, mask,
            axis};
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
    const DType dtype = node.types.front().dtype;
    const auto is_masked = [&](ValueId id) {
      const ir::Op maker = graph_.node_of(id).call.op;
      return must_mask(dtype) && must_mask(values(id).dtype()) &&
             (maker == nullptr || maker->name != "number");
    };
    const auto suits = [&](ValueId id) {
      if (const auto own = selections_.find(id); own != selections_.end()) {
        return ir::is_same_value(graph_, own->second.mask, model.mask) &&
               own->second.axis == model.axis;
      }
      // To mask an operand is to convert it, which for halves would round it once more.
      const Value& other = values(id);
      return (other.rank() < -model.axis || ir::known_equal(other.size(model.axis), 1)) &&
             (!is_masked(id) || other.dtype() == dtype || dtype == DType::f32 ||
              dtype == DType::f64);
    };
    if (!std::ranges::all_of(operands, suits)) {
      return std::nullopt;
    }
    const auto whole_of = [&](ValueId id) {
      if (const auto own = selections_.find(id); own != selections_.end()) {
        return own->second.whole;
      }
      return is_masked(id)
                 ? where(lined_up(values(model.mask), model.axis), call("to", values(id), dtype), 0)
                 : values(id);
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
    const Value filled = where(lined_up(values(mask), axis), whole, *identity);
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

  /// None unless the node writes a selection through the mask that chose it.
  std::optional<Value> put_back(const Node& node, const Values& values) {
    static const ir::Op index_put = ir::op_named("index_put");
    const std::vector<ValueId>& operands = node.call.operands;
    if (node.call.op != index_put || operands.size() != 3 || node.call.get<bool>(3) ||
        !selections_.contains(operands[2])) {
      return std::nullopt;
    }
    const auto& [whole, mask, axis] = selections_.at(operands[2]);
    if (!ir::is_same_value(graph_, mask, operands[1])) {
      return std::nullopt;
    }
    const Value& target = values(operands[0]);
    const auto [first, sizes] = ir::plan_mask(target.sizes(), values(mask).sizes(), whole.sizes(),
                                              node.call.get<std::optional<Axes>>(4));
    if (first - std::ssize(sizes) != axis) {
      return std::nullopt;
    }
    const Value chosen = call("reshape", call("expand", whole, sizes), target.sizes());
    const ir::Shape mask_sizes = ir::joined(values(mask).sizes(), ir::Shape(-1 - axis, 1));
    return where(call("reshape", values(mask), mask_sizes), chosen, target);
  }

  /// None unless the node only makes a tensor of a bound size, which its count already is.
  std::optional<Value> count_in(const Node& node, const Values& values) {
    static const ir::Op full = ir::op_named("full");
    static const ir::Op number = ir::op_named("number");
    if (node.call.op != full || node.types.front().rank() > 0 ||
        node.types.front().dtype != DType::i64) {
      return std::nullopt;
    }
    const ir::Call<ValueId>& fill = graph_.node_of(node.call.operands.front()).call;
    const auto* size = fill.op == number ? std::get_if<ir::SymInt>(fill.arguments.data()) : nullptr;
    const auto count = size != nullptr ? counts_.find(*size) : counts_.end();
    return count != counts_.end() ? std::optional(cast(values(count->second), DType::i64))
                                  : std::nullopt;
  }

  const ir::Graph& graph_;
  Derivatives derivatives_;
  ir::Graph result_{ir::Graph::Form::functional};
  Builder builder_{result_, Builder::Mode::record};
  std::map<ValueId, Selection> selections_;
  /// The value that each of the graph's own sizes is bound to.
  std::unordered_map<ir::SymInt, ValueId> counts_;
};

}  // namespace

bool has_selections(const ir::Graph& graph) {
  const auto is_in = [](const ir::Subgraph* inner) { return has_selections(inner->graph()); };
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return is_selection(node) || std::ranges::any_of(node.call.subgraphs(), is_in);
  });
}

ir::Graph reduce_under_masks(const ir::Graph& graph, Derivatives derivatives) {
  return drop_unused_bindings(Rewriter(graph, derivatives).run());
}

}  // namespace frit::passes
