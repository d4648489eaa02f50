// Attention. Compiled code gets prim.attention. Eager mode runs the parts of its fallback, which
// therefore use only ops that also run eagerly. Halves reach the primitive as they are, so that it
// tells attention in bf16 from attention that the user widened to f32.

#include "passes/decompositions/attention.h"

#include <limits>

#include "ir/base/dtypes.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/matmul.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using Optional = std::optional<Value>;
using Attention = prim::Attention<Value>;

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

prim::AttentionBackward<Value> widened(prim::AttentionBackward<Value> given) {
  for (Value* x : {&given.query, &given.key, &given.value, &given.gradient, &given.result}) {
    *x = widened(*x);
  }
  return given;
}

/// Each query head has its own keys. The bias may still need a cast and broadcasting.
Value scores_of(const Attention& given) {
  const Value dots = call("matmul", widened(given.query), transposed(widened(given.key)));
  return scores_from(dots, given, dots.builder().iota(dots.size(-2)));
}

/// A query that may attend to nothing has weights of 0.
Value weights_of(const Value& scores) {
  return call("_safe_softmax", scores, -1);
}

/// `expand_once`, which serves eager mode, builds a traced graph.
bool runs_eagerly(const Context& context) {
  return context.builder.graph().form() == ir::Graph::Form::traced;
}

Optional bias_for(const Optional& mask, const Value& query, const Value& key) {
  if (!mask) {
    return mask;
  }
  Shape sizes = query.sizes();
  sizes.back() = key.size(-2);
  const bool is_boolean = mask->dtype() == DType::boolean;
  return broadcast_to(is_boolean ? *mask : cast(*mask, ir::widened(query.dtype())), sizes);
}

Value attention(const Context& context, const Value& query, Value key, Value value,
                const Optional& mask, double /*dropout_p*/, bool is_causal, Scale scale,
                bool enable_gqa) {
  const bool stays_grouped =
      enable_gqa && !runs_eagerly(context) && ir::guard_equal(key.size(-3), value.size(-3));
  if (enable_gqa && !stays_grouped) {
    key = for_each_query_head(key, query);
    value = for_each_query_head(value, query);
  }
  if (runs_eagerly(context)) {
    return call("matmul", weights_of(scores_of({query, key, value, mask, is_causal, scale})),
                widened(value));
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
  const Optional bias = bias_for(mask, queries, key);
  return reshape(emit(Attention{queries, keys, values, bias, is_causal, scale}), sizes);
}

Value attention_with_dropout(const Value& seed, const Value& query, Value key, Value value,
                             const Optional& mask, double dropout_p, bool is_causal, Scale scale,
                             bool enable_gqa) {
  if (enable_gqa) {
    key = for_each_query_head(key, query);
    value = for_each_query_head(value, query);
  }
  const Value weights = weights_of(scores_of({query, key, value, mask, is_causal, scale}));
  const Value is_kept = call("rand", seed, weights.sizes(), weights.dtype()) >= dropout_p;
  return call("matmul", weights * is_kept * (dropout_p == 1 ? 0 : 1 / (1 - dropout_p)), value);
}

std::vector<Value> attention_with_logsumexp(const Context& context, const Value& query,
                                            const Value& key, const Value& value,
                                            const Optional& mask, bool is_causal, Scale scale) {
  Attention given{query, key, value, mask, is_causal, scale};
  given.gives_logsumexp = true;
  if (runs_eagerly(context)) {
    return attention_fallback(given);
  }
  given.bias = bias_for(mask, query, key);
  return emit_many(given);
}

std::vector<Value> attention_backward(const Context& context, const Value& gradient,
                                      const Value& query, const Value& key, const Value& value,
                                      const Value& result, const Value& logsumexp,
                                      const Optional& mask, bool is_causal, Scale scale) {
  prim::AttentionBackward given{query, key,      value,  mask,     is_causal,
                                scale, gradient, result, logsumexp};
  if (runs_eagerly(context)) {
    return attention_backward_fallback(given);
  }
  given.bias = bias_for(mask, query, key);
  return emit_many(given);
}

}  // namespace

Value attention_scale(const Value& query, Scale scale) {
  Builder& builder = query.builder();
  const Value factor = scale ? builder.constant(*scale, DType::f64)
                             : rsqrt(builder.constant(ir::max(query.size(-1), 1), DType::f64));
  return cast(factor, ir::widened(query.dtype()));
}

Value scores_from(const Value& dots, const Attention& given, const Value& positions) {
  Builder& builder = dots.builder();
  Value scores = dots * attention_scale(given.query, given.scale);
  if (given.bias && given.bias->dtype() == DType::boolean) {
    scores = scores + where(*given.bias, 0, builder.constant(excluded, dots.dtype()));
  } else if (given.bias) {
    scores = scores + cast(*given.bias, dots.dtype());
  }
  if (given.allowed) {
    scores = where(*given.allowed, scores, builder.constant(given.fill, dots.dtype()));
  }
  if (!given.is_causal) {
    return scores;
  }
  return where(builder.iota(scores.size(-1)) <= with_unit_axis(positions, 1), scores, excluded);
}

std::vector<Value> attention_fallback(Attention attention) {
  attention.key = for_each_query_head(widened(attention.key), attention.query);
  const Value values = for_each_query_head(widened(attention.value), attention.query);
  const Value scores = scores_of(attention);
  const Optional logsumexp =
      attention.gives_logsumexp ? Optional(call("logsumexp", scores, ir::Axes{-1})) : std::nullopt;
  const Value weights =
      attention.zeroes_masked_rows ? weights_of(scores) : call("softmax", scores, -1);
  std::vector results{cast(call("matmul", weights, values), attention.query.dtype())};
  if (logsumexp) {
    results.push_back(where(*logsumexp == excluded, 0, *logsumexp));
  }
  return results;
}

std::vector<Value> attention_backward_fallback(const prim::AttentionBackward<Value>& backward) {
  const auto [query, key, value, bias, is_causal, scale, gradient, result, logsumexp] =
      widened(backward);
  const Value keys = for_each_query_head(key, query);
  const Value scores = scores_of({query, keys, value, bias, is_causal, scale});
  const Value weights = exp(scores - with_unit_axis(logsumexp, logsumexp.rank()));
  const Value of_weights = call("matmul", gradient, transposed(for_each_query_head(value, query)));
  const Value centres = sum(gradient * result, {-1}, keep_dims);
  const Value of_products = weights * (of_weights - centres) * attention_scale(query, scale);
  const Value of_keys = call("matmul", transposed(of_products), query);
  const Value of_values = call("matmul", transposed(weights), gradient);
  const DType dtype = backward.query.dtype();
  return {cast(call("matmul", of_products, keys), dtype),
          cast(summed_over_query_heads(of_keys, key), dtype),
          cast(summed_over_query_heads(of_values, value), dtype)};
}

std::vector<Decomposition> attention_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"scaled_dot_product_attention", decomposition<attention>, as_given},
      {"attention_with_dropout", decomposition<attention_with_dropout>},
      {"attention_with_logsumexp", decomposition<attention_with_logsumexp>, as_given},
      {"attention_backward", decomposition<attention_backward>, as_given},
  };
}

}  // namespace frit::passes
