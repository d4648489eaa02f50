#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

// The tables that are computed once for the transforms of one length. Any number of threads may
// use one at once. `Real` is float or double.
namespace frit::runtime::fft {

using std::int64_t;

/// A butterfly takes quadratic time in its radix.
inline constexpr int largest_radix = 31;

/// Whether no prime factor exceeds `largest_radix`.
bool is_smooth(int64_t length);

/// Complex numbers, with the two parts apart.
template <class Real>
struct Factors {
  std::vector<Real> re;
  std::vector<Real> im;

  void push_back(std::complex<Real> factor) {
    re.push_back(factor.real());
    im.push_back(factor.imag());
  }
};

/// One step of Cooley and Tukey's algorithm. It joins each `radix` neighbouring spectra of `span`
/// terms into one, in place.
template <class Real>
struct Pass {
  int radix;
  int64_t span;
  /// For each term of a spectrum, the factors of all but the first of the spectra.
  std::vector<std::complex<Real>> twiddles;
  /// The roots of unity of order `radix`.
  std::vector<std::complex<Real>> roots;
};

/// For a smooth length.
template <class Real>
struct Passes {
  explicit Passes(int64_t length);

  std::vector<Pass<Real>> passes;
  /// Where each element of the signal must be put, for the spectrum to come out in order. One more
  /// entry gives a place past the end.
  std::vector<std::int32_t> places;
};

/// Bluestein's algorithm, for any other length. As jk = (j^2 + k^2 - (k - j)^2) / 2, the transform
/// is a convolution with a chirp, which transforms of a longer, smooth length can do.
template <class Real>
struct Chirp {
  explicit Chirp(int64_t length);

  int64_t padded;
  /// Multiplies the signal before the convolution, and the spectrum after it.
  Factors<Real> chirp;
  /// The spectrum of what the signal is convolved with, divided by `padded`.
  Factors<Real> filter;
};

/// Lays a signal of smooth length out as a matrix that is nearly square.
template <class Real>
struct Grid {
  explicit Grid(int64_t length);

  int64_t rows;
  int64_t columns = 0;
  /// For each element of the matrix, its factor between the transforms of the columns and of the
  /// rows.
  Factors<Real> twiddles;
};

/// exp(-2 pi i k / length), for k up to length / 4.
template <class Real>
struct QuarterTurn {
  explicit QuarterTurn(int64_t length);

  Factors<Real> roots;
};

/// One of the above. Each thread keeps the last few of each kind that it asked for.
template <class Table>
std::shared_ptr<const Table> table_for(int64_t length) {
  struct Recent {
    bool& has_ended;
    std::array<std::pair<int64_t, std::shared_ptr<const Table>>, 8> entries = {};
    ~Recent() { has_ended = true; }
  };
  // The destructors of a thread that is ending may still make calls.
  thread_local bool has_ended = false;
  if (has_ended) {
    return std::make_shared<const Table>(length);
  }
  thread_local Recent recent{has_ended};
  auto& entries = recent.entries;
  auto found = std::ranges::find(entries, length, [](const auto& entry) { return entry.first; });
  if (found == entries.end()) {
    auto made = std::make_shared<const Table>(length);
    *--found = {length, std::move(made)};
  }
  std::rotate(entries.begin(), found, found + 1);
  return entries.front().second;
}

}  // namespace frit::runtime::fft
