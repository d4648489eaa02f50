#include "passes/gpu/library/blocked_convolution.h"

#include <ranges>

#include "ir/base/dtypes.h"
#include "passes/decompositions/matmul.h"
#include "passes/gpu/library/blocks.h"

namespace frit::passes::gpu {
namespace {

using ir::Shape;
using ir::SymInt;
using ir::Window;
using Block = Blocks::Block;
using Tensors = std::vector<Value>;

/// For each group, a block has a matrix with a row for each of its output positions, which are
/// counted across the batch.
class WindowRows {
 public:
  WindowRows(const ir::Convolution& plan, const Block& block) : plan_(plan), block_(block) {
    Value rest = block.positions;
    for (const Window& window : std::views::reverse(plan.windows)) {
      const SymInt outputs = ir::max(window.outputs, 1);
      const Value divisor = rest.builder().full(rest.sizes(), outputs, DType::i64);
      const Value quotient = emit(ir::Primitive::div, {rest, divisor});
      coordinates_.insert(coordinates_.begin(), rest - quotient * divisor);
      rest = quotient;
    }
    coordinates_.insert(coordinates_.begin(), rest);
  }

  /// [groups, rows, channels * taps]
  [[nodiscard]] Value windows_of(const Value& images) const {
    const auto [indices, is_inside] = window_elements();
    const Value windows = where(is_inside, emit(prim::Gather{images, indices}), 0);
    return widened(reshape(windows, {plan_.groups, rows(), window_length()}));
  }

  /// Adds each element of such matrices to the element of the images that it stands for.
  [[nodiscard]] Value add_windows(const Value& images, const Value& windows) const {
    const auto [indices, is_inside] = window_elements();
    const Value terms = where(is_inside, reshape(windows, is_inside.sizes()), 0);
    return emit(
        prim::Scatter{images, block_.without_repeats(terms, 1), indices, ir::Reduction::sum});
  }

  /// [groups, rows, features]
  [[nodiscard]] Value rows_of(const Value& maps) const {
    const Shape sizes{plan_.groups, rows(), plan_.features};
    Tensors indices;
    for (const Value& coordinate : coordinates_) {
      indices.push_back(emit(prim::Broadcast{coordinate, sizes, {1}}));
    }
    indices.insert(indices.begin() + 1, channel_index(sizes));
    return widened(block_.without_repeats(emit(prim::Gather{maps, indices}), 1));
  }

  /// [groups, features, channels * taps]
  [[nodiscard]] Value matrices_of(const Value& filters) const {
    return widened(reshape(filters, {plan_.groups, plan_.features, window_length()}));
  }

 private:
  [[nodiscard]] const SymInt& rows() const { return block_.positions.size(0); }

  [[nodiscard]] SymInt window_length() const {
    return ir::product(ir::extended({plan_.channels}, plan_.windows, &Window::taps));
  }

  /// For [groups, rows, channels in a group, ...], the channel's index among all of them.
  [[nodiscard]] Value channel_index(const Shape& sizes) const {
    Builder& builder = block_.positions.builder();
    return builder.iota(sizes, 0) * sizes[2] + builder.iota(sizes, 2);
  }

  /// For [groups, rows, channels, taps...], an index in the images, and whether the tap is there
  /// and not in the padding.
  [[nodiscard]] std::pair<Tensors, Value> window_elements() const {
    Builder& builder = block_.positions.builder();
    const Shape sizes =
        ir::extended({plan_.groups, rows(), plan_.channels}, plan_.windows, &Window::taps);
    const auto spread = [&](const Value& x) { return emit(prim::Broadcast{x, sizes, {1}}); };
    Tensors indices{spread(coordinates_.front()), channel_index(sizes)};
    Value is_inside = builder.full(sizes, true, DType::boolean);
    for (std::int64_t axis = 0; axis < std::ssize(plan_.windows); ++axis) {
      const Window& window = plan_.windows[axis];
      const Value at = spread(coordinates_[axis + 1] * window.stride - window.padding) +
                       builder.iota(sizes, axis + 3) * window.dilation;
      is_inside = is_inside & (at >= 0) & (at < window.size);
      indices.push_back(maximum(minimum(at, window.size - 1), 0));
    }
    return {indices, is_inside};
  }

  const ir::Convolution& plan_;
  const Block& block_;
  /// Of each row: its sample, and then its output along each axis.
  Tensors coordinates_;
};

}  // namespace

Shape wanted_sizes(const ir::Convolution& plan, const ConvolutionOperands& given) {
  const SymInt features = plan.groups * plan.features;
  if (!given.maps) {
    return ir::extended({plan.batch, features}, plan.windows, &Window::outputs);
  }
  return given.images
             ? ir::extended({features, plan.channels}, plan.windows, &Window::taps)
             : ir::extended({plan.batch, plan.groups * plan.channels}, plan.windows, &Window::size);
}

Value in_blocks(const ir::Convolution& plan, const ConvolutionOperands& given,
                const ir::Target& target) {
  const Value& any = given.images ? *given.images : given.maps.value();
  const DType dtype = ir::widened(any.dtype());
  const Shape positions = ir::extended({plan.batch}, plan.windows, &Window::outputs);
  const Shape window = ir::extended({plan.groups, plan.channels}, plan.windows, &Window::taps);
  const Blocks blocks(ir::product(positions), ir::product(window), dtype, target);
  const Shape sizes = wanted_sizes(plan, given);

  if (!given.maps) {
    const auto body = [&](const Block& block, const Tensors& inputs) {
      const WindowRows rows(plan, block);
      return Tensors{
          emit(prim::Matmul{rows.windows_of(inputs[0]), transposed(rows.matrices_of(inputs[1]))})};
    };
    const Value rows = blocks.run(body, {}, {any, given.filters.value()}).front();
    const Value channels_last =
        reshape(permute(rows, {1, 0, 2}), ir::joined(positions, {sizes[1]}));
    return call("movedim", channels_last, -1, 1);
  }
  const auto body = [&](const Block& block, const Tensors& inputs) {
    const WindowRows rows(plan, block);
    const Value& total = inputs[0];
    const Value maps = rows.rows_of(inputs[1]);
    if (!given.images) {
      return Tensors{
          rows.add_windows(total, emit(prim::Matmul{maps, rows.matrices_of(inputs[2])}))};
    }
    const Value terms = emit(prim::Matmul{transposed(maps), rows.windows_of(inputs[2])});
    return Tensors{total + reshape(terms, sizes)};
  };
  const Value& other = given.images ? *given.images : given.filters.value();
  return blocks.run(body, {any.builder().full(sizes, 0, dtype)}, {*given.maps, other}).front();
}

}  // namespace frit::passes::gpu
