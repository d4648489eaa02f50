#include "frontend/explain/explanation.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "codegen/cpu/compiler.h"
#include "frontend/compile/gpu_code.h"
#include "frontend/trace/subgraph.h"
#include "ir/base/fail.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "ir/ops/primitives/primitives.h"
#include "passes/loops/decisions.h"
#include "passes/pipeline.h"

namespace frit::frontend {
namespace {

using ir::BufferId;
using passes::Decisions;
using Fate = Explanation::Fate;

/// Replaces each node's source line by its position. The passes copy sources to the nodes that they
/// make, so the final graph then says which traced node each of its nodes came from.
/// The nodes of a nested graph get the position of the outermost call that holds them, and then
/// the name of their own op.
ir::Graph with_numbers_for_sources(const ir::Graph& graph, std::optional<std::size_t> holder = {}) {
  ir::Graph numbered(graph.form());
  ir::rewrite(graph, numbered, [&](const ir::Node& node, const ir::Values<ir::ValueId>& values) {
    const std::size_t number = holder.value_or(graph.position_of(node));
    const auto inner = [number](const ir::Graph& each) {
      return with_numbers_for_sources(each, number);
    };
    const std::string_view name = holder ? std::string_view(node.call.op->name) : "";
    return numbered.add_call(ir::with_graphs(node.call.map(values), inner),
                             fmt::format("{} {}", number, name));
  });
  return numbered;
}

/// Ranks primitives by cost. Ops may share their cheap primitives, so only an op's most costly ones
/// show in which step it runs.
enum class Weight : std::uint8_t { none, constant, index, view, cast, arithmetic };

struct Origin {
  std::optional<std::size_t> node;
  Weight weight = Weight::none;
};

Weight weight_of(const ir::Node& node, Weight operands) {
  const bool is_view = ir::role_of(node.call) == ir::prim::Role::view;
  if (operands < Weight::view) {
    const bool is_constant = is_view || ir::kind_of(node.call) == ir::prim::Kind::constant;
    return is_constant ? std::max(operands, Weight::constant) : Weight::index;
  }
  if (is_view) {
    return Weight::view;
  }
  return node.call.op->traits.primitive == ir::Primitive::cast ? Weight::cast : Weight::arithmetic;
}

/// One for each node of a graph of primitives, given the traced node behind each of its inputs.
std::vector<Origin> origins_of(const ir::Graph& graph, std::span<const Explanation::Value> inputs) {
  std::vector<Origin> origins;
  std::size_t input = 0;
  for (const ir::Node& node : graph.nodes()) {
    Origin origin;
    if (node.kind == ir::Node::Kind::placeholder) {
      origin = {inputs[input++].node, Weight::view};
    } else if (node.kind == ir::Node::Kind::call) {
      for (const ir::ValueId operand : node.call.operands) {
        origin = {origins[operand.node].node,
                  std::max(origin.weight, origins[operand.node].weight)};
      }
      // What is made for the outputs has no source, and goes with its operand.
      origin = {node.source.empty() ? origin.node : std::stoul(node.source),
                weight_of(node, origin.weight)};
    }
    origins.push_back(origin);
  }
  return origins;
}

std::string_view kind_of(std::span<const ir::Step> launches) {
  if (!launches.empty() && ir::is_control_flow(launches.back())) {
    return std::holds_alternative<ir::While>(launches.back()) ? "loop" : "branch";
  }
  const auto* library_call =
      launches.empty() ? nullptr : std::get_if<ir::LibraryCall>(launches.data());
  if (library_call == nullptr) {
    return "kernel";
  }
  if (const ir::Matmul* matmul = library_call->matmul()) {
    return matmul->windows.empty() ? "matmul" : "convolution";
  }
  if (const auto* custom = std::get_if<ir::CustomCall>(&library_call->work)) {
    return custom->name.ends_with("fft") ? "fft" : "linalg";
  }
  if (std::holds_alternative<ir::BindSize>(library_call->work)) {
    return "size";
  }
  return std::holds_alternative<ir::Sort>(library_call->work) ? "sort" : "attention";
}

/// A launch or a library call, and the branches that lead to it.
struct Taken {
  const ir::Step* step;
  std::string condition;
};

void find_taken(const ir::Steps& steps, std::span<const std::int64_t> symbols,
                const std::string& condition, std::vector<Taken>& taken) {
  for (const ir::Step& step : steps) {
    if (const auto* choice = std::get_if<ir::If>(&step); choice != nullptr && !choice->flag) {
      const std::string inner = fmt::format("{}{}{} {}", condition, condition.empty() ? "" : ", ",
                                            choice->condition.holds(symbols) ? "if" : "unless",
                                            to_string(choice->condition));
      find_taken(choice->taken(symbols), symbols, inner, taken);
    } else {
      taken.push_back({&step, condition});
    }
  }
}

/// The ops that it computes. Their names are in the sources, after the numbers.
std::string name_of(const Decisions::Part& part) {
  std::vector<std::string_view> names;
  for (const std::string_view source : part.sources) {
    const std::string_view name = source.substr(source.find(' ') + 1);
    if (!name.empty() && std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  }
  return names.empty() ? "copy" : fmt::format("{}", fmt::join(names, ", "));
}

class Explainer {
 public:
  Explainer(const Variant& variant, const Decisions& decisions)
      : variant_(variant), traced_(variant.traced.graph), decisions_(decisions) {}

  Explanation run(const ir::Graph& lowered) && {
    result_.values.resize(decisions_.storages.size());
    name_inputs();
    const std::vector<Origin> origins = origins_of(lowered, result_.values);
    describe_values(origins);
    connect_steps();
    weigh_ops();
    place_ops(origins);
    for (Explanation::Step& step : result_.steps) {
      sum_up(step);
    }
    return std::move(result_);
  }

 private:
  void name_inputs() {
    std::size_t input = 0;
    for (const ir::ValueId placeholder : traced_.inputs()) {
      result_.values[input++].node = placeholder.node;
    }
    if (!decisions_.setup) {
      return;
    }
    const ir::Graph& setup = *decisions_.setup;
    std::vector<std::optional<std::size_t>> first_input(setup.nodes().size());
    for (std::size_t index = 0; index < setup.inputs().size(); ++index) {
      first_input[setup.inputs()[index].node] = result_.values[index].node;
    }
    for (std::size_t node = 0; node < first_input.size(); ++node) {
      for (const ir::ValueId operand : setup.nodes()[node].call.operands) {
        first_input[node] = first_input[node] ? first_input[node] : first_input[operand.node];
      }
    }
    for (const ir::ValueId output : setup.outputs()) {
      result_.values[input++] = {.node = first_input[output.node], .is_frozen = true};
    }
  }

  void describe_values(const std::vector<Origin>& origins) {
    for (BufferId buffer = 0; buffer < result_.values.size(); ++buffer) {
      Explanation::Value& value = result_.values[buffer];
      value.type = to_string(decisions_.storages[buffer].layout);
      if (const auto stored = decisions_.values.find(buffer); stored != decisions_.values.end()) {
        value.node = origins[stored->second.node].node;
        value.why_stored = stored->second.reason;
        value.purpose = purpose_of(decisions_.storages[buffer]);
      }
    }
  }

  [[nodiscard]] std::string purpose_of(const passes::Storage& storage) const {
    const ir::Buffer& place = decisions_.storages[storage.home].place;
    if (place.kind == ir::Buffer::Kind::input) {
      return "into " + variant_.input_name(place.index);
    }
    if (!storage.is_result || storage.replaces) {
      return {};
    }
    const std::vector<ir::Returned>& results = variant_.program().boundary.results;
    const auto returned = std::ranges::find_if(results, [&](const ir::Returned& each) {
      return each.base == ir::Returned::Base::destination && each.index == storage.place.index;
    });
    return fmt::format("result {}", returned - results.begin());
  }

  /// Sums the accesses to each buffer, up to its size.
  [[nodiscard]] std::vector<Explanation::Access> totals_of(
      const std::vector<Decisions::Access>& accesses) const {
    std::map<BufferId, Explanation::Access> totals;
    for (const Decisions::Access& access : accesses) {
      const ir::TensorType& layout = decisions_.storages[access.buffer].layout;
      const auto element = static_cast<double>(size_of(layout.dtype));
      Explanation::Access& total = totals[access.buffer];
      total.value = access.buffer;
      total.bytes = std::min(total.bytes + (access.elements * element),
                             decisions_.product_of(layout.sizes) * element);
      total.why_apart = total.why_apart.empty() ? access.reason : total.why_apart;
    }
    const auto all = std::views::values(totals);
    return {all.begin(), all.end()};
  }

  /// Links each read to the step that wrote it, and drops the accesses that stay within one step.
  void connect_steps() {
    std::vector<std::optional<std::size_t>> writers(result_.values.size());
    std::set<std::pair<std::size_t, BufferId>> read_later;
    std::vector<Taken> taken;
    find_taken(variant_.program().steps, decisions_.symbols, "", taken);
    std::span<const Taken> rest(taken);
    for (const Decisions::Work& work : decisions_.works) {
      Explanation::Step step{.writes = totals_of(work.writes), .flops = work.flops};
      for (const Taken& each : rest.first(work.step_count)) {
        step.launches.push_back(*each.step);
        step.condition = each.condition;
      }
      rest = rest.subspan(work.step_count);
      for (const Decisions::Part& part : work.parts) {
        step.parts.push_back({name_of(part), type_text(part.type), part.leaf_count});
      }
      for (Explanation::Access read : totals_of(work.reads)) {
        // An update in place has lost the copy that it was to start from.
        read.value = writers[read.value]
                         ? read.value
                         : decisions_.storages[read.value].copy_of.value_or(read.value);
        read.writer = writers[read.value];
        if (read.writer) {
          read_later.emplace(*read.writer, read.value);
        }
        if (read.writer ||
            std::ranges::count(step.writes, read.value, &Explanation::Access::value) == 0) {
          step.reads.push_back(read);
        }
      }
      for (const Explanation::Access& write : step.writes) {
        writers[write.value] = result_.steps.size();
      }
      result_.steps.push_back(std::move(step));
    }
    for (std::size_t index = 0; index < result_.steps.size(); ++index) {
      Explanation::Step& step = result_.steps[index];
      // A library call stores its result even if only a second one is used.
      const auto* library_call =
          step.launches.empty() ? nullptr : std::get_if<ir::LibraryCall>(&step.launches.front());
      std::erase_if(step.writes, [&](const Explanation::Access& write) {
        return !read_later.contains({index, write.value}) &&
               result_.values[write.value].purpose.empty() &&
               (library_call == nullptr || library_call->result != write.value);
      });
    }
  }

  [[nodiscard]] std::vector<Weight> weights_in(const ir::Graph& graph) const {
    std::vector<Weight> weights(traced_.nodes().size());
    for (const auto& [node, weight] : origins_of(graph, result_.values)) {
      if (node) {
        weights[*node] = std::max(weights[*node], weight);
      }
    }
    return weights;
  }

  void weigh_ops() {
    weights_ = weights_in(decisions_.simplified);
    for (std::size_t index = 0; index + 1 < traced_.nodes().size(); ++index) {
      const ir::Node& node = traced_.nodes()[index];
      const Weight weight = weights_[index];
      Fate fate = weight == Weight::none ? Fate::removed : Fate::computed;
      if (node.kind == ir::Node::Kind::placeholder) {
        fate = Fate::input;
      } else if (node.call.op->traits.writes) {
        fate = Fate::computed;
      } else if (node.call.op->name == "number" || weight == Weight::constant) {
        fate = Fate::constant;
      } else if (node.is_view || weight == Weight::view) {
        fate = Fate::view;
      }
      result_.fates.push_back(fate);
    }
  }

  void place_ops(const std::vector<Origin>& origins) {
    std::vector<Fate>& fates = result_.fates;
    std::vector<std::set<std::size_t>> steps_of(fates.size());
    for (std::size_t step = 0; step < result_.steps.size(); ++step) {
      std::set<std::uint32_t> stored;
      for (const Explanation::Access& write : result_.steps[step].writes) {
        stored.insert(decisions_.values.at(write.value).node);
      }
      for (const std::uint32_t primitive : decisions_.works[step].nodes) {
        const auto& [node, weight] = origins[primitive];
        const bool is_telling = node && weight >= weights_[*node] && weight > Weight::constant;
        if (node && (is_telling || stored.contains(primitive))) {
          steps_of[*node].insert(step);
        }
      }
    }
    if (decisions_.setup) {
      const std::vector<Weight> in_setup = weights_in(*decisions_.setup);
      for (std::size_t node = 0; node < fates.size(); ++node) {
        if (fates[node] == Fate::computed && steps_of[node].empty() &&
            in_setup[node] != Weight::none) {
          fates[node] = Fate::frozen;
        }
      }
    }
    place_with_neighbours(steps_of);
    for (std::size_t node = 0; node < fates.size(); ++node) {
      if (steps_of[node].empty() && fates[node] == Fate::computed) {
        fates[node] = Fate::removed;
      }
      for (const std::size_t step :
           fates[node] == Fate::input ? std::set<std::size_t>() : steps_of[node]) {
        result_.steps[step].nodes.push_back(node);
      }
    }
  }

  /// Assigns steps to the ops that have none yet. An op with no primitives of its own, such as the
  /// softmax in an attention, joins its first user. A write, or an op with no user, joins its
  /// operand.
  void place_with_neighbours(std::vector<std::set<std::size_t>>& steps_of) const {
    const std::vector<ir::Node>& nodes = traced_.nodes();
    const auto is_lost = [&](std::size_t node) {
      return steps_of[node].empty() && nodes[node].kind == ir::Node::Kind::call;
    };
    std::vector<std::set<std::size_t>> users(steps_of.size());
    for (std::size_t node = steps_of.size(); node-- > 0;) {
      if (is_lost(node) && !users[node].empty() && !nodes[node].call.op->traits.writes) {
        steps_of[node] = {*users[node].begin()};
      }
      for (const ir::ValueId operand : nodes[node].call.operands) {
        users[operand.node].insert(steps_of[node].begin(), steps_of[node].end());
      }
    }
    for (std::size_t node = 0; node < steps_of.size(); ++node) {
      for (const ir::ValueId operand : std::views::reverse(nodes[node].call.operands)) {
        if (is_lost(node) && !steps_of[operand.node].empty()) {
          steps_of[node] = {*steps_of[operand.node].rbegin()};
        }
      }
    }
  }

  void sum_up(Explanation::Step& step) const {
    std::vector<std::string_view> names;
    for (const std::size_t node : step.nodes) {
      const std::string_view name = traced_.nodes()[node].call.op->name;
      const Fate fate = result_.fates[node];
      const bool is_work = fate == Fate::computed || (fate == Fate::constant && name != "number");
      if (is_work && std::ranges::count(names, name) == 0) {
        names.push_back(name);
      }
    }
    step.name = names.empty() ? "copy" : fmt::format("{}", fmt::join(names, ", "));
    step.kind = kind_of(step.launches);
    for (const auto* accesses : {&step.reads, &step.writes}) {
      for (const Explanation::Access& access : *accesses) {
        step.bytes += access.bytes;
      }
    }
    const auto largest = std::ranges::max_element(step.writes, {}, &Explanation::Access::bytes);
    if (largest != step.writes.end()) {
      step.type = type_text(decisions_.storages[largest->value].layout);
    }
  }

  [[nodiscard]] std::string type_text(ir::TensorType type) const {
    for (ir::SymInt& size : type.sizes) {
      size = static_cast<std::int64_t>(decisions_.product_of({size}));
    }
    return to_string(type);
  }

  const Variant& variant_;
  const ir::Graph& traced_;
  const Decisions& decisions_;
  /// For each traced node, the weight of its most costly primitive.
  std::vector<Weight> weights_;
  Explanation result_;
};

}  // namespace

Explanation explain(const Variant& variant, std::span<const std::int64_t> symbols) {
  const GraphScope scope(variant.traced.symbols,
                         std::span(variant.guards).first(variant.guards_before_passes),
                         variant.traced.exact_layouts);
  Decisions decisions;
  decisions.symbols.assign(symbols.begin(), symbols.end());
  const ir::Target target = variant.device.is_gpu()
                                ? target_of(variant.device, variant.is_deterministic)
                                : codegen::cpu::host_target();
  const passes::Compilation again = passes::run_pipeline(
      with_numbers_for_sources(variant.traced.graph), target, {}, variant.may_freeze, &decisions);
  ensure(to_string(again.program) == to_string(variant.program()),
         "the passes give the same program each time");
  return Explainer(variant, decisions).run(decisions.lowered);
}

}  // namespace frit::frontend
