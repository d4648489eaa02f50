#include "frontend/trace/trace.h"

#include <algorithm>
#include <utility>

#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/eager.h"
#include "frontend/trace/journal.h"
#include "frontend/trace/subgraph.h"
#include "ir/base/fail.h"
#include "ir/graph/converted_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/same_value.h"
#include "ir/sizes/guards.h"

namespace frit::frontend {
namespace {

const SourceHook*& active_hook() {
  thread_local const SourceHook* hook = nullptr;
  return hook;
}

}  // namespace

Trace::Trace() : Mode(Kind::trace, &Mode::current()) {}

Trace* Trace::current() {
  Mode& mode = Mode::current();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): each Python call comes here.
  return mode.kind() == Kind::trace ? static_cast<Trace*>(&mode) : nullptr;
}

const detail::TracedTensor* Trace::own(const Tensor& tensor) const {
  const auto* traced = std::get_if<detail::TracedTensor>(&state_of(tensor).content);
  return traced != nullptr && traced->trace == id_ ? traced : nullptr;
}

const ir::TensorType& Trace::symbolic_type(const Tensor& tensor) const {
  const detail::TracedTensor* const traced = own(tensor);
  return traced != nullptr ? graph_.type_of(traced->value) : Mode::symbolic_type(tensor);
}

ir::TensorType Trace::visible_type(const Tensor& tensor) {
  return own(tensor) != nullptr ? symbolic_type(tensor) : Mode::visible_type(tensor);
}

Size Trace::size_of(const Tensor& tensor, std::int64_t axis) {
  return own(tensor) != nullptr ? make_size(symbolic_type(tensor).sizes[axis])
                                : Mode::size_of(tensor, axis);
}

detail::TraceId Trace::borrower(bool has_deleter) {
  // A deleter says that the memory lasts for as long as it is held, so a variant may capture it.
  return !has_deleter || Journal::is_open() ? id_ : 0;
}

Tensor Trace::number(const Scalar& number) {
  // A live call follows the floats that it is handed, and makes inputs of those that change.
  if (Mode& around = outermost_.around_;
      around.kind() == Kind::recorder && number.kind() == Scalar::Kind::floating) {
    const Entered entered(around);
    return around.number(number);
  }
  return dispatch("number", number);
}

Tensor Trace::constant(runtime::Array values, Device device) {
  // The graph captures the values. The program gets a clone, so that writing or returning it does
  // not reach the next call.
  return dispatch("clone", Mode::constant(std::move(values), device));
}

Size Trace::size_from(const Tensor& count, const Size& likely) {
  const ir::ValueId value = value_of(count);
  // Selections by one mask get one symbol, so that they combine with no guard.
  const bool is_new = value.node + 1 == graph_.nodes().size();
  for (const auto& [earlier, symbol] : counts_) {
    if (is_new && ir::is_same_value(graph_, earlier, value)) {
      return make_size(symbol);
    }
  }
  const std::optional<Size> found = find_size_ ? find_size_(count, likely) : std::nullopt;
  const ir::SymInt size = sym_int_of(found ? *found : bind_size(count, likely));
  if (is_new) {
    counts_.emplace_back(value, size);
  }
  return make_size(size);
}

Size Trace::bind_size(const Tensor& count, const Size& likely) {
  std::int64_t example = ir::example_of(sym_int_of(likely));
  if (const std::optional<Tensor> tensor = example_of(count)) {
    const Entered eager(default_mode());
    const auto found = tensor->item<std::int64_t>();
    if (found < 0 && enclosing_ == nullptr) {
      fail(Error::Kind::shape, "a size cannot be negative, got {}", found);
    }
    // A branch is often there to keep an op from an empty selection, which it would refuse.
    const bool is_usable = found > 0 || (found == 0 && !is_in_branch_);
    example = is_usable ? found : std::min<std::int64_t>(example, 2);
  }
  const ir::SymInt symbol = ir::SymbolScope::current()->make_symbol(example);
  outermost_.bound_symbols_.push_back(symbol.as_atom()->id);
  call(ir::make_call<Tensor>("bind_size", count, symbol.as_atom()->id), count.device(), {});
  return make_size(symbol);
}

std::optional<Tensor> Trace::example_of(const Tensor& tensor) {
  return examples_ ? examples_(value_of(tensor)) : std::nullopt;
}

Tensor Trace::add_input(std::string name, const ir::TensorType& type, InputSource source,
                        Device device) {
  use_device(device);
  const ir::ValueId value = graph_.add_placeholder(std::move(name), type);
  sources_.push_back(std::move(source));
  return make_tensor(detail::TracedTensor{id_, value, device});
}

Tensor Trace::add_key(KeyStream stream) {
  return add_input(fmt::format("key{}", random_keys_++), ir::TensorType::number(DType::i64),
                   {.kind = InputSource::Kind::random_key, .stream = stream});
}

Tensor Trace::random_key() {
  return draw_key_ ? draw_key_(KeyStream::ops, /*is_used=*/true) : add_key(KeyStream::ops);
}

Tensor Trace::flow_key(bool is_used) {
  if (draw_key_) {
    return draw_key_(KeyStream::flows, is_used);
  }
  uses_flow_keys_ |= is_used;
  if (!uses_flow_keys_) {
    ++skipped_flow_keys_;
    return {};
  }
  // The order of the inputs says which key each gets, so the unused ones are inputs too.
  for (; skipped_flow_keys_ > 0; --skipped_flow_keys_) {
    add_key(KeyStream::flows);
  }
  const Tensor key = add_key(KeyStream::flows);
  return is_used ? key : Tensor();
}

ir::ValueId Trace::value_of(const Tensor& tensor) {
  if (const detail::TracedTensor* traced = own(tensor)) {
    return traced->value;
  }
  const detail::TensorState& state = state_of(tensor);
  if (state.borrower == id_) {
    // Later calls could not write the original, so a write must not seem to succeed.
    return value_of(snapshots_.of(tensor, /*is_read_only=*/true));
  }
  if (!captured_.contains(&state)) {
    // What the outermost trace captures must have values, which `array_of` checks.
    ir::TensorType type = is_nested_ ? type_of(tensor) : array_of(tensor).type();
    type.offset = 0;
    add_input(fmt::format("captured{}", captured_.size()), type,
              {.kind = InputSource::Kind::captured, .captured = tensor}, tensor.device());
    captured_.emplace(&state, graph_.inputs().back());
  }
  return captured_.at(&state);
}

ir::ValueId Trace::base_of(const Tensor& tensor) {
  return frontend::base_of(graph_, value_of(tensor));
}

std::vector<Tensor> Trace::call(const ir::Call<Tensor>& call, Device device,
                                std::span<const detail::Origin> /*origins*/) {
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
    const bool is_new_memory = !graph_.node_of(value).is_view;
    results.push_back(make_tensor(detail::TracedTensor{id_, value, device}, is_new_memory));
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
  graph_.add_output(std::move(outputs));
  for (auto& [node, name] : given_names_) {
    if (graph_.nodes()[node].kind == ir::Node::Kind::placeholder) {
      graph_.set_name(node, std::move(name));
    }
  }
  if (ir::SymbolScope::current()->guards().empty()) {
    return std::move(graph_);
  }

  ir::Graph rebuilt;
  ir::rewrite(graph_, rebuilt, [&](const ir::Node& node, const ir::Values<ir::ValueId>& values) {
    ir::Call<ir::ValueId> call = node.call.map(values);
    ir::convert_sizes(call.arguments, ir::canonical);
    std::vector<ir::ValueId> made = rebuilt.add_call(std::move(call), node.source);
    ensure(made.size() == node.types.size(), "guards fix the number of an op's results");
    return made;
  });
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

}  // namespace frit::frontend
