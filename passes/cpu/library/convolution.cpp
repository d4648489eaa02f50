#include "passes/decompositions/windows/convolution.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/cpu/library/panels.h"
#include "passes/cpu/library/rows.h"
#include "passes/cpu/library/winograd.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/windows/sliding.h"
#include "passes/graph/halves.h"
#include "passes/graph/quantized.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;
using ir::Window;
using Convolution = prim::Convolution<Value>;

bool is_floating(const Candidate& call) {
  return ir::is_floating(call.node.types.front().dtype);
}

bool has_padding(const ir::Convolution& plan) {
  return std::ranges::any_of(
      plan.windows, [](const Window& window) { return window.padding + window.overhang > 0; });
}

// Depthwise filters.

bool is_unrolled(const Candidate& call) {
  return is_floating(call) && suits_unrolling(plan_of(call.types()));
}

/// The weights of each tap are stored side by side, as are the channels that they multiply.
std::vector<Value> with_stored_weights(const Candidate& call, const Values& values) {
  const auto given = call.as<prim::Convolution>();
  const Value weights = emit(prim::Contiguous{weights_by_tap(values(given.filters))});
  return {unrolled_convolution(plan_of(call.types()), values(given.input), weights)};
}

// Implicit GEMM.

/// Filters that are too thin to fill a panel are left to loops.
bool fills_panels(const ir::Convolution& plan) {
  return !is_depthwise(plan) && (plan.transposed || !ir::known_equal(plan.features, 1));
}

/// Each weight times zero. Where a word holds two bf16, it gives the sum for both.
Value times_zero(const Value& panels) {
  if (panels.dtype() != DType::i32) {
    return panels * 0;
  }
  const auto as_real = [](const Value& bits) { return emit(prim::Bitcast{bits, DType::f32}); };
  return as_real(panels << 16) * 0 + as_real(panels & -0x10000) * 0;
}

/// See prim::PackedConvolution. The matrices are [groups, taps, channels, features].
Value padding_terms_of(const Value& panels, const Shape& matrices) {
  const Shape sizes{matrices[0], panels.size(1), matrices[1], matrices[2], panels.size(3)};
  const Value sums = reduce(ir::Reduction::sum, times_zero(reshape(panels, sizes)), {3});
  const Value by_tap =
      reshape(permute(sums, {2, 0, 1, 3}), {matrices[1], matrices[0], sizes[1] * sizes[4]});
  return emit(prim::Contiguous{emit(prim::Slice{by_tap, 2, 0, matrices[3]})});
}

/// Adds channels of zeros to each group, so that a dot-product instruction never spans two taps.
Value with_whole_words(const Value& images, std::int64_t groups, const SymInt& channels) {
  const std::int64_t per_word = ir::elements_in_word(images.dtype());
  Shape sizes = images.sizes();
  sizes.back() = groups;
  sizes.push_back(channels);
  const Value filled = padded_to_multiple(reshape(images, sizes), images.rank(), per_word);
  sizes.pop_back();
  sizes.back() = groups * filled.size(-1);
  return reshape(filled, sizes);
}

/// Where the filters are rearranged into panels, and whether also after Winograd's transform.
enum class Packing : std::uint8_t { beforehand, in_cache, with_winograd };

/// The GEMM reads and writes images whose channels come last. The loops after it follow that
/// layout, so a network converts to it only once.
Value implicit_gemm(const Convolution& given, const ir::Target& target,
                    Packing packing = Packing::beforehand) {
  const ir::Convolution plan = plan_of(ir::types_of(ir::call_of(given)));
  Axes taps;
  std::ranges::transform(plan.windows, std::back_inserter(taps), &Window::taps);
  const SymInt tap_count = ir::product(ir::extended({}, plan.windows, &Window::taps));
  const std::int64_t rank = given.input.rank();
  Axes channels_last = ir::other_axes({1}, rank);
  channels_last.push_back(1);
  Value images = permute(given.input, channels_last);

  // [groups, taps, channels of the input, channels of the result]
  Value matrices =
      permute(reshape(given.filters, {plan.groups, plan.features, plan.channels, tap_count}),
              plan.transposed ? Axes{0, 3, 1, 2} : Axes{0, 3, 2, 1});
  const SymInt features = matrices.size(3);
  Value panels = matrices;
  std::optional<Value> padding_terms;
  if (packing == Packing::in_cache) {
    panels = reshape(matrices, {tap_count, matrices.size(2), features});
  } else {
    if (ir::elements_in_word(images.dtype()) > 1) {
      images = with_whole_words(images, plan.groups, matrices.size(2));
      matrices = words_of(matrices);
    }
    panels =
        panels_of(reshape(matrices, {plan.groups, tap_count * matrices.size(2), features}), target);
    if (!plan.transposed && has_padding(plan) && ir::is_floating(images.dtype())) {
      padding_terms = padding_terms_of(panels, matrices.sizes());
    }
  }
  std::optional<Value> winograd_panels;
  if (packing == Packing::with_winograd) {
    winograd_panels = winograd_panels_of(given.filters, target);
  }

  const Value result = emit(prim::PackedConvolution{
      images, panels, padding_terms, features, given.result_sizes, taps, given.strides,
      given.dilations, given.padding_before, plan.transposed, winograd_panels});
  Axes channels_first = ir::axis_range(0, rank - 1);
  channels_first.insert(channels_first.begin() + 1, rank - 1);
  return permute(result, channels_first);
}

bool convolves_floats(const Candidate& call) {
  return is_floating(call) && fills_panels(plan_of(call.types()));
}

/// Packed filters that change with each call make a round trip through memory. With few output
/// positions, one thread can use each block of them up while it is in L2, and pack it there.
Packing packing_for(const Candidate& call) {
  constexpr std::int64_t most_positions = 512;
  // A block holds every tap, so with many taps or few channels its runs would be short.
  constexpr std::int64_t most_taps = 32;
  constexpr std::int64_t fewest_channels = 16;
  const auto given = call.as<prim::Convolution>();
  const ir::Convolution plan = plan_of(call.types());
  const SymInt& channels = plan.transposed ? plan.features : plan.channels;
  const SymInt taps = ir::product(ir::extended({}, plan.windows, &Window::taps));
  const bool has_whole_words = channels.is_constant() && channels.constant() % 2 == 0;
  const bool suits = !call.is_frozen(given.filters) && plan.groups == 1 && has_whole_words &&
                     channels.constant() >= fewest_channels && taps.constant() <= most_taps &&
                     ir::example_of(plan.batch * ir::product(given.result_sizes)) <= most_positions;
  return suits ? Packing::in_cache : Packing::beforehand;
}

std::vector<Value> by_float_gemm(const Candidate& call, const Values& values) {
  Convolution convolution = ir::as<prim::Convolution>(call.node.call.map(values));
  if (suits_bf16_dot_products(call)) {
    const auto given = call.as<prim::Convolution>();
    convolution.input = narrowed(call.graph, given.input, values);
    convolution.filters = narrowed(call.graph, given.filters, values);
  }
  return {implicit_gemm(convolution, call.target,
                        suits_winograd(call) ? Packing::with_winograd : packing_for(call))};
}

// Both operands are bytes.

SymInt terms_of(const ir::Convolution& plan) {
  const SymInt& channels = plan.transposed ? plan.features : plan.channels;
  return ir::product(ir::extended({channels}, plan.windows, &Window::taps));
}

/// The images may have one zero point and scale for each sample, and the filters one for each
/// channel of the result.
std::optional<ByteOperands> find_bytes(const Candidate& call) {
  const auto given = call.as<prim::Convolution>();
  const ir::Convolution plan = plan_of(call.types());
  const std::int64_t rank = call.graph.type_of(given.input).rank();
  const auto images = QuantizedOperand::find(call.graph, given.input, ir::axis_range(1, rank));
  const auto filters = QuantizedOperand::find(
      call.graph, given.filters, ir::other_axes({0, plan.transposed ? 2 : 1}, rank + 1));
  if (!images || !filters || !fills_panels(plan)) {
    return std::nullopt;
  }
  // A zero point on the left needs every tap to take part, so the padding is filled with it.
  const bool has_every_tap = !plan.transposed && (!has_padding(plan) || images->has_byte_zero());
  if (images->has_zero_as(DType::u8) && !has_every_tap) {
    return std::nullopt;
  }
  return byte_operands(*images, *filters, terms_of(plan), call.node.types.front().dtype);
}

bool convolves_bytes(const Candidate& call) {
  return find_bytes(call).has_value();
}

/// A zero point of the filters would take a second convolution, which costs more than that gains.
bool is_better_bounded(const Candidate& call, const ByteOperands& bytes, const SymInt& positions) {
  const ir::Convolution plan = plan_of(call.types());
  const ByteSizes sizes{.rows = positions,
                        .columns = plan.transposed ? plan.channels : plan.features,
                        .taps = ir::product(ir::extended({}, plan.windows, &Window::taps)),
                        .channels = plan.transposed ? plan.features : plan.channels};
  return !bytes.right.has_zero_as(DType::i8) && suits_bounded_bytes(call.target, sizes);
}

/// An odd number of i16 channels, such as the 3 of an image, would waste half a word on each tap.
/// If every window starts at the same place in a word, the last axis and the channels become one
/// line of elements instead, whose words are pixels of 2 channels.
Convolution with_lines_of_words(Convolution given, const ir::Convolution& plan) {
  const Window& window = plan.windows.back();
  if (plan.transposed || plan.groups != 1 || !plan.channels.is_constant() ||
      plan.channels.constant() % 2 == 0 || window.taps == 1 || window.stride % 2 != 0 ||
      window.dilation != 1 || ir::mod(window.size, 2) != 0) {
    return given;
  }
  const auto as_line = [](const Value& x, std::int64_t channel_axis) {
    Axes order = ir::other_axes({channel_axis}, x.rank());
    order.push_back(channel_axis);
    const Value pixels = emit(prim::Contiguous{permute(x, order)});
    return call("flatten", pixels, -2, -1);
  };
  const auto as_words = [](const Value& line, std::int64_t channel_axis) {
    Shape sizes = line.sizes();
    sizes.back() = ir::floor_div(sizes.back(), 2);
    sizes.emplace_back(2);
    Axes order = ir::axis_range(0, line.rank());
    order.insert(order.begin() + channel_axis, line.rank());
    return permute(reshape(line, sizes), order);
  };
  // A window that starts in the middle of a word gets a weight of 0 in front.
  const std::int64_t channels = plan.channels.constant();
  const std::int64_t before = given.padding_before.back() * channels;
  const Value weights = as_line(given.filters, 2);
  Shape lead = weights.sizes();
  lead.back() = before % 2;
  const std::int64_t last = weights.rank() - 1;
  const Value zeros = weights.builder().full(lead, 0, weights.dtype());
  const Value aligned = emit(prim::Concat{std::vector{zeros, weights}, last});
  given.filters = as_words(padded_to_multiple(aligned, last, 2), 2);
  given.input = as_words(as_line(given.input, 1), 1);
  given.strides.back() = window.stride * channels / 2;
  given.padding_before.back() = (before + 1) / 2;
  given.padding_after.back() = (given.padding_after.back() * channels + 1) / 2;
  return given;
}

std::vector<Value> by_byte_gemm(const Candidate& call, const Values& values) {
  const ByteOperands found = find_bytes(call).value();
  const ir::Convolution plan = plan_of(call.types());
  const SymInt positions = plan.batch * ir::product(call.as<prim::Convolution>().result_sizes);
  const bool may_widen = suits_pairs_of_i16(call, found, positions);
  const bool is_winograd = may_widen && suits_integer_winograd(call);
  const bool widens = is_winograd || (may_widen && !is_better_bounded(call, found, positions));
  const auto emit_as = [&](const QuantizedOperand& operand, DType dtype) {
    return widens ? operand.emit_centred(values) : operand.emit(values, dtype, found.arithmetic);
  };
  Affine images = emit_as(found.left, DType::u8);
  Affine filters = emit_as(found.right, DType::i8);
  Convolution bytes = ir::as<prim::Convolution>(call.node.call.map(values));
  bytes.input = images.bytes;
  bytes.filters = filters.bytes;
  if (images.zero) {
    bytes.input = padded(images.bytes, plan.windows, cast(*images.zero, DType::u8));
    bytes.padding_before = bytes.padding_after = Axes(plan.windows.size(), 0);
  }
  if (widens) {
    bytes = with_lines_of_words(bytes, plan);
  }
  const Packing packing = is_winograd ? Packing::with_winograd : Packing::beforehand;
  ByteSums sums{.products = implicit_gemm(bytes, call.target, packing), .terms = terms_of(plan)};

  // The other terms are worked out with the result as [batch, groups, features, sizes...].
  const Shape result = sums.products.sizes();
  const std::int64_t feature_axis = plan.transposed ? 2 : 1;
  const auto by_group = [&](const Value& x, const SymInt& groups, const SymInt& features) {
    Shape sizes = x.sizes();
    sizes[1] = features;
    sizes.insert(sizes.begin() + 1, groups);
    return reshape(x, sizes);
  };
  Shape per_feature{plan.groups, filters.bytes.size(feature_axis)};
  sums.products = by_group(sums.products, plan.groups, per_feature[1]);
  per_feature.resize(result.size(), 1);
  const Axes summed = ir::other_axes({0, feature_axis}, filters.bytes.rank());
  sums.right = reshape(sum(cast(filters.bytes, DType::i32), summed), per_feature);
  if (filters.zero) {
    Shape sizes = filters.bytes.sizes();
    sizes[feature_axis] = 1;
    bytes.filters = filters.bytes.builder().full(sizes, 1, DType::i8);
    sums.left = by_group(implicit_gemm(bytes, call.target), plan.groups, 1);
  }
  images.change_parameters([&](const Value& x) { return by_group(x, 1, 1); });
  filters.change_parameters([&](const Value& x) { return reshape(x, per_feature); });
  return {reshape(apply_affine(sums, images, filters, call.node.types.front().dtype), result)};
}

}  // namespace

std::vector<LibraryRow> cpu_convolution_rows() {
  return {
      {prim::Kind::convolution, convolves_bytes, by_byte_gemm},
      {prim::Kind::convolution, is_unrolled, with_stored_weights},
      {prim::Kind::convolution, convolves_floats, by_float_gemm},
  };
}

}  // namespace frit::passes
