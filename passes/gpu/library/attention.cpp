// Attention on a GPU. cuDNN has fused kernels for halves with no mask but the causal one. Any other
// attention runs in blocks.

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/primitives/vendors.h"
#include "passes/gpu/library/blocked_attention.h"
#include "passes/gpu/library/rows.h"
#include "passes/graph/halves.h"

namespace frit::passes::gpu {
namespace {

using Tensors = std::vector<Value>;

/// cuDNN compiles a kernel for each length, and a model that generates tokens has a new length for
/// each. The scores of this many queries are small, and their time goes into reading the keys.
constexpr std::int64_t most_unfused_queries = 16;

/// `given` is an attention or its backward.
bool suits_cudnn(const Candidate& call, const auto& given, std::int64_t widest_head) {
  const ir::TensorType& query = call.graph.type_of(given.query);
  const auto is_supported = [widest_head](const ir::SymInt& width) {
    return ir::guard_less(0, width) && ir::guard_at_most(width, widest_head) &&
           ir::guard_value(width) % 8 == 0;
  };
  return is_for_cuda(call) && ir::is_half(query.dtype) && !given.bias &&
         ir::guard_less(most_unfused_queries, query.sizes.end()[-2]) &&
         is_supported(query.sizes.back()) &&
         is_supported(call.graph.type_of(given.value).sizes.back());
}

bool fuses_forward(const Candidate& call) {
  const auto given = call.as<prim::Attention>();
  return !given.allowed && !given.gives_statistics && suits_cudnn(call, given, 256);
}

/// cuDNN adds up the gradient of the queries with atomics.
bool fuses_backward(const Candidate& call) {
  return !call.target.is_deterministic &&
         suits_cudnn(call, call.as<prim::AttentionBackward>(), 128);
}

/// Leaves one batch axis, before the last `kept` axes.
Value with_one_batch_axis(const Value& x, std::int64_t kept) {
  const ir::SymInt batch = ir::product(std::span(x.sizes()).first(x.rank() - kept));
  return reshape(x, ir::joined({batch}, ir::Shape(x.sizes().end() - kept, x.sizes().end())));
}

/// Between [batch, heads, length, width] and the vendor's order, in either direction.
Value swapped(const Value& x) {
  return permute(x, {0, 2, 1, 3});
}

Value for_vendor(const Value& x) {
  return swapped(with_one_batch_axis(x, 3));
}

prim::VendorAttention<Value> vendor_call_of(const auto& given) {
  const auto width = static_cast<double>(ir::guard_value(given.query.size(-1)));
  return {for_vendor(given.query), for_vendor(given.key), for_vendor(given.value), given.is_causal,
          given.scale.value_or(1 / std::sqrt(width))};
}

Tensors fused_forward(const Candidate& call, const Values& values) {
  const Tensors results =
      emit_many(vendor_call_of(ir::as<prim::Attention>(call.node.call.map(values))));
  Tensors wanted{reshape(swapped(results[0]), call.node.types[0].sizes)};
  if (call.node.types.size() > 1) {
    wanted.push_back(reshape(results[1], call.node.types[1].sizes));
  }
  return wanted;
}

Tensors fused_backward(const Candidate& call, const Values& values) {
  const auto given = ir::as<prim::AttentionBackward>(call.node.call.map(values));
  prim::VendorAttention<Value> backward = vendor_call_of(given);
  backward.gradient = for_vendor(given.gradient);
  backward.result = for_vendor(given.result);
  backward.logsumexp = with_one_batch_axis(given.logsumexp, 2);
  Tensors gradients = emit_many(backward);
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    gradients[index] = reshape(swapped(gradients[index]), call.node.types[index].sizes);
  }
  return gradients;
}

Tensors forward_in_blocks(const Candidate& call, const Values& values) {
  auto attention = ir::as<prim::Attention>(call.node.call.map(values));
  // A cache of halves that the user has widened is read where it lies.
  attention.key = narrowed(call.graph, call.as<prim::Attention>().key, values);
  attention.value = narrowed(call.graph, call.as<prim::Attention>().value, values);
  // It costs next to nothing, and the loop then merges with one that a backward pass needs.
  attention.gives_logsumexp = !attention.gives_statistics;
  Tensors results = in_blocks(attention, call.target);
  results.erase(results.begin() + std::ssize(call.node.types), results.end());
  return results;
}

Tensors backward_in_blocks(const Candidate& call, const Values& values) {
  return in_blocks(ir::as<prim::AttentionBackward>(call.node.call.map(values)), call.target);
}

Tensors declined_in_blocks(const Candidate& call, const Values& values) {
  const auto given = ir::as<prim::VendorAttention>(call.node.call.map(values));
  prim::Attention<Value> forward{swapped(given.query), swapped(given.key), swapped(given.value),
                                 std::nullopt,         given.is_causal,    given.scale};
  if (!given.gradient) {
    forward.gives_logsumexp = true;
    const Tensors results = in_blocks(forward, call.target);
    return {swapped(results[0]), results[1]};
  }
  Tensors gradients = in_blocks(
      prim::AttentionBackward<Value>{forward.query, forward.key, forward.value, std::nullopt,
                                     given.is_causal, given.scale, swapped(*given.gradient),
                                     swapped(given.result.value()), given.logsumexp.value()},
      call.target);
  std::ranges::transform(gradients, gradients.begin(), swapped);
  return gradients;
}

}  // namespace

std::vector<LibraryRow> attention_rows() {
  return {
      {prim::Kind::attention, fuses_forward, fused_forward},
      {prim::Kind::attention, nullptr, forward_in_blocks, decomposes},
      {prim::Kind::attention_backward, fuses_backward, fused_backward},
      {prim::Kind::attention_backward, nullptr, backward_in_blocks, decomposes},
      {prim::Kind::vendor_attention, nullptr, declined_in_blocks, decomposes},
  };
}

}  // namespace frit::passes::gpu
