#pragma once

#include <frit/detail/transforms.h>

#include <cstddef>
#include <string_view>
#include <vector>

#include "frontend/dispatch/access.h"
#include "frontend/trace/nested.h"
#include "ir/ops/signatures.h"

namespace frit::frontend {

using detail::Tensors;

/// A function that has been traced into a graph of its own, for one of the primitives of
/// ir/ops/primitives/transforms.h. Those are pure, so each input that the function writes is one
/// more result:
///
///   the graph:  (parameters..., captures...)  ->  (values..., aux..., written inputs...)
class Closure {
 public:
  Closure(const detail::FlatFunction& function, const std::vector<NestedParameter>& parameters);
  /// Traces the function on contiguous tensors that stand for the arguments.
  Closure(const detail::FlatFunction& function, const Tensors& arguments);

  [[nodiscard]] const ir::Subgraph& graph() const { return graph_; }
  [[nodiscard]] std::size_t parameter_count() const { return parameter_count_; }
  [[nodiscard]] std::size_t value_count() const { return value_count_; }
  [[nodiscard]] ir::Types value_types() const;
  /// How many values and aux outputs there are.
  [[nodiscard]] std::size_t output_count() const { return devices_.size(); }
  /// The GPU that any value inside is on, or else the CPU.
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Tensors& captures() const { return captures_; }
  /// Positions among the graph's inputs.
  [[nodiscard]] const std::vector<std::size_t>& written() const { return written_; }
  [[nodiscard]] const std::vector<std::size_t>& random_keys() const { return random_keys_; }

  /// The graph gets its inputs by value, so one would not see a write to another. This raises if
  /// that could happen with these arguments.
  void refuse_shared_memory(const Tensors& arguments) const;
  /// Lets go of tensors that may belong to a trace which is about to end.
  void forget_captures() { captures_.clear(); }

  /// Hands a call that holds the graph to this thread's mode.
  [[nodiscard]] Tensors dispatch(const ir::Call<Tensor>& call) const;
  /// Takes the graph's results, and any that follow them. It stores the written inputs in
  /// `operands`, and leaves what follows in `derivatives`.
  [[nodiscard]] detail::Differentiated finish(const Tensors& results,
                                              const Tensors& operands) const;

 private:
  ir::Subgraph trace(const detail::FlatFunction& function,
                     const std::vector<NestedParameter>& parameters);

  std::size_t parameter_count_;
  std::size_t value_count_ = 0;
  std::vector<Device> devices_;
  Device device_;
  Tensors captures_;
  std::vector<std::size_t> written_;
  std::vector<std::size_t> random_keys_;
  /// Last, because tracing it fills the others.
  ir::Subgraph graph_;
};

}  // namespace frit::frontend
