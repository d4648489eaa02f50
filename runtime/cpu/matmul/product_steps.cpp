// Binds the sizes and addresses of one call to a program's products.

#include "runtime/cpu/matmul/product_steps.h"

#include <algorithm>
#include <memory_resource>
#include <ranges>

#include "runtime/cpu/matmul/product.h"

namespace frit::runtime {
namespace {

class Binder {
 public:
  Binder(const MachineCode& code, const Frame& frame) : code_(code), frame_(frame) {}

  /// The call points into the binder.
  ProductCall bind(const ir::Routine& routine, const ProductKernels* kernels) {
    const auto& product = std::get<ir::Product>(routine.work);
    ProductCall call{
        .kernels = kernels,
        .batch = values_of(routine.batch),
        .rows = frame_.value_of(product.rows),
        .columns = frame_.value_of(product.columns),
        .depth = frame_.value_of(product.depth),
        .left = factor_of(routine.operands[0], routine.dtype),
        .right = factor_of(routine.operands[1], product.narrow_right.value_or(routine.dtype)),
        .result = frame_.address_of(routine.result),
        .is_packed = product.is_packed};
    if (!product.windows.empty()) {
      const bool is_padded = routine.operands.size() > 2;
      call.convolution = {slides_of(product.windows), product.groups, product.is_transposed,
                          is_padded ? factor_of(routine.operands[2], routine.dtype).data : nullptr};
    }
    if (product.epilogue) {
      call.epilogue = bind(*product.epilogue);
    }
    return call;
  }

 private:
  EpilogueCall bind(const ir::Epilogue& epilogue) {
    EpilogueCall call{.kernel = code_.kernels[epilogue.launch.kernel],
                      .sizes = values_of(epilogue.launch.sizes).data(),
                      .sums = epilogue.sums,
                      .tile_rows = epilogue.tile_rows,
                      .tile_columns = epilogue.tile_columns};
    std::ranges::transform(epilogue.launch.buffers, call.buffers.begin(),
                           [this](ir::BufferId buffer) { return frame_.address_of(buffer); });
    if (epilogue.band_rows) {
      call.band_rows = frame_.value_of(*epilogue.band_rows);
    }
    return call;
  }

  template <class Item>
  std::span<Item> room_for(std::size_t count) {
    return {std::pmr::polymorphic_allocator<Item>(&memory_).allocate(count), count};
  }

  std::span<const std::int64_t> values_of(const ir::Shape& shape) {
    const auto values = room_for<std::int64_t>(shape.size());
    std::ranges::transform(shape, values.begin(),
                           [this](const ir::SymInt& each) { return frame_.value_of(each); });
    return values;
  }

  std::span<const Slide> slides_of(const ir::Windows& windows) {
    const auto slides = room_for<Slide>(windows.size());
    std::ranges::transform(windows, slides.begin(), [this](const ir::Window& window) {
      return Slide{frame_.value_of(window.size),
                   frame_.value_of(window.places),
                   window.taps,
                   window.stride,
                   window.dilation,
                   window.padding};
    });
    return slides;
  }

  Factor factor_of(const ir::Strided& operand, DType dtype) {
    return {frame_.address_of(operand, dtype), values_of(operand.strides)};
  }

  const MachineCode& code_;
  const Frame& frame_;
  std::array<std::byte, 1024> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
};

}  // namespace

std::size_t perform_products(const ir::Program& program, const MachineCode& code, std::size_t first,
                             const Frame& frame, int threads) {
  Binder binder(code, frame);
  std::array<ProductCall, ir::Product::most_joined> calls;
  std::size_t count = 0;
  for (std::size_t step = first;
       step == first || (step < program.steps.size() && joins_previous(program.steps[step]));
       ++step) {
    calls.at(count++) =
        binder.bind(std::get<ir::Routine>(program.steps[step]), code.products[step]);
  }
  multiply(std::span(calls).first(count), threads);
  return count;
}

}  // namespace frit::runtime
