#pragma once

#include <frit/error.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "frontend/trace/subgraph.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// A run of a traced graph on the CPU that can stop at any cut and go on in another way: eagerly,
/// in f64 or compiled. It writes to the inputs that the graph writes.
class GraphRun {
 public:
  GraphRun(const ir::Graph& graph, const Lifetimes& lifetimes,
           std::span<const runtime::Array> inputs, std::span<const std::int64_t> symbols);

  /// This and the next two advance the run to `cut`, unless an op has raised.
  void run_eagerly(std::size_t cut);
  /// Computes every floating value in f64 or c128. The inputs must have been `widened`.
  void run_in_f64(std::size_t cut);
  /// Skips the nodes up to `cut`, and takes their live results from `run`.
  void run_with(std::size_t cut, const std::function<std::vector<runtime::Array>()>& run);

  /// The value of a placeholder, a result of the last node that ran, or anything that is still
  /// live.
  const runtime::Array& operator[](ir::ValueId value) const { return values_[value]; }
  [[nodiscard]] std::size_t cut() const { return cut_; }
  /// What an op raised for a bad index or divisor. Other errors are not caught.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }

 private:
  using Step = std::vector<runtime::Array> (*)(const ir::Graph& graph, const ir::Node& node,
                                               const ir::Call<runtime::Array>& call);
  void run_nodes(std::size_t cut, Step step);
  void advance(std::size_t cut, const std::function<void()>& work);

  const ir::Graph& graph_;
  const Lifetimes& lifetimes_;
  std::span<const std::int64_t> symbols_;
  ir::ValueMap<runtime::Array> values_;
  std::size_t cut_ = 0;
  std::optional<Error> error_;
};

/// The type for these values of its symbols.
ir::TensorType evaluated(ir::TensorType type, std::span<const std::int64_t> symbols);

/// A copy that has the dtype, strides and names of `type`, whose sizes are the array's.
runtime::Array copy_as(const ir::TensorType& type, const runtime::Array& array);

/// Whether the array has the type's strides, where they matter.
bool has_strides_of(const ir::TensorType& type, const runtime::Array& array);

/// Whether f64 would be more exact.
bool is_narrow(DType dtype);
/// A copy with the same strides, in f64 or c128 if the dtype is narrow.
runtime::Array widened(const runtime::Array& array);

}  // namespace frit::frontend
