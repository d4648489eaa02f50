#pragma once

#include <frit/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/dispatch/access.h"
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

detail::TraceId new_trace_id();

/// Whether this thread's ops are recorded, by a trace or by a live call, and do not run.
bool is_tracing();
/// If so, raises that one cannot do `what` to a compiled function.
void refuse_in_trace(const char* what);

/// Records the ops that this thread dispatches, from its construction to its destruction. It needs
/// a SymbolScope that outlives it.
class Trace {
 public:
  Trace();
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// This thread's trace, or null.
  static Trace* current();
  /// The same, but raises, speaking of `what`, unless that is trace `id`.
  static Trace& owning(detail::TraceId id, const char* what);

  Tensor add_input(std::string name, const ir::TensorType& type, InputSource source,
                   Device device = {});
  Tensor add_random_key();
  /// `device` is where the results are.
  std::vector<Tensor> record(const ir::Call<Tensor>& call, Device device);
  /// Captures a tensor that comes from outside the trace.
  ir::ValueId value_of(const Tensor& tensor);
  /// Ties the trace to the value of a floating argument.
  void pin_float(std::size_t argument) { pinned_floats_.insert(argument); }
  /// Says that the function has read strides, so its graph holds only for these inputs' layouts.
  void pin_layouts() { pins_layouts_ = true; }
  /// Names the placeholder of an argument or a captured tensor.
  void name_input(const Tensor& input, std::string name);

  /// The graph, inferred again so that all its sizes are in the form that the guards gave them.
  ir::Graph finish(const std::vector<Tensor>& results);

  [[nodiscard]] detail::TraceId id() const { return id_; }
  /// The GPU that any value is on, or else the CPU. The whole function runs there.
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  [[nodiscard]] const std::vector<InputSource>& sources() const { return sources_; }
  [[nodiscard]] const std::set<std::size_t>& pinned_floats() const { return pinned_floats_; }
  [[nodiscard]] FloatGuards& float_guards() { return float_guards_; }
  [[nodiscard]] bool pins_layouts() const { return pins_layouts_; }

 private:
  /// Raises at a second GPU.
  void use_device(Device device);

  detail::TraceId id_;
  Device device_;
  ir::Graph graph_;
  std::vector<InputSource> sources_;
  std::unordered_map<const detail::TensorState*, ir::ValueId> captured_;
  std::size_t random_keys_ = 0;
  std::set<std::size_t> pinned_floats_;
  FloatGuards float_guards_;
  Snapshots snapshots_;
  bool pins_layouts_ = false;
  /// By node.
  std::unordered_map<std::uint32_t, std::string> given_names_;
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

/// Applies `convert` to every integer among the arguments of a call.
void convert_sizes(std::vector<ir::Argument>& arguments,
                   const std::function<ir::SymInt(const ir::SymInt&)>& convert);

}  // namespace frit::frontend
