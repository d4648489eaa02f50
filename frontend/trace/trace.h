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
#include "frontend/dispatch/generator.h"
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
  /// Where a random key comes from.
  KeyStream stream = KeyStream::ops;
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
  /// This member is defined in control_flow.cpp.
  std::vector<Tensor> control_flow(const ControlFlow& flow) override;
  Tensor number(const Scalar& number) override;
  Tensor random_key() override;
  Tensor flow_key(bool is_used) override;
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
  /// Makes `draw` compute this trace's random keys, which are otherwise inputs.
  using DrawKey = std::function<Tensor(KeyStream stream, bool is_used)>;
  void draw_keys_from(DrawKey draw) { draw_key_ = std::move(draw); }
  /// Says that the function has read a float argument, so its graph holds only for that value.
  void pin_float(std::size_t argument) { outermost_.pinned_floats_.insert(argument); }
  /// Says that the function has read strides, so its graph holds only for these inputs' layouts.
  void pin_layouts() { outermost_.pins_layouts_ = true; }
  /// Says how to find what a value holds in the example call, if that can be found.
  using Examples = std::function<std::optional<Tensor>(ir::ValueId value)>;
  void set_examples(Examples examples) { examples_ = std::move(examples); }
  std::optional<Tensor> example_of(const Tensor& tensor);
  /// Lets `find` give the sizes that depend on data. If it gives none, this trace binds the size.
  using FindSize = std::function<std::optional<Size>(const Tensor& count, const Size& likely)>;
  void find_sizes_with(FindSize find) { find_size_ = std::move(find); }
  /// Says that the example call may not take the branch that is being traced.
  void mark_as_branch() { is_in_branch_ = true; }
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
  /// How many flow keys a call takes that are not inputs. It is 0 if the graph uses any flow key.
  [[nodiscard]] std::size_t skipped_flow_keys() const { return skipped_flow_keys_; }
  /// In ascending order. Some may be of nested traces that were abandoned.
  [[nodiscard]] const std::vector<int>& bound_symbols() const { return bound_symbols_; }

 private:
  /// Null unless this trace made the tensor.
  [[nodiscard]] const detail::TracedTensor* own(const Tensor& tensor) const;
  /// Raises if the function already uses another GPU.
  void use_device(Device device);
  Tensor add_key(KeyStream stream);
  Size bind_size(const Tensor& count, const Size& likely);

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
  bool uses_flow_keys_ = false;
  std::size_t skipped_flow_keys_ = 0;
  DrawKey draw_key_;
  std::set<std::size_t> pinned_floats_;
  FloatGuards float_guards_;
  Snapshots snapshots_;
  bool pins_layouts_ = false;
  Examples examples_;
  FindSize find_size_;
  bool is_in_branch_ = enclosing_ != nullptr && enclosing_->is_in_branch_;
  std::vector<int> bound_symbols_;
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

  /// What the innermost hook gives. It is empty if there is no hook.
  static std::string current_source();

 private:
  std::function<std::string()> locate_;
  const SourceHook* outer_;
};

}  // namespace frit::frontend
