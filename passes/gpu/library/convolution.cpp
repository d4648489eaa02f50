// Convolutions on a GPU, and both of their gradients. They go to cuDNN or MIOpen, or else run in
// blocks. Those that are too thin for a matmul keep their fallbacks, which are fused loops.

#include "passes/decompositions/windows/convolution.h"

#include "ir/base/dtypes.h"
#include "ir/ops/primitives/vendors.h"
#include "passes/gpu/library/blocked_convolution.h"
#include "passes/gpu/library/rows.h"
#include "passes/graph/halves.h"

namespace frit::passes::gpu {
namespace {

using Tensors = std::vector<Value>;

bool is_for_filters(const Candidate& call) {
  return ir::kind_of(call.node.call) == prim::Kind::filter_gradient;
}

bool needs_matmuls(const Candidate& call) {
  const ir::Convolution plan = plan_of(call.types());
  if (plan.transposed) {
    return !suits_unrolling(plan);
  }
  return !is_depthwise(plan) && (is_for_filters(call) || !ir::known_equal(plan.features, 1));
}

/// They are halves if both were widened from one.
ConvolutionOperands operands_of(const Candidate& call, const Values& values) {
  const auto operand = [&](std::size_t index) {
    const ir::ValueId value = call.node.call.operands[index];
    return half_of_operands(call) ? narrowed(call.graph, value, values) : values(value);
  };
  if (is_for_filters(call)) {
    return {.images = operand(0), .maps = operand(1)};
  }
  const Value filters = passes::call("flatten", operand(1), 0, 1);
  return call.as<prim::Convolution>().is_transposed
             ? ConvolutionOperands{.filters = filters, .maps = operand(0)}
             : ConvolutionOperands{.images = operand(0), .filters = filters};
}

/// The dtype that the library should give.
DType result_dtype(const Candidate& call) {
  const std::optional<DType> half = half_of_operands(call);
  return half && is_only_rounded(call, *half) ? *half : call.node.types.front().dtype;
}

bool suits_vendor(const Candidate& call) {
  constexpr std::int64_t highest_rank = 5;
  const DType operands = half_of_operands(call).value_or(call.node.types.front().dtype);
  const bool suits_miopen = operands != DType::f64 && operands == result_dtype(call);
  return ir::is_floating(operands) && (is_for_cuda(call) || suits_miopen) &&
         call.graph.type_of(call.node.call.operands.front()).rank() <= highest_rank &&
         needs_matmuls(call);
}

Value channels_last(const Value& x) {
  return call("movedim", x, 1, -1);
}

Value channels_first(const Value& x) {
  return call("movedim", x, -1, 1);
}

void rearrange(ConvolutionOperands& given, Value (*change)(const Value&)) {
  for (std::optional<Value>* each : {&given.images, &given.filters, &given.maps}) {
    if (*each) {
      *each = change(**each);
    }
  }
}

Tensors by_vendor(const Candidate& call, const Values& values) {
  const ir::Convolution plan = plan_of(call.types());
  ConvolutionOperands given = operands_of(call, values);
  ir::Shape sizes = wanted_sizes(plan, given);
  // NVIDIA's tensor cores read channels last. f32 does not use them.
  const bool is_channels_last = is_for_cuda(call) && half_of_operands(call);
  if (is_channels_last) {
    rearrange(given, channels_last);
    std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  }
  prim::VendorConvolution<Value> convolution{.images = given.images,
                                             .filters = given.filters,
                                             .maps = given.maps,
                                             .result_sizes = sizes,
                                             .dtype = result_dtype(call),
                                             .groups = plan.groups,
                                             .is_channels_last = is_channels_last,
                                             .is_deterministic = call.target.is_deterministic};
  set_windows(convolution, plan.windows);
  const ir::TensorType& wanted = call.node.types.front();
  const Value result = cast(emit(convolution), wanted.dtype);
  return {reshape(is_channels_last ? channels_first(result) : result, wanted.sizes)};
}

Tensors by_blocks(const Candidate& call, const Values& values) {
  return {reshape(in_blocks(plan_of(call.types()), operands_of(call, values), call.target),
                  call.node.types.front().sizes)};
}

Tensors declined_in_blocks(const Candidate& call, const Values& values) {
  const auto convolution = ir::as<prim::VendorConvolution>(call.node.call.map(values));
  ConvolutionOperands given{convolution.images, convolution.filters, convolution.maps};
  ir::Shape wanted = convolution.result_sizes;
  if (convolution.is_channels_last) {
    rearrange(given, channels_first);
    std::rotate(wanted.begin() + 1, wanted.end() - 1, wanted.end());
  }
  const auto sizes_of = [&](const std::optional<Value>& x) { return x ? x->sizes() : wanted; };
  ir::Shape filters = sizes_of(given.filters);
  filters[0] = ir::floor_div(filters[0], convolution.groups);
  const ir::Convolution plan =
      plan_of(convolution, sizes_of(given.images), ir::joined({convolution.groups}, filters),
              sizes_of(given.maps));
  const Value result =
      reshape(cast(in_blocks(plan, given, call.target), convolution.dtype), wanted);
  return {convolution.is_channels_last ? channels_last(result) : result};
}

}  // namespace

std::vector<LibraryRow> convolution_rows() {
  return {
      {prim::Kind::convolution, suits_vendor, by_vendor},
      {prim::Kind::convolution, needs_matmuls, by_blocks, decomposes},
      {prim::Kind::filter_gradient, suits_vendor, by_vendor},
      {prim::Kind::filter_gradient, needs_matmuls, by_blocks, decomposes},
      {prim::Kind::vendor_convolution, nullptr, declined_in_blocks, decomposes},
  };
}

}  // namespace frit::passes::gpu
