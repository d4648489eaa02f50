#include "frontend/trace/trace.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "frontend/live/recorder.h"
#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::frontend {
namespace {

Trace*& active_trace() {
  thread_local Trace* trace = nullptr;
  return trace;
}

const SourceHook*& active_hook() {
  thread_local const SourceHook* hook = nullptr;
  return hook;
}

}  // namespace

detail::TraceId new_trace_id() {
  // Each live call takes an id, so threads take them in blocks and seldom touch the shared count.
  constexpr detail::TraceId block = 1024;
  static std::atomic<detail::TraceId> taken = 0;
  thread_local detail::TraceId last = 0;
  if (last % block == 0) {
    last = taken.fetch_add(block);
  }
  return ++last;
}

bool is_tracing() {
  return active_trace() != nullptr || live::Recorder::current() != nullptr;
}

void refuse_in_trace(const char* what) {
  if (is_tracing()) {
    fail(Error::Kind::trace, "cannot {} a compiled function while a function is traced", what);
  }
}

Trace::Trace() : id_(new_trace_id()) {
  ensure(active_trace() == nullptr, "traces do not nest");
  active_trace() = this;
}

Trace::~Trace() {
  active_trace() = nullptr;
}

Trace* Trace::current() {
  return active_trace();
}

Trace& Trace::owning(detail::TraceId id, const char* what) {
  Trace* trace = active_trace();
  if (trace == nullptr || trace->id_ != id) {
    fail(Error::Kind::trace,
         "a traced {} was used after its trace, or on another thread; return it from the compiled "
         "function instead of storing it",
         what);
  }
  return *trace;
}

Tensor Trace::add_input(std::string name, const ir::TensorType& type, InputSource source,
                        Device device) {
  use_device(device);
  const ir::ValueId value = graph_.add_placeholder(std::move(name), type);
  sources_.push_back(std::move(source));
  return make_tensor(detail::TracedTensor{id_, value, device});
}

Tensor Trace::add_random_key() {
  return add_input(fmt::format("key{}", random_keys_++), ir::TensorType::number(DType::i64),
                   {InputSource::Kind::random_key});
}

ir::ValueId Trace::value_of(const Tensor& tensor) {
  const detail::TensorState& state = state_of(tensor);
  if (const auto* traced = std::get_if<detail::TracedTensor>(&state.content)) {
    owning(traced->trace, "tensor");
    return traced->value;
  }
  if (state.borrower == id_) {
    // Later calls could not write the original, so a write must not seem to succeed.
    return value_of(snapshots_.of(tensor, /*is_read_only=*/true));
  }
  if (!captured_.contains(&state)) {
    add_input(fmt::format("captured{}", captured_.size()), array_of(tensor).type(),
              {.kind = InputSource::Kind::captured, .captured = tensor}, tensor.device());
    captured_.emplace(&state, graph_.inputs().back());
  }
  return captured_.at(&state);
}

std::vector<Tensor> Trace::record(const ir::Call<Tensor>& call, Device device) {
  if (std::optional<std::vector<Tensor>> views = borrowed_views(call, id_)) {
    return *std::move(views);
  }
  use_device(device);
  ir::Call<ir::ValueId> node{call.op, {}, call.arguments};
  for (const Tensor& operand : call.operands) {
    node.operands.push_back(value_of(operand));
  }
  std::vector<Tensor> results;
  for (const ir::ValueId value : graph_.add_call(std::move(node), SourceHook::current_source())) {
    results.push_back(make_tensor(detail::TracedTensor{id_, value, device}));
  }
  return results;
}

void Trace::name_input(const Tensor& input, std::string name) {
  given_names_.emplace(value_of(input).node, std::move(name));
}

ir::Graph Trace::finish(const std::vector<Tensor>& results) {
  std::vector<ir::ValueId> outputs;
  outputs.reserve(results.size());
  for (const Tensor& result : results) {
    outputs.push_back(value_of(result));
  }
  if (ir::SymbolScope::current()->guards().empty() && given_names_.empty()) {
    graph_.add_output(std::move(outputs));
    return std::move(graph_);
  }

  ir::Graph rebuilt;
  for (const ir::Node& node : graph_.nodes()) {
    if (node.kind == ir::Node::Kind::placeholder) {
      const auto given = given_names_.find(rebuilt.nodes().size());
      rebuilt.add_placeholder(given != given_names_.end() ? given->second : node.name,
                              node.types.front());
      continue;
    }
    ir::Call<ir::ValueId> call = node.call;
    convert_sizes(call.arguments, ir::canonical);
    ensure(rebuilt.add_call(std::move(call), node.source).size() == node.types.size(),
           "guards fix the number of an op's results");
  }
  rebuilt.add_output(std::move(outputs));
  return rebuilt;
}

void Trace::use_device(Device device) {
  if (!device.is_gpu()) {
    return;
  }
  if (device_.is_gpu() && device_ != device) {
    fail(Error::Kind::device, "a compiled function runs on one GPU, but this one uses {} and {}",
         to_string(device_), to_string(device));
  }
  device_ = device;
}

SourceHook::SourceHook(std::function<std::string()> locate)
    : locate_(std::move(locate)), outer_(std::exchange(active_hook(), this)) {}

SourceHook::~SourceHook() {
  active_hook() = outer_;
}

std::string SourceHook::current_source() {
  return active_hook() == nullptr ? std::string() : active_hook()->locate_();
}

void convert_sizes(std::vector<ir::Argument>& arguments,
                   const std::function<ir::SymInt(const ir::SymInt&)>& convert) {
  for (ir::Argument& argument : arguments) {
    if (auto* size = std::get_if<ir::SymInt>(&argument)) {
      *size = convert(*size);
    } else if (auto* sizes = std::get_if<ir::Shape>(&argument)) {
      std::ranges::transform(*sizes, sizes->begin(), convert);
    }
  }
}

}  // namespace frit::frontend
