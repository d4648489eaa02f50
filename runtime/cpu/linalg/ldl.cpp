#include "runtime/cpu/linalg/ldl.h"

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "runtime/cpu/linalg/lapack.h"

namespace frit::runtime::linalg {

template <class T>
using Sytrf = void(Flag, Int, T*, Int, int*, T*, Int, int&, Length);

// clang-format off
extern "C" {
Sytrf<float> ssytrf_;  Sytrf<double> dsytrf_;  Sytrf<C64> csytrf_, chetrf_;  Sytrf<C128> zsytrf_, zhetrf_;
Getrs<float> ssytrs_;  Getrs<double> dsytrs_;  Getrs<C64> csytrs_, chetrs_;  Getrs<C128> zsytrs_, zhetrs_;
}
// clang-format on

namespace {

/// Clears the upper triangle, and says whether the rest is far from overflowing.
template <class T>
bool keep_lower_triangle(const Dense<T>& a) {
  const RealOf<T> largest = std::sqrt(std::numeric_limits<RealOf<T>>::max());
  bool is_moderate = true;
  for (int64_t column = 0; column < a.columns(); ++column) {
    std::fill_n(&a(0, column), column, T());
    for (int64_t row = column; row < a.rows(); ++row) {
      is_moderate &= std::abs(a(row, column)) < largest;
    }
  }
  return is_moderate;
}

/// None unless each names a row, and the negative ones come in equal pairs. LAPACK trusts them.
template <class T>
std::optional<std::vector<int>> checked_pivots(std::span<const T> column) {
  std::vector<int> pivots;
  while (pivots.size() < column.size()) {
    const T& given = column[pivots.size()];
    const auto pivot = static_cast<double>(std::real(given));
    const bool names_row = std::abs(pivot) >= 1 && std::abs(pivot) <= std::ssize(column);
    const bool is_paired = pivots.size() + 1 < column.size() && column[pivots.size() + 1] == given;
    if (!names_row || (pivot < 0 && !is_paired)) {
      return std::nullopt;
    }
    pivots.insert(pivots.end(), pivot < 0 ? 2 : 1, static_cast<int>(pivot));
  }
  return pivots;
}

}  // namespace

template <class T>
void Ldl<T>::factor(Item& item, bool is_hermitian) {
  constexpr int64_t block = 64;
  const Dense<T> a = item.load<T>();
  // Without scratch, LAPACK takes its unblocked routine, which alone stays in bounds on a NaN.
  const Dense<T> scratch(1 + (keep_lower_triangle(a) ? block * a.rows() : 0), 1);
  std::vector<int> pivots(a.rows());
  auto* const sytrf = is_hermitian ? routine<T>(ssytrf_, dsytrf_, chetrf_, zhetrf_)
                                   : routine<T>(ssytrf_, dsytrf_, csytrf_, zsytrf_);
  int info = 0;
  sytrf('L', a.rows(), a.data(), a.stride(), pivots.data(), scratch.data(), scratch.rows(), info,
        1);
  item.store(a);
  const auto result = item.next_result<std::int32_t>();
  for (int64_t row = 0; row < result.rows; ++row) {
    result.set(row, 0, pivots[row]);
  }
  item.store_info(info);
}

template <class T>
void Ldl<T>::solve(Item& item, bool is_hermitian) {
  const Dense<T> augmented = item.load<T>();
  const int n = augmented.rows();
  const Dense<T> x(n, augmented.columns() - n - 1);
  for (int64_t column = 0; column < x.columns(); ++column) {
    std::copy_n(&augmented(0, n + 1 + column), n, &x(0, column));
  }
  const auto pivots = checked_pivots<T>(std::span(&augmented(0, n), n));
  int info = 1;
  if (pivots) {
    auto* const sytrs = is_hermitian ? routine<T>(ssytrs_, dsytrs_, chetrs_, zhetrs_)
                                     : routine<T>(ssytrs_, dsytrs_, csytrs_, zsytrs_);
    sytrs('L', n, x.columns(), augmented.data(), augmented.stride(), pivots->data(), x.data(),
          x.stride(), info, 1);
  }
  item.store(x);
  item.store_info(info);
}

template struct Ldl<float>;
template struct Ldl<double>;
template struct Ldl<C64>;
template struct Ldl<C128>;

}  // namespace frit::runtime::linalg
