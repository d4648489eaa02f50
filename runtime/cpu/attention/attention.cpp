#include "runtime/cpu/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "ir/base/dtypes.h"
#include "runtime/cpu/attention/call.h"
#include "runtime/cpu/attention/kernels.h"
#include "runtime/cpu/attention/score_kernel.h"

namespace frit::runtime {
namespace {

using Tensor = AttentionCall::Tensor;
using Bias = ir::Attention::Rules::Bias;

Matrices part_of(const AttentionCall& call, const Tensor& tensor, std::int64_t problem,
                 std::int64_t heads_per_problem) {
  if (!tensor) {
    return {};
  }
  const Extents& steps = tensor.steps;
  const std::size_t heads = call.batch.size();
  std::int64_t offset = problem % call.key_heads * heads_per_problem * steps[heads];
  std::int64_t rest = problem / call.key_heads;
  for (std::size_t axis = heads; axis-- > 0;) {
    offset += rest % call.batch[axis] * steps[axis];
    rest /= call.batch[axis];
  }
  return {tensor.data + offset, steps[heads], steps[heads + 1], steps[heads + 2], tensor.dtype};
}

/// Evaluates the sizes and addresses of one library call.
class Binder {
 public:
  Binder(const ir::LibraryCall& library_call, const Frame& frame)
      : library_call_(library_call),
        work_(std::get<ir::Attention>(library_call.work)),
        frame_(frame) {}

  AttentionCall bind() {
    AttentionCall call{.rules = work_.rules,
                       .key_heads = frame_.value_of(work_.key_heads),
                       .queries = frame_.value_of(work_.queries),
                       .keys = frame_.value_of(work_.keys),
                       .width = frame_.value_of(work_.width),
                       .value_width = frame_.value_of(work_.value_width)};
    const auto width = static_cast<double>(std::max<std::int64_t>(call.width, 1));
    call.scale = work_.rules.scale.value_or(1 / std::sqrt(width));
    call.batch = frame_.values_of(library_call_.batch);
    call.group = call.batch.back() / std::max<std::int64_t>(call.key_heads, 1);
    call.batch.pop_back();
    bind_tensors(call);
    return call;
  }

 private:
  void bind_tensors(AttentionCall& call) {
    const DType dtype = library_call_.dtype;
    const DType real = ir::widened(dtype);
    call.query = next_operand(dtype);
    call.key = next_operand(work_.narrow_keys.value_or(dtype));
    call.value = next_operand(call.key.dtype);
    if (call.rules.bias != Bias::none) {
      call.bias = next_operand(call.rules.bias == Bias::boolean ? DType::boolean : real);
    }
    if (call.rules.blocks) {
      call.blocks = next_operand(DType::boolean);
      call.block_queries = call.rules.blocks->front();
      call.block_keys = call.rules.blocks->back();
    } else if (call.rules.fill) {
      call.allowed = next_operand(DType::boolean);
    }
    if (call.rules.is_backward) {
      call.gradient = next_operand(dtype);
      call.result = next_operand(dtype);
      call.log_totals = next_operand(real);
      call.query_gradient = result(0, dtype);
      call.key_gradient = result(1, dtype);
      call.value_gradient = result(2, dtype);
    } else {
      call.result = result(0, dtype);
      (call.rules.gives_statistics ? call.peaks : call.log_totals) = result(1, real);
      call.totals = result(2, real);
    }
    for (Tensor* column : {&call.log_totals, &call.peaks, &call.totals}) {
      if (*column) {
        column->steps.push_back(0);
      }
    }
  }

  [[nodiscard]] Tensor tensor_of(const ir::Strided& strided, DType dtype) const {
    Tensor tensor{frame_.address_of(strided, dtype), frame_.values_of(strided.strides), dtype};
    for (std::int64_t& step : tensor.steps) {
      step *= static_cast<std::int64_t>(size_of(dtype));
    }
    return tensor;
  }

  Tensor next_operand(DType dtype) { return tensor_of(library_call_.operands[taken_++], dtype); }

  [[nodiscard]] Tensor result(std::size_t number, DType dtype) const {
    const std::optional<ir::Strided>& strided = work_.results[number];
    return strided ? tensor_of(*strided, dtype) : Tensor();
  }

  const ir::LibraryCall& library_call_;
  const ir::Attention& work_;
  const Frame& frame_;
  std::size_t taken_ = 0;
};

/// Makes each query head of a forward pass a problem of its own, so that a panel's lanes are
/// consecutive queries. The key heads become the last axis of the batch.
void ungroup_heads(AttentionCall& call) {
  const std::size_t heads = call.batch.size();
  for (Tensor* shared : {&call.key, &call.value}) {
    shared->steps.insert(shared->steps.begin() + heads + 1, 0);
  }
  for (Tensor* own : {&call.query, &call.bias, &call.allowed, &call.blocks, &call.result,
                      &call.log_totals, &call.peaks, &call.totals}) {
    if (*own) {
      own->steps.insert(own->steps.begin() + heads, own->steps[heads] * call.group);
    }
  }
  call.batch.push_back(call.key_heads);
  call.key_heads = std::exchange(call.group, 1);
}

}  // namespace

std::int64_t AttentionCall::problems() const {
  return std::accumulate(batch.begin(), batch.end(), key_heads, std::multiplies());
}

Matrices AttentionCall::of_queries(const Tensor& tensor, std::int64_t problem) const {
  return part_of(*this, tensor, problem, group);
}

Matrices AttentionCall::of_keys(const Tensor& tensor, std::int64_t problem) const {
  return part_of(*this, tensor, problem, 1);
}

void attend(const AttentionKernels& kernels, const ir::LibraryCall& library_call,
            const Frame& frame, int threads, KernelFunction score_kernel) {
  AttentionCall call = Binder(library_call, frame).bind();
  if (call.rules.is_backward) {
    attend_backward(kernels, call, threads);
  } else if (call.rows() == 0) {
    return;
  } else if (const auto& fused = std::get<ir::Attention>(library_call.work).score_kernel) {
    ScoreKernel bound(*fused, score_kernel, frame);
    call.score_kernel = &bound;
    ungroup_heads(call);
    attend_forward(kernels, call, threads);
    bound.raise_failure();
  } else {
    (has_few_queries(kernels, call) ? attend_few_queries : attend_forward)(kernels, call, threads);
  }
}

void prepare_attention(const AttentionKernels& kernels, const ir::Attention::Rules& rules,
                       DType of_queries) {
  using Shape = AttentionKernelShape;
  using enum Shape::Kind;
  const unsigned masks = (rules.bias != Bias::none ? unsigned{Shape::has_bias} : 0) |
                         (rules.fill ? unsigned{Shape::has_gate} : 0);
  const unsigned halves = ir::is_half(kernels.dtype) ? unsigned{Shape::halves} : 0;
  const unsigned pairs = kernels.uses_pairs(of_queries) ? unsigned{Shape::pairs} : 0;
  const auto prepare = [&](Shape::Kind kind, unsigned flags, int most_width = 1,
                           int most_rows = 1) {
    for (int width = 1; width <= most_width; ++width) {
      for (int rows = 1; rows <= most_rows; ++rows) {
        kernels.table.prepare({kind, rows, width, flags});
      }
    }
  };
  const int panel = kernels.panel_vectors();
  prepare(matmul, pairs | Shape::adjacent_m, panel, Shape::most_rows);
  prepare(matmul, pairs | Shape::adjacent_k, panel, Shape::most_rows);
  if (halves == 0) {
    // Only reals are multiplied where they lie, with any strides.
    prepare(matmul, 0, panel, Shape::most_rows);
  }
  prepare(rules.is_backward ? gradients : softmax, masks | pairs, panel);
  if (rules.blocks) {
    prepare(softmax, (masks & ~unsigned{Shape::has_gate}) | pairs, panel);
  }
  for (const unsigned flags : {0U, halves, unsigned{Shape::boolean}}) {
    prepare(gather, flags);
  }
  prepare(scatter, of_queries == kernels.dtype ? halves : 0);
  for (const unsigned ragged : {0U, unsigned{Shape::ragged}}) {
    prepare(copy, ragged | pairs);
    prepare(pairs != 0 ? interleave : copy, ragged | halves);
    prepare(halves != 0 ? narrow : copy, ragged);
  }
  if (rules.is_backward) {
    return;
  }
  // These serve few queries.
  prepare(dots, halves | (of_queries != kernels.dtype ? unsigned{Shape::real_queries} : 0), panel);
  if (pairs != 0) {
    prepare(dots, pairs, panel);
  }
  prepare(softmax, masks | Shape::single);
  prepare(matmul, halves | Shape::streams | Shape::adjacent_k, panel, Shape::most_rows);
  prepare(matmul, Shape::adjacent_m, panel);
}

}  // namespace frit::runtime
