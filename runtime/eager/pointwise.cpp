// Ops that must give exact bits compute f32 in float. The others compute it in double, so that as a
// reference they are off by little more than the final rounding.

#include <algorithm>

#include "ir/base/halves.h"
#include "runtime/eager/arithmetic.h"
#include "runtime/eager/elementwise.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using namespace scalar;
using Call = ir::Call<Array>;
using Outs = std::vector<Array>;

/// The kernel of an op whose parameters are operands, then floats, in the lambda's order.
template <class... Wide, class Function>
Kernel::Function over(Function /*function*/) {
  return [](const Outs& outs, const Call& call) {
    Elementwise elementwise(outs[0], call);
    for (const ir::Argument& argument : call.arguments) {
      if (const auto* setting = std::get_if<double>(&argument)) {
        elementwise.append(*setting);
      }
    }
    elementwise.apply<Wide...>(Function{});
  };
}

/// For ops whose bits do not depend on an integer's sign, so that Integer serves u64 too.
Kernel::Function on_all(auto function) {
  return over<Integer, float, double, Complex>(function);
}
Kernel::Function on_all_by_sign(auto function) {
  return over<Unsigned, Integer, float, double, Complex>(function);
}
Kernel::Function on_reals(auto function) {
  return over<Unsigned, Integer, float, double>(function);
}
Kernel::Function on_integers(auto function) {
  return over<Integer>(function);
}
Kernel::Function exactly(auto function) {
  return over<float, double, Complex>(function);
}
Kernel::Function in_double(auto function) {
  return over<double, Complex>(function);
}

void apply_to_all(const Elementwise& elementwise, auto function) {
  elementwise.apply<Integer, float, double, Complex>(function);
}

void add(const Outs& outs, const Call& call) {
  const Elementwise elementwise(outs[0], call);
  if (call.operands.size() == 2) {
    apply_to_all(elementwise, [](auto x, auto y) { return plus(x, y); });
  } else {
    apply_to_all(elementwise, [](auto x, auto y, auto alpha) { return multiply_add(alpha, y, x); });
  }
}

void sub(const Outs& outs, const Call& call) {
  const Elementwise elementwise(outs[0], call);
  if (call.operands.size() == 2) {
    apply_to_all(elementwise, [](auto x, auto y) { return plus(x, negative(y)); });
  } else {
    apply_to_all(elementwise,
                 [](auto x, auto y, auto alpha) { return multiply_add(negative(alpha), y, x); });
  }
}

/// Each step of a product of c64 is rounded to f32.
void multiply(const Outs& outs, const Call& call) {
  using Narrow = std::complex<float>;
  const Elementwise elementwise(outs[0], call);
  if (outs[0].dtype == DType::c64) {
    elementwise.apply<Complex>(
        [](Complex x, Complex y) { return Complex(times(Narrow(x), Narrow(y))); });
  } else {
    apply_to_all(elementwise, [](auto x, auto y) { return times(x, y); });
  }
}

void square(const Outs& outs, const Call& call) {
  multiply(outs, ir::make_call<Array>("mul", call.operands[0], call.operands[0]));
}

/// With a value of 1 if none was given.
Elementwise with_value(const Outs& outs, const Call& call) {
  Elementwise elementwise(outs[0], call);
  if (call.operands.size() == 3) {
    elementwise.append(1);
  }
  return elementwise;
}

void addcmul(const Outs& outs, const Call& call) {
  apply_to_all(with_value(outs, call), [](auto x, auto a, auto b, auto value) {
    return multiply_add(times(value, a), b, x);
  });
}

void addcdiv(const Outs& outs, const Call& call) {
  with_value(outs, call).apply<float, double, Complex>([](auto x, auto a, auto b, auto value) {
    return x + divided(times(value, a), b);
  });
}

constexpr auto interpolate = []<class Wide>(Wide start, Wide end, Wide weight) {
  return std::abs(weight) < 0.5 ? multiply_add(weight, end - start, start)
                                : multiply_add(weight - Wide{1}, end - start, end);
};

void divide(const Outs& outs, const Call& call, auto function) {
  const Elementwise elementwise(outs[0], call);
  if (ir::is_integer(elementwise.dtype()) &&
      std::ranges::count(read_elements<Integer>(elementwise.operand(1)), 0) > 0) {
    fail(Error::Kind::arithmetic, "{}: integer division by zero", call.op->name);
  }
  elementwise.apply<Unsigned, Integer, float, double>(function);
}

void floor_quotient(const Outs& outs, const Call& call) {
  divide(outs, call, [](auto x, auto y) { return floor_divide(x, y); });
}

void quotient(const Outs& outs, const Call& call) {
  const auto rounding_mode = call.get<std::optional<std::string>>(2);
  if (rounding_mode == "floor") {
    floor_quotient(outs, call);
  } else if (rounding_mode == "trunc") {
    divide(outs, call, [](auto x, auto y) { return trunc_divide(x, y); });
  } else {
    exactly([](auto x, auto y) { return divided(x, y); })(outs, call);
  }
}

void floor_rest(const Outs& outs, const Call& call) {
  divide(outs, call, [](auto x, auto y) { return floor_remainder(x, y); });
}

void trunc_rest(const Outs& outs, const Call& call) {
  divide(outs, call, [](auto x, auto y) { return trunc_remainder(x, y); });
}

constexpr auto reciprocal = []<class Wide>(Wide x) { return divided(Wide{1}, x); };
constexpr auto square_root = [](auto x) { return std::sqrt(x); };
constexpr auto reciprocal_root = [](auto x) { return reciprocal(std::sqrt(x)); };

/// How PyTorch raises a float to some numbers without calling pow. Null for the others.
Kernel::Function shortcut_for(Complex exponent) {
  const std::pair<double, Kernel::Function> shortcuts[] = {
      {1, exactly([](auto x) { return x; })},
      {2, exactly([](auto x) { return times(x, x); })},
      {3, exactly([](auto x) { return times(times(x, x), x); })},
      {0.5, exactly(square_root)},
      {-0.5, exactly(reciprocal_root)},
      {-1, exactly(reciprocal)},
      {-2, exactly([](auto x) { return reciprocal(times(x, x)); })},
  };
  for (const auto& [known, function] : shortcuts) {
    if (exponent == known) {
      return function;
    }
  }
  return nullptr;
}

void raise(const Outs& outs, const Call& call) {
  Kernel::Function function = nullptr;
  if (call.operands[1].is_number) {
    const Complex exponent = read_elements<Complex>(call.operands[1]).front();
    if (!ir::is_integer(outs[0].dtype)) {
      function = shortcut_for(exponent);
    } else if (exponent.real() < 0 && outs[0].numel() > 0) {
      fail(Error::Kind::arithmetic, "pow: an integer cannot be raised to a negative number");
    }
  }
  if (function == nullptr) {
    function = over<Unsigned, Integer, double, Complex>([](auto x, auto y) { return power(x, y); });
  }
  function(outs, call);
}

/// Integers are left as they are.
template <class Function>
Kernel::Function to_whole(Function /*function*/) {
  return on_reals([]<class Wide>(Wide x) -> Wide {
    if constexpr (std::integral<Wide>) {
      return x;
    } else {
      return Function{}(x);
    }
  });
}

void round_to_decimals(const Outs& outs, const Call& call) {
  const auto decimals = static_cast<double>(call.get<std::int64_t>(1));
  if (decimals == 0) {
    to_whole([](auto x) { return std::nearbyint(x); })(outs, call);
    return;
  }
  Elementwise elementwise(outs[0], call);
  elementwise.append(std::pow(10.0, std::abs(decimals)));
  if (decimals > 0) {
    elementwise.apply<float, double>([](auto x, auto by) { return std::nearbyint(x * by) / by; });
  } else {
    elementwise.apply<float, double>([](auto x, auto by) { return std::nearbyint(x / by) * by; });
  }
}

constexpr auto between = [](auto x, auto low, auto high) { return lesser(high, greater(low, x)); };

void clamp(const Outs& outs, const Call& call) {
  if (call.operands.size() == 3) {
    on_reals(between)(outs, call);
  } else if (call.get<std::optional<Array>>(1)) {
    on_reals([](auto x, auto low) { return greater(low, x); })(outs, call);
  } else {
    on_reals([](auto x, auto high) { return lesser(high, x); })(outs, call);
  }
}

void hardtanh(const Outs& outs, const Call& call) {
  Elementwise elementwise(outs[0], call);
  for (const double bound : {call.get<double>(1), call.get<double>(2)}) {
    elementwise.append(ir::is_half(outs[0].dtype) ? ir::rounded_to_odd(bound) : bound);
  }
  elementwise.apply<Unsigned, Integer, float, double>(between);
}

void gelu(const Outs& outs, const Call& call) {
  using std::numbers::pi, std::numbers::sqrt2;
  const Elementwise elementwise(outs[0], call);
  if (call.get<std::string>(1) == "none") {
    elementwise.apply<double>([](double x) { return x / 2 * (1 + std::erf(x / sqrt2)); });
  } else {
    elementwise.apply<double>([](double x) {
      return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    });
  }
}

// In the dtype's own precision, because that decides on which side of the threshold x falls.
constexpr auto elu = [](double x, double alpha, double scale, double input_scale) {
  return (x > 0 ? x : std::expm1(x * input_scale) * alpha) * scale;
};

constexpr auto softplus = [](auto x, auto beta, auto threshold) {
  return x * beta > threshold ? x : std::log1p(std::exp(x * beta)) / beta;
};

// The sum cancels near the poles, which lie on the imaginary axis.
constexpr auto sigmoid = []<class Number>(Number x) {
  const bool is_near_axis = std::same_as<Number, Complex> && std::abs(std::real(x)) < 1;
  return is_near_axis ? (1.0 + std::tanh(x * 0.5)) * 0.5 : reciprocal(1.0 + std::exp(-x));
};

constexpr auto silu = []<class Number>(Number x) {
  return std::same_as<Number, Complex> ? x * sigmoid(x) : x / (1.0 + std::exp(-x));
};

constexpr auto polar = [](Complex length, Complex angle) {
  return length.real() * Complex(std::cos(angle.real()), std::sin(angle.real()));
};

void bitwise_not(const Outs& outs, const Call& call) {
  Elementwise elementwise(outs[0], call);
  elementwise.append(-1);  // All of the dtype's bits, which for bool is one.
  elementwise.apply<Integer>([](Integer x, Integer ones) { return x ^ ones; });
}

void copy(const Array& out, const Array& input) {
  copy_elements(out, input);
}

}  // namespace

std::vector<Kernel> pointwise_kernels() {
  const auto both = on_integers([](Integer x, Integer y) { return x & y; });
  const auto either = on_integers([](Integer x, Integer y) { return x | y; });
  const auto only_one = on_integers([](Integer x, Integer y) { return x ^ y; });
  return {
      {"add", add},
      {"sub", sub},
      {"mul", multiply},
      {"div", quotient},
      {"floor_divide", floor_quotient},
      {"remainder", floor_rest},
      {"fmod", trunc_rest},
      {"pow", raise},
      {"lerp", exactly(interpolate)},
      {"addcmul", addcmul},
      {"addcdiv", addcdiv},

      {"neg", on_all([](auto x) { return negative(x); })},
      {"abs", on_all_by_sign([](auto x) { return magnitude(x); })},
      {"sign", on_reals([](auto x) { return direction(x); })},
      {"copysign", over<double>([](double x, double y) { return std::copysign(x, y); })},
      {"sgn", on_all_by_sign([](auto x) { return direction(x); })},
      {"angle", in_double([](auto x) { return phase(x); })},
      {"conj_physical", on_all([](auto x) { return conjugate(x); })},
      {"complex", over<Complex>([](Complex x, Complex y) { return Complex(x.real(), y.real()); })},
      {"polar", over<Complex>(polar)},
      {"square", square},
      {"reciprocal", exactly(reciprocal)},
      {"sqrt", exactly(square_root)},
      {"rsqrt", exactly(reciprocal_root)},
      {"floor", to_whole([](auto x) { return std::floor(x); })},
      {"ceil", to_whole([](auto x) { return std::ceil(x); })},
      {"trunc", to_whole([](auto x) { return std::trunc(x); })},
      {"round", round_to_decimals},

      {"exp", in_double([](auto x) { return std::exp(x); })},
      {"exp2", in_double([](auto x) { return scalar::exp2(x); })},
      {"expm1", in_double([](auto x) { return scalar::expm1(x); })},
      {"log", in_double([](auto x) { return std::log(x); })},
      {"log2", in_double([](auto x) { return scalar::log2(x); })},
      {"log10", in_double([](auto x) { return std::log10(x); })},
      {"log1p", in_double([](auto x) { return scalar::log1p(x); })},
      {"sin", in_double([](auto x) { return std::sin(x); })},
      {"cos", in_double([](auto x) { return std::cos(x); })},
      {"tan", in_double([](auto x) { return std::tan(x); })},
      {"asin", in_double([](auto x) { return std::asin(x); })},
      {"acos", in_double([](auto x) { return std::acos(x); })},
      {"atan", in_double([](auto x) { return std::atan(x); })},
      {"sinh", in_double([](auto x) { return std::sinh(x); })},
      {"cosh", in_double([](auto x) { return std::cosh(x); })},
      {"tanh", in_double([](auto x) { return std::tanh(x); })},
      {"asinh", in_double([](auto x) { return std::asinh(x); })},
      {"acosh", in_double([](auto x) { return std::acosh(x); })},
      {"atanh", in_double([](auto x) { return std::atanh(x); })},
      {"atan2", over<double>([](double y, double x) { return std::atan2(y, x); })},
      {"hypot", over<double>([](double x, double y) { return std::hypot(x, y); })},
      {"erf", over<double>([](double x) { return std::erf(x); })},
      {"erfc", over<double>([](double x) { return std::erfc(x); })},

      {"sigmoid", in_double(sigmoid)},
      {"silu", in_double(silu)},
      {"gelu", gelu},
      {"softplus", over<float, double>(softplus)},
      {"relu", on_reals([](auto x) { return x < 0 ? 0 : x; })},
      {"leaky_relu", over<double>([](double x, double slope) { return x > 0 ? x : x * slope; })},
      {"elu", over<double>(elu)},
      {"fmin", on_reals([](auto x, auto y) { return std::isnan(y) || x <= y ? x : y; })},
      {"fmax", on_reals([](auto x, auto y) { return std::isnan(y) || x >= y ? x : y; })},
      {"signbit", on_reals([](auto x) { return std::signbit(x); })},
      {"hardtanh", hardtanh},
      {"clamp", clamp},
      {"minimum", on_reals([](auto x, auto y) { return lesser(x, y); })},
      {"maximum", on_reals([](auto x, auto y) { return greater(x, y); })},

      {"eq", on_all([](auto x, auto y) { return x == y; })},
      {"ne", on_all([](auto x, auto y) { return x != y; })},
      {"lt", on_reals([](auto x, auto y) { return x < y; })},
      {"le", on_reals([](auto x, auto y) { return x <= y; })},
      {"gt", on_reals([](auto x, auto y) { return x > y; })},
      {"ge", on_reals([](auto x, auto y) { return x >= y; })},
      {"isnan", on_all([](auto x) { return is_nan(x); })},
      {"isinf", on_all([](auto x) { return is_infinite(x); })},
      {"isfinite", on_all([](auto x) { return !is_nan(x) && !is_infinite(x); })},

      {"logical_not", bitwise_not},
      {"logical_and", both},
      {"logical_or", either},
      {"logical_xor", only_one},
      {"bitwise_not", bitwise_not},
      {"bitwise_and", both},
      {"bitwise_or", either},
      {"bitwise_xor", only_one},
      {"bitwise_left_shift", on_integers([](Integer x, Integer y) { return shift_left(x, y); })},
      {"bitwise_right_shift",
       over<Unsigned, Integer>([](auto x, auto y) { return shift_right(x, y); })},

      {"where", on_all([](auto mask, auto x, auto y) { return mask != decltype(x){} ? x : y; })},
      {"masked_fill",
       on_all([](auto x, auto mask, auto value) { return mask != decltype(x){} ? value : x; })},
      {"as_number", kernel<copy>},
      {"clone", kernel<copy>},
      {"to", kernel<copy>},
      {"prim.cast", kernel<copy>},
  };
}

}  // namespace frit::runtime::eager
