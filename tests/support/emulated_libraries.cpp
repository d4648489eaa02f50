#include "support/emulated_libraries.h"

#include <cmath>
#include <complex>

#include "ir/ops/primitives/linalg.h"
#include "ir/ops/primitives/vendors.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/run.h"
#include "runtime/gpu/libraries/lapack_types.h"

namespace frit::testing {
namespace {

namespace eager = runtime::eager;
namespace gpu = runtime::gpu;
namespace prim = ir::prim;
using runtime::Array;
using Arrays = std::vector<Array>;
using Complex = std::complex<double>;

Arrays parts_of(const HostMatrix& matrix) {
  const std::int64_t count = matrix.is_complex ? 2 : 1;
  Arrays parts;
  for (std::int64_t part = 0; part < count; ++part) {
    parts.push_back({matrix.dtype,
                     {matrix.rows, matrix.columns},
                     {count, count * matrix.leading},
                     static_cast<std::byte*>(matrix.data) + (part * size_of(matrix.dtype))});
  }
  return parts;
}

/// Hands out the results of a primitive in turn.
class Results {
 public:
  explicit Results(const ir::Call<Array>& call) : all_(eager::run(call, nullptr)) {}
  Results(const HostMatrix& a, const char* method)
      : Results(ir::call_of(prim::Linalg<Array>{parts_of(a), method})) {}

  Results& into(const Arrays& parts) {
    for (const Array& part : parts) {
      Array next = all_.at(taken_++);
      if (next.rank() < 2) {
        next.sizes = part.sizes;
        next.strides = {1, 1};
      }
      eager::copy_elements(part, next);
    }
    return *this;
  }
  Results& into(const HostMatrix& matrix) { return into(parts_of(matrix)); }
  Results& integers(void* data, std::int64_t count = 1) {
    return into({DType::i32, false, data, count});
  }

 private:
  Arrays all_;
  std::size_t taken_ = 0;
};

/// In row-major order.
std::vector<Complex> read(const HostMatrix& matrix) {
  std::vector<Complex> elements(matrix.rows * matrix.columns);
  for (Complex unit = 1; const Array& part : parts_of(matrix)) {
    for (auto element = elements.begin(); const double each : eager::read_elements<double>(part)) {
      *element++ += unit * each;
    }
    unit = {0, 1};
  }
  return elements;
}

void write(const HostMatrix& matrix, const std::vector<Complex>& elements) {
  for (bool is_real = true; const Array& part : parts_of(matrix)) {
    std::vector<double> values;
    values.reserve(elements.size());
    for (const Complex& element : elements) {
      values.push_back(is_real ? element.real() : element.imag());
    }
    eager::write_elements(part, values);
    is_real = false;
  }
}

void spoil(const HostMatrix& matrix, bool only_above_diagonal = false) {
  for (const Array& part : parts_of(matrix)) {
    std::vector<double> values = eager::read_elements<double>(part);
    for (std::int64_t at = 0; at < std::ssize(values); ++at) {
      if (!only_above_diagonal || at / matrix.columns < at % matrix.columns) {
        values[at] = std::nan("");
      }
    }
    eager::write_elements(part, values);
  }
}

HostMatrix matrix_at(const Array& batch, std::int64_t index) {
  return {batch.dtype, batch.sizes[3] == 2, gpu::ColumnMajor{batch}.at(index), batch.sizes[2],
          batch.sizes[1]};
}

void run_routine(const prim::VendorLinalg<Array>& given, const Arrays& out, std::int64_t index) {
  const auto at = [index](const Array& array) { return gpu::ColumnMajor{array}.at(index); };
  const HostMatrix a = matrix_at(out[0], index);
  if (given.routine == "potrf") {
    potrf_lower(a, at(out[1]));
  } else if (given.routine == "getrf") {
    getrf(a, at(out[1]), at(out[2]));
  } else if (given.routine == "geqrf") {
    geqrf(a, at(out[1]));
  } else if (given.routine == "orgqr") {
    orgqr(a, at(given.other.value()), given.other.value().sizes[1]);
  } else if (given.routine == "syevd") {
    syevd_lower(a, given.options == "V", at(out[1]), at(out[2]));
  } else if (given.routine == "gesvd") {
    HostMatrix vh = matrix_at(out[3], index);
    gesvd(a, given.options[0], at(out[2]), matrix_at(out[1], index), vh, at(out[4]));
  } else {
    trsm(matrix_at(given.other.value(), index), given.options[0] == 'U', given.options[1] == 'U',
         a);
  }
}

}  // namespace

void potrf_lower(const HostMatrix& a, void* info) {
  Results(a, "cholesky").into(a).integers(info);
  spoil(a, true);
}

void getrf(const HostMatrix& a, void* pivots, void* info) {
  Results(a, "lu").into(a).integers(pivots, std::min(a.rows, a.columns)).integers(info);
}

void geqrf(const HostMatrix& a, void* tau) {
  Results(a, "geqrf").into(a).into({a.dtype, a.is_complex, tau, std::min(a.rows, a.columns)});
}

void orgqr(const HostMatrix& a, const void* tau, std::int64_t reflectors) {
  const std::vector<Complex> packed = read(a);
  const auto factors = read({a.dtype, a.is_complex, const_cast<void*>(tau), reflectors});
  std::vector<Complex> q(packed.size());
  for (std::int64_t column = 0; column < a.columns; ++column) {
    const auto element = [&](std::int64_t row) -> Complex& {
      return q[(row * a.columns) + column];
    };
    element(column) = 1;
    for (std::int64_t k = reflectors; k-- > 0;) {
      const auto v = [&](std::int64_t row) { return row == k ? 1 : packed[(row * a.columns) + k]; };
      Complex dot = 0;
      for (std::int64_t row = k; row < a.rows; ++row) {
        dot += std::conj(v(row)) * element(row);
      }
      for (std::int64_t row = k; row < a.rows; ++row) {
        element(row) -= factors[k] * v(row) * dot;
      }
    }
  }
  write(a, q);
}

void syevd_lower(const HostMatrix& a, bool has_vectors, void* values, void* info) {
  Results(a, "eigh").into({a.dtype, false, values, a.rows}).into(a).integers(info);
  if (!has_vectors) {
    spoil(a);
  }
}

void gesvd(const HostMatrix& a, char job, void* values, const HostMatrix& u, const HostMatrix& vh,
           void* info) {
  const HostMatrix singular{a.dtype, false, values, a.columns};
  if (job == 'N') {
    Results(a, "svdvals").into(singular).integers(info);
  } else {
    Results(a, job == 'A' ? "svd_full" : "svd").into(u).into(singular).into(vh).integers(info);
  }
  spoil(a);
}

void trsm(const HostMatrix& a, bool is_upper, bool has_unit_diagonal, const HostMatrix& b) {
  const prim::Solve<Array> system{parts_of(a), parts_of(b), true, is_upper, has_unit_diagonal};
  Results(ir::call_of(system)).into(b);
}

void fft(const HostMatrix& from, const HostMatrix& to, std::int64_t length, bool is_inverse) {
  const auto rows_of = [](const HostMatrix& matrix) {
    Arrays parts = parts_of(matrix);
    for (Array& part : parts) {
      part = eager::permuted(part, {1, 0});
    }
    return parts;
  };
  const bool is_real = !from.is_complex || !to.is_complex;
  Results(ir::call_of(prim::Fft<Array>{rows_of(from), length, is_inverse, is_real}))
      .into(rows_of(to));
  if (is_real) {
    spoil(from);
  }
}

void multiply_on_host(const gpu::Gemm& gemm) {
  const auto elements = [&](const gpu::Matrices& given, std::int64_t rows, std::int64_t columns) {
    return eager::read_elements<double>({gemm.dtype,
                                         {gemm.batch, rows, columns},
                                         {given.batch_stride, given.transposed ? 1 : given.leading,
                                          given.transposed ? given.leading : 1},
                                         const_cast<std::byte*>(given.data)});
  };
  const std::vector<double> left = elements(gemm.left, gemm.rows, gemm.depth);
  const std::vector<double> right = elements(gemm.right, gemm.depth, gemm.columns);
  std::vector<double> sums(gemm.batch * gemm.rows * gemm.columns);
  for (std::int64_t row = 0; row < gemm.batch * gemm.rows; ++row) {
    const double* const matrix = right.data() + (row / gemm.rows * gemm.depth * gemm.columns);
    double* const totals = sums.data() + (row * gemm.columns);
    for (std::int64_t step = 0; step < gemm.depth; ++step) {
      const double factor = left[(row * gemm.depth) + step];
      for (std::int64_t column = 0; column < gemm.columns; ++column) {
        totals[column] += factor * matrix[(step * gemm.columns) + column];
      }
    }
  }
  const Array result{gemm.result_dtype,
                     {gemm.batch, gemm.rows, gemm.columns},
                     {gemm.result_stride, gemm.columns, 1},
                     gemm.result};
  eager::write_elements(result, sums);
}

gpu::Answer run_on_host(const gpu::Work& work) {
  if (const auto given = ir::match<prim::VendorFft>(work.call)) {
    const auto columns_of = [](const Array& rows) {
      return HostMatrix{rows.dtype, rows.sizes[2] == 2, rows.data, rows.sizes[1], rows.sizes[0]};
    };
    fft(columns_of(given->rows), columns_of(work.results[0]), given->length.constant(),
        given->is_inverse);
    return 0;
  }
  const auto given = ir::match<prim::VendorLinalg>(work.call);
  for (std::int64_t index = 0; given && index < given->matrices.sizes[0]; ++index) {
    run_routine(*given, work.results, index);
  }
  return given ? gpu::Answer(0) : std::nullopt;
}

}  // namespace frit::testing
