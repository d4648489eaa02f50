#include "passes/cpu/library/winograd.h"

#include <algorithm>
#include <limits>

#include "passes/cpu/library/panels.h"
#include "passes/decompositions/windows/convolution.h"
#include "passes/graph/halves.h"

namespace frit::passes {
namespace {

/// Three weights along the axis become twice their four points, which are whole numbers if they
/// are.
Value transformed(const Value& filters, std::int64_t axis) {
  const auto tap = [&](std::int64_t index) { return emit(prim::Slice{filters, axis, index, 1}); };
  const Value ends = tap(0) + tap(2);
  return emit(
      prim::Concat{std::vector{tap(0) * 2, ends + tap(1), ends - tap(1), tap(2) * 2}, axis});
}

/// The transform adds a channel's weights to each other, so its rounding errors follow the largest.
/// That is harmless unless most channels also have a much smaller one, as in a pruned filter.
Value is_dense(const Value& filters) {
  constexpr double widest_ratio = 64;
  constexpr double largest_weight = 0x1p50;
  const Value magnitudes = abs(filters);
  const Value least = sum(amin(magnitudes, {2, 3}), {1});
  const Value greatest = sum(amax(magnitudes, {2, 3}), {1});
  return call("all", (greatest <= least * widest_ratio) & (greatest < largest_weight));
}

bool has_suitable_sizes(const Candidate& call, std::int64_t channels_in_word) {
  // The transforms take whole vectors. With few channels they cost more than they save, and with
  // few outputs so does reading the larger filters.
  constexpr std::int64_t most_lanes = 16;
  constexpr std::int64_t fewest_channels = 64;
  constexpr std::int64_t fewest_outputs = 96;
  const auto is_wide = [](const ir::SymInt& channels, std::int64_t lanes) {
    return channels.is_constant() && channels.constant() >= fewest_channels &&
           channels.constant() % lanes == 0;
  };
  const auto is_plain = [](const ir::Window& window) {
    return window.taps == 3 && window.stride == 1 && window.dilation == 1;
  };
  const auto given = call.as<prim::Convolution>();
  const ir::Convolution plan = plan_of(call.types());
  return call.is_frozen(given.filters) && !plan.transposed && plan.groups == 1 &&
         plan.windows.size() == 2 && std::ranges::all_of(plan.windows, is_plain) &&
         is_wide(plan.channels, most_lanes * channels_in_word) &&
         is_wide(plan.features, most_lanes) &&
         ir::example_of(plan.batch * ir::product(given.result_sizes)) >= fewest_outputs;
}

}  // namespace

bool suits_winograd(const Candidate& call) {
  return call.node.types.front().dtype == DType::f32 && !suits_bf16_dot_products(call) &&
         has_suitable_sizes(call, 1);
}

bool suits_integer_winograd(const Candidate& call) {
  // Four times an output must fit in i32. The sums on the way there may wrap.
  constexpr std::int64_t most_channels =
      std::numeric_limits<std::int32_t>::max() / (4 * 9 * 255 * 255);
  return has_suitable_sizes(call, 2) && plan_of(call.types()).channels.constant() <= most_channels;
}

Value winograd_panels_of(const Value& filters, const ir::Target& target) {
  const ir::SymInt& features = filters.size(1);
  const ir::SymInt& channels = filters.size(2);
  const Value weights = reshape(filters, {features, channels, 3, 3});
  const auto matrix_of = [&](const Value& points) {
    return reshape(permute(points, {2, 3, 1, 0}), {16 * channels, features});
  };
  if (filters.dtype() == DType::i16) {
    return panels_of(words_of(matrix_of(transformed(transformed(weights, 2), 3))), target);
  }
  // In f64, each point is rounded only once.
  const Value points =
      cast(transformed(transformed(cast(weights, DType::f64), 2), 3) * 0.25, DType::f32);
  const Value marked = where(is_dense(weights), points, std::numeric_limits<double>::quiet_NaN());
  return panels_of(matrix_of(marked), target);
}

}  // namespace frit::passes
