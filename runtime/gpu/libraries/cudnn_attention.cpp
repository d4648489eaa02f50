#include "runtime/gpu/libraries/cudnn_attention.h"

#include <algorithm>
#include <limits>

#include "ir/ops/primitives/vendors.h"

namespace frit::runtime::gpu::cudnn {
namespace {

using Attention = ir::prim::VendorAttention<Array>;

constexpr DType f32 = DType::f32;

class AttentionWriter {
 public:
  AttentionWriter(Graph& graph, const Work& work)
      : graph_(graph), given_(ir::as<ir::prim::VendorAttention>(work.call)), out_(work.results) {}

  void forward() {
    const Tensor query = heads(given_.query);
    const Tensor keys = transposed_heads(given_.key);
    const Tensor values = heads(given_.value);
    const Tensor result = heads(out_[0]);
    const Tensor logsumexp = row_numbers(out_[1]);

    const Tensor scores = masked(scaled(product(query, keys)));
    const Tensor peak = graph_.reduce(REDUCE_TENSOR_MAX, scores, for_each_row(scores));
    const Tensor powers = apply(POINTWISE_EXP, {apply(POINTWISE_SUB, {scores, peak})});
    const Tensor total = graph_.reduce(REDUCE_TENSOR_ADD, powers, for_each_row(scores));
    graph_.pointwise(POINTWISE_ADD, {peak, apply(POINTWISE_LOG, {total})}, logsumexp);
    graph_.matmul(apply(POINTWISE_DIV, {powers, total}, query.dtype), values, result);
  }

  void backward() {
    const Tensor query = heads(given_.query);
    const Tensor keys = transposed_heads(given_.key);
    const Tensor values = transposed_heads(given_.value);
    const Tensor gradient = heads(given_.gradient.value());
    const Tensor result = heads(given_.result.value());
    const Tensor logsumexp = row_numbers(given_.logsumexp.value());
    const Tensor of_query = heads(out_[0]);
    const Tensor of_keys = heads(out_[1]);
    const Tensor of_values = heads(out_[2]);

    // The factor of 1 has the place of dropout's.
    const Tensor terms = apply(POINTWISE_MUL, {gradient, result});
    const Tensor sums = graph_.reduce(REDUCE_TENSOR_ADD, terms, for_each_row(terms));
    const Tensor centres =
        graph_.pointwise(POINTWISE_MUL, {sums, graph_.number(1)}, graph_.temporary(sums.sizes));

    const Tensor shifted = apply(POINTWISE_SUB, {scaled(product(query, keys)), logsumexp});
    const Tensor weights = apply(POINTWISE_EXP, {masked(shifted)});
    sum_over_queries(weights, gradient, of_values);

    const Tensor centred = apply(POINTWISE_SUB, {product(gradient, values), centres});
    const Tensor of_dots = scaled(apply(POINTWISE_MUL, {centred, weights}));
    sum_over_queries(of_dots, query, of_keys);
    const Tensor accumulated =
        graph_.matmul(of_dots, graph_.transposed(keys, f32), graph_.temporary(query.sizes));
    graph_.pointwise(POINTWISE_IDENTITY, {accumulated}, of_query);
  }

 private:
  /// From [batch, length, heads, width] in memory to cuDNN's [batch, heads, length, width].
  Tensor heads(const Array& array) {
    const auto [batch, length, count, width] = sizes_of(array);
    return graph_.argument(array.dtype, {batch, count, length, width},
                           {length * count * width, width, count * width, 1});
  }
  Tensor transposed_heads(const Array& array) {
    const auto [batch, length, count, width] = sizes_of(array);
    return graph_.argument(array.dtype, {batch, count, width, length},
                           {length * count * width, width, 1, count * width});
  }
  static std::array<std::int64_t, 4> sizes_of(const Array& array) {
    return {array.sizes[0], array.sizes[1], array.sizes[2], array.sizes[3]};
  }
  Tensor row_numbers(const Array& array) {
    return graph_.argument(f32, {array.sizes[0], array.sizes[1], array.sizes[2], 1}, {});
  }
  Tensor for_each_row(const Tensor& x) {
    return graph_.between(f32, {x.sizes[0], x.sizes[1], x.sizes[2], 1});
  }

  Tensor apply(int mode, const std::vector<Tensor>& operands, DType dtype = f32,
               std::optional<std::int64_t> axis = {}) {
    return graph_.pointwise(mode, operands, graph_.between(dtype, operands[0].sizes), axis);
  }
  Tensor product(const Tensor& left, const Tensor& right, DType dtype = f32) {
    const Extents sizes{left.sizes[0], left.sizes[1], left.sizes[2], right.sizes[3]};
    return graph_.matmul(left, right, graph_.between(dtype, sizes));
  }

  Tensor scaled(const Tensor& x) {
    if (!scale_) {
      scale_ = graph_.number(static_cast<float>(given_.scale));
    }
    return apply(POINTWISE_MUL, {x, *scale_});
  }

  Tensor masked(const Tensor& scores) {
    if (!given_.is_causal) {
      return scores;
    }
    const Tensor query = apply(POINTWISE_GEN_INDEX, {scores}, DType::i32, 2);
    const Tensor key = apply(POINTWISE_GEN_INDEX, {scores}, DType::i32, 3);
    const Tensor is_seen = apply(POINTWISE_CMP_GE, {query, key}, DType::boolean);
    const Tensor excluded = graph_.number(-std::numeric_limits<float>::infinity());
    return apply(POINTWISE_BINARY_SELECT, {scores, excluded, is_seen});
  }

  /// result = weights^T @ rows, summed over the query heads that share a head of the result.
  void sum_over_queries(const Tensor& weights, const Tensor& rows, const Tensor& result) {
    const Tensor left = graph_.transposed(weights, result.dtype);
    if (rows.sizes[1] == result.sizes[1]) {
      graph_.matmul(left, rows, result);
    } else {
      graph_.reduce(REDUCE_TENSOR_ADD, product(left, rows, result.dtype), result);
    }
  }

  Graph& graph_;
  Attention given_;
  const std::vector<Array>& out_;
  std::optional<Tensor> scale_;
};

}  // namespace

// These limits are those that NVIDIA's own front end to cuDNN applies.
bool is_sound_attention(const Work& work, std::size_t version) {
  const auto given = ir::as<ir::prim::VendorAttention>(work.call);
  const bool mishandles_last_keys =
      given.gradient && version <= 91500 && given.key.sizes[1] % 128 != 0;
  const auto is_empty = [](const Array& operand) { return operand.numel() == 0; };
  return version >= 91002 && !mishandles_last_keys &&
         std::ranges::none_of(work.call.operands, is_empty);
}

void add_attention(Graph& graph, const Work& work) {
  AttentionWriter writer(graph, work);
  ir::as<ir::prim::VendorAttention>(work.call).gradient ? writer.backward() : writer.forward();
}

}  // namespace frit::runtime::gpu::cudnn
