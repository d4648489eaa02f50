// Reductions, scans and sorts.

#include <algorithm>
#include <functional>
#include <numeric>

#include "ir/ops/axes.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;
using ir::Reduction;
using Dims = std::optional<Axes>;
using Outputs = std::vector<Array>;
using Positions = std::vector<std::int64_t>;

/// Writes `summarise(row)` for each row.
template <class Wide, class Summarise>
void reduce_rows(const Array& out, const Array& input, const Axes& axes,
                 const Summarise& summarise) {
  std::vector<decltype(summarise(std::span<Wide>()))> results;
  for (const std::span<Wide> row : Rows<Wide>(input, axes)) {
    results.push_back(summarise(row));
  }
  write_elements(out, results);
}

/// Replaces each element with the sum or product so far, and gives that of the whole row.
template <class Wide>
Wide accumulate(std::span<Wide> row, Reduction reduction) {
  if constexpr (std::floating_point<Wide>) {
    // In f64, so that it overflows where PyTorch's and NumPy's products of f64 do.
    if (reduction == Reduction::prod) {
      std::partial_sum(row.begin(), row.end(), row.begin(), std::multiplies());
      return row.empty() ? 1 : row.back();
    }
  }
  Accumulator<Wide> total = reduction == Reduction::sum ? 0 : 1;
  for (Wide& element : row) {
    const auto term = static_cast<Accumulator<Wide>>(element);
    total = reduction == Reduction::sum ? total + term : total * term;
    element = static_cast<Wide>(total);
  }
  return static_cast<Wide>(total);
}

template <Reduction reduction>
void total(const Array& out, const Array& input, const Dims& dim) {
  with_wide_type(out.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(out, converted(input, out.dtype), ir::reduced_axes(dim, input.rank()),
                      [](std::span<Wide> row) { return accumulate(row, reduction); });
  });
}

void mean(const Array& out, const Array& input, const Dims& dim) {
  with_inexact_type(out.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(out, converted(input, out.dtype), ir::reduced_axes(dim, input.rank()),
                      [](std::span<Wide> row) {
                        return sum_of(row, std::identity()) / static_cast<double>(row.size());
                      });
  });
}

template <Reduction reduction>
void scan(const Array& out, const Array& input, std::int64_t dim) {
  with_wide_type(out.dtype, [&]<class Wide>(Wide) {
    Rows<Wide> rows(converted(input, out.dtype), ir::reduced_axes(dim, input.rank()));
    for (const std::span<Wide> row : rows) {
      accumulate(row, reduction);
    }
    rows.write(out);
  });
}

/// The position of the first NaN, or else of the first element that no other beats.
template <class Beats, class Wide>
std::int64_t winner_of(std::span<Wide> row) {
  std::int64_t winner = 0;
  for (std::int64_t position = 0; position < std::ssize(row); ++position) {
    if (std::isnan(row[position])) {
      return position;
    }
    winner = Beats()(row[position], row[winner]) ? position : winner;
  }
  return winner;
}

template <class Summarise>
void reduce_ordered_rows(const Array& out, const Array& input, const Axes& axes,
                         const Summarise& summarise) {
  with_ordered_type(input.dtype,
                    [&]<class Wide>(Wide) { reduce_rows<Wide>(out, input, axes, summarise); });
}

template <class Beats>
void extreme(const Array& out, const Array& input, const Dims& dim) {
  reduce_ordered_rows(out, input, ir::reduced_axes(dim, input.rank()),
                      [](auto row) { return row[winner_of<Beats>(row)]; });
}

template <class Beats>
void overall_extreme(const Array& out, const Array& input) {
  extreme<Beats>(out, input, std::nullopt);
}

template <class Beats>
void position(const Array& out, const Array& input, std::optional<std::int64_t> dim) {
  reduce_ordered_rows(out, input, ir::reduced_axes(dim, input.rank()),
                      [](auto row) { return winner_of<Beats>(row); });
}

template <class Beats>
void extreme_and_position(const std::vector<Array>& outs, const Array& input, std::int64_t dim) {
  extreme<Beats>(outs[0], input, Axes{dim});
  position<Beats>(outs[1], input, dim);
}

/// `any` if `decisive` is true, and `all` if it is false.
template <bool decisive>
void truth(const Array& out, const Array& input, const Dims& dim) {
  reduce_rows<std::int64_t>(
      out, converted(input, DType::boolean), ir::listed_axes(dim, input.rank()),
      [](auto row) -> std::int64_t { return (std::ranges::count(row, decisive) > 0) == decisive; });
}

void logsumexp(const Array& out, const Array& input, const Dims& dim) {
  with_inexact_type(out.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(out, input, ir::reduced_axes(dim, input.rank()), [](std::span<Wide> row) {
      const double peak = peak_of(row);
      const double shift = std::isinf(peak) ? 0 : peak;
      return std::log(sum_of(row, [&](Wide element) { return std::exp(element - shift); })) + shift;
    });
  });
}

template <class Wide>
double variance_of(std::span<Wide> row, double correction) {
  const Wide mean = mean_of(row);
  const double squares = sum_of(row, [&](Wide element) { return std::norm(element - mean); });
  const double freedom = row.empty() ? 0 : static_cast<double>(row.size()) - correction;
  return squares / std::max(freedom, 0.0);
}

template <bool takes_root>
void spread(const Array& out, const Array& input, const Dims& dim, double correction) {
  with_inexact_type(input.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(out, input, ir::reduced_axes(dim, input.rank()), [&](std::span<Wide> row) {
      const double variance = variance_of(row, correction);
      return takes_root ? std::sqrt(variance) : variance;
    });
  });
}

void variance_and_mean(const std::vector<Array>& outs, const Array& input, const Dims& dim,
                       double correction) {
  spread<false>(outs[0], input, dim, correction);
  with_inexact_type(input.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(outs[1], input, ir::reduced_axes(dim, input.rank()), mean_of<Wide>);
  });
}

void vector_norm(const Array& out, const Array& input, double ord, const Dims& dim) {
  with_inexact_type(input.dtype, [&]<class Wide>(Wide) {
    reduce_rows<Wide>(out, input, ir::reduced_axes(dim, input.rank()),
                      [&](std::span<Wide> row) { return norm_of(row, ord, out.dtype); });
  });
}

/// Writes the elements at the first of the positions that `choose(row)` gives, and those positions.
template <class Wide, class Choose>
void choose_from(const Outputs& outs, const Array& input, const ir::Axes& axes,
                 const Choose& choose) {
  std::vector<Wide> values;
  Positions indices;
  for (const std::span<Wide> row : Rows<Wide>(input, axes)) {
    Positions chosen = choose(row);
    chosen.resize(length_along(outs[0], axes));
    for (const std::int64_t position : chosen) {
      values.push_back(row[position]);
      indices.push_back(position);
    }
  }
  write_elements(with_axes_last(outs[0], axes), values);
  write_elements(with_axes_last(outs[1], axes), indices);
}

template <class Choose>
void choose_along(const Outputs& outs, const Array& input, std::int64_t dim, const Choose& choose) {
  const ir::Axes axes = ir::reduced_axes(dim, input.rank());
  with_ordered_type(input.dtype,
                    [&]<class Wide>(Wide) { choose_from<Wide>(outs, input, axes, choose); });
}

void sort(const Outputs& outs, const Array& input, std::int64_t dim, bool descending) {
  choose_along(outs, input, dim, [descending](auto row) {
    Positions order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::int64_t first, std::int64_t second) {
      const auto low = row[descending ? second : first];
      const auto high = row[descending ? first : second];
      return low < high || (std::isnan(high) && !std::isnan(low));
    });
    return order;
  });
}

void argsort(const Array& out, const Array& input, std::int64_t dim, bool descending) {
  sort({allocate_contiguous(input.dtype, input.sizes), out}, input, dim, descending);
}

void topk(const Outputs& outs, const Array& input, std::int64_t /*k*/, std::int64_t dim,
          bool largest) {
  sort(outs, input, dim, largest);
}

template <bool greatest>
void running_extreme(const Outputs& outs, const Array& input, std::int64_t dim) {
  choose_along(outs, input, dim, [](auto row) {
    Positions leaders;
    std::int64_t leader = 0;
    for (std::int64_t position = 0; position < std::ssize(row); ++position) {
      const bool leads = greatest ? row[position] >= row[leader] : row[position] <= row[leader];
      leader = leads || std::isnan(row[position]) ? position : leader;
      leaders.push_back(leader);
    }
    return leaders;
  });
}

}  // namespace

std::vector<Kernel> reduction_kernels() {
  using Larger = std::greater<>;
  using Smaller = std::less<>;
  return {
      {"sum", kernel<total<Reduction::sum>>},
      {"prod", kernel<total<Reduction::prod>>},
      {"mean", kernel<mean>},
      {"amax", kernel<extreme<Larger>>},
      {"amin", kernel<extreme<Smaller>>},
      {"max", kernel<overall_extreme<Larger>>},
      {"min", kernel<overall_extreme<Smaller>>},
      {"max.dim", kernel<extreme_and_position<Larger>>},
      {"min.dim", kernel<extreme_and_position<Smaller>>},
      {"argmax", kernel<position<Larger>>},
      {"argmin", kernel<position<Smaller>>},
      {"any", kernel<truth<true>>},
      {"all", kernel<truth<false>>},
      {"logsumexp", kernel<logsumexp>},
      {"cumsum", kernel<scan<Reduction::sum>>},
      {"cumprod", kernel<scan<Reduction::prod>>},
      {"var", kernel<spread<false>>},
      {"std", kernel<spread<true>>},
      {"var_mean", kernel<variance_and_mean>},
      {"vector_norm", kernel<vector_norm>},
      {"sort", kernel<sort>},
      {"argsort", kernel<argsort>},
      {"topk", kernel<topk>},
      {"cummax", kernel<running_extreme<true>>},
      {"cummin", kernel<running_extreme<false>>},
  };
}

}  // namespace frit::runtime::eager
