// Brings rows of any layout to a plan, a few at a time, and makes real transforms of complex ones.

#include "runtime/cpu/fft/fft.h"

#include <array>
#include <bit>

#include "ir/ops/linalg_primitives.h"
#include "runtime/core/batches.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/fft/plan.h"

namespace frit::runtime {
namespace {

using namespace fft;

/// One row of a real array for each of the lanes of `Number`. Spare lanes repeat the last row.
template <class Real, class Number>
class Rows {
 public:
  static constexpr int lanes = std::same_as<Real, Number> ? 1 : Lanes<Real>::count;

  Rows(const Array& array, int64_t first, int64_t count)
      : step_(array.strides.back() * int64_t{sizeof(Real)}) {
    for (int lane = 0; lane < lanes; ++lane) {
      starts_[lane] = start_of_item(array, array.rank() - 1, std::min(first + lane, count - 1));
    }
  }

  /// Copies the first `count` elements to every `spacing`th number.
  void read(int64_t count, Number* numbers, int64_t spacing) const {
    int64_t index = 0;
    if constexpr (lanes > 1) {
      for (; index + lanes <= count && step_ == sizeof(Real); index += lanes) {
        std::array<Number, lanes> square;
#pragma GCC unroll 4
        for (int lane = 0; lane < lanes; ++lane) {
          square[lane] = Number::load(address(lane, index));
        }
        transpose(square);
#pragma GCC unroll 4
        for (int offset = 0; offset < lanes; ++offset) {
          numbers[(index + offset) * spacing] = square[offset];
        }
      }
    }
    for (; index < count; ++index) {
      const auto element = [&](int lane) { return read_element<Real>(address(lane, index)); };
      if constexpr (lanes > 1) {
        numbers[index * spacing] = Number::of(element);
      } else {
        numbers[index * spacing] = element(0);
      }
    }
  }

  /// The reverse of `read`.
  void write(int64_t count, const Number* numbers, int64_t spacing) const {
    int64_t index = 0;
    if constexpr (lanes > 1) {
      for (; index + lanes <= count && step_ == sizeof(Real); index += lanes) {
        std::array<Number, lanes> square;
#pragma GCC unroll 4
        for (int offset = 0; offset < lanes; ++offset) {
          square[offset] = numbers[(index + offset) * spacing];
        }
        transpose(square);
#pragma GCC unroll 4
        for (int lane = 0; lane < lanes; ++lane) {
          square[lane].store(address(lane, index));
        }
      }
    }
    for (; index < count; ++index) {
      const auto values = std::bit_cast<std::array<Real, lanes>>(numbers[index * spacing]);
#pragma GCC unroll 4
      for (int lane = 0; lane < lanes; ++lane) {
        write_element(address(lane, index), values[lane]);
      }
    }
  }

 private:
  [[nodiscard]] std::byte* address(int lane, int64_t index) const {
    return starts_[lane] + (index * step_);
  }

  std::array<std::byte*, lanes> starts_;
  int64_t step_;
};

/// The transforms of one call. A real signal of even length is taken for a complex one of half the
/// length, whose spectrum is then untangled. An inverse is a forward transform between two
/// conjugations, or between two swaps of the real and imaginary parts.
template <class Real, class Number>
class Transformer {
 public:
  using Complex = std::complex<Number>;
  using Part = Rows<Real, Number>;

  Transformer(int64_t length, bool is_inverse, bool is_real)
      : length_(length),
        is_inverse_(is_inverse),
        is_real_(is_real),
        size_(is_real && length % 2 == 0 ? length / 2 : length),
        plan_(Plan<Number>::of_length(size_)),
        roots_(size_ < length ? half_turn<Real>(length) : nullptr) {}

  void run(std::span<const Array> operands, std::span<const Array> results, int64_t count,
           int threads) const {
    const auto run_groups = [&](int64_t begin, int64_t end, int /*worker*/) {
      // Half a spectrum has one more term, and an even number keeps the second buffer aligned.
      const int64_t room = size_ + 2 - (size_ % 2);
      const auto memory = allocate_temporary(2 * room * sizeof(Complex));
      auto* const in = reinterpret_cast<Complex*>(memory.get());
      for (int64_t row = begin * Part::lanes; row < end * Part::lanes; row += Part::lanes) {
        load({operands.front(), row, count}, {operands.back(), row, count}, in);
        plan_->transform(in, in + room);
        store(in + room, {results.front(), row, count}, {results.back(), row, count});
      }
    };
    const int64_t cost = 6 * size_ * std::bit_width<std::uint64_t>(size_);
    parallel_for((count + Part::lanes - 1) / Part::lanes, cost, threads, run_groups);
  }

 private:
  static Number* parts_of(Complex* numbers) { return reinterpret_cast<Number*>(numbers); }

  // A real array is given as both `re` and `im`.

  void load(const Part re, const Part im, Complex* in) const {
    if (!is_real_) {
      (is_inverse_ ? im : re).read(size_, parts_of(in), 2);
      (is_inverse_ ? re : im).read(size_, parts_of(in) + 1, 2);
    } else if (is_inverse_) {
      re.read((length_ / 2) + 1, parts_of(in), 2);
      im.read((length_ / 2) + 1, parts_of(in) + 1, 2);
      size_ == length_ ? complete(in) : entangle(in);
    } else if (size_ == length_) {
      std::fill_n(in, size_, Complex());
      re.read(size_, parts_of(in), 2);
    } else {
      re.read(length_, parts_of(in), 1);
    }
  }

  void store(Complex* out, const Part re, const Part im) const {
    if (!is_real_) {
      (is_inverse_ ? im : re).write(size_, parts_of(out), 2);
      (is_inverse_ ? re : im).write(size_, parts_of(out) + 1, 2);
    } else if (!is_inverse_) {
      size_ == length_ ? out[0].imag(Number()) : untangle(out);
      re.write((length_ / 2) + 1, parts_of(out), 2);
      im.write((length_ / 2) + 1, parts_of(out) + 1, 2);
    } else if (size_ == length_) {
      re.write(length_, parts_of(out), 2);
    } else {
      std::transform(out, out + size_, out, [](const Complex& z) { return std::conj(z); });
      re.write(length_, parts_of(out), 1);
    }
  }

  /// From half a spectrum of odd length to the conjugate of the whole.
  void complete(Complex* terms) const {
    terms[0].imag(Number());
    for (int64_t k = 1; 2 * k < size_; ++k) {
      terms[size_ - k] = terms[k];
      terms[k] = std::conj(terms[k]);
    }
  }

  /// Combines each term with the conjugate of its mirror image. That takes the spectrum of a packed
  /// signal to twice that of the real one, and the conjugate of the latter back to the conjugate of
  /// the former.
  void mix_mirrored(Complex* terms, Number factor) const {
    const int64_t size = size_;
    const std::complex<Real>* const roots = roots_->data();
    for (int64_t k = 1; 2 * k <= size; ++k) {
      const Complex term = terms[k] * factor;
      const Complex mirror = std::conj(terms[size - k]) * factor;
      const Complex even = term + mirror;
      const Complex odd = times(term - mirror, std::complex(roots[k].imag(), -roots[k].real()));
      terms[k] = even + odd;
      terms[size - k] = std::conj(even - odd);
    }
  }

  void untangle(Complex* terms) const {
    const Complex first = terms[0];
    terms[0] = {first.real() + first.imag(), Number()};
    terms[size_] = {first.real() - first.imag(), Number()};
    mix_mirrored(terms, static_cast<Real>(0.5));
  }

  /// The reverse of `untangle`, but it leaves the conjugate.
  void entangle(Complex* terms) const {
    const Number first = terms[0].real();
    const Number last = terms[size_].real();
    std::transform(terms, terms + size_, terms, [](const Complex& z) { return std::conj(z); });
    terms[0] = {first + last, last - first};
    mix_mirrored(terms, Real(1));
  }

  int64_t length_;
  bool is_inverse_;
  bool is_real_;
  /// The length of the complex transform.
  int64_t size_;
  std::shared_ptr<const Plan<Number>> plan_;
  std::shared_ptr<const std::vector<std::complex<Real>>> roots_;
};

template <class Real>
void transform(const ir::prim::Fft<Array>& call, std::span<const Array> results, int threads) {
  // Several rows of this length would not stay in cache together.
  constexpr int64_t long_row = 1 << 14;
  const Array& signal = call.is_inverse ? results.front() : call.parts.front();
  const int64_t length = signal.sizes.back();
  const int64_t count = batch_size(signal, signal.rank() - 1);
  if (count == 0) {
    return;
  }
  if (count == 1 || (length >= long_row && length % (2 * Lanes<Real>::count) == 0)) {
    Transformer<Real, Real>(length, call.is_inverse, call.is_real)
        .run(call.parts, results, count, threads);
  } else {
    Transformer<Real, Lanes<Real>>(length, call.is_inverse, call.is_real)
        .run(call.parts, results, count, threads);
  }
}

}  // namespace

void run_fft(const ir::Call<Array>& call, std::span<const Array> results, int threads) {
  const auto given = ir::as<ir::prim::Fft>(call);
  given.parts.front().dtype == DType::f32 ? transform<float>(given, results, threads)
                                          : transform<double>(given, results, threads);
}

}  // namespace frit::runtime
