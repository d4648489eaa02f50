// Matrix products and attention.

#include <algorithm>
#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Optional = std::optional<TensorType>;

void require_rank(const TensorType& left, const TensorType& right, std::int64_t rank) {
  if (left.rank() != rank || right.rank() != rank) {
    fail(Error::Kind::shape, "the factors must have rank {}, got {} and {}", rank, left.rank(),
         right.rank());
  }
}

void require_expands(std::string_view name, const TensorType& given, const Shape& sizes) {
  if (!std::ranges::equal(broadcast_shapes(given.sizes, sizes), sizes, guard_equal)) {
    fail(Error::Kind::shape, "{} must broadcast to {}", name, to_string(sizes));
  }
}

Shape batch_of(const TensorType& type) {
  return sizes_along(type.sizes, axis_range(0, type.rank() - 2));
}

TensorType transposed(TensorType type) {
  if (type.rank() >= 2) {
    std::swap(type.sizes.end()[-2], type.sizes.back());
  }
  return TensorType::contiguous(type.dtype, type.sizes);
}

TensorType matmul(const TensorType& left, const TensorType& right) {
  if (left.rank() == 0 || right.rank() == 0) {
    fail(Error::Kind::shape, "the factors must have at least one axis");
  }
  require_same_dtype(left, right);
  if (left.dtype == DType::boolean) {
    fail(Error::Kind::dtype, "bool is not accepted: cast it to a numeric dtype");
  }
  const SymInt& right_depth = right.sizes.end()[right.rank() == 1 ? -1 : -2];
  if (!guard_equal(left.sizes.back(), right_depth)) {
    fail(Error::Kind::shape, "the contracted sizes differ: {} and {}",
         example_of(left.sizes.back()), example_of(right_depth));
  }
  Shape sizes = broadcast_shapes(batch_of(left), batch_of(right));
  if (left.rank() > 1) {
    sizes.push_back(left.sizes.end()[-2]);
  }
  if (right.rank() > 1) {
    sizes.push_back(right.sizes.back());
  }
  return TensorType::contiguous(left.dtype, sizes);
}

TensorType dot(const TensorType& left, const TensorType& right) {
  require_rank(left, right, 1);
  return matmul(left, right);
}

TensorType mm(const TensorType& left, const TensorType& right) {
  require_rank(left, right, 2);
  return matmul(left, right);
}

TensorType bmm(const TensorType& left, const TensorType& right) {
  require_rank(left, right, 3);
  if (!guard_equal(left.sizes[0], right.sizes[0])) {
    fail(Error::Kind::shape, "the batch sizes differ: {} and {}", example_of(left.sizes[0]),
         example_of(right.sizes[0]));
  }
  return matmul(left, right);
}

TensorType addmm(const TensorType& input, const TensorType& left, const TensorType& right) {
  TensorType result = mm(left, right);
  require_same_dtype(input, result);
  require_expands("input", input, result.sizes);
  return result;
}

TensorType grouped_mm(const TensorType& left, const TensorType& right, const Optional& offsets) {
  require_floating(left.dtype);
  if (std::min(left.rank(), right.rank()) < 2 || std::max(left.rank(), right.rank()) > 3) {
    fail(Error::Kind::shape, "the factors must have rank 2 or 3");
  }
  const bool is_batch = left.rank() == 3 && right.rank() == 3;
  if (is_batch == offsets.has_value()) {
    fail(Error::Kind::argument, "offs must be given if a factor has rank 2, and only then");
  }
  if (!offsets) {
    return bmm(left, right);
  }
  if (offsets->rank() != 1 || (offsets->dtype != DType::i32 && offsets->dtype != DType::i64)) {
    fail(Error::Kind::argument, "offs must be a vector of i32 or i64");
  }
  const TensorType each = matmul(left, right);
  if (each.rank() == 2) {
    return TensorType::contiguous(each.dtype, joined(offsets->sizes, each.sizes));
  }
  if (!guard_equal(each.sizes[0], offsets->sizes[0])) {
    fail(Error::Kind::shape, "offs must have an element for each of the {} matrices, got {}",
         example_of(each.sizes[0]), example_of(offsets->sizes[0]));
  }
  return TensorType::contiguous(each.dtype, {each.sizes[1], each.sizes[2]});
}

TensorType linear(const TensorType& input, const TensorType& weight, const Optional& bias) {
  if (weight.rank() > 2) {
    fail(Error::Kind::shape, "weight must be a matrix or a vector, got rank {}", weight.rank());
  }
  TensorType result = matmul(input, transposed(weight));
  if (bias) {
    require_same_dtype(result, *bias);
    require_expands("bias", *bias, result.sizes);
  }
  return result;
}

TensorType outer(const TensorType& left, const TensorType& right) {
  require_rank(left, right, 1);
  return TensorType::contiguous(promote(left.dtype, right.dtype), {left.sizes[0], right.sizes[0]});
}

/// Keys or values, with each head repeated for the query heads that share it.
TensorType for_each_query_head(TensorType shared, const TensorType& query) {
  if (std::min(shared.rank(), query.rank()) < 3) {
    fail(Error::Kind::shape, "query, key and value must have heads, on axis -3");
  }
  const SymInt& wanted = query.sizes.end()[-3];
  SymInt& heads = shared.sizes.end()[-3];
  if (!guard_equal(heads, wanted) &&
      (guard_equal(heads, 0) || !guard_equal(floor_div(wanted, heads) * heads, wanted))) {
    fail(Error::Kind::shape, "the heads of key and value must divide the query's {}, got {}",
         example_of(wanted), example_of(heads));
  }
  heads = wanted;
  return shared;
}

TensorType attend(const TensorType& query, const TensorType& key, const TensorType& value,
                  const Optional& mask) {
  require_floating(query.dtype);
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2) {
    fail(Error::Kind::shape, "query, key and value must have at least two axes");
  }
  const TensorType scores = matmul(query, transposed(key));
  if (mask) {
    if (mask->dtype != DType::boolean && mask->dtype != DType::f32 && mask->dtype != query.dtype) {
      fail(Error::Kind::dtype, "attn_mask must be bool, f32 or of the query's dtype, got {}",
           name_of(mask->dtype));
    }
    require_expands("attn_mask", *mask, scores.sizes);
  }
  return matmul(scores, value);
}

TensorType attention(const TensorType& query, const TensorType& key, const TensorType& value,
                     const Optional& mask, double dropout_p, bool is_causal,
                     std::optional<double> /*scale*/, bool enable_gqa) {
  if (dropout_p != 0) {
    fail(Error::Kind::argument, "dropout_p must be 0, got {}: use attention_with_dropout",
         dropout_p);
  }
  if (mask && is_causal) {
    fail(Error::Kind::argument, "give attn_mask or is_causal, not both");
  }
  if (!enable_gqa) {
    return attend(query, key, value, mask);
  }
  return attend(query, for_each_query_head(key, query), for_each_query_head(value, query), mask);
}

TensorType attention_with_dropout(const TensorType& /*seed*/, const TensorType& query,
                                  const TensorType& key, const TensorType& value,
                                  const Optional& mask, double dropout_p, bool is_causal,
                                  std::optional<double> scale, bool enable_gqa) {
  if (std::isnan(dropout_p) || dropout_p < 0 || dropout_p > 1) {
    fail(Error::Kind::argument, "dropout_p must be in [0, 1], got {}", dropout_p);
  }
  return attention(query, key, value, mask, 0, is_causal, scale, enable_gqa);
}

void require_sizes(std::string_view name, const TensorType& given, const Shape& sizes) {
  if (!std::ranges::equal(given.sizes, sizes, guard_equal)) {
    fail(Error::Kind::shape, "{} must have shape {}, got {}", name, to_string(sizes),
         to_string(given.sizes));
  }
}

/// Unlike in `attention`, only the mask broadcasts.
std::vector<TensorType> attention_with_logsumexp(const TensorType& query, const TensorType& key,
                                                 const TensorType& value, const Optional& mask) {
  const TensorType keys = for_each_query_head(key, query);
  const TensorType result = attend(query, keys, for_each_query_head(value, query), mask);
  if (!std::ranges::equal(batch_of(keys), batch_of(query), guard_equal) ||
      !std::ranges::equal(batch_of(key), batch_of(value), guard_equal)) {
    fail(Error::Kind::shape, "the batch sizes must agree, and so must the heads of key and value");
  }
  const Shape rows(result.sizes.begin(), result.sizes.end() - 1);
  return {result, TensorType::contiguous(widened(query.dtype), rows)};
}

std::vector<TensorType> attention_backward(const TensorType& gradient, const TensorType& query,
                                           const TensorType& key, const TensorType& value,
                                           const TensorType& result, const TensorType& log_totals,
                                           const Optional& mask) {
  const std::vector<TensorType> forward = attention_with_logsumexp(query, key, value, mask);
  require_sizes("grad_out", gradient, forward[0].sizes);
  require_sizes("out", result, forward[0].sizes);
  require_sizes("logsumexp", log_totals, forward[1].sizes);
  require_same_dtype(gradient, forward[0]);
  require_same_dtype(result, forward[0]);
  require_same_dtype(log_totals, forward[1]);
  const auto like = [](const TensorType& x) { return TensorType::contiguous(x.dtype, x.sizes); };
  return {like(query), like(key), like(value)};
}

// Names. Those of the contracted axes are dropped, and need not agree.

Names contract(const Names& left, const Names& right) {
  const auto batch = [](const Names& names) {
    return Names(names.begin(), names.end() - std::min<std::int64_t>(std::ssize(names), 2));
  };
  Names names = unify(batch(left), batch(right));
  if (left.size() > 1) {
    names.push_back(left.end()[-2]);
  }
  if (right.size() > 1) {
    names.push_back(right.back());
  }
  return names;
}

Names product_names(const TensorType& left, const TensorType& right) {
  return contract(names_of(left), names_of(right));
}

Names addmm_names(const TensorType& input, const TensorType& left, const TensorType& right) {
  return unify(input.names, product_names(left, right));
}

Names linear_names(const TensorType& input, const TensorType& weight, const Optional& bias) {
  Names weights = names_of(weight);
  std::ranges::reverse(weights);
  return unify(contract(names_of(input), weights), bias ? bias->names : Names());
}

Names outer_names(const TensorType& left, const TensorType& right) {
  return {names_of(left).front(), names_of(right).front()};
}

Names attention_names(const TensorType& query, const TensorType& key, const TensorType& value) {
  return contract(product_names(query, key), names_of(value));
}

Names dropout_names(const TensorType& /*seed*/, const TensorType& query, const TensorType& key,
                    const TensorType& value) {
  return attention_names(query, key, value);
}

}  // namespace

std::vector<OpRow> matmul_rows() {
  const std::string attention_parameters =
      "Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0, "
      "bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor";
  return {
      {"matmul(Tensor input, Tensor other) -> Tensor",
       rule<matmul>,
       {.names = naming<product_names>}},
      {"dot(Tensor input, Tensor tensor) -> Tensor", rule<dot>, {.names = naming<product_names>}},
      {"mm(Tensor input, Tensor mat2) -> Tensor", rule<mm>, {.names = naming<product_names>}},
      {"bmm(Tensor input, Tensor mat2) -> Tensor", rule<bmm>, {.names = naming<product_names>}},
      {"addmm(Tensor input, Tensor mat1, Tensor mat2, *, float beta=1, float alpha=1) -> Tensor",
       rule<addmm>,
       {.names = naming<addmm_names>}},
      {"grouped_mm(Tensor mat_a, Tensor mat_b, *, Tensor? offs=None) -> Tensor",
       rule<grouped_mm>,
       {.may_raise = true}},
      {"linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
       rule<linear>,
       {.names = naming<linear_names>}},
      {"outer(Tensor input, Tensor vec2) -> Tensor", rule<outer>, {.names = naming<outer_names>}},
      {"scaled_dot_product_attention(" + attention_parameters,
       rule<attention>,
       {.names = naming<attention_names>}},
      // What the front ends call when dropout_p is not 0, since only then is a seed drawn.
      {"attention_with_dropout(Operand seed, " + attention_parameters,
       rule<attention_with_dropout>,
       {.random = true, .names = naming<dropout_names>}},
      // The two passes of training. Heads may be grouped, and a mask may come with is_causal.
      {"attention_with_logsumexp(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
       "bool is_causal=False, *, float? scale=None) -> (Tensor output, Tensor logsumexp)",
       rule<attention_with_logsumexp>},
      {"attention_backward(Tensor grad_out, Tensor query, Tensor key, Tensor value, Tensor out, "
       "Tensor logsumexp, Tensor? attn_mask=None, bool is_causal=False, *, float? scale=None)"
       " -> (Tensor grad_query, Tensor grad_key, Tensor grad_value)",
       rule<attention_backward>},
  };
}

}  // namespace frit::ir
