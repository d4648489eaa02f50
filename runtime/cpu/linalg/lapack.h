#pragma once

#include <tuple>

#include "runtime/cpu/linalg/linalg.h"
#include "runtime/cpu/linalg/matrix.h"

// The routines that frit uses of the reference LAPACK and BLAS, which are linked statically.
// Fortran takes each argument by address, and then the length of each string.
namespace frit::runtime::linalg {

using Int = const int&;
using Flag = const char&;
using Length = std::size_t;
using C64 = std::complex<float>;
using C128 = std::complex<double>;

template <class T>
using Gemm = void(Flag, Flag, Int, Int, Int, const T&, const T*, Int, const T*, Int, const T&, T*,
                  Int, Length, Length);
template <class T>
using Gemv = void(Flag, Int, Int, const T&, const T*, Int, const T*, Int, const T&, T*, Int,
                  Length);
template <class T>
using Symv = void(Flag, Int, const T&, const T*, Int, const T*, Int, const T&, T*, Int, Length);
template <class T>
using Ger = void(Int, Int, const T&, const T*, Int, const T*, Int, T*, Int);
template <class T>
using Syr2 = void(Flag, Int, const T&, const T*, Int, const T*, Int, T*, Int, Length);
template <class T>
using Nrm2 = T(Int, const T*, Int);
template <class T>
using Syrk = void(Flag, Flag, Int, Int, const T&, const T*, Int, const T&, T*, Int, Length, Length);
template <class T>
using Syr2k = void(Flag, Flag, Int, Int, const T&, const T*, Int, const T*, Int, const T&, T*, Int,
                   Length, Length);
template <class T>
using Trsm = void(Flag, Flag, Flag, Flag, Int, Int, const T&, const T*, Int, T*, Int, Length,
                  Length, Length, Length);
template <class T>
using Potrf = void(Flag, Int, T*, Int, int&, Length);
template <class T>
using Getrf = void(Int, Int, T*, Int, int*, int&);
template <class T>
using Getrs = void(Flag, Int, Int, const T*, Int, const int*, T*, Int, int&, Length);
template <class T>
using Geqrf = void(Int, Int, T*, Int, T*, T*, Int, int&);
template <class T>
using Orgqr = void(Int, Int, Int, T*, Int, const T*, T*, Int, int&);
template <class T>
using Syevd = void(Flag, Flag, Int, T*, Int, T*, T*, Int, int*, Int, int&, Length, Length);
template <class T, class Real = RealOf<T>>
using Heevd = void(Flag, Flag, Int, T*, Int, Real*, T*, Int, Real*, Int, int*, Int, int&, Length,
                   Length);
template <class T>
using RealGeev = void(Flag, Flag, Int, T*, Int, T*, T*, T*, Int, T*, Int, T*, Int, int&, Length,
                      Length);
template <class T, class Real = RealOf<T>>
using ComplexGeev = void(Flag, Flag, Int, T*, Int, T*, T*, Int, T*, Int, T*, Int, Real*, int&,
                         Length, Length);
template <class T>
using RealGesdd = void(Flag, Int, Int, T*, Int, T*, T*, Int, T*, Int, T*, Int, int*, int&, Length);
template <class T, class Real = RealOf<T>>
using ComplexGesdd = void(Flag, Int, Int, T*, Int, Real*, T*, Int, T*, Int, T*, Int, Real*, int*,
                          int&, Length);

// clang-format off
extern "C" {
Gemm<float> sgemm_;        Gemm<double> dgemm_;        Gemm<C64> cgemm_;          Gemm<C128> zgemm_;
Trsm<float> strsm_;        Trsm<double> dtrsm_;        Trsm<C64> ctrsm_;          Trsm<C128> ztrsm_;
Potrf<float> spotrf_;      Potrf<double> dpotrf_;      Potrf<C64> cpotrf_;        Potrf<C128> zpotrf_;
Potrf<float> spotf2_;      Potrf<double> dpotf2_;      Potrf<C64> cpotf2_;        Potrf<C128> zpotf2_;
Getrf<float> sgetf2_;      Getrf<double> dgetf2_;      Getrf<C64> cgetf2_;        Getrf<C128> zgetf2_;
Getrf<float> sgetrf_;      Getrf<double> dgetrf_;      Getrf<C64> cgetrf_;        Getrf<C128> zgetrf_;
Getrs<float> sgetrs_;      Getrs<double> dgetrs_;      Getrs<C64> cgetrs_;        Getrs<C128> zgetrs_;
Geqrf<float> sgeqrf_;      Geqrf<double> dgeqrf_;      Geqrf<C64> cgeqrf_;        Geqrf<C128> zgeqrf_;
Orgqr<float> sorgqr_;      Orgqr<double> dorgqr_;      Orgqr<C64> cungqr_;        Orgqr<C128> zungqr_;
Syevd<float> ssyevd_;      Syevd<double> dsyevd_;      Heevd<C64> cheevd_;        Heevd<C128> zheevd_;
RealGeev<float> sgeev_;    RealGeev<double> dgeev_;    ComplexGeev<C64> cgeev_;   ComplexGeev<C128> zgeev_;
RealGesdd<float> sgesdd_;  RealGesdd<double> dgesdd_;  ComplexGesdd<C64> cgesdd_; ComplexGesdd<C128> zgesdd_;
}
// clang-format on

/// `routine<T>(sgetrf_, dgetrf_, cgetrf_, zgetrf_)` is the one for elements of type `T`.
template <class T>
auto* routine(auto*... routines) {
  constexpr std::size_t index = (is_complex<T> ? 2 : 0) + (sizeof(RealOf<T>) == 8 ? 1 : 0);
  return std::get<index>(std::tuple(routines...));
}

/// Up to this order, LAPACK's plain loops are faster than its recursive factorisations.
inline constexpr int largest_unblocked_order = 24;

/// Factors a matrix in place, and gives the info.
template <class T>
int factor_lu(const Dense<T>& a, int* pivots) {
  auto* const getrf = a.rows() <= largest_unblocked_order
                          ? routine<T>(sgetf2_, dgetf2_, cgetf2_, zgetf2_)
                          : routine<T>(sgetrf_, dgetrf_, cgetrf_, zgetrf_);
  int info = 0;
  getrf(a.rows(), a.columns(), a.data(), a.stride(), pivots, info);
  return info;
}

/// While this lives, the BLAS routines that LAPACK calls on this thread may use these resources.
class BlasScope {
 public:
  explicit BlasScope(LinalgResources resources);
  ~BlasScope();
  BlasScope(const BlasScope&) = delete;
  BlasScope& operator=(const BlasScope&) = delete;

 private:
  LinalgResources former_;
};

}  // namespace frit::runtime::linalg
