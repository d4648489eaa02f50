#include "frontend/tensor/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <ostream>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/mode.h"
#include "frontend/trace/trace.h"
#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit {
namespace {

using detail::Access;
using frontend::FloatGuards;
using frontend::Trace;

/// A function of one float ignores the second.
using FloatFunction = double (*)(double left, double right);

template <double (*function)(double)>
double of_first(double value, double /*unused*/) {
  return function(value);
}

template <class Operator>
double of_both(double left, double right) {
  return static_cast<double>(Operator()(left, right));
}

struct MathRow {
  /// The function's name, which is also that of its op.
  std::string_view name;
  FloatFunction apply;
};

constexpr auto math_rows = std::to_array<MathRow>({
    {"abs", of_first<std::fabs>},    {"floor", of_first<std::floor>},
    {"ceil", of_first<std::ceil>},   {"trunc", of_first<std::trunc>},
    {"sqrt", of_first<std::sqrt>},   {"exp", of_first<std::exp>},
    {"exp2", of_first<std::exp2>},   {"expm1", of_first<std::expm1>},
    {"log", of_first<std::log>},     {"log2", of_first<std::log2>},
    {"log10", of_first<std::log10>}, {"log1p", of_first<std::log1p>},
    {"sin", of_first<std::sin>},     {"cos", of_first<std::cos>},
    {"tan", of_first<std::tan>},     {"asin", of_first<std::asin>},
    {"acos", of_first<std::acos>},   {"atan", of_first<std::atan>},
    {"sinh", of_first<std::sinh>},   {"cosh", of_first<std::cosh>},
    {"tanh", of_first<std::tanh>},   {"erf", of_first<std::erf>},
});

bool is_float(const Scalar& scalar) {
  return scalar.kind() == Scalar::Kind::floating;
}

/// The value in the example call, with no guard.
double example_of(const Scalar& scalar) {
  if (is_float(scalar)) {
    return Access::real(scalar);
  }
  return static_cast<double>(ir::example_of(frontend::sym_int_of(scalar.to_size())));
}

void add_origins(const Scalar& scalar, detail::TracedFloat& result) {
  const auto add_all = [](auto& list, const auto& items) {
    for (const auto& item : items) {
      if (std::ranges::find(list, item) == list.end()) {
        list.push_back(item);
      }
    }
  };
  if (const auto& traced = Access::traced(scalar)) {
    add_all(result.arguments, traced->arguments);
    add_all(result.sizes, traced->sizes);
  } else if (scalar.is_symbolic()) {
    add_all(result.sizes, ir::Shape{frontend::sym_int_of(scalar.to_size())});
  }
}

/// The present trace. Raises unless the symbolic number may be used in it.
Trace& trace_of(const Scalar& scalar) {
  if (const auto& traced = Access::traced(scalar)) {
    frontend::require_open(traced->trace, "scalar");
  } else {
    frontend::require_open(Access::traced(Access::integer(scalar))->trace, "size");
  }
  return *Trace::current();
}

/// Adds a term for `apply(left, right)` to the float guards of a trace. One side must be symbolic.
std::size_t add_term(FloatFunction apply, const Scalar& left, const Scalar& right) {
  FloatGuards& guards = trace_of(left.is_symbolic() ? left : right).float_guards();
  const auto term_of = [&guards](const Scalar& side) {
    if (const auto& traced = Access::traced(side)) {
      trace_of(side);
      return traced->term;
    }
    return side.is_symbolic() ? guards.add(frontend::sym_int_of(side.to_size()))
                              : guards.add(example_of(side));
  };
  return guards.add(FloatGuards::Operation{apply, term_of(left), term_of(right)});
}

/// Compares the example values. If either side is symbolic, the trace gets a guard on the outcome.
bool compare_floats(FloatFunction compare, const Scalar& left, const Scalar& right,
                    FloatGuards::Decides decides = FloatGuards::Decides::result) {
  const bool outcome = compare(example_of(left), example_of(right)) != 0;
  if (left.is_symbolic() || right.is_symbolic()) {
    const std::size_t term = add_term(compare, left, right);
    Trace::current()->float_guards().require(term, outcome, decides);
  }
  return outcome;
}

/// Ops on plain numbers alone would give the default dtype.
Tensor in_f64(const Scalar& scalar) {
  return frontend::dispatch("to", frontend::number_of(scalar), DType::f64);
}

/// `right` where it has this relation to `left`, and otherwise `left`.
Tensor choose(std::string_view relation, const Scalar& left, const Scalar& right) {
  const Tensor first = in_f64(left);
  const Tensor second = in_f64(right);
  return frontend::dispatch("where", frontend::dispatch(relation, second, first), second, first);
}

/// A function in f64. If either side is symbolic, `record` puts it into the graph.
template <class Record>
Scalar float_function(FloatFunction apply, const Scalar& left, const Scalar& right,
                      const Record& record) {
  Scalar result = apply(example_of(left), example_of(right));
  if (left.is_symbolic() || right.is_symbolic()) {
    detail::TracedFloat traced{.trace = frontend::Mode::current().symbol_owner(),
                               .value = frontend::as_number(record()),
                               .term = add_term(apply, left, right)};
    add_origins(left, traced);
    add_origins(right, traced);
    Access::traced(result) = std::make_shared<detail::TracedFloat>(std::move(traced));
  } else {
    Access::origin(result) = frontend::Mode::current().derive(
        frontend::DerivationKind::real, left, right, std::bit_cast<std::int64_t>(apply));
  }
  return result;
}

Scalar float_arithmetic(std::string_view op, FloatFunction apply, const Scalar& left,
                        const Scalar& right) {
  return float_function(apply, left, right,
                        [&] { return frontend::dispatch(op, in_f64(left), right); });
}

template <class Operator>
Scalar arithmetic(std::string_view op, const Scalar& left, const Scalar& right) {
  if (is_float(left) || is_float(right)) {
    return float_arithmetic(op, of_both<Operator>, left, right);
  }
  return Operator()(left.to_size(), right.to_size());
}

}  // namespace

bool frontend::is_math_error(const Scalar& result, const Scalar& operand) {
  const FloatFunction test = [](double made, double given) {
    const bool is_error =
        std::isnan(made) ? !std::isnan(given) : std::isinf(made) && std::isfinite(given);
    return is_error ? 1.0 : 0.0;
  };
  return compare_floats(test, result, operand, FloatGuards::Decides::error);
}

Scalar detail::scalar_pow(const Scalar& base, const Scalar& exponent) {
  return float_arithmetic("pow", std::pow, base, exponent);
}

Scalar detail::scalar_atan2(const Scalar& left, const Scalar& right) {
  return float_arithmetic("atan2", std::atan2, left, right);
}

Scalar detail::scalar_fmod(const Scalar& left, const Scalar& right) {
  return float_arithmetic("fmod", std::fmod, left, right);
}

Scalar detail::scalar_math(std::string_view function, const Scalar& value) {
  if (function == "abs" && !is_float(value)) {
    return sym_max(value.to_size(), -value.to_size());
  }
  const std::string_view op = function == "fabs" ? "abs" : function;
  const auto* const row = std::ranges::find(math_rows, op, &MathRow::name);
  ensure(row != math_rows.end(), "each function on scalars has a row");
  return float_function(row->apply, value, value,
                        [&] { return frontend::dispatch(op, in_f64(value)); });
}

// These choose as std::min and std::max do, which matters for NaN and for zeros of both signs.

Scalar min(const Scalar& left, const Scalar& right) {
  if (!is_float(left) && !is_float(right)) {
    return sym_min(left.to_size(), right.to_size());
  }
  return float_function([](double a, double b) { return std::min(a, b); }, left, right,
                        [&] { return choose("lt", left, right); });
}

Scalar max(const Scalar& left, const Scalar& right) {
  if (!is_float(left) && !is_float(right)) {
    return sym_max(left.to_size(), right.to_size());
  }
  return float_function([](double a, double b) { return std::max(a, b); }, left, right,
                        [&] { return choose("gt", left, right); });
}

double Scalar::to_double() const {
  if (kind_ != Kind::floating) {
    return static_cast<double>(static_cast<std::int64_t>(integer_));
  }
  if (traced_) {
    Trace& trace = trace_of(*this);
    for (const std::size_t argument : traced_->arguments) {
      trace.pin_float(argument);
    }
    std::ranges::for_each(traced_->sizes, ir::guard_value);
  }
  return real_;
}

Size Scalar::to_size() const {
  if (kind_ == Kind::floating) {
    fail(Error::Kind::argument, "expected an integer, got the float {}", real_);
  }
  return integer_;
}

Scalar& Scalar::operator+=(const Scalar& other) {
  return *this = arithmetic<std::plus<>>("add", *this, other);
}

Scalar& Scalar::operator-=(const Scalar& other) {
  // Tensors refuse to subtract a bool, but numbers do not.
  const Scalar amount = other.kind_ == Kind::boolean ? Scalar(other.integer_) : other;
  return *this = arithmetic<std::minus<>>("sub", *this, amount);
}

Scalar& Scalar::operator*=(const Scalar& other) {
  return *this = arithmetic<std::multiplies<>>("mul", *this, other);
}

Scalar& Scalar::operator/=(const Scalar& other) {
  return *this = float_arithmetic("div", of_both<std::divides<>>, *this, other);
}

bool detail::equal_scalars(const Scalar& left, const Scalar& right) {
  if (is_float(left) || is_float(right)) {
    return compare_floats(of_both<std::equal_to<>>, left, right);
  }
  return left.to_size() == right.to_size();
}

bool detail::less_scalars(const Scalar& left, const Scalar& right, bool or_equal) {
  if (is_float(left) || is_float(right)) {
    return compare_floats(or_equal ? of_both<std::less_equal<>> : of_both<std::less<>>, left,
                          right);
  }
  return or_equal ? left.to_size() <= right.to_size() : left.to_size() < right.to_size();
}

std::ostream& operator<<(std::ostream& stream, const Scalar& scalar) {
  if (scalar.kind() == Scalar::Kind::boolean) {
    return stream << (scalar.to_size() != 0 ? "true" : "false");
  }
  if (!is_float(scalar)) {
    return stream << scalar.to_size();
  }
  return scalar.is_symbolic() ? stream << "<traced float>" : stream << scalar.to_double();
}

}  // namespace frit
