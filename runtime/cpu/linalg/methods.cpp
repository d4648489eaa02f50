#include "runtime/cpu/linalg/methods.h"

#include <cmath>
#include <limits>
#include <vector>

#include "runtime/cpu/linalg/lapack.h"
#include "runtime/cpu/linalg/ldl.h"

namespace frit::runtime::linalg {
namespace {

using ir::prim::Method;

/// Calls a routine twice: first to ask how much scratch it wants, and then with that scratch.
template <class T>
void with_scratch(const auto& call) {
  T wanted = 0;
  call(&wanted, -1);
  // The size comes back as a float, which may have been rounded down.
  const double size = (static_cast<double>(std::real(wanted)) * (1 + 0x1p-22)) + 1;
  const Dense<T> scratch(static_cast<int64_t>(size), 1);
  call(scratch.data(), scratch.rows());
}

/// The routines that iterate want scratch of a few times K * K elements, and count it in an int.
void require_countable_scratch(int64_t k) {
  if (constexpr int64_t largest = 20'000; k > largest) {
    fail(Error::Kind::resource, "linalg: LAPACK takes matrices of order at most {}, got {}",
         largest, k);
  }
}

template <class T>
void clear(const Dense<T>& matrix, Triangle beyond_diagonal) {
  for (int64_t column = 0; column < matrix.columns(); ++column) {
    const int64_t rows = matrix.rows();
    if (beyond_diagonal == Triangle::upper) {
      std::fill_n(&matrix(0, column), std::min(column, rows), T());
    } else if (column + 1 < rows) {
      std::fill_n(&matrix(column + 1, column), rows - column - 1, T());
    }
  }
}

template <class T>
void fill_with_nan(const Dense<T>& matrix) {
  constexpr std::size_t parts = is_complex<T> ? 2 : 1;
  std::fill_n(reinterpret_cast<RealOf<T>*>(matrix.data()),
              parts * matrix.stride() * matrix.columns(),
              std::numeric_limits<RealOf<T>>::quiet_NaN());
}

/// The routines that iterate may not end if they meet a NaN or an infinity, so they never do.
struct Faults {
  bool has_nan = false;
  bool has_infinity = false;

  template <class T>
  explicit Faults(const Dense<T>& matrix) {
    for (int64_t column = 0; column < matrix.columns(); ++column) {
      for (const T& element : std::span(&matrix(0, column), matrix.rows())) {
        has_nan |= std::isnan(std::real(element)) || std::isnan(std::imag(element));
        has_infinity |= std::isinf(std::real(element)) || std::isinf(std::imag(element));
      }
    }
  }
  [[nodiscard]] bool any() const { return has_nan || has_infinity; }
};

template <class T>
void cholesky(Item& item) {
  const Dense<T> a = item.load<T>();
  int info = 0;
  auto* const potrf = a.rows() <= largest_unblocked_order
                          ? routine<T>(spotf2_, dpotf2_, cpotf2_, zpotf2_)
                          : routine<T>(spotrf_, dpotrf_, cpotrf_, zpotrf_);
  potrf('L', a.rows(), a.data(), a.stride(), info, 1);
  clear(a, Triangle::upper);
  item.store(a);
  item.store_info(info);
}

template <class T>
void lu(Item& item) {
  const Dense<T> a = item.load<T>();
  std::vector<int> pivots(std::min(a.rows(), a.columns()));
  const int info = factor_lu(a, pivots.data());
  item.store(a);
  const auto result = item.next_result<std::int32_t>();
  for (int64_t row = 0; row < result.rows; ++row) {
    result.set(row, 0, pivots[row]);
  }
  item.store_info(info);
}

template <class T>
void qr(Item& item, Method method) {
  const Dense<T> a = item.load<T>();
  const int k = std::min(a.rows(), a.columns());
  const Dense<T> tau(k, 1);
  int info = 0;
  with_scratch<T>([&](T* scratch, int size) {
    if (k > 0) {
      routine<T>(sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_)(a.rows(), a.columns(), a.data(), a.stride(),
                                                     tau.data(), scratch, size, info);
    }
  });
  if (method == Method::geqrf) {
    item.store(a);
    item.store(tau);
    return;
  }
  const Dense<T> q(a.rows(), method == Method::qr ? k : a.rows());
  for (int64_t column = 0; column < k; ++column) {
    std::copy_n(&a(0, column), a.rows(), &q(0, column));
  }
  with_scratch<T>([&](T* scratch, int size) {
    routine<T>(sorgqr_, dorgqr_, cungqr_, zungqr_)(q.rows(), q.columns(), k, q.data(), q.stride(),
                                                   tau.data(), scratch, size, info);
  });
  clear(a, Triangle::lower);
  item.store(q);
  item.store(a);
}

template <class T>
int hermitian_eigenvalues(const Dense<T>& a, const Dense<RealOf<T>>& values, bool has_vectors) {
  const int n = a.rows();
  const char job = has_vectors ? 'V' : 'N';
  std::vector<int> integers(3 + (5 * n));
  int info = 0;
  // These sizes are those that LAPACK documents.
  const Dense<RealOf<T>> reals(is_complex<T> ? 1 + ((5 + (has_vectors ? 2 * n : 0)) * n) : 0, 1);
  with_scratch<T>([&](T* scratch, int size) {
    auto* const syevd = routine<T>(ssyevd_, dsyevd_, cheevd_, zheevd_);
    const int integer_count = static_cast<int>(integers.size());
    if constexpr (is_complex<T>) {
      syevd(job, 'L', n, a.data(), a.stride(), values.data(), scratch, size, reals.data(),
            reals.rows(), integers.data(), integer_count, info, 1, 1);
    } else {
      syevd(job, 'L', n, a.data(), a.stride(), values.data(), scratch, size, integers.data(),
            integer_count, info, 1, 1);
    }
  });
  return info;
}

/// As in PyTorch, NaN is a failure, and an infinity gives NaNs.
template <class T>
void eigh(Item& item, bool has_vectors) {
  const Dense<T> a = item.load<T>();
  require_countable_scratch(a.rows());
  clear(a, Triangle::upper);
  const Dense<RealOf<T>> values(a.rows(), 1);
  const Faults faults(a);
  const int info = faults.any() ? faults.has_nan : hermitian_eigenvalues(a, values, has_vectors);
  if (faults.any()) {
    fill_with_nan(values);
    fill_with_nan(a);
  }
  item.store(values);
  if (has_vectors) {
    item.store(a);
  }
  item.store_info(info);
}

/// For a pair of conjugate eigenvalues, the real routine gives the two parts of the first's vector.
template <class Real>
void unpack_pairs(const Dense<Real>& packed, const Dense<std::complex<Real>>& values,
                  const Dense<std::complex<Real>>& vectors) {
  for (int64_t column = 0; column < vectors.columns(); ++column) {
    const Real imag = values(column, 0).imag();
    for (int64_t row = 0; row < vectors.rows(); ++row) {
      if (imag > 0 && column + 1 < vectors.columns()) {
        vectors(row, column) = {packed(row, column), packed(row, column + 1)};
      } else if (imag < 0 && column > 0) {
        vectors(row, column) = {packed(row, column - 1), -packed(row, column)};
      } else {
        vectors(row, column) = packed(row, column);
      }
    }
  }
}

/// `vectors` has no columns if they are not wanted.
template <class T, class Complex>
int eigenvalues(const Dense<T>& a, const Dense<Complex>& values, const Dense<Complex>& vectors) {
  const int n = a.rows();
  const char job = vectors.columns() > 0 ? 'V' : 'N';
  auto* const geev = routine<T>(sgeev_, dgeev_, cgeev_, zgeev_);
  const Dense<RealOf<T>> reals(n, 2);
  int info = 0;
  if constexpr (is_complex<T>) {
    with_scratch<T>([&](T* scratch, int size) {
      geev('N', job, n, a.data(), a.stride(), values.data(), vectors.data(), 1, vectors.data(),
           vectors.stride(), scratch, size, reals.data(), info, 1, 1);
    });
  } else {
    const Dense<T> packed(n, vectors.columns());
    with_scratch<T>([&](T* scratch, int size) {
      geev('N', job, n, a.data(), a.stride(), &reals(0, 0), &reals(0, 1), packed.data(), 1,
           packed.data(), packed.stride(), scratch, size, info, 1, 1);
    });
    for (int64_t row = 0; row < n; ++row) {
      values(row, 0) = {reals(row, 0), reals(row, 1)};
    }
    unpack_pairs(packed, values, vectors);
  }
  return info;
}

template <class T>
void eig(Item& item, bool has_vectors) {
  using Complex = std::complex<RealOf<T>>;
  const Dense<T> a = item.load<T>();
  require_countable_scratch(a.rows());
  const Dense<Complex> values(a.rows(), 1);
  const Dense<Complex> vectors(a.rows(), has_vectors ? a.rows() : 0);
  const int info = Faults(a).any() ? 1 : eigenvalues(a, values, vectors);
  if (info != 0) {
    fill_with_nan(values);
    fill_with_nan(vectors);
  }
  item.store(values);
  if (has_vectors) {
    item.store(vectors);
  }
  item.store_info(info);
}

template <class T>
int singular_values(char job, const Dense<T>& a, const Dense<T>& u, const Dense<RealOf<T>>& values,
                    const Dense<T>& vh) {
  const int64_t k = values.rows();
  const int64_t longer = std::max(a.rows(), a.columns());
  std::vector<int> integers(8 * k);
  const int64_t real_count = job == 'N' ? 7 * k : k * std::max((5 * k) + 7, (2 * (longer + k)) + 1);
  const Dense<RealOf<T>> reals(is_complex<T> ? real_count : 0, 1);
  int info = 0;
  with_scratch<T>([&](T* scratch, int size) {
    auto* const gesdd = routine<T>(sgesdd_, dgesdd_, cgesdd_, zgesdd_);
    if constexpr (is_complex<T>) {
      gesdd(job, a.rows(), a.columns(), a.data(), a.stride(), values.data(), u.data(), u.stride(),
            vh.data(), vh.stride(), scratch, size, reals.data(), integers.data(), info, 1);
    } else {
      gesdd(job, a.rows(), a.columns(), a.data(), a.stride(), values.data(), u.data(), u.stride(),
            vh.data(), vh.stride(), scratch, size, integers.data(), info, 1);
    }
  });
  return info;
}

template <class T>
void svd(Item& item, Method method) {
  const Dense<T> a = item.load<T>();
  const int k = std::min(a.rows(), a.columns());
  require_countable_scratch(k);
  const bool is_full = method == Method::svd_full;
  const int kept = method == Method::svdvals ? 0 : k;
  // These stay as they are for an empty matrix.
  const auto u = Dense<T>::identity(a.rows(), is_full ? a.rows() : kept);
  const auto vh = Dense<T>::identity(is_full ? a.columns() : kept, a.columns());
  const Dense<RealOf<T>> values(k, 1);
  const Faults faults(a);
  int info = faults.has_nan;
  if (faults.any()) {
    fill_with_nan(u);
    fill_with_nan(values);
    fill_with_nan(vh);
  } else if (k > 0) {
    info = singular_values(is_full ? 'A' : kept > 0 ? 'S' : 'N', a, u, values, vh);
  }
  if (method != Method::svdvals) {
    item.store(u);
  }
  item.store(values);
  if (method != Method::svdvals) {
    item.store(vh);
  }
  item.store_info(info);
}

template <class T>
Dense<T> product(const Dense<T>& left, const Dense<T>& right) {
  const int n = left.rows();
  Dense<T> result(n, n);
  routine<T>(sgemm_, dgemm_, cgemm_, zgemm_)('N', 'N', n, n, n, T(1), left.data(), left.stride(),
                                             right.data(), right.stride(), T(), result.data(),
                                             result.stride(), 1, 1);
  return result;
}

/// Divides by the power of two that brings the 1-norm down to `bound`, and gives its exponent.
template <class T>
int scale_down(const Dense<T>& a, double bound) {
  // The norm of finite doubles may overflow a double.
  long double norm = 0;
  for (int64_t column = 0; column < a.columns(); ++column) {
    long double sum = 0;
    for (const T& element : std::span(&a(0, column), a.rows())) {
      sum += std::hypot(static_cast<long double>(std::real(element)), std::imag(element));
    }
    norm = std::max(norm, sum);
  }
  const int exponent = norm > bound ? std::ilogb(norm / bound) + 1 : 0;
  const auto factor = std::ldexp(RealOf<T>(1), -exponent);
  for (int64_t column = 0; column < a.columns(); ++column) {
    for (T& element : std::span(&a(0, column), a.rows())) {
      element *= factor;
    }
  }
  return exponent;
}

/// Scaling and squaring, around a Taylor polynomial of degree 19. That is evaluated as a polynomial
/// in A^4, as Paterson and Stockmeyer do, in seven products.
template <class T>
void exponential(Item& item) {
  using Real = RealOf<T>;
  constexpr int terms = 20;
  constexpr int group = 4;
  const Dense<T> a = item.load<T>();
  const int n = a.rows();
  if (Faults(a).any()) {
    fill_with_nan(a);
    item.store(a);
    return;
  }
  // Up to these norms, the first term that is left out is below the rounding error.
  const int squarings = scale_down(a, sizeof(Real) == sizeof(float) ? 3 : 1.25);
  std::vector<Dense<T>> powers{Dense<T>::identity(n, n), a};
  while (powers.size() <= group) {
    powers.push_back(product(powers.back(), a));
  }
  std::array<double, terms> factorials{1};
  for (int term = 1; term < terms; ++term) {
    factorials[term] = factorials[term - 1] * term;
  }
  Dense<T> sum(n, n);
  std::fill_n(sum.data(), int64_t{sum.stride()} * n, T());
  for (int term = terms - 1; term >= 0; --term) {
    const auto coefficient = static_cast<Real>(1 / factorials[term]);
    const Dense<T>& power = powers[term % group];
    for (int64_t column = 0; column < n; ++column) {
      for (int64_t row = 0; row < n; ++row) {
        sum(row, column) += power(row, column) * coefficient;
      }
    }
    if (term > 0 && term % group == 0) {
      sum = product(sum, powers.back());
    }
  }
  for (int count = 0; count < squarings; ++count) {
    sum = product(sum, sum);
  }
  item.store(sum);
}

}  // namespace

template <class T>
void apply(Method method, Item& item) {
  switch (method) {
    case Method::cholesky:
      return cholesky<T>(item);
    case Method::lu:
      return lu<T>(item);
    case Method::geqrf:
    case Method::qr:
    case Method::qr_complete:
      return qr<T>(item, method);
    case Method::eigh:
    case Method::eigvalsh:
      return eigh<T>(item, method == Method::eigh);
    case Method::eig:
    case Method::eigvals:
      return eig<T>(item, method == Method::eig);
    case Method::svd:
    case Method::svd_full:
    case Method::svdvals:
      return svd<T>(item, method);
    case Method::ldl:
    case Method::ldl_hermitian:
      return Ldl<T>::factor(item, method == Method::ldl_hermitian);
    case Method::ldl_solve:
    case Method::ldl_solve_hermitian:
      return Ldl<T>::solve(item, method == Method::ldl_solve_hermitian);
    default:
      return exponential<T>(item);
  }
}

template void apply<float>(Method, Item&);
template void apply<double>(Method, Item&);
template void apply<C64>(Method, Item&);
template void apply<C128>(Method, Item&);

}  // namespace frit::runtime::linalg
