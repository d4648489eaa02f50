#include "passes/decompositions/table.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/ops/basic/pointwise.h"
#include "ir/ops/promotion.h"

namespace frit::passes {
namespace {

using Operands = Decomposition::Operands;

constexpr std::array families = {
    view_decompositions,          copy_decompositions,         pointwise_decompositions,
    factory_decompositions,       random_decompositions,       reduction_decompositions,
    norm_decompositions,          indexing_decompositions,     scatter_decompositions,
    matmul_decompositions,        attention_decompositions,    window_decompositions,
    convolution_decompositions,   resampling_decompositions,   special_function_decompositions,
    embedding_bag_decompositions, counting_decompositions,     distribution_decompositions,
    gradient_decompositions,      quantization_decompositions, linalg_decompositions,
    matrix_norm_decompositions,   contraction_decompositions,  fourier_decompositions,
    segment_decompositions,       bessel_decompositions,       iteration_decompositions,
    sequence_decompositions,      histogram_decompositions,    uneven_window_decompositions,
};

const Decomposition& decomposition_of(ir::Op op) {
  static const auto table = [] {
    std::unordered_map<ir::Op, Decomposition> by_op;
    for (const auto family : families) {
      for (const Decomposition& entry : family()) {
        ensure(by_op.emplace(ir::op_named(entry.op), entry).second, "an op decomposes in one way");
      }
    }
    return by_op;
  }();
  const auto found = table.find(op);
  if (found == table.end()) {
    fail(Error::Kind::unsupported, "{}: the op has no decomposition", op->name);
  }
  return found->second;
}

/// The one place where halves are widened.
ir::Call<Value> prepare(ir::Call<Value> call, const ir::Call<ir::TensorType>& types,
                        Operands operands, const Context& context) {
  const bool is_pointwise = operands == Operands::promoted || operands == Operands::selected;
  const bool widens = operands == Operands::promoted || operands == Operands::widened;
  const auto conversions = is_pointwise ? ir::conversions_of(types) : std::vector<ir::Conversion>{};
  for (std::size_t index = 0; index < call.operands.size(); ++index) {
    Value& operand = call.operands[index];
    if (is_pointwise) {
      const auto [dtype, must_fit, limit] = conversions[index];
      operand = must_fit ? checked_cast(operand, dtype, call.op, limit) : cast(operand, dtype);
    }
    if (widens && ir::is_half(operand.dtype())) {
      operand = cast(operand, DType::f32);
    }
    if (is_pointwise) {
      operand = broadcast_to(operand, context.result().sizes);
    }
  }
  return call;
}

/// Rounds what was widened, and holds the decomposition to the rule.
Value finish(Value result, const ir::TensorType& expected, ir::Op op) {
  if (result.dtype() != expected.dtype && result.dtype() == ir::widened(expected.dtype)) {
    result = cast(result, expected.dtype);
  }
  // Comparing examples records no guard.
  if (result.dtype() != expected.dtype ||
      !std::ranges::equal(result.sizes(), expected.sizes, {}, ir::example_of, ir::example_of)) {
    fail(Error::Kind::internal, "internal error: {} decomposed to {}, but its rule gives {}",
         op->name, to_string(result.type()), to_string(expected));
  }
  if (result.type().is_number == expected.is_number) {
    return result;
  }
  return {result.builder(), result.id(), expected};
}

}  // namespace

std::vector<Value> apply_decomposition(Builder& builder, const ir::Call<Value>& call) {
  const auto types = call.map([](const Value& operand) { return operand.type(); });
  const Context context{builder, call, ir::infer(types).types};
  const Decomposition& entry = decomposition_of(call.op);

  std::vector<Value> results =
      entry.function(context, prepare(call, types, entry.operands, context));
  ensure(results.size() == context.results.size(), "a decomposition gives all of its op's results");
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index] = finish(results[index], context.results[index], call.op);
  }
  return results;
}

Value checked_cast(const Value& x, DType dtype, ir::Op op, ir::Limit limit) {
  Value converted = cast(x, dtype);
  const auto fitting = ir::fitting_values(x.type(), dtype, limit);
  if (!fitting) {
    return converted;
  }
  const auto low = static_cast<double>(fitting->low);
  if (const auto known = x.known_number(); known && *known >= low && *known < fitting->end) {
    return converted;
  }
  const std::string message =
      fmt::format("{}: the number does not fit {}", op->name, name_of(dtype));
  if (limit == ir::Limit::lower) {
    return emit(prim::Check{cast(maximum(x, fitting->low), dtype), x <= fitting->high, message});
  }
  if (limit == ir::Limit::upper) {
    return emit(prim::Check{cast(minimum(x, fitting->high), dtype), x >= fitting->low, message});
  }
  return emit(prim::Check{converted, (x >= low) & (x < fitting->end), message});
}

}  // namespace frit::passes
