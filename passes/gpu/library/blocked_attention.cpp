#include "passes/gpu/library/blocked_attention.h"

#include <cmath>
#include <limits>

#include "ir/base/dtypes.h"
#include "passes/decompositions/attention.h"
#include "passes/decompositions/matmul.h"
#include "passes/decompositions/reductions.h"
#include "passes/gpu/library/blocks.h"

namespace frit::passes::gpu {
namespace {

using Attention = prim::Attention<Value>;
using Backward = prim::AttentionBackward<Value>;
using Block = Blocks::Block;
using Tensors = std::vector<Value>;

constexpr double excluded = -std::numeric_limits<double>::infinity();

/// An operand for the tensor cores, if `dtype` is a half. The matmul's row finds the half again.
Value rounded_to(DType dtype, const Value& x) {
  return widened(cast(x, dtype));
}

/// The query heads that share a head of `shared` become more rows of one matrix.
Value by_key_heads(const Value& x, const Value& shared) {
  if (ir::guard_equal(x.size(-3), shared.size(-3))) {
    return x;
  }
  ir::Shape sizes = x.sizes();
  sizes.end()[-2] = ir::floor_div(x.size(-3), shared.size(-3)) * x.size(-2);
  sizes.end()[-3] = shared.size(-3);
  return reshape(x, sizes);
}

/// Multiplies each query head's matrix by that of its head of keys or values.
Value times_shared(const Value& x, const Value& shared) {
  ir::Shape sizes = x.sizes();
  sizes.back() = shared.size(-1);
  return reshape(emit(prim::Matmul{by_key_heads(x, shared), widened(shared)}), sizes);
}

/// The transpose of `weights` times `rows`, summed over the query heads that share each head.
Value gradient_of_shared(const Value& weights, const Value& rows, const Value& shared) {
  return emit(prim::Matmul{transposed(by_key_heads(weights, shared)), by_key_heads(rows, shared)});
}

/// The block's scores.
Value scores_of(Attention given, const Block& block) {
  const Value queries = widened(block.take(given.query, -2));
  for (std::optional<Value>* mask : {&given.bias, &given.allowed}) {
    if (*mask) {
      *mask = block.take(**mask, -2);
    }
  }
  return scores_from(times_shared(queries, transposed(given.key)), given, block.positions);
}

Blocks blocks_for(const Value& query, const Value& key, const ir::Target& target) {
  const ir::SymInt heads = ir::product(std::span(query.sizes()).first(query.rank() - 2));
  return {query.size(-2), heads * key.size(-2), ir::widened(query.dtype()), target};
}

/// The same call, with the operands that a loop's body has in place of its own.
template <template <class> class Prim>
Prim<Value> with_operands(const Prim<Value>& primitive, std::span<const Value> operands) {
  ir::Call<Value> call = ir::call_of(primitive);
  call.operands.assign(operands.begin(), operands.end());
  return ir::as<Prim>(call);
}

/// Each result has a last axis, which is 1 for those that have a number for each query.
Tensors attend(const Attention& given, const Block& block) {
  const Value scores = scores_of(given, block);
  const ir::Axes keys{scores.rank() - 1};
  const Value peak = reduce(ir::Reduction::max, scores, keys, keep_dims);
  const Value shift = given.zeroes_masked_rows ? where(peak == excluded, 0, peak) : peak;
  const Value weights = exp(scores - shift);
  const Value total = reduce(ir::Reduction::sum, weights, keys, keep_dims);
  const Value divisor = where(total == 0, 1, total);
  // Dividing last is less work, and keeps this from being recognised as attention again.
  const DType dtype = given.query.dtype();
  Tensors results{cast(times_shared(rounded_to(dtype, weights), given.value) / divisor, dtype)};
  if (given.gives_statistics) {
    results.insert(results.end(), {peak, where(peak == excluded, std::nan(""), total)});
  } else if (given.gives_logsumexp) {
    results.push_back(shift + log(divisor));
  }
  return results;
}

/// Gives the block's terms of the gradients of the keys and the values, and that of its queries.
Tensors gradients_of(const Backward& given, const Block& block) {
  const DType dtype = given.query.dtype();
  const Value scores = scores_of(
      {given.query, given.key, given.value, given.bias, given.is_causal, given.scale}, block);
  const Value logsumexp = block.take(with_unit_axis(given.logsumexp, scores.rank() - 1), -2);
  const Value weights = block.without_repeats(exp(scores - logsumexp), -2);
  const Value gradient = widened(block.take(given.gradient, -2));
  const Value centres = sum(gradient * widened(block.take(given.result, -2)), {-1}, keep_dims);
  const Value of_weights = times_shared(gradient, transposed(given.value));
  const Value of_scores = rounded_to(dtype, weights * (of_weights - centres));
  const Value scale = attention_scale(given.query, given.scale);
  return {gradient_of_shared(of_scores, widened(block.take(given.query, -2)), given.key) * scale,
          gradient_of_shared(rounded_to(dtype, weights), gradient, given.value),
          cast(times_shared(of_scores, given.key) * scale, dtype)};
}

}  // namespace

std::vector<Value> in_blocks(const Attention& attention, const ir::Target& target) {
  const auto body = [&](const Block& block, const Tensors& given) {
    return attend(with_operands(attention, given), block);
  };
  Tensors results = blocks_for(attention.query, attention.key, target)
                        .run(body, {}, ir::call_of(attention).operands);
  for (Value& column : std::span(results).subspan(1)) {
    column = reshape(column, ir::Shape(column.sizes().begin(), column.sizes().end() - 1));
  }
  return results;
}

std::vector<Value> in_blocks(const Backward& backward, const ir::Target& target) {
  const DType dtype = backward.query.dtype();
  const auto zeros_like = [dtype](const Value& x) {
    return x.builder().full(x.sizes(), 0, ir::widened(dtype));
  };
  const auto body = [&](const Block& block, const Tensors& given) {
    const Tensors terms = gradients_of(with_operands(backward, std::span(given).subspan(2)), block);
    return Tensors{given[0] + terms[0], given[1] + terms[1], terms[2]};
  };
  const Tensors totals = blocks_for(backward.query, backward.key, target)
                             .run(body, {zeros_like(backward.key), zeros_like(backward.value)},
                                  ir::call_of(backward).operands);
  return {totals[2], cast(totals[0], dtype), cast(totals[1], dtype)};
}

}  // namespace frit::passes::gpu
