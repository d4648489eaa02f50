// Turns a branch or a loop into one of the primitives of ir/ops/primitives/control_flow.h.
//
// Each block is traced apart, and what the blocks capture becomes operands. The primitives are
// pure, so a captured tensor that a block writes is threaded through as one more result:
//
//   for(body: total.add_(x))  ->  t = prim.for(body, carry=[total]); total.copy_(t)

#include "frontend/trace/control_flow.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/generator.h"
#include "frontend/trace/nested.h"
#include "frontend/trace/trace.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/nesting.h"
#include "ir/ops/names.h"
#include "ir/ops/signatures.h"
#include "ir/sizes/bound_symbols.h"
#include "passes/graph/storages.h"

namespace frit::frontend {
namespace {

namespace prim = ir::prim;
using ir::joined;
using Parameters = std::vector<NestedParameter>;

/// The parameters for these tensors or, if there is a `first_row`, for one row of each.
Parameters parameters_for(std::span<const Tensor> tensors,
                          std::optional<std::int64_t> first_row = {}) {
  const bool of_rows = first_row.has_value();
  Parameters parameters;
  for (const Tensor& tensor : tensors) {
    const ir::TensorType whole = type_of(tensor);
    const auto rest = [of_rows](const auto& list) {
      return std::vector(list.begin() + (of_rows && !list.empty() ? 1 : 0), list.end());
    };
    ir::TensorType type = ir::TensorType::contiguous(whole.dtype, rest(whole.sizes));
    type.names = ir::checked_names(rest(whole.names), type.rank());
    const auto first_value = [first_row](const Tensor& given) {
      return first_row ? dispatch("select", given, Dim(0), *first_row) : given;
    };
    parameters.push_back({std::move(type), tensor.device(), tensor, first_value});
  }
  return parameters;
}

Parameters parameters_for(const For& loop) {
  const auto first_index = [&loop](const Tensor& /*none*/) {
    const std::int64_t last = ir::example_of(sym_int_of(loop.count)) - 1;
    return contiguous_copy(number_of(loop.reverse ? last : 0));
  };
  Parameters parameters = {{ir::TensorType::contiguous(DType::i64, {}), {}, {}, first_index}};
  std::ranges::move(parameters_for(loop.carry), std::back_inserter(parameters));
  std::ranges::move(parameters_for(loop.xs, loop.reverse ? -1 : 0), std::back_inserter(parameters));
  return parameters;
}

/// The keys of a block's random ops. It computes in the graph what `IterationKeys` computes.
class TracedKeys {
 public:
  explicit TracedKeys(Mode& outer) : outer_(outer) {}

  /// `index` is undefined unless the loop has one.
  Tensor next(const Tensor& index, KeyStream stream, bool is_used) {
    const auto offset = static_cast<std::int64_t>(offsets_.advance(stream));
    if (!is_used) {
      return {};
    }
    if (!seed_.defined()) {
      const Mode::Entered entered(outer_);
      seed_ = contiguous_copy(number_of(0));
    }
    Tensor bits = dispatch("add", seed_, offset);
    if (index.defined()) {
      bits = dispatch("add", bits, dispatch("mul", index, iteration_step));
    }
    return as_number(mixed(bits));
  }

  /// The branches of a `cond` number their draws alike.
  void begin_branch() { offsets_ = KeyCounters(); }

  /// Follows the tracing of all blocks, so that a trace which fails and starts again takes one key.
  void take_flow_key() const {
    const Tensor key = outer_.flow_key(seed_.defined());
    if (seed_.defined()) {
      dispatch("copy_", seed_, key);
    }
  }

  /// Ends the body of a loop that has no index. The write makes the seed a part of its carry.
  void end_iteration() const {
    if (seed_.defined()) {
      dispatch_in_place(ir::op_named("add"), seed_, iteration_step);
    }
  }

 private:
  static constexpr auto iteration_step = static_cast<std::int64_t>(IterationKeys::iteration_step);

  Mode& outer_;
  Tensor seed_;
  KeyCounters offsets_;
};

/// The sizes that a block binds mean nothing outside it.
void refuse_sizes_from_data(const ir::Graph& block) {
  const std::vector<int> bound = ir::bound_symbols_of(block);
  for (const ir::ValueId output : block.outputs()) {
    if (ir::last_needed(block.type_of(output).sizes, bound)) {
      fail(Error::Kind::trace,
           "a loop or a branch gives a tensor whose size depends on data; reduce it inside, keep "
           "its shape with where or masked_fill, or select afterwards");
    }
  }
}

struct TracedBlock {
  NestedGraph nested;
  std::size_t parameter_count = 0;
  std::vector<bool> writes_input;
  std::vector<Device> result_devices;
};

/// Records one branch or loop in a trace.
class FlowTracer {
 public:
  FlowTracer(Trace& trace, bool takes_key) : trace_(trace), keys_(trace), takes_key_(takes_key) {}

  Tensors operator()(const Cond& cond) {
    const TracedBlock if_true = trace_block(cond.if_true, {}, Nested::branch);
    keys_.begin_branch();
    const TracedBlock if_false = trace_block(cond.if_false, {}, Nested::branch);
    settle_captures(if_true);
    const std::size_t count = if_true.result_devices.size();
    const prim::Cond call{cond.pred, closed(if_true, 0, count),
                          closed(if_false, 0, if_false.result_devices.size()),
                          joined(captured(true), captured(false))};
    return finish(ir::call_of(call), if_true, count);
  }

  Tensors operator()(const While& loop) {
    const Parameters parameters = parameters_for(loop.carry);
    const TracedBlock keep_going = trace_block(loop.keep_going, parameters);
    if (std::ranges::count(keep_going.writes_input, true) > 0) {
      fail(Error::Kind::trace,
           "while_loop: keep_going writes the carry or a tensor that it captured; only the body "
           "may write them");
    }
    const Block advancing = [&](std::span<const Tensor> carry) {
      Tensors next = loop.body(carry);
      keys_.end_iteration();
      return next;
    };
    const TracedBlock body = trace_block(advancing, parameters);
    settle_captures(body);
    const std::size_t count = loop.carry.size();
    const prim::While call{closed(keep_going, count, std::nullopt), closed(body, count, count),
                           joined(loop.carry, captured(true)), captured(false)};
    return finish(ir::call_of(call), body, count);
  }

  Tensors operator()(const For& loop) {
    const TracedBlock body =
        trace_block(loop.body, parameters_for(loop), Nested::loop_body, /*has_index=*/true);
    settle_captures(body, loop.xs);
    const std::size_t count = loop.carry.size();
    const prim::For call{closed(body, 1 + count, count),
                         sym_int_of(loop.count),
                         joined(loop.carry, captured(true)),
                         loop.xs,
                         captured(false),
                         loop.reverse};
    return finish(ir::call_of(call), body, count);
  }

 private:
  struct Capture {
    Tensor tensor;
    bool is_written = false;
  };

  TracedBlock trace_block(const Block& block, const Parameters& parameters,
                          Nested kind = Nested::loop_body, bool has_index = false) {
    TracedBlock traced;
    traced.parameter_count = parameters.size();
    const Block with_keys = [&](std::span<const Tensor> given) {
      const Tensor index = has_index ? given.front() : Tensor();
      Trace::current()->draw_keys_from(std::bind_front(&TracedKeys::next, &keys_, index));
      Tensors results = block(given);
      std::ranges::transform(results, std::back_inserter(traced.result_devices), &Tensor::device);
      return results;
    };
    traced.nested = trace_nested(with_keys, parameters, kind);
    refuse_sizes_from_data(traced.nested.graph);
    traced.writes_input = written_inputs_of(traced.nested.graph);
    std::size_t input = parameters.size();
    for (const Tensor& tensor : traced.nested.captures) {
      Capture& capture = captures_.try_emplace(trace_.value_of(tensor), tensor).first->second;
      capture.is_written |= traced.writes_input[input++];
    }
    return traced;
  }

  /// The captured tensors that some block writes, or else those that none does.
  [[nodiscard]] Tensors captured(bool written) const {
    Tensors tensors;
    for (const auto& [value, capture] : captures_) {
      if (capture.is_written == written) {
        tensors.push_back(capture.tensor);
      }
    }
    return tensors;
  }

  /// Follows the tracing of all blocks, of which `last` gives the results.
  void settle_captures(const TracedBlock& last, std::span<const Tensor> xs = {}) {
    if (last.result_devices.empty() && captured(true).empty()) {
      // A call needs a result, even if only its checks matter.
      const Tensor unused = contiguous_copy(number_of(0));
      captures_.emplace(trace_.value_of(unused), Capture{unused, true});
    }
    refuse_shared_memory(xs);
  }

  /// The blocks get each operand by value, so one operand would not see a write to another.
  void refuse_shared_memory(std::span<const Tensor> xs) {
    std::map<ir::ValueId, int> uses;
    const auto base_of = [this](const Tensor& tensor) { return trace_.base_of(tensor); };
    const Tensors written = captured(true);
    for (const Tensor& tensor : joined(joined(written, captured(false)), {xs.begin(), xs.end()})) {
      ++uses[base_of(tensor)];
    }
    for (const Tensor& tensor : written) {
      if (uses[base_of(tensor)] > 1) {
        fail(Error::Kind::trace,
             "a loop or a branch writes the captured tensor {}, and also uses another view of its "
             "memory that was taken outside; take the views inside, or clone the one that is read",
             to_string(type_of(tensor)));
      }
    }
  }

  /// The block's graph, with an input for every capture of any block. The written captures come
  /// after the first `inputs_before` parameters, and the others last. If `outputs_before` is set,
  /// the written captures also follow that many outputs.
  ir::Subgraph closed(const TracedBlock& block, std::size_t inputs_before,
                      std::optional<std::size_t> outputs_before) {
    const ir::Graph& open = block.nested.graph;
    const auto graph = std::make_shared<ir::Graph>();
    std::vector<ir::ValueId> inputs;
    std::map<ir::ValueId, ir::ValueId> placeholders;
    const auto add_parameters = [&](std::size_t end) {
      while (inputs.size() < end) {
        const ir::Node& node = open.node_of(open.inputs()[inputs.size()]);
        inputs.push_back(graph->add_placeholder(node.name, node.types.front()));
      }
    };
    const auto add_captures = [&](bool written) {
      std::vector<ir::ValueId> added;
      for (const Tensor& tensor : captured(written)) {
        ir::TensorType type = type_of(tensor);
        type.offset = 0;
        const std::string name = fmt::format("captured{}", placeholders.size());
        added.push_back(graph->add_placeholder(name, std::move(type)));
        placeholders.emplace(trace_.value_of(tensor), added.back());
      }
      return added;
    };
    add_parameters(inputs_before);
    const std::vector<ir::ValueId> written = add_captures(true);
    add_parameters(block.parameter_count);
    add_captures(false);
    for (const Tensor& tensor : block.nested.captures) {
      inputs.push_back(placeholders.at(trace_.value_of(tensor)));
    }

    std::vector<ir::ValueId> outputs = ir::inline_graph(*graph, open, inputs);
    if (outputs_before) {
      const auto at = static_cast<std::ptrdiff_t>(std::min(*outputs_before, outputs.size()));
      outputs.insert(outputs.begin() + at, written.begin(), written.end());
    }
    graph->add_output(std::move(outputs));
    return ir::Subgraph(graph);
  }

  /// Records the call, stores the written captures, which follow `results_before` results, and
  /// gives the other results on the devices where `block` leaves them.
  Tensors finish(const ir::Call<Tensor>& call, const TracedBlock& block,
                 std::size_t results_before) {
    std::vector<Device> devices = block.result_devices;
    std::ranges::transform(call.operands, std::back_inserter(devices), &Tensor::device);
    const auto gpu = std::ranges::find_if(devices, &Device::is_gpu);
    if (takes_key_) {
      keys_.take_flow_key();
    }
    Tensors results = trace_.call(call, gpu != devices.end() ? *gpu : Device(), {});
    const auto first = results.begin() + static_cast<std::ptrdiff_t>(results_before);
    auto next = first;
    for (const Tensor& written : captured(true)) {
      dispatch("copy_", written, *next++);
    }
    results.erase(first, next);
    for (std::size_t index = 0; index < results.size(); ++index) {
      results[index] = results[index].to(block.result_devices[index]);
    }
    return results;
  }

  Trace& trace_;
  TracedKeys keys_;
  bool takes_key_;
  /// By their values in the trace.
  std::map<ir::ValueId, Capture> captures_;
};

/// A loop that never runs its body still gives ys, whose types only a trace can tell.
Tensors run_empty(const ControlFlow& flow) {
  const auto& loop = std::get<For>(flow);
  std::vector<Device> devices;
  const Block body = [&](std::span<const Tensor> parameters) {
    Trace::current()->draw_keys_from(
        [](KeyStream, bool is_used) { return is_used ? number_of(0) : Tensor(); });
    Tensors results = loop.body(parameters);
    std::ranges::transform(results, std::back_inserter(devices), &Tensor::device);
    return results;
  };
  const ir::Graph graph = trace_nested(body, parameters_for(loop), Nested::loop_body).graph;
  refuse_sizes_from_data(graph);
  Tensors results = Mode::current().control_flow(flow);
  while (results.size() < devices.size()) {
    ir::TensorType type = graph.type_of(graph.outputs()[results.size()]);
    type.sizes.insert(type.sizes.begin(), 0);
    const DefaultDevice scope(devices[results.size()]);
    results.push_back(
        dispatch_call(ir::make_call<Tensor>("empty", type.sizes, type.dtype)).front());
  }
  return results;
}

}  // namespace

Tensors Trace::control_flow(const ControlFlow& flow) {
  return std::visit(FlowTracer(*this, flow.takes_key),
                    static_cast<const ControlFlow::variant&>(flow));
}

Tensors run_control_flow(const ControlFlow& flow) {
  const auto* const loop = std::get_if<For>(&flow);
  if (loop != nullptr && loop->has_ys && !is_tracing() && loop->count == 0) {
    return run_empty(flow);
  }
  return Mode::current().control_flow(flow);
}

std::vector<bool> written_inputs_of(const ir::Graph& traced) {
  const ir::ValueMap<ir::ValueId> bases = passes::find_bases(traced);
  std::vector<bool> is_written(traced.nodes().size());
  for (const ir::Node& node : traced.nodes()) {
    if (node.kind == ir::Node::Kind::call && node.call.op->traits.writes) {
      is_written[bases[node.call.operands.front()].node] = true;
    }
  }
  std::vector<bool> flags;
  for (const ir::ValueId input : traced.inputs()) {
    flags.push_back(is_written[input.node]);
  }
  return flags;
}

std::vector<std::pair<std::size_t, std::size_t>> inputs_kept_apart(const ir::Graph& traced) {
  const ir::ValueMap<ir::ValueId> bases = passes::find_bases(traced);
  ir::ValueMap<std::optional<std::size_t>> positions(traced);
  for (std::size_t input = 0; input < traced.inputs().size(); ++input) {
    positions[traced.inputs()[input]] = input;
  }
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (const ir::Node& node : traced.nodes()) {
    if (node.kind != ir::Node::Kind::call || !node.call.op->traits.writes) {
      continue;
    }
    // A written capture is an operand that is overwritten by a result.
    const ir::ValueId target = node.call.operands.front();
    const ir::Call<ir::ValueId>& source = traced.node_of(node.call.operands.back()).call;
    const std::optional<std::size_t> written = positions[bases[target]];
    if (!written || ir::role_of(source) != prim::Role::control_flow ||
        std::ranges::count(source.operands, target) == 0) {
      continue;
    }
    for (const ir::ValueId operand : source.operands) {
      if (const auto other = positions[bases[operand]]; other && other != written) {
        pairs.emplace_back(*written, *other);
      }
    }
  }
  return pairs;
}

}  // namespace frit::frontend
