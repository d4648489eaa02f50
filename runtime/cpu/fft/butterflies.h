#pragma once

#include "runtime/cpu/fft/plan.h"

// The arithmetic of transforms that run side by side, one in each lane of the widest vectors. In
// `terms`, each term is a vector of real parts followed by a vector of imaginary parts.
namespace frit::runtime::fft {

/// A complex number in each lane.
template <class Vector>
struct Term {
  Vector re;
  Vector im;

  template <class Real>
  static Term load(const Real* terms, int64_t index) {
    const Real* const own = terms + (index * 2 * Vector::count);
    return {Vector::load(own), Vector::load(own + Vector::count)};
  }
  template <class Real>
  void store(Real* terms, int64_t index) const {
    Real* const own = terms + (index * 2 * Vector::count);
    re.store(own);
    im.store(own + Vector::count);
  }

  Term operator+(const Term& other) const { return {re + other.re, im + other.im}; }
  Term operator-(const Term& other) const { return {re - other.re, im - other.im}; }
  Term operator*(const Vector& factor) const { return {re * factor, im * factor}; }
  Term operator*(const Term& other) const {
    return {(re * other.re) - (im * other.im), (re * other.im) + (im * other.re)};
  }
  /// Times -i.
  [[nodiscard]] Term turned() const { return {im, -re}; }
};

/// The forward transform, in place, of signals whose elements are at the plan's places.
template <class Real>
void run_passes(const Passes<Real>& plan, Real* terms);

}  // namespace frit::runtime::fft
