// Ops that give a copy of their input in which chosen elements are replaced or combined. Each finds
// its targets by reading, at its indices, an array that holds every element's own number.

#include "ir/ops/indexing/scatter.h"

#include <numeric>

#include "runtime/eager/arithmetic.h"
#include "runtime/eager/elementwise.h"
#include "runtime/eager/indexing.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/run.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;
using ir::Combine;
using ir::Negatives;
using Numbers = std::vector<std::int64_t>;

/// As `with_wide_type`, but f32 and the halves round to f32 after each step, as in PyTorch.
template <class Visit>
void with_arithmetic_type(DType dtype, const Visit& visit) {
  ir::widened(dtype) == DType::f32 ? visit(float{}) : with_wide_type(dtype, visit);
}

/// A c64 is held in double, but it too rounds after each step.
template <class Wide>
Wide in_own_precision(DType dtype, Wide left, Wide right, const auto& operation) {
  if constexpr (std::same_as<Wide, Complex>) {
    if (dtype == DType::c64) {
      return operation(std::complex<float>(left), std::complex<float>(right));
    }
  }
  return operation(left, right);
}

Array numbered(const Extents& sizes) {
  Array array = allocate_contiguous(DType::i64, sizes);
  Numbers numbers(array.numel());
  std::iota(numbers.begin(), numbers.end(), 0);
  write_elements(array, numbers);
  return array;
}

Extents extents_of(const ir::Shape& sizes) {
  Extents extents;
  for (const ir::SymInt& size : sizes) {
    extents.push_back(size.constant());
  }
  return extents;
}

Array as_element_of(std::string_view op, const Array& out, const Array& value) {
  return checked_conversion(value, out.dtype, ir::op_named(op));
}

template <class Wide>
Wide combined(Combine combine, Wide total, Wide value) {
  if constexpr (std::is_arithmetic_v<Wide>) {
    if (combine == Combine::amax || combine == Combine::amin) {
      return combine == Combine::amax ? scalar::greater(total, value)
                                      : scalar::lesser(total, value);
    }
  }
  if (combine == Combine::replace) {
    return value;
  }
  return combine == Combine::prod ? scalar::times(total, value) : scalar::plus(total, value);
}

template <class Wide>
void write_means(const Array& out, std::vector<Wide> totals, const Numbers& counts) {
  if constexpr (std::integral<Wide>) {
    write_elements(out, totals);  // Sums wrap at their own width.
    totals = read_elements<Wide>(out);
  }
  for (std::size_t index = 0; index < totals.size(); ++index) {
    const std::int64_t count = std::max<std::int64_t>(counts[index], 1);
    if constexpr (std::integral<Wide>) {
      totals[index] = scalar::floor_divide(totals[index], static_cast<Wide>(count));
    } else {
      totals[index] /= static_cast<decltype(std::real(Wide{}))>(count);
    }
  }
  write_elements(out, totals);
}

/// Sends the values, broadcast to the targets' sizes, to the elements of those numbers in turn.
void put(const Array& out, const Array& input, const Array& targets, const Array& given,
         Combine combine, bool include_self = true) {
  with_arithmetic_type(out.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> elements = read_elements<Wide>(input);
    const std::vector<Wide> values = read_elements<Wide>(broadcast_to(given, targets.sizes));
    const bool sums = combine == Combine::sum || combine == Combine::mean;
    Numbers counts(elements.size(), include_self ? 1 : 0);
    auto value = values.begin();
    for (const std::int64_t target : read_elements<std::int64_t>(targets)) {
      Wide& element = elements[target];
      if (counts[target]++ > 0) {
        element = in_own_precision(out.dtype, element, *value, [&](auto total, auto next) {
          return combined(combine, total, next);
        });
      } else {
        element = sums ? scalar::plus(Wide{}, *value) : *value;
      }
      ++value;
    }
    combine == Combine::mean ? write_means(out, elements, counts) : write_elements(out, elements);
  });
}

void put_elements(std::string_view op, const Array& out, const Array& input, std::int64_t dim,
                  const Array& index, const Array& src, Combine combine, bool include_self = true) {
  Array values = as_element_of(op, out, src);
  if (index.numel() == 0) {
    copy_elements(out, input);
    return;
  }
  const Array targets = allocate_contiguous(DType::i64, at_least_1d(index).sizes);
  take_along(op, targets, at_least_1d(numbered(input.sizes)), ir::wrap_axis(dim, input.rank()),
             index, Negatives::rejected);
  if (values.rank() > 0) {
    values.sizes = targets.sizes;
  }
  put(out, input, targets, values, combine, include_self);
}

void scatter(const Array& out, const Array& input, std::int64_t dim, const Array& index,
             const Array& src, const std::optional<std::string>& reduce) {
  put_elements("scatter", out, input, dim, index, src, ir::parse_scatter_combine(reduce));
}

void scatter_add(const Array& out, const Array& input, std::int64_t dim, const Array& index,
                 const Array& src) {
  put_elements("scatter_add", out, input, dim, index, src, Combine::sum);
}

void scatter_reduce(const Array& out, const Array& input, std::int64_t dim, const Array& index,
                    const Array& src, const std::string& reduce, bool include_self) {
  put_elements("scatter_reduce", out, input, dim, index, src, ir::parse_combine(reduce),
               include_self);
}

Array targets_at(std::string_view op, const Array& input, const std::vector<Array>& indices,
                 const std::optional<Axes>& dims, Negatives negatives) {
  std::vector<ir::Shape> shapes;
  shapes.reserve(indices.size());
  for (const Array& index : indices) {
    shapes.push_back(index.type().sizes);
  }
  const Array numbers = at_least_1d(numbered(input.sizes));
  const ir::Shape sizes = ir::plan_index(numbers.type().sizes, shapes, dims).sizes;
  Array targets = allocate_contiguous(DType::i64, extents_of(sizes));
  take(op, targets, numbers, indices, dims, negatives);
  return targets;
}

Array targets_under(const Array& input, const Array& mask, const std::optional<Axes>& dims) {
  Array numbers = numbered(input.sizes);
  Array flags = converted(mask, DType::boolean);
  const std::int64_t first = dims && !dims->empty() ? dims->front() : 0;
  if (mask.rank() == 0) {
    numbers = run(ir::make_call<Array>("unsqueeze", numbers, 0), nullptr).front();
    flags = at_least_1d(flags);
  }
  const std::int64_t count = std::ranges::count(read_elements<std::int64_t>(flags), 1);
  return run(ir::make_call<Array>("masked_select_static", numbers, flags, first, count), nullptr)
      .front();
}

[[noreturn]] void fail_count(std::string_view message, std::int64_t chosen, std::int64_t values) {
  throw Error(Error::Kind::index, fmt::format(fmt::runtime(message), fmt::arg("value", chosen),
                                              fmt::arg("limit", values)));
}

void index_put(const Array& out, const Array& input, const std::vector<Array>& indices,
               const Array& given, bool accumulate, const std::optional<Axes>& dims) {
  const Array values = as_element_of("index_put", out, given);
  const Combine combine = accumulate ? Combine::sum : Combine::replace;
  if (!ir::is_mask(indices[0].dtype)) {
    put(out, input, targets_at("index_put", input, indices, dims, Negatives::wrapped), values,
        combine);
    return;
  }
  const Array targets = targets_under(input, indices[0], dims);
  const auto [first, sizes] =
      ir::plan_mask(input.type().sizes, indices[0].type().sizes, values.type().sizes, dims);
  if (sizes[first] != 1 && sizes[first] != targets.sizes[first]) {
    fail_count(ir::unequal_count_message, targets.sizes[first], sizes[first].constant());
  }
  put(out, input, targets, values, combine);
}

Array slices_at(std::string_view op, const Array& input, std::int64_t dim, const Array& index,
                Negatives negatives = Negatives::rejected) {
  return targets_at(op, input, {flattened(index)}, Axes{dim}, negatives);
}

void index_copy(const Array& out, const Array& input, std::int64_t dim, const Array& index,
                const Array& source) {
  put(out, input, slices_at("index_copy", input, dim, index), source, Combine::replace);
}

/// Halves are left in f32.
Array scaled(const Array& array, const Array& factor) {
  Array products = allocate_contiguous(ir::widened(array.dtype), array.sizes);
  with_arithmetic_type(array.dtype, [&]<class Wide>(Wide) {
    const Wide scale = read_elements<Wide>(factor).front();
    std::vector<Wide> values = read_elements<Wide>(array);
    for (Wide& value : values) {
      value = in_own_precision(array.dtype, value, scale,
                               [](auto x, auto y) { return scalar::times(x, y); });
    }
    write_elements(products, values);
  });
  return products;
}

void index_add(const Array& out, const Array& input, std::int64_t dim, const Array& index,
               const Array& source, const std::optional<Array>& alpha) {
  const Array values = alpha ? scaled(source, as_element_of("index_add", out, *alpha)) : source;
  put(out, input, slices_at("index_add", input, dim, index), values, Combine::sum);
}

void index_reduce(const Array& out, const Array& input, std::int64_t dim, const Array& index,
                  const Array& source, const std::string& reduce, bool include_self) {
  put(out, input, slices_at("index_reduce", input, dim, index), source, ir::parse_combine(reduce),
      include_self);
}

void index_fill(const Array& out, const Array& input, std::int64_t dim, const Array& index,
                const Array& given) {
  const Array value = as_element_of("index_fill", out, given);
  put(out, input, slices_at("index_fill", input, dim, index, Negatives::wrapped), value,
      Combine::replace);
}

void masked_scatter(const Array& out, const Array& input, const Array& mask, const Array& source) {
  const Array targets = targets_under(out, broadcast_to(mask, out.sizes), std::nullopt);
  if (targets.numel() > source.numel()) {
    fail_count(ir::short_source_message, targets.numel(), source.numel());
  }
  Array values = flattened(source);
  values.sizes = targets.sizes;
  put(out, broadcast_to(input, out.sizes), targets, values, Combine::replace);
}

void view_scatter(const std::vector<Array>& outs, const ir::Call<Array>& call) {
  const Array& out = outs[0];
  copy_elements(out, call.operands[0]);
  copy_elements(out.view(ir::filled_view(call.map(std::mem_fn(&Array::type)), out.type())),
                call.operands[1]);
}

template <class Real>
void sum_rows(const Array& out, const Array& grad, const Numbers& rows, std::int64_t padding_idx,
              bool scale_grad_by_freq) {
  Numbers counts(out.sizes[0]);
  for (const std::int64_t row : rows) {
    ++counts[checked_index("embedding_dense_backward", row, out.sizes[0], Negatives::rejected)];
  }
  const std::int64_t width = out.sizes[1];
  const std::vector<Real> terms = read_elements<Real>(grad);
  std::vector<Real> totals(out.numel());
  for (std::int64_t term = 0; term < std::ssize(terms); ++term) {
    const std::int64_t row = rows[term / width];
    if (row != padding_idx) {
      const auto share = static_cast<Real>(scale_grad_by_freq ? counts[row] : 1);
      totals[(row * width) + (term % width)] += terms[term] / share;
    }
  }
  write_elements(out, totals);
}

void embedding_dense_backward(const Array& out, const Array& grad, const Array& indices,
                              std::int64_t /*num_weights*/, std::int64_t padding_idx,
                              bool scale_grad_by_freq) {
  const auto sum = out.dtype == DType::f64 ? sum_rows<double> : sum_rows<float>;
  sum(out, grad, read_elements<std::int64_t>(indices), padding_idx, scale_grad_by_freq);
}

}  // namespace

std::vector<Kernel> scatter_kernels() {
  return {
      {"scatter", kernel<scatter>},
      {"scatter_add", kernel<scatter_add>},
      {"scatter_reduce", kernel<scatter_reduce>},
      {"index_put", kernel<index_put>},
      {"index_copy", kernel<index_copy>},
      {"index_add", kernel<index_add>},
      {"index_reduce", kernel<index_reduce>},
      {"index_fill", kernel<index_fill>},
      {"masked_scatter", kernel<masked_scatter>},
      {"slice_scatter", view_scatter},
      {"select_scatter", view_scatter},
      {"diagonal_scatter", view_scatter},
      {"embedding_dense_backward", kernel<embedding_dense_backward>},
  };
}

}  // namespace frit::runtime::eager
