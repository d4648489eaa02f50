#include "passes/cpu/library.h"

#include <algorithm>
#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/reductions.h"
#include "passes/decompositions/convolution.h"
#include "passes/decompositions/reductions.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;
using ir::ValueId;
using ir::Window;

bool is_floating(const Candidate& call) {
  return ir::is_floating(call.node.types.front().dtype);
}

/// Matrices [..., K, N] as panels [..., N / width, K, width]. See prim::PackedMatmul.
Value panels_of(const Value& matrices, const ir::Target& target) {
  const auto element_bytes = static_cast<int>(size_of(ir::widened(matrices.dtype())));
  const int width = target.panel_columns(element_bytes);
  const SymInt count = ir::ceil_div(matrices.size(-1), width);
  const std::int64_t last = matrices.rank() - 1;

  Shape sizes = matrices.sizes();
  sizes.back() = count * width - sizes.back();
  const Value zeros = matrices.builder().full(sizes, 0, matrices.dtype());
  const Value filled = emit(prim::Concat{std::vector{matrices, zeros}, last});
  sizes.back() = count;
  sizes.emplace_back(width);
  Axes order = ir::axis_range(0, last + 2);
  std::swap(order[last - 1], order[last]);
  return emit(prim::Contiguous{permute(reshape(filled, sizes), order)});
}

// Matmul.

/// A half that was cast to f32, and the views that were taken of it since, the latest first.
struct WidenedHalf {
  ValueId half;
  std::vector<const ir::Node*> views;
};

std::optional<WidenedHalf> find_widened_half(const ir::Graph& graph, ValueId value) {
  constexpr std::size_t most_views = 16;
  std::vector<const ir::Node*> views;
  while (ir::role_of(graph.node_of(value).call) == prim::Role::view && views.size() < most_views) {
    views.push_back(&graph.node_of(value));
    value = views.back()->call.operands.front();
  }
  const auto cast = ir::made_by<prim::Cast>(graph, value);
  if (!cast || cast->dtype != DType::f32 || !ir::is_half(graph.type_of(cast->input).dtype)) {
    return std::nullopt;
  }
  return WidenedHalf{cast->input, std::move(views)};
}

/// The operand as a half if it was widened from one, and otherwise as it is.
Value narrowed(const Candidate& call, ValueId operand, const Values& values) {
  const std::optional<WidenedHalf> found = find_widened_half(call.graph, operand);
  if (!found) {
    return values(operand);
  }
  Value half = values(found->half);
  for (const ir::Node* view : std::views::reverse(found->views)) {
    half = half.builder().emit(view->call.map([&](ValueId) { return half; })).front();
  }
  return half;
}

bool has_frozen_weight(const Candidate& call) {
  // With fewer columns, most of each panel would be padding.
  constexpr std::int64_t fewest_columns = 8;
  const ValueId right = call.as<prim::Matmul>().right;
  const Shape& sizes = call.graph.type_of(right).sizes;
  return is_floating(call) && sizes.size() == 2 && call.is_frozen(right) &&
         !call.is_frozen(call.result()) && ir::example_of(sizes[1]) >= fewest_columns;
}

/// Freezing later moves the packing out of the call.
std::vector<Value> with_packed_weight(const Candidate& call, const Values& values) {
  const auto [left, right] = call.as<prim::Matmul>();
  const Value weight = narrowed(call, right, values);
  return {emit(prim::PackedMatmul{values(left), panels_of(weight, call.target), weight.size(1)})};
}

bool has_half_on_right(const Candidate& call) {
  return find_widened_half(call.graph, call.as<prim::Matmul>().right).has_value();
}

/// The microkernels widen the right operand as they read it, so no f32 copy of it is stored.
std::vector<Value> with_half_on_right(const Candidate& call, const Values& values) {
  const auto [left, right] = call.as<prim::Matmul>();
  return {emit(prim::Matmul{values(left), narrowed(call, right, values)})};
}

// Convolution.

bool is_unrolled(const Candidate& call) {
  return is_floating(call) && suits_unrolling(plan_of(call.types()));
}

/// The weights of each tap are stored side by side, as are the channels that they multiply.
std::vector<Value> with_stored_weights(const Candidate& call, const Values& values) {
  const auto given = call.as<prim::Convolution>();
  const Value weights = emit(prim::Contiguous{weights_by_tap(values(given.filters))});
  return {unrolled_convolution(plan_of(call.types()), values(given.input), weights)};
}

/// Filters that are too thin to fill a panel are left to loops.
bool suits_gemm(const Candidate& call) {
  const ir::Convolution plan = plan_of(call.types());
  return is_floating(call) && !is_depthwise(plan) &&
         (plan.transposed || !ir::known_equal(plan.features, 1));
}

/// See prim::PackedConvolution. The matrices are [groups, taps, channels, features].
Value padding_terms_of(const Value& panels, const Shape& matrices) {
  const Shape sizes{matrices[0], panels.size(1), matrices[1], matrices[2], panels.size(3)};
  const Value sums = reduce(ir::Reduction::sum, reshape(panels, sizes) * 0, {3});
  const Value by_tap =
      reshape(permute(sums, {2, 0, 1, 3}), {matrices[1], matrices[0], sizes[1] * sizes[4]});
  return emit(prim::Contiguous{emit(prim::Slice{by_tap, 2, 0, matrices[3]})});
}

/// The GEMM reads and writes images whose channels come last. The loops after it follow that
/// layout, so a network converts to it only once.
std::vector<Value> as_implicit_gemm(const Candidate& call, const Values& values) {
  const auto given = ir::as<prim::Convolution>(call.node.call.map(values));
  const ir::Convolution plan = plan_of(call.types());
  Axes taps;
  std::ranges::transform(plan.windows, std::back_inserter(taps), &Window::taps);
  const SymInt tap_count = ir::product(ir::extended({}, plan.windows, &Window::taps));

  // [groups, taps, channels of the input, channels of the result]
  const Value matrices =
      permute(reshape(given.filters, {plan.groups, plan.features, plan.channels, tap_count}),
              plan.transposed ? Axes{0, 3, 1, 2} : Axes{0, 3, 2, 1});
  const SymInt& features = matrices.size(3);
  const Value panels = panels_of(
      reshape(matrices, {plan.groups, tap_count * matrices.size(2), features}), call.target);
  const auto is_padded = [](const Window& window) { return window.padding + window.overhang > 0; };
  std::optional<Value> padding_terms;
  if (!plan.transposed && std::ranges::any_of(plan.windows, is_padded)) {
    padding_terms = padding_terms_of(panels, matrices.sizes());
  }

  const std::int64_t rank = given.input.rank();
  Axes channels_last = ir::other_axes({1}, rank);
  channels_last.push_back(1);
  const Value result = emit(prim::PackedConvolution{
      permute(given.input, channels_last), panels, padding_terms, features, given.result_sizes,
      taps, given.strides, given.dilations, given.padding_before, plan.transposed});
  Axes channels_first = ir::axis_range(0, rank - 1);
  channels_first.insert(channels_first.begin() + 1, rank - 1);
  return {permute(result, channels_first)};
}

}  // namespace

std::vector<LibraryRow> cpu_library() {
  return {
      {prim::Kind::matmul, has_frozen_weight, with_packed_weight},
      {prim::Kind::matmul, has_half_on_right, with_half_on_right},
      {prim::Kind::matmul, is_floating},
      {prim::Kind::convolution, is_unrolled, with_stored_weights},
      {prim::Kind::convolution, suits_gemm, as_implicit_gemm},
      {prim::Kind::attention},
      {prim::Kind::attention_backward},
      {prim::Kind::sort},
  };
}

}  // namespace frit::passes
