// Ops that add probabilities along a sequence.

#include <cmath>

#include "ir/ops/axes.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

double log_of_one_plus(double x) {
  return std::log1p(x);
}

Complex log_of_one_plus(Complex x) {
  return std::log(1.0 + x);
}

template <class Wide>
void accumulate_rows(const Array& out, const Array& rows) {
  std::vector<Wide> values = read_elements<Wide>(rows);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (at % rows.sizes.back() == 0) {
      continue;
    }
    const bool is_earlier_greater = std::real(values[at - 1]) > std::real(values[at]);
    const Wide greater = values[is_earlier_greater ? at - 1 : at];
    const Wide lesser = values[is_earlier_greater ? at : at - 1];
    const bool is_settled = std::isinf(std::real(greater)) && !std::isnan(std::abs(lesser));
    values[at] = is_settled ? greater : greater + log_of_one_plus(std::exp(lesser - greater));
  }
  write_elements(out, values);
}

void logcumsumexp(const Array& out, const Array& input, std::int64_t dim) {
  if (input.rank() == 0) {
    copy_elements(out, input);
    return;
  }
  const std::int64_t axis = ir::wrap_axis(dim, input.rank());
  ir::Axes order = ir::other_axes({axis}, input.rank());
  order.push_back(axis);
  (ir::is_complex(input.dtype)
       ? accumulate_rows<Complex>
       : accumulate_rows<double>)(permuted(out, order), permuted(input, order));
}

}  // namespace

std::vector<Kernel> sequence_kernels() {
  return {{"logcumsumexp", kernel<logcumsumexp>}};
}

}  // namespace frit::runtime::eager
