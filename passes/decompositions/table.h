#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/ops/promotion.h"
#include "passes/decompositions/value.h"

namespace frit::passes {

/// What a decomposition may take as its first parameter, ahead of those of the schema.
struct Context {
  Builder& builder;
  /// The call before its operands were converted.
  const ir::Call<Value>& given;
  /// What the op's rule inferred. Where that is a half, the decomposition may return f32.
  std::vector<ir::TensorType> results;

  [[nodiscard]] const ir::TensorType& result() const { return results.at(0); }
};

/// An op, written in terms of simpler ones: `{"softmax", decomposition<softmax>}`.
struct Decomposition {
  /// How its tensors reach the function.
  enum class Operands : std::uint8_t {
    /// For arithmetic: the halves become f32, and results are rounded back once.
    widened,
    /// For data movement.
    as_given,
    /// For pointwise ops: promoted, widened and broadcast.
    promoted,
    /// For pointwise ops that only choose: promoted and broadcast.
    selected,
  };
  using Function = std::vector<Value> (*)(const Context& context, const ir::Call<Value>& call);

  std::string_view op;
  Function function;
  Operands operands = Operands::widened;
};

template <class Function>
inline constexpr bool takes_context = false;
template <class Result, class... Rest>
inline constexpr bool takes_context<Result (*)(const Context&, Rest...)> = true;

/// Adapts `Value f(parameters...)`, which may take a Context first and may return a vector.
template <auto function>
std::vector<Value> decomposition(const Context& context, const ir::Call<Value>& call) {
  if constexpr (takes_context<decltype(function)>) {
    return {ir::unpack(function, call, context)};
  } else {
    return {ir::unpack(function, call)};
  }
}

/// Emits the op's decomposition, and checks the results against the op's rule.
std::vector<Value> apply_decomposition(Builder& builder, const ir::Call<Value>& call);

/// A cast that raises, in the name of `op`, if `x` is a number that an integer dtype cannot hold.
Value checked_cast(const Value& x, DType dtype, ir::Op op, ir::Limit limit = ir::Limit::none);

// One family a file. Each is also listed in table.cpp.
std::vector<Decomposition> view_decompositions();
std::vector<Decomposition> copy_decompositions();
std::vector<Decomposition> pointwise_decompositions();
std::vector<Decomposition> factory_decompositions();
std::vector<Decomposition> random_decompositions();
std::vector<Decomposition> reduction_decompositions();
std::vector<Decomposition> norm_decompositions();
std::vector<Decomposition> window_decompositions();
std::vector<Decomposition> convolution_decompositions();
std::vector<Decomposition> resampling_decompositions();
std::vector<Decomposition> indexing_decompositions();
std::vector<Decomposition> scatter_decompositions();
std::vector<Decomposition> matmul_decompositions();
std::vector<Decomposition> attention_decompositions();
std::vector<Decomposition> counting_decompositions();
std::vector<Decomposition> distribution_decompositions();
std::vector<Decomposition> gradient_decompositions();
std::vector<Decomposition> quantization_decompositions();
std::vector<Decomposition> bessel_decompositions();
std::vector<Decomposition> iteration_decompositions();
std::vector<Decomposition> sequence_decompositions();
std::vector<Decomposition> histogram_decompositions();
std::vector<Decomposition> uneven_window_decompositions();
std::vector<Decomposition> segment_decompositions();
std::vector<Decomposition> embedding_bag_decompositions();
std::vector<Decomposition> special_function_decompositions();
std::vector<Decomposition> linalg_decompositions();
std::vector<Decomposition> matrix_norm_decompositions();
std::vector<Decomposition> contraction_decompositions();
std::vector<Decomposition> fourier_decompositions();

}  // namespace frit::passes
