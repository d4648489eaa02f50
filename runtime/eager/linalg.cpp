// The primitives that the decompositions of linear algebra and Fourier transforms emit. Eager mode
// gives LAPACK no microkernels and inlines no small matrices, so it can be the oracle for both.

#include "runtime/cpu/linalg/linalg.h"

#include "runtime/core/frame.h"
#include "runtime/cpu/fft/fft.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

void linalg(const std::vector<Array>& outs, const ir::Call<Array>& call) {
  run_linalg(call, outs, {});
}

void fft(const std::vector<Array>& outs, const ir::Call<Array>& call) {
  run_fft(call, outs, 1);
}

void check(const Array& out, const Array& input, const Array& valid, const std::string& message,
           const std::optional<ir::SymInt>& limit) {
  const std::vector<std::int64_t> flags = read_elements<std::int64_t>(valid);
  if (const auto fault = std::ranges::find(flags, 0); fault != flags.end()) {
    throw error_of({message, limit}, read_elements<std::int64_t>(input)[fault - flags.begin()]);
  }
  copy_elements(out, input);
}

void gather(const Array& out, const Array& input, const std::vector<Array>& indices) {
  const auto bytes = static_cast<std::int64_t>(size_of(input.dtype));
  std::vector<std::int64_t> offsets(out.numel());
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    for (auto offset = offsets.begin();
         const auto at : read_elements<std::int64_t>(indices[axis])) {
      *offset++ += std::max<std::int64_t>(std::min(at, input.sizes[axis] - 1), 0) *
                   input.strides[axis] * bytes;
    }
  }
  // A primitive's result is contiguous.
  for (std::byte* element = out.data; const std::int64_t offset : offsets) {
    element = input.numel() == 0 ? std::fill_n(element, bytes, std::byte())
                                 : std::copy_n(input.data + offset, bytes, element);
  }
}

}  // namespace

std::vector<Kernel> linalg_kernels() {
  return {
      {"prim.linalg", linalg},       {"prim.solve", linalg},          {"prim.fft", fft},
      {"prim.check", kernel<check>}, {"prim.gather", kernel<gather>},
  };
}

}  // namespace frit::runtime::eager
