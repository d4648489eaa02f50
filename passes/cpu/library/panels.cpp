#include "passes/cpu/library/panels.h"

#include "ir/base/byte_products.h"
#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"

namespace frit::passes {

Value padded_to_multiple(const Value& x, std::int64_t axis, std::int64_t multiple) {
  ir::Shape sizes = x.sizes();
  sizes[axis] = ir::ceil_div(sizes[axis], multiple) * multiple - sizes[axis];
  return emit(prim::Concat{std::vector{x, x.builder().full(sizes, 0, x.dtype())}, axis});
}

Value panels_of(const Value& matrices, const ir::Target& target) {
  const auto word_bytes = static_cast<int>(size_of(ir::widened(matrices.dtype())));
  const int width = target.panel_columns(word_bytes);
  const std::int64_t last = matrices.rank() - 1;
  ir::Shape sizes = matrices.sizes();
  sizes.back() = ir::ceil_div(sizes.back(), width);
  sizes.emplace_back(width);
  ir::Axes order = ir::axis_range(0, last + 2);
  std::swap(order[last - 1], order[last]);
  const Value filled = padded_to_multiple(matrices, last, width);
  return emit(prim::Contiguous{permute(reshape(filled, sizes), order)});
}

Value words_of(const Value& matrices) {
  const std::int64_t count = ir::elements_in_word(matrices.dtype());
  const std::int64_t bits = 32 / count;
  const std::int64_t axis = matrices.rank() - 2;
  const Value elements = emit(
      prim::Bitcast{padded_to_multiple(matrices, axis, count), bits == 8 ? DType::u8 : DType::u16});
  const ir::SymInt steps = ir::ceil_div(matrices.size(axis), count);
  Value words = matrices.builder().constant(0, DType::i32);
  for (std::int64_t element = 0; element < count; ++element) {
    const Value part = cast(emit(prim::Slice{elements, axis, element, steps, count}), DType::i32);
    words = words | (part << element * bits);
  }
  return words;
}

bool suits_pairs_of_i16(const Candidate& call, const ByteOperands& bytes, const ir::SymInt& rows) {
  constexpr std::int64_t fewest_rows = 12;
  return !ir::has_byte_dot_products(call.target) && call.is_frozen(call.node.call.operands[1]) &&
         ir::example_of(rows) >= fewest_rows && bytes.left.has_byte_zero() &&
         bytes.right.has_byte_zero();
}

bool suits_bounded_bytes(const ir::Target& target, const ByteSizes& sizes) {
  // Splitting an element must serve many products.
  constexpr double fewest_uses = 64;
  // The channels of an image itself spread over all values, and would leave too much excess.
  constexpr std::int64_t fewest_channels = 32;
  // A small call gains only by reading half as much, if it has many weights for its rows.
  constexpr double fewest_products = 0x1p25;
  constexpr double fewest_k = 256;
  constexpr double fewest_columns = 192;
  const auto example = [](const ir::SymInt& size) {
    return static_cast<double>(ir::example_of(size));
  };
  const std::int64_t channels = ir::example_of(sizes.channels);
  const double k = example(sizes.taps * sizes.channels);
  const double columns = example(sizes.columns);
  return ir::saturates_byte_products(target) && example(sizes.taps) * columns >= fewest_uses &&
         channels >= fewest_channels && channels % ir::elements_in_word(DType::u8) == 0 &&
         (example(sizes.rows) * k * columns >= fewest_products ||
          (k >= fewest_k && columns >= fewest_columns));
}

}  // namespace frit::passes
