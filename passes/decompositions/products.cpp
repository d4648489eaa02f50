// Matrix products and attention.

#include <limits>

#include "ir/base/dtypes.h"
#include "ir/ops/reductions.h"
#include "passes/decompositions/panels.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using Optional = std::optional<Value>;

Value transposed(const Value& x) {
  if (x.rank() < 2) {
    return x;
  }
  ir::Axes order = ir::axis_range(0, x.rank());
  std::swap(order.end()[-2], order.back());
  return permute(x, order);
}

Shape batch_of(const Value& matrices) {
  return {matrices.sizes().begin(), matrices.sizes().end() - 2};
}

Value with_batch(const Value& matrices, Shape batch) {
  batch.insert(batch.end(), {matrices.size(-2), matrices.size(-1)});
  return broadcast_to(matrices, batch);
}

Value with_unit_axis(const Value& x, std::int64_t axis) {
  Shape sizes = x.sizes();
  sizes.insert(sizes.begin() + axis, 1);
  return reshape(x, sizes);
}

/// The product of two batches of matrices.
Value multiply(const Value& left, const Value& right) {
  const Shape batch = ir::broadcast_shapes(batch_of(left), batch_of(right));
  if (!ir::is_integer(left.dtype())) {
    const Value factor = left.builder().target().is_cpu() ? unwidened(right) : right;
    return call("prim.matmul", with_batch(left, batch), with_batch(factor, batch));
  }
  const Value terms = with_unit_axis(left, left.rank()) * with_unit_axis(right, right.rank() - 2);
  return reduce(ir::Reduction::sum, terms, {terms.rank() - 2});
}

Value matmul(const Context& context, const Value& left, const Value& right) {
  const Value columns = right.rank() == 1 ? with_unit_axis(right, 1) : right;
  // Against a single matrix, the whole batch is one tall product.
  const ir::SymInt row_count = row_length(left, ir::axis_range(0, left.rank() - 1));
  const bool folds = columns.rank() == 2 || left.rank() == 1;
  const Value rows = folds ? reshape(left, {row_count, left.size(-1)}) : left;
  return reshape(multiply(rows, columns), context.result().sizes);
}

Value dot(const Value& left, const Value& right) {
  return reduce(ir::Reduction::sum, left * right, {0});
}

Value scaled(const Value& x, double factor) {
  return factor == 1 ? x : x * x.builder().constant(factor, x.dtype());
}

// As in BLAS, a term whose factor is 0 is not read, so NaN in it does not spread.
Value addmm(const Context& context, const Value& input, const Value& left, const Value& right,
            double beta, double alpha) {
  const Value product = alpha == 0 ? context.builder.full(context.result().sizes, 0, left.dtype())
                                   : scaled(call("mm", left, right), alpha);
  return beta == 0 ? product : product + scaled(input, beta);
}

Value linear(const Value& x, const Value& weight, const Optional& bias) {
  const Value product = call("matmul", x, transposed(weight));
  return bias ? product + *bias : product;
}

Value outer(const Value& left, const Value& right) {
  return with_unit_axis(left, 1) * right;
}

// Attention, written out. These use only what also runs eagerly.

constexpr double excluded = -std::numeric_limits<double>::infinity();
using Scale = std::optional<double>;

Shape with_grouped_heads(const Value& x, const ir::SymInt& heads, const ir::SymInt& group) {
  Shape sizes = x.sizes();
  sizes.end()[-3] = heads;
  sizes.insert(sizes.end() - 2, group);
  return sizes;
}

Value for_each_query_head(const Value& shared, const Value& query) {
  const ir::SymInt& heads = shared.size(-3);
  if (ir::guard_equal(heads, query.size(-3))) {
    return shared;
  }
  const Shape copies = with_grouped_heads(shared, heads, ir::floor_div(query.size(-3), heads));
  Shape sizes = shared.sizes();
  sizes.end()[-3] = query.size(-3);
  return reshape(broadcast_to(with_unit_axis(shared, shared.rank() - 2), copies), sizes);
}

Value summed_over_query_heads(const Value& gradient, const Value& shared) {
  const ir::SymInt& heads = shared.size(-3);
  if (ir::guard_equal(heads, gradient.size(-3))) {
    return gradient;
  }
  const Shape sizes = with_grouped_heads(shared, heads, ir::floor_div(gradient.size(-3), heads));
  return sum(reshape(gradient, sizes), {-3});
}

Value scale_factor(const Value& query, Scale scale) {
  Builder& builder = query.builder();
  const Value factor = scale ? builder.constant(*scale, DType::f64)
                             : rsqrt(builder.constant(ir::max(query.size(-1), 1), DType::f64));
  return cast(factor, query.dtype());
}

Value scores_of(const Value& query, const Value& key, const Optional& mask, bool is_causal,
                Scale scale) {
  Builder& builder = query.builder();
  Value scores = call("matmul", query, transposed(key)) * scale_factor(query, scale);
  if (mask && mask->dtype() == DType::boolean) {
    scores = scores + where(*mask, 0, builder.constant(excluded, query.dtype()));
  } else if (mask) {
    scores = scores + cast(*mask, query.dtype());
  }
  if (!is_causal) {
    return scores;
  }
  return where(builder.iota(scores.sizes(), -1) <= builder.iota(scores.sizes(), -2), scores,
               excluded);
}

/// A query that may attend to nothing has weights of 0.
Value weights_of(const Value& scores) {
  const Value is_masked = call("all", scores == excluded, ir::Axes{-1}, keep_dims);
  return where(is_masked, 0, call("softmax", scores, -1));
}

// Attention as a primitive, which serves code that is compiled for the CPU.

bool has_attention_library_call(const Builder& builder) {
  return builder.target().is_cpu() && builder.graph().form() == ir::Graph::Form::functional;
}

Optional bias_for(const Optional& mask, const Value& query, const Value& key) {
  if (!mask) {
    return mask;
  }
  Shape sizes = query.sizes();
  sizes.back() = key.size(-2);
  return broadcast_to(mask->dtype() == DType::boolean ? *mask : cast(*mask, query.dtype()), sizes);
}

Value attention(const Context& context, const Value& query, Value key, Value value,
                const Optional& mask, double /*dropout_p*/, bool is_causal, Scale scale,
                bool enable_gqa) {
  const bool is_whole = has_attention_library_call(context.builder);
  const bool stays_grouped =
      enable_gqa && is_whole && ir::guard_equal(key.size(-3), value.size(-3));
  if (enable_gqa && !stays_grouped) {
    key = for_each_query_head(key, query);
    value = for_each_query_head(value, query);
  }
  if (!is_whole) {
    return call("matmul", weights_of(scores_of(query, key, mask, is_causal, scale)), value);
  }
  const Shape& sizes = context.result().sizes;
  Shape batch = sizes.size() > 2 ? Shape(sizes.begin(), sizes.end() - 2) : Shape{1};
  const auto spread = [&](const Value& x) {
    return with_batch(x.rank() == 2 ? with_unit_axis(x, 0) : x, batch);
  };
  const Value queries = spread(query);
  batch.back() = stays_grouped ? key.size(-3) : batch.back();
  const Value keys = spread(key);
  const Value values = spread(value);
  return reshape(
      call("prim.attention", queries, keys, values, bias_for(mask, queries, key), is_causal, scale),
      sizes);
}

Value attention_with_dropout(const Value& seed, const Value& query, Value key, Value value,
                             const Optional& mask, double dropout_p, bool is_causal, Scale scale,
                             bool enable_gqa) {
  if (enable_gqa) {
    key = for_each_query_head(key, query);
    value = for_each_query_head(value, query);
  }
  const Value weights = weights_of(scores_of(query, key, mask, is_causal, scale));
  const Value is_kept = call("rand", seed, weights.sizes(), weights.dtype()) >= dropout_p;
  return call("matmul", weights * is_kept * (dropout_p == 1 ? 0 : 1 / (1 - dropout_p)), value);
}

std::vector<Value> attention_with_logsumexp(const Context& context, const Value& query,
                                            const Value& key, const Value& value,
                                            const Optional& mask, bool is_causal, Scale scale) {
  if (has_attention_library_call(context.builder)) {
    const Value result =
        call("prim.attention", query, key, value, bias_for(mask, query, key), is_causal, scale);
    return {result, call("prim.further_result", result, context.results[1].sizes, 1)};
  }
  const Value scores = scores_of(query, for_each_query_head(key, query), mask, is_causal, scale);
  const Value log_totals = call("logsumexp", scores, ir::Axes{-1});
  return {call("matmul", weights_of(scores), for_each_query_head(value, query)),
          where(log_totals == excluded, 0, log_totals)};
}

std::vector<Value> attention_backward(const Value& gradient, const Value& query, const Value& key,
                                      const Value& value, const Value& result,
                                      const Value& log_totals, const Optional& mask, bool is_causal,
                                      Scale scale) {
  if (has_attention_library_call(query.builder())) {
    const Value first =
        call("prim.attention_backward", query, key, value, bias_for(mask, query, key), is_causal,
             scale, gradient, result, log_totals);
    return {first, call("prim.further_result", first, key.sizes(), 1),
            call("prim.further_result", first, value.sizes(), 2)};
  }
  const Value keys = for_each_query_head(key, query);
  const Value scores = scores_of(query, keys, mask, is_causal, scale);
  const Value weights = exp(scores - with_unit_axis(log_totals, log_totals.rank()));
  const Value of_weights = call("matmul", gradient, transposed(for_each_query_head(value, query)));
  const Value centres = sum(gradient * result, {-1}, keep_dims);
  const Value of_products = weights * (of_weights - centres) * scale_factor(query, scale);
  return {call("matmul", of_products, keys),
          summed_over_query_heads(call("matmul", transposed(of_products), query), key),
          summed_over_query_heads(call("matmul", transposed(weights), gradient), value)};
}

}  // namespace

std::vector<Decomposition> product_decompositions() {
  return {
      {"matmul", decomposition<matmul>},
      {"mm", decomposition<matmul>},
      {"bmm", decomposition<matmul>},
      {"dot", decomposition<dot>},
      {"addmm", decomposition<addmm>},
      {"linear", decomposition<linear>},
      {"outer", decomposition<outer>},
      {"scaled_dot_product_attention", decomposition<attention>},
      {"attention_with_dropout", decomposition<attention_with_dropout>},
      {"attention_with_logsumexp", decomposition<attention_with_logsumexp>},
      {"attention_backward", decomposition<attention_backward>},
  };
}

}  // namespace frit::passes
