// Every Fourier transform as a prim.fft along each of its axes.

#include "ir/ops/linalg/fourier.h"

#include <numbers>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;
using Optional = std::optional<Value>;
using Parts = std::vector<Value>;
using Real = ir::FourierTransform::Real;

ir::Call<ir::TensorType> types_of(const Context& context) {
  return context.given.map([](const Value& x) { return x.type(); });
}

/// Cuts the last axis short, or pads it with zeros.
Value resized(const Value& x, const SymInt& length) {
  return ir::known_equal(x.size(-1), length) ? x : call("pad", x, Shape{0, length - x.size(-1)});
}

Parts transformed(Parts parts, std::int64_t axis, const SymInt& length, bool is_inverse,
                  bool is_real) {
  for (Value& part : parts) {
    part = resized(call("movedim", part, axis, -1),
                   is_real && is_inverse ? ir::floor_div(length, 2) + 1 : length);
  }
  parts = emit_many(prim::Fft{parts, length, is_inverse, is_real});
  for (Value& part : parts) {
    part = call("movedim", part, -1, axis);
  }
  return parts;
}

/// The primitive goes forward from a real signal, and inversely to one. The Hermitian transforms,
/// which do the opposite, conjugate their complex side instead.
Value fourier(const Context& context, const Value& input) {
  const ir::FourierTransform transform = ir::fourier_transform_of(types_of(context));
  const DType real = ir::real_dtype(context.result().dtype);
  const bool is_inverse =
      transform.real == Real::neither ? transform.is_inverse : transform.real == Real::result;
  const bool conjugates = is_inverse != transform.is_inverse;
  Parts parts = parts_of(ir::is_complex(input.dtype()) ? input : cast(input, real));
  const auto along = [&](std::size_t index, bool is_real) {
    parts =
        transformed(parts, transform.axes[index], transform.lengths[index], is_inverse, is_real);
  };
  const std::size_t complex_axes =
      transform.axes.size() - (transform.real == Real::neither ? 0 : 1);
  if (transform.real == Real::input) {
    along(complex_axes, true);
  } else if (parts.size() == 1) {
    parts.push_back(context.builder.full(input.sizes(), 0, real));
  } else if (conjugates) {
    parts.back() = -parts.back();
  }
  for (std::size_t index = complex_axes; index-- > 0;) {
    along(index, false);
  }
  if (transform.real == Real::result) {
    along(complex_axes, true);
  } else if (conjugates) {
    parts.back() = -parts.back();
  }
  if (transform.scaling > 0) {
    const Value count = context.builder.constant(ir::product(transform.lengths), DType::f64);
    const Value factor = cast(1 / (transform.scaling == 1 ? count : sqrt(count)), real);
    std::ranges::transform(parts, parts.begin(), [&](const Value& part) { return part * factor; });
  }
  return from_parts(parts);
}

template <bool is_inverse>
Value shifted(const Value& x, const std::optional<Axes>& dim) {
  const Axes axes = dim.value_or(ir::axis_range(0, x.rank()));
  if (x.rank() == 0 || axes.empty()) {
    return x;
  }
  Shape shifts;
  for (const std::int64_t axis : axes) {
    shifts.push_back(ir::floor_div(x.size(axis) + (is_inverse ? 1 : 0), 2));
  }
  return call("roll", x, shifts, axes);
}

template <bool is_real>
Value frequencies(const Context& context, const SymInt& n, double spacing) {
  const Value index = context.builder.iota(context.result().sizes.front());
  const Value cycles = is_real ? index : where(index * 2 < n, index, index - n);
  const Value step = 1 / (context.builder.constant(n, DType::f64) * spacing);
  return cast(cast(cycles, DType::f64) * step, context.result().dtype);
}

Value hamming_window(const Context& context, const SymInt& length, bool periodic, double alpha,
                     double beta) {
  Builder& builder = context.builder;
  const Value period = builder.constant(periodic ? length : length - 1, DType::f64);
  const Value angles = cast(builder.iota(length), DType::f64) * (2 * std::numbers::pi / period);
  const Value is_single = builder.constant(length, DType::i64) == 1;
  return cast(where(is_single, 1, alpha - beta * call("cos", angles)), context.result().dtype);
}

Value hann_window(const Context& context, const SymInt& length, bool periodic) {
  return hamming_window(context, length, periodic, 0.5, 0.5);
}

/// The window, in the middle of a frame.
Value framed_window(const Context& context, const ir::Framing& framing) {
  const auto given = context.given.get<Optional>(4);
  const DType real = ir::real_dtype(context.result().dtype);
  const Value window = !given ? context.builder.full({framing.win_length}, 1, real)
                       : ir::is_complex(given->dtype()) ? *given
                                                        : cast(*given, real);
  const SymInt spare = framing.n_fft - framing.win_length;
  const SymInt before = ir::floor_div(spare, 2);
  return ir::known_equal(spare, 0) ? window : call("pad", window, Shape{before, spare - before});
}

Value stft(const Context& context, Value signal, const SymInt& n_fft, const ir::Argument& /*hop*/,
           const ir::Argument& /*win_length*/, const Optional& /*window*/, bool center,
           const std::string& pad_mode, bool normalized, std::optional<bool> onesided) {
  const ir::Framing framing = ir::framing_of(types_of(context));
  if (center) {
    const SymInt margin = ir::floor_div(n_fft, 2);
    signal = call("select", call("pad", with_unit_axis(signal, 0), Shape{margin, margin}, pad_mode),
                  0, 0);
  }
  const Value frames =
      call("unfold", signal, -1, n_fft, framing.hop_length) * framed_window(context, framing);
  const Value spectra =
      transposed(call(onesided.value_or(!ir::is_complex(frames.dtype())) ? "fft_rfft" : "fft_fft",
                      frames, n_fft, -1, normalized ? "ortho" : "backward"));
  return ir::is_complex(context.result().dtype) ? spectra : call("stack", parts_of(spectra), -1);
}

/// Adds up frames [..., count, length] that start `hop` apart. Each is cut into pieces of one hop,
/// and the kth pieces of all frames are added at once.
Value overlapped(const Value& frames, const SymInt& hop) {
  const SymInt& count = frames.size(-2);
  const SymInt pieces = ir::ceil_div(frames.size(-1), hop);
  const Shape batch(frames.sizes().begin(), frames.sizes().end() - 2);
  const Value cut = reshape(resized(frames, pieces * hop), ir::joined(batch, {count, pieces, hop}));
  // Rows that are read back one hop shorter than they were padded each start one hop later.
  const Value rows =
      reshape(call("transpose", cut, -3, -2), ir::joined(batch, {pieces, count * hop}));
  const SymInt length = (count + pieces - 1) * hop;
  const Value flat =
      reshape(resized(rows, length + hop), ir::joined(batch, {pieces * (length + hop)}));
  return sum(reshape(first_columns(flat, pieces * length), ir::joined(batch, {pieces, length})),
             {-2});
}

Value istft(const Context& context, const Value& input, const SymInt& n_fft,
            const ir::Argument& /*hop*/, const ir::Argument& /*win_length*/,
            const Optional& /*window*/, bool center, bool normalized) {
  const ir::Framing framing = ir::framing_of(types_of(context));
  const Value window = framed_window(context, framing);
  const bool is_complex = ir::is_complex(context.result().dtype);
  const Value frames = call(is_complex ? "fft_ifft" : "fft_irfft", transposed(input), n_fft, -1,
                            normalized ? "ortho" : "backward");
  const SymInt& count = input.size(-1);
  const SymInt start = center ? ir::floor_div(n_fft, 2) : 0;
  const SymInt& length = context.result().sizes.back();
  const SymInt covered = ir::min(length, n_fft + (framing.hop_length * (count - 1)) - start);
  const auto added = [&](const Value& each) {
    return call("narrow", overlapped(each, framing.hop_length), -1, start, covered);
  };
  const Value envelope = added(broadcast_to(window * window, {count, n_fft}));
  call("require", abs(envelope) >= 1e-11,
       "istft: the windows do not overlap enough to be inverted: the sum of their squares has a "
       "zero");
  return resized(added(frames * window) / envelope, length);
}

}  // namespace

std::vector<Decomposition> fourier_decompositions() {
  std::vector<Decomposition> decompositions = {
      {"fft_fftshift", decomposition<shifted<false>>, Decomposition::Operands::as_given},
      {"fft_ifftshift", decomposition<shifted<true>>, Decomposition::Operands::as_given},
      {"fft_fftfreq", decomposition<frequencies<false>>},
      {"fft_rfftfreq", decomposition<frequencies<true>>},
      {"hann_window", decomposition<hann_window>},
      {"hamming_window", decomposition<hamming_window>},
      {"stft", decomposition<stft>},
      {"istft", decomposition<istft>},
  };
  for (const std::string& name : ir::fourier_transform_names()) {
    decompositions.push_back({ir::op_named(name)->name, decomposition<fourier>});
  }
  return decompositions;
}

}  // namespace frit::passes
