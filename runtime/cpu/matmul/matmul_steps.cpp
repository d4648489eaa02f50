// Binds the sizes and addresses of one call to a program's matmuls.

#include "runtime/cpu/matmul/matmul_steps.h"

#include <algorithm>
#include <memory_resource>
#include <ranges>

#include "runtime/cpu/matmul/matmul.h"

namespace frit::runtime {
namespace {

class Binder {
 public:
  Binder(const MachineCode& code, const Frame& frame) : code_(code), frame_(frame) {}

  /// The call points into the binder.
  MatmulCall bind(const ir::LibraryCall& library_call) {
    const auto& matmul = std::get<ir::Matmul>(library_call.work);
    MatmulCall call{.kernels = &code_.matmul(matmul.narrow_right.value_or(library_call.dtype)),
                    .batch = values_of(library_call.batch),
                    .rows = frame_.value_of(matmul.m),
                    .columns = frame_.value_of(matmul.n),
                    .depth = frame_.value_of(matmul.k),
                    .left = factor_of(library_call.operands[0], library_call.dtype),
                    .right = factor_of(library_call.operands[1],
                                       matmul.narrow_right.value_or(library_call.dtype)),
                    .result = frame_.address_of(library_call.result),
                    .is_packed = matmul.is_packed};
    if (!matmul.windows.empty()) {
      const bool is_padded = library_call.operands.size() > 2;
      call.convolution = {
          slides_of(matmul.windows), matmul.groups, matmul.is_transposed,
          is_padded ? factor_of(library_call.operands[2], library_call.dtype).data : nullptr};
    }
    if (matmul.epilogue) {
      call.epilogue = bind(*matmul.epilogue);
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

std::size_t run_matmuls(std::span<const ir::Step> steps, const MachineCode& code,
                        const Frame& frame, int threads) {
  Binder binder(code, frame);
  std::array<MatmulCall, ir::Matmul::most_joined> calls;
  std::size_t count = 0;
  for (; count == 0 || (count < steps.size() && joins_previous(steps[count])); ++count) {
    calls.at(count) = binder.bind(std::get<ir::LibraryCall>(steps[count]));
  }
  multiply(std::span(calls).first(count), threads);
  return count;
}

}  // namespace frit::runtime
