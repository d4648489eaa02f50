#include "runtime/gpu/library_calls.h"

#include <algorithm>

#include "ir/ops/primitives/vendors.h"

namespace frit::runtime::gpu {
namespace {

namespace prim = ir::prim;

Array array_at(const ir::Strided& place, DType dtype, const ir::Shape& sizes,
               const CallContext& context) {
  return {.dtype = dtype,
          .sizes = context.frame.values_of(sizes),
          .strides = context.frame.values_of(place.strides),
          .data = context.frame.address_of(place, dtype),
          .device = context.queue.context().device()};
}

bool run(const ir::Matmul& matmul, const ir::LibraryCall& call, const CallContext& context) {
  const auto operand = [&](std::size_t index, const ir::SymInt& rows, const ir::SymInt& columns) {
    Array array = array_at(call.operands[index], matmul.narrow_left.value_or(call.dtype),
                           call.batch, context);
    array.sizes.push_back(context.frame.value_of(rows));
    array.sizes.push_back(context.frame.value_of(columns));
    return array;
  };
  return multiply(context.queue.driver(),
                  {.left = operand(0, matmul.m, matmul.k),
                   .right = operand(1, matmul.k, matmul.n),
                   .result = context.frame.address_of(call.result),
                   .result_dtype = call.dtype,
                   .workspace = context.scratch.bytes()},
                  context.fallback, context.stream);
}

/// One call for which `prim::is_vendor_call` holds.
class VendorCall {
 public:
  VendorCall(const ir::CustomCall& custom, const ir::LibraryCall& step, const CallContext& context)
      : context_(context),
        work_{.call = {custom.call.op, arrays_at(step.operands, custom.call.operands),
                       custom.call.arguments},
              .stream = context.stream},
        destinations_(arrays_at(custom.results, custom.result_types)) {
    for (ir::Argument& argument : work_.call.arguments) {
      if (auto* size = std::get_if<ir::SymInt>(&argument)) {
        *size = context.frame.value_of(*size);
      } else if (auto* sizes = std::get_if<ir::Shape>(&argument)) {
        const Extents values = context.frame.values_of(*sizes);
        sizes->assign(values.begin(), values.end());
      }
    }
  }

  bool run() {
    const auto is_empty = [](const Array& array) { return array.numel() == 0; };
    if (std::ranges::all_of(destinations_, is_empty)) {
      return true;
    }
    prepare();
    if (!run_in_library()) {
      work_.results = context_.fallback(work_.call);
      may_replay_ = false;
    }
    for (std::size_t index = 0; index < destinations_.size(); ++index) {
      if (work_.results[index].data != destinations_[index].data) {
        copy(destinations_[index], work_.results[index]);
      }
    }
    return may_replay_;
  }

 private:
  [[nodiscard]] std::vector<Array> arrays_at(const std::vector<ir::Strided>& places,
                                             const std::vector<ir::TensorType>& types) const {
    std::vector<Array> arrays;
    arrays.reserve(places.size());
    for (const ir::Strided& place : places) {
      const ir::TensorType& type = types[arrays.size()];
      arrays.push_back(array_at(place, type.dtype, type.sizes, context_));
    }
    return arrays;
  }

  void copy(const Array& to, const Array& from) const {
    if (to.numel() > 0) {
      context_.queue.driver().copy(to.data, from.data, to.numel() * size_of(to.dtype),
                                   context_.stream);
    }
  }

  Array new_like(const Array& array) {
    may_replay_ = false;
    return context_.queue.allocate_array(array.dtype, array.sizes, array.strides);
  }

  /// Makes the work what `Work` promises.
  void prepare() {
    const auto is_aligned = [](const Array& array) {
      return array.numel() == 0 ||
             reinterpret_cast<std::uintptr_t>(array.data) % Work::alignment == 0;
    };
    const auto fft = ir::match<prim::VendorFft>(work_.call);
    for (Array& operand : work_.call.operands) {
      if (!is_aligned(operand) || (fft && fft->is_real)) {
        const Array original = std::exchange(operand, new_like(operand));
        copy(operand, original);
      }
    }
    for (const Array& destination : destinations_) {
      work_.results.push_back(is_aligned(destination) ? destination : new_like(destination));
    }
    const bool is_linalg = ir::kind_of(work_.call) == prim::Kind::vendor_linalg;
    if (is_linalg) {
      copy(work_.results.front(), work_.call.operands.front());
    }
    // The solvers wait for the stream, and the plans of Fourier transforms do not last.
    may_replay_ = may_replay_ && !is_linalg && !fft;
  }

  bool run_in_library() {
    while (true) {
      work_.workspace = context_.scratch.bytes();
      const Answer needed = context_.queue.driver().run(work_);
      if (!needed || *needed <= work_.workspace.size()) {
        return needed.has_value();
      }
      context_.scratch.reserve(*needed);
      may_replay_ = false;
    }
  }

  const CallContext& context_;
  Work work_;
  std::vector<Array> destinations_;
  bool may_replay_ = true;
};

}  // namespace

bool run_library_call(const ir::LibraryCall& call, const CallContext& context) {
  if (const ir::Matmul* matmul = call.matmul()) {
    return run(*matmul, call, context);
  }
  return VendorCall(std::get<ir::CustomCall>(call.work), call, context).run();
}

}  // namespace frit::runtime::gpu
