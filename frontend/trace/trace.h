#pragma once

#include <frit/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/mode.h"
#include "frontend/trace/float_guards.h"
#include "frontend/trace/snapshots.h"
#include "ir/graph/graph.h"

namespace frit::frontend {

/// Where a call finds the value of one placeholder.
struct InputSource {
  enum class Kind : std::uint8_t { tensor_argument, float_argument, captured, random_key };
  Kind kind;
  /// The position among the tensors, or the scalars, of the arguments.
  std::size_t argument = 0;
  Tensor captured = {};
};

/// The mode that appends ops to a graph. It is entered from its construction to its destruction,
/// and needs a SymbolScope that outlives it.
///
/// A trace may be opened inside another, or inside a live call. The tensors of those are then
/// captured like any that come from outside. Symbols, and all that the function assumes about its
/// arguments, belong to the outermost trace. See nested.h.
class Trace final : public Mode {
 public:
  Trace();

  /// The innermost mode if that is a trace, and otherwise null.
  static Trace* current();

  std::vector<Tensor> call(const ir::Call<Tensor>& call, Device device,
                           std::span<const detail::Origin> origins) override;
  /// It is in control_flow.cpp.
  std::vector<Tensor> control_flow(const ControlFlow& flow) override;
  Tensor number(const Scalar& number) override;
  Tensor random_key() override;
  Tensor constant(runtime::Array values, Device device) override;
  Size size_from(const Tensor& count, const Size& likely) override;
  detail::TraceId borrower(bool has_deleter) override;
  [[nodiscard]] const ir::TensorType& symbolic_type(const Tensor& tensor) const override;
  ir::TensorType visible_type(const Tensor& tensor) override;
  Size size_of(const Tensor& tensor, std::int64_t axis) override;
  [[nodiscard]] detail::TraceId symbol_owner() const override { return outermost_.id_; }

  Tensor add_input(std::string name, const ir::TensorType& type, InputSource source,
                   Device device = {});
  /// The tensor's value in the graph. One that comes from outside the trace becomes a new input.
  ir::ValueId value_of(const Tensor& tensor);
  /// The input or the fresh result in whose memory the tensor lies.
  ir::ValueId base_of(const Tensor& tensor);
  /// Makes `draw` compute the keys of this trace's random ops, which are otherwise inputs.
  void draw_keys_from(std::function<Tensor()> draw) { draw_key_ = std::move(draw); }
  /// Says that the function has read a float argument, so its graph holds only for that value.
  void pin_float(std::size_t argument) { outermost_.pinned_floats_.insert(argument); }
  /// Says that the function has read strides, so its graph holds only for these inputs' layouts.
  void pin_layouts() { outermost_.pins_layouts_ = true; }
  /// Says how to find the value that a tensor of one i64 has in the example call, if it can be
  /// found.
  using Examples = std::function<std::optional<std::int64_t>(ir::ValueId count)>;
  void set_examples(Examples examples) { examples_ = std::move(examples); }
  /// Names the placeholder of an argument or a captured tensor.
  void name_input(const Tensor& input, std::string name);

  /// The graph, inferred again so that all its sizes are in the form that the guards gave them.
  ir::Graph finish(const std::vector<Tensor>& results);

  /// The GPU that any value is on, or else the CPU. The whole function runs there.
  [[nodiscard]] Device device() const { return device_; }
  /// The trace directly around this one, or null.
  [[nodiscard]] Trace* enclosing() const { return enclosing_; }
  [[nodiscard]] Trace& outermost() const { return outermost_; }
  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  [[nodiscard]] const std::vector<InputSource>& sources() const { return sources_; }
  [[nodiscard]] const std::set<std::size_t>& pinned_floats() const { return pinned_floats_; }
  [[nodiscard]] FloatGuards& float_guards() { return outermost_.float_guards_; }
  [[nodiscard]] bool pins_layouts() const { return pins_layouts_; }

 private:
  /// Null unless this trace made the tensor.
  [[nodiscard]] const detail::TracedTensor* own(const Tensor& tensor) const;
  /// Raises if the function already uses another GPU.
  void use_device(Device device);

  const detail::TraceId id_ = new_trace_id();
  const bool is_nested_ = is_tracing();
  Mode& around_ = Mode::current();
  Trace* const enclosing_ = current();
  Trace& outermost_ = enclosing_ != nullptr ? enclosing_->outermost_ : *this;
  Device device_;
  ir::Graph graph_;
  std::vector<InputSource> sources_;
  std::unordered_map<const detail::TensorState*, ir::ValueId> captured_;
  std::size_t random_keys_ = 0;
  std::function<Tensor()> draw_key_;
  std::set<std::size_t> pinned_floats_;
  FloatGuards float_guards_;
  Snapshots snapshots_;
  bool pins_layouts_ = false;
  Examples examples_;
  /// The counts that have been made sizes, with those sizes.
  std::vector<std::pair<ir::ValueId, ir::SymInt>> counts_;
  /// The names that `name_input` gave, by the position of the placeholder's node.
  std::unordered_map<std::uint32_t, std::string> given_names_;
  /// Last, so that the members above are made and destroyed in the mode around this one.
  Entered entered_{*this};
};

/// While it lives, each node that this thread records gets its `source` from `locate`.
class SourceHook {
 public:
  explicit SourceHook(std::function<std::string()> locate);
  ~SourceHook();
  SourceHook(const SourceHook&) = delete;
  SourceHook& operator=(const SourceHook&) = delete;

  /// Empty if there is no hook.
  static std::string current_source();

 private:
  std::function<std::string()> locate_;
  const SourceHook* outer_;
};

/// Applies `convert` to every integer among the arguments of a call, and in their graphs.
void convert_sizes(std::vector<ir::Argument>& arguments,
                   const std::function<ir::SymInt(const ir::SymInt&)>& convert);

}  // namespace frit::frontend
