#include "passes/lowering/materialize.h"

#include <algorithm>
#include <map>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/primitives/primitives.h"
#include "passes/loops/estimates.h"
#include "passes/lowering/lower_control_flow.h"
#include "passes/lowering/sorting_network.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using prim::Kind;
using prim::Role;

constexpr std::int64_t longest_short_reduce = 4;
constexpr std::int64_t largest_unrolled_window = 32;
constexpr std::size_t most_selected_pieces = 8;
/// A loop that becomes one kernel computes an operand this small itself. Any other loop copies it.
constexpr double largest_inlined_operand = 64;
/// These bound the size of one expression, and the depth to which lowering recurses.
constexpr std::size_t most_contexts = 64;
constexpr int deepest_inlining = 200;
/// An index may double in size at each reshape that splits or joins axes.
constexpr int depth_of_regrouping = deepest_inlining / 7;
/// Each element of a sorting network reads a whole row, so two in a row are enough.
constexpr int depth_of_network = (deepest_inlining / 2) + 1;
/// The instructions of a sorting network, for each element of its result.
constexpr double cost_of_sorting = 20;

bool is_short_reduce(const ir::Graph& graph, const prim::Reduce<ir::ValueId>& reduce) {
  const ir::Shape& sizes = graph.type_of(reduce.input).sizes;
  std::int64_t count = 1;
  for (const std::int64_t axis : reduce.axes) {
    const ir::SymInt size = ir::canonical(sizes[axis]);
    if (!size.is_constant() || size == 0 || size.constant() > longest_short_reduce) {
      return false;
    }
    count = std::min(count * size.constant(), largest_unrolled_window + 1);
  }
  return count <= largest_unrolled_window;
}

Reason reason_to_fill(const ir::Node& node) {
  switch (ir::kind_of(node.call)) {
    case Kind::reduce:
    case Kind::scan:
    case Kind::segment_reduce:
      return stored::is_reduction;
    case Kind::concat:
      return stored::has_many_pieces;
    case Kind::contiguous:
      return stored::is_rearranged;
    case Kind::scatter:
    case Kind::update:
      return stored::is_updated;
    default:
      return ir::role_of(node.call) == Role::control_flow ? stored::is_carry
                                                          : stored::is_library_call;
  }
}

double elements_of(const ir::TensorType& type) {
  double count = 1;
  for (const ir::SymInt& size : type.sizes) {
    count *= std::max(typical(size), 1.0);
  }
  return count;
}

/// The cost of one element of a node, with that of the producers which only this node reads.
struct Cost {
  double instructions = 0;
  /// Loads that are not broadcast.
  double reads = 0;
  /// It comes from loop indices alone, so addresses can absorb it.
  bool is_index = false;
};

/// How a node's consumers evaluate it.
struct Demand {
  /// Evaluations for each element, by context: one stage, through one path of index maps.
  std::map<int, double> contexts;
  int depth = 0;
  /// Some consumer reads it from memory by strides.
  bool needs_buffer = false;
  /// Bit n is set if some consumer reduces along axis n.
  std::uint64_t reduced_axes = 0;
  /// No one kernel is likely to hold it and its consumers: they read their neighbours' elements, or
  /// reduce along different axes.
  bool is_scattered = false;
};

class Chooser {
 public:
  Chooser(const ir::Graph& graph, const CostModel& model)
      : graph_(graph), model_(model), users_(graph.nodes().size()), demands_(graph.nodes().size()) {
    for (const ir::Node& node : graph.nodes()) {
      fills_buffer_.push_back(node.kind == ir::Node::Kind::call && fills_own_buffer(graph, node));
      std::vector<ir::ValueId> operands = node.call.operands;
      std::ranges::sort(operands);
      operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
      for (const ir::ValueId operand : operands) {
        ++users_[operand.node];
      }
    }
    result_.resize(users_.size());
  }

  Materialization run(const std::vector<Reason>& required) {
    for (std::size_t id = 0; id < users_.size(); ++id) {
      costs_.push_back(required[id].empty() ? cost_of(id) : Cost{.reads = 1});
    }
    for (std::size_t id = users_.size(); id-- > 0;) {
      if (graph_.nodes()[id].kind == ir::Node::Kind::placeholder) {
        continue;
      }
      const bool is_output = graph_.nodes()[id].kind == ir::Node::Kind::output;
      if (!is_output) {
        result_[id] = required[id].empty() ? reason_to_store(id) : required[id];
      }
      Demand demand = std::move(demands_[id]);
      const std::vector<ir::ValueId>& operands = graph_.nodes()[id].call.operands;
      if (!result_[id].empty()) {
        demand = new_stage();
      }
      for (std::size_t position = 0; position < operands.size(); ++position) {
        merge(demands_[operands[position].node],
              is_output ? new_stage() : demand_on_operand(id, position, demand));
      }
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] double growth(std::size_t id, std::size_t position) const {
    const ir::Node& node = graph_.nodes()[id];
    return elements_of(node.types[0]) / elements_of(graph_.type_of(node.call.operands[position]));
  }

  [[nodiscard]] bool regroups(std::size_t reshape) const {
    const ir::Node& node = graph_.nodes()[reshape];
    ir::Shape from = graph_.type_of(node.call.operands[0]).sizes;
    ir::Shape to = node.types[0].sizes;
    std::erase(from, 1);
    std::erase(to, 1);
    return from != to;
  }

  [[nodiscard]] Cost cost_of(std::size_t id) const {
    const ir::Node& node = graph_.nodes()[id];
    const Kind kind = ir::kind_of(node.call);
    if (node.kind != ir::Node::Kind::call || fills_buffer_[id]) {
      return {.reads = 1};
    }
    Cost cost{.is_index = ir::category_of(node.types[0].dtype) <= ir::Category::integer};
    for (const ir::ValueId operand : node.call.operands) {
      const Cost& part = costs_[operand.node];
      const bool is_free = part.instructions == 0 && part.reads <= 1;
      const Cost seen = users_[operand.node] == 1 || is_free ? part : Cost{.reads = 1};
      cost.instructions += seen.instructions;
      cost.reads =
          kind == Kind::concat ? std::max(cost.reads, seen.reads) : cost.reads + seen.reads;
      cost.is_index = cost.is_index && part.is_index;
    }
    if (kind == Kind::broadcast && growth(id, 0) > 1) {
      return {.instructions = std::min(cost.reads, 1.0), .is_index = cost.is_index};
    }
    if (kind == Kind::reduce) {
      const double count = 1 / growth(id, 0);
      return {.instructions = count * (cost.instructions + 1), .reads = count * cost.reads};
    }
    if (kind == Kind::sort) {
      return {.instructions = cost.instructions + cost_of_sorting, .reads = cost.reads};
    }
    if (const auto primitive = node.call.op->traits.primitive; primitive && !cost.is_index) {
      cost.instructions += ir::info_of(*primitive).cost;
    }
    return cost;
  }

  [[nodiscard]] Reason reason_to_store(std::size_t id) const {
    const ir::Node& node = graph_.nodes()[id];
    const Kind kind = ir::kind_of(node.call);
    const bool is_view = ir::role_of(node.call) == Role::view;
    const Demand& demand = demands_[id];
    if (node.call.may_raise()) {
      return stored::is_checked;
    }
    if (fills_buffer_[id]) {
      return reason_to_fill(node);
    }
    if (demand.depth > deepest_inlining) {
      return stored::is_too_deep;
    }
    if (demand.needs_buffer && !is_view) {
      return stored::feeds_library_call;
    }
    const Cost& cost = costs_[id];
    const auto repeated = ir::repeated_element(graph_, {static_cast<std::uint32_t>(id)});
    if (ir::made_by<prim::Constant>(graph_, repeated) || kind == Kind::iota) {
      return {};
    }
    if (demand.contexts.size() > most_contexts * (cost.is_index ? 16 : 1)) {
      return stored::has_many_uses;
    }
    // A view passes the question on to its source, and a lone number is hoisted out of loops.
    if (is_view || graph_.nodes()[id].types[0].numel() == 1) {
      return {};
    }
    double evaluations = 0;
    for (const auto& [context, count] : demand.contexts) {
      evaluations += count;
    }
    const double each = cost.instructions + (2 * std::max(cost.reads - 1, 0.0));
    const ir::TensorType& type = graph_.nodes()[id].types[0];
    const double bytes = elements_of(type) * static_cast<double>(size_of(type.dtype));
    const bool goes_to_memory = demand.is_scattered && bytes > model_.cached_tensor_bytes;
    const double limit = goes_to_memory ? model_.cost_of_memory : model_.cost_of_storing;
    return each > 1 && (evaluations - 1) * each > limit ? stored::is_costly : Reason();
  }

  Demand new_stage() { return {.contexts = {{context_count_++, 1.0}}}; }

  Demand demand_on_operand(std::size_t id, std::size_t position, const Demand& demand) {
    const ir::Call<ir::ValueId>& call = graph_.nodes()[id].call;
    const Kind kind = ir::kind_of(call);
    const Role role = ir::role_of(call);
    Demand passed = demand;
    passed.depth += kind == Kind::reshape && regroups(id) ? depth_of_regrouping : 1;
    passed.depth += kind == Kind::sort ? depth_of_network : 0;
    const bool calls_library = role == Role::library_call && fills_buffer_[id];
    const bool is_captured =
        role == Role::control_flow && is_read_from_memory(call, position) &&
        elements_of(graph_.type_of(call.operands[position])) > largest_inlined_operand;
    passed.needs_buffer =
        calls_library || is_captured || (role == Role::view && demand.needs_buffer);
    passed.is_scattered = passed.is_scattered || kind == Kind::slice || kind == Kind::gather;
    if (kind == Kind::reduce && fills_buffer_[id]) {
      for (const std::int64_t axis : ir::as<prim::Reduce>(call).axes) {
        passed.reduced_axes |= std::uint64_t{1} << axis;
      }
    } else if (role != Role::elementwise) {
      passed.reduced_axes = 0;
    }
    const bool is_source = kind != Kind::gather || position == 0;
    if (role == Role::elementwise || !is_source) {
      return passed;
    }
    const bool selects = kind == Kind::broadcast || kind == Kind::slice || kind == Kind::gather;
    passed.contexts.clear();
    for (const auto& [context, count] : demand.contexts) {
      passed.contexts[context_count_++] = selects ? count * growth(id, position) : count;
    }
    return passed;
  }

  static void merge(Demand& demand, const Demand& more) {
    demand.contexts.insert(more.contexts.begin(), more.contexts.end());
    demand.depth = std::max(demand.depth, more.depth);
    demand.needs_buffer = demand.needs_buffer || more.needs_buffer;
    const bool reduce_apart = demand.reduced_axes != 0 && more.reduced_axes != 0 &&
                              demand.reduced_axes != more.reduced_axes;
    demand.is_scattered = demand.is_scattered || more.is_scattered || reduce_apart;
    demand.reduced_axes |= more.reduced_axes;
  }

  const ir::Graph& graph_;
  const CostModel& model_;
  std::vector<bool> fills_buffer_;
  std::vector<int> users_;
  std::vector<Cost> costs_;
  std::vector<Demand> demands_;
  int context_count_ = 0;
  Materialization result_;
};

}  // namespace

bool fills_own_buffer(const ir::Graph& graph, const ir::Node& node) {
  ensure(node.call.op->is_primitive(), "decomposition leaves only primitives");
  if (const auto reduce = ir::match<prim::Reduce>(node.call)) {
    return !is_short_reduce(graph, *reduce);
  }
  if (const auto sort = ir::match<prim::Sort>(node.call)) {
    return !suits_network(graph, *sort);
  }
  if (ir::kind_of(node.call) == Kind::concat) {
    return node.call.operands.size() > most_selected_pieces;
  }
  const Role role = ir::role_of(node.call);
  return role == Role::loop || role == Role::library_call || role == Role::control_flow;
}

Materialization choose_stored(const ir::Graph& graph, const std::vector<Reason>& required,
                              const CostModel& model) {
  return Chooser(graph, model).run(required);
}

}  // namespace frit::passes
