// Binds the sizes and addresses of one call to a program's matmuls.

#include "runtime/cpu/matmul/matmul_steps.h"

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <ranges>

#include "runtime/cpu/matmul/bounded_bytes.h"
#include "runtime/cpu/matmul/matmul.h"
#include "runtime/cpu/matmul/microkernels.h"
#include "runtime/cpu/matmul/quantized.h"

namespace frit::runtime {
namespace {

const MatmulKernels& kernels_of(const ir::LibraryCall& step, const MachineCode& code) {
  const auto& matmul = std::get<ir::Matmul>(step.work);
  return code.microkernels->matmul(matmul.narrow_left.value_or(step.dtype),
                                   matmul.narrow_right.value_or(step.dtype));
}

class Binder {
 public:
  Binder(const MachineCode& code, const Frame& frame) : code_(code), frame_(frame) {}

  /// The call points into the binder.
  MatmulCall bind(const ir::LibraryCall& step) {
    const auto& matmul = std::get<ir::Matmul>(step.work);
    const MatmulKernels& kernels = kernels_of(step, code_);
    MatmulCall call{.kernels = &kernels,
                    .batch = values_of(step.batch),
                    .m = frame_.value_of(matmul.m),
                    .n = frame_.value_of(matmul.n),
                    .k = frame_.value_of(matmul.k),
                    .left = operand_of(step.operands[0], kernels.tiling.left_dtype),
                    .right = operand_of(step.operands[1], kernels.tiling.right_dtype),
                    .result = frame_.address_of(step.result),
                    .is_packed = matmul.is_packed};
    if (!matmul.windows.empty()) {
      ConvolutionCall& convolution =
          call.convolution.emplace(slides_of(matmul.windows), matmul.groups, matmul.is_transposed);
      if (step.operands.size() > (matmul.has_winograd_panels ? 3 : 2)) {
        convolution.padding_terms = frame_.address_of(step.operands[2], step.dtype);
      }
      if (matmul.has_winograd_panels) {
        convolution.winograd_panels = frame_.address_of(step.operands.back(), step.dtype);
      }
    }
    if (matmul.prologue) {
      call.prologue = bind(*matmul.prologue);
      call.quantized = matmul.quantized ? &*matmul.quantized : nullptr;
    }
    if (const auto& epilogue = matmul.epilogue) {
      call.epilogue = {bind(*epilogue), epilogue->tile_rows};
      if (epilogue->band_rows) {
        call.epilogue->band_rows = frame_.value_of(*epilogue->band_rows);
      }
    }
    return call;
  }

 private:
  FusedCall bind(const ir::FusedKernel& fused) {
    FusedCall call{.kernel = code_.kernels[fused.launch.kernel],
                   .sizes = values_of(fused.launch.sizes).data(),
                   .tile = fused.tile,
                   .tile_columns = fused.tile_columns};
    std::ranges::transform(fused.launch.buffers, call.buffers.begin(),
                           [this](ir::BufferId buffer) { return frame_.address_of(buffer); });
    return call;
  }

  template <class Item>
  std::span<Item> allocate(std::size_t count) {
    return {std::pmr::polymorphic_allocator<Item>(&memory_).allocate(count), count};
  }

  std::span<const std::int64_t> values_of(const ir::Shape& shape) {
    const auto values = allocate<std::int64_t>(shape.size());
    std::ranges::transform(shape, values.begin(),
                           [this](const ir::SymInt& each) { return frame_.value_of(each); });
    return values;
  }

  std::span<const Slide> slides_of(const ir::Windows& windows) {
    const auto slides = allocate<Slide>(windows.size());
    std::ranges::transform(windows, slides.begin(), [this](const ir::Window& window) {
      return Slide{frame_.value_of(window.size),
                   frame_.value_of(window.outputs),
                   window.taps,
                   window.stride,
                   window.dilation,
                   window.padding};
    });
    return slides;
  }

  Operand operand_of(const ir::Strided& operand, DType dtype) {
    return {frame_.address_of(operand, dtype), values_of(operand.strides)};
  }

  const MachineCode& code_;
  const Frame& frame_;
  std::array<std::byte, 1024> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
};

/// Runs a matmul for each group. They go a few at a time, so that the threads share small ones.
void run_groups(const MatmulCall& whole, const ir::LibraryCall& step, const Frame& frame,
                int threads) {
  const auto& [groups, divide_k] = std::get<ir::Matmul>(step.work).segments.value();
  const Tiling& tiling = whole.kernels->tiling;
  const std::byte* const ends = frame.address_of(step.operands[2], DType::i64);
  const std::int64_t ends_step = frame.value_of(step.operands[2].strides[0]) * sizeof(std::int64_t);
  const std::int64_t row_bytes = whole.n * static_cast<std::int64_t>(size_of(step.dtype));

  std::vector<MatmulCall> calls;
  std::int64_t begin = 0;
  for (std::int64_t group = 0; group < frame.value_of(groups); ++group) {
    std::int64_t end = 0;
    std::memcpy(&end, ends + (group * ends_step), sizeof end);
    // The kernel that raises the error for a bad end may not have run yet.
    end = std::clamp(end, begin, divide_k ? whole.k : whole.m);
    MatmulCall call = whole;
    (divide_k ? call.k : call.m) = end - begin;
    call.left.data += begin * whole.left.strides[divide_k ? 1 : 0] * tiling.left_bytes;
    call.right.data += (divide_k ? begin : group) * whole.right.strides[0] * tiling.right_bytes;
    call.result += (divide_k ? group * whole.m : begin) * row_bytes;
    if (call.m > 0) {
      calls.push_back(call);
    }
    begin = end;
  }
  if (!divide_k) {
    std::fill(whole.result + (begin * row_bytes), whole.result + (whole.m * row_bytes),
              std::byte{});
  }

  // Threads share the blocks of joined matmuls by number, so those should be about equally long.
  std::ranges::sort(calls, {}, [](const MatmulCall& call) { return call.m * call.k; });
  for (std::span<const MatmulCall> rest = calls; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), ir::Matmul::most_joined);
    multiply(rest.first(count), threads);
    rest = rest.subspan(count);
  }
}

}  // namespace

std::size_t run_matmuls(std::span<const ir::Step> steps, const MachineCode& code,
                        const Frame& frame, int threads) {
  Binder binder(code, frame);
  if (const auto& first = std::get<ir::LibraryCall>(steps.front()); first.matmul()->segments) {
    run_groups(binder.bind(first), first, frame, threads);
    return 1;
  }
  std::array<MatmulCall, ir::Matmul::most_joined> calls;
  std::size_t count = 0;
  for (; count == 0 || (count < steps.size() && joins_previous(steps[count])); ++count) {
    calls.at(count) = binder.bind(std::get<ir::LibraryCall>(steps[count]));
  }
  multiply(std::span(calls).first(count), threads);
  return count;
}

void prepare_matmul(const ir::LibraryCall& step, const MachineCode& code) {
  using Kind = MicrokernelShape::Kind;
  const auto& matmul = std::get<ir::Matmul>(step.work);
  const MatmulKernels& kernels = kernels_of(step, code);
  const Tiling& tiling = kernels.tiling;
  // With one column, the operands change outputs, so that M gives the columns.
  const ir::SymInt columns = ir::floor_div(matmul.n, matmul.groups);
  const bool is_known = columns.is_constant() && columns != 1;
  const auto may_leave = [&](int remainder, int divisor) {
    return remainder == divisor || !is_known || columns.constant() % divisor == remainder;
  };
  const bool converts = tiling.widens() || (tiling.interleaves() && !matmul.is_packed);
  const bool may_bound = tiling.bounds_bytes && matmul.is_packed;
  if (may_bound) {
    matmuls::BoundedBytes::prepare(kernels);
  }
  for (int rows = 1; rows <= Tiling::outer_rows; ++rows) {
    for (int width = 1; width <= tiling.panel_columns; ++width) {
      // A prologue's columns may come a few at a time.
      if (!may_leave(width, tiling.panel_columns) && !(matmul.prologue && tiling.interleaves())) {
        continue;
      }
      const int most_panels =
          width == tiling.panel_columns ? Tiling::panels_at_once(Kind::outer, rows) : 1;
      for (const int panels : {1, most_panels}) {
        for (const Kind kind : {Kind::outer, converts ? Kind::converting_outer : Kind::outer}) {
          MicrokernelShape shape = tiling.shape(kind, rows, width);
          shape.panels = panels;
          kernels.prepare(shape);
        }
      }
      if (may_bound) {
        kernels.prepare(tiling.shape(Kind::bounded_pairs, rows, width));
        kernels.prepare(tiling.shape(Kind::bounded_fours, rows, width));
        kernels.prepare(tiling.shape(Kind::excess, 1, width));
      }
      if (!matmul.is_packed || tiling.widens()) {
        kernels.prepare(tiling.shape(Kind::copy, 1, width));
      }
    }
  }
  if (matmul.has_winograd_panels) {
    kernels.prepare({Kind::winograd_input});
    kernels.prepare({Kind::winograd_output});
  }
  if (matmul.quantized) {
    matmuls::prepare_quantized_dots(kernels, *matmul.quantized, matmul.n.constant());
  }
  if (matmul.is_packed) {
    return;
  }
  kernels.prepare({Kind::transpose});
  for (int rows = 1; rows <= tiling.inner_rows; ++rows) {
    for (int width = 1; width <= Tiling::inner_columns; ++width) {
      if (may_leave(width, Tiling::inner_columns)) {
        kernels.prepare({Kind::inner, rows, width, false});
        kernels.prepare({Kind::inner, rows, width, true});
      }
    }
  }
}

}  // namespace frit::runtime
