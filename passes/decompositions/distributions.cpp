// Distributions, as functions of one uniform or normal draw for each element.

#include <cmath>
#include <numbers>

#include "ir/base/dtypes.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

/// In [0, 1), as f32 unless `like` is wider.
Value fractions_like(const Value& key, const Value& like) {
  const bool is_wider = like.dtype() == DType::f64 || ir::is_complex(like.dtype());
  return call("rand", key, like.sizes(), is_wider ? like.dtype() : DType::f32);
}

Value normals_like(const Value& key, const Value& like) {
  return call("randn", key, like.sizes(), like.dtype());
}

/// With a rate of 1. None is 0, since users divide by them and take their logarithms.
Value exponentials_like(const Value& key, const Value& like) {
  const double half_step = like.dtype() == DType::f64 ? 0x1p-54 : 0x1p-25;
  return -call("log1p", -maximum(half_step, fractions_like(key, like)));
}

/// Applies a function to a real value, or to each part of a complex one.
template <class Function>
Value on_parts(const Value& x, const Function& function) {
  if (!ir::is_complex(x.dtype())) {
    return function(x);
  }
  const Value real = function(call("real", x));
  return call("complex", real, function(call("imag", x)));
}

Value bernoulli(const Context& context, const Value& key, const Value& x,
                const std::optional<Value>& p) {
  const Value chance = p.value_or(x);
  if (const auto known = chance.known_number(); !(known >= 0 && known <= 1)) {
    call("require", (chance >= 0) & (chance <= 1), "bernoulli: a probability is outside [0, 1]");
  }
  return cast(fractions_like(key, x) < chance, context.result().dtype);
}

Value uniform(const Context& context, const Value& key, const Value& x, double from, double to) {
  const DType dtype = ir::real_dtype(context.result().dtype);
  const Value low = context.builder.constant(from, dtype);
  const Value high = context.builder.constant(to, dtype);
  const Value start = cast(low, ir::widened(dtype));
  const Value width = cast(high, ir::widened(dtype)) - start;
  call("require", call("isfinite", width), "uniform_: the range is too wide for the dtype");
  return on_parts(fractions_like(key, x), [&](const Value& fractions) {
    const Value values = cast(fractions * width + start, dtype);
    return where(values < high, values, low);  // Rounding may have reached the bound.
  });
}

Value normal(const Context& context, const Value& key, const Value& mean, const Value& deviation) {
  if (!(deviation.known_number() >= 0)) {
    call("require", deviation >= 0, "normal: a deviation is negative");
  }
  return cast(normals_like(key, mean + deviation) * deviation + mean, context.result().dtype);
}

Value normal_functional(const Value& key, const Value& x, double mean, double deviation) {
  return on_parts(normals_like(key, x) * deviation, [&](const Value& part) { return part + mean; });
}

Value log_normal(const Value& key, const Value& x, double mean, double deviation) {
  return exp(normal_functional(key, x, mean, deviation));
}

Value exponential(const Value& key, const Value& x, double rate) {
  return exponentials_like(key, x) / rate;
}

Value cauchy(const Value& key, const Value& x, double median, double scale) {
  return call("tan", (fractions_like(key, x) - 0.5) * std::numbers::pi) * scale + median;
}

Value geometric(const Context& context, const Value& key, const Value& x, double p) {
  return cast(call("ceil", exponentials_like(key, x) / -std::log1p(-p)), context.result().dtype);
}

std::vector<Value> dropout(const Value& key, const Value& x, double p, std::optional<bool> train) {
  if (!train.value_or(true)) {
    return {x, x.builder().full(x.sizes(), true, DType::boolean)};
  }
  const DType dtype = ir::widened(ir::real_dtype(x.dtype()));
  const Value kept = call("rand", key, x.sizes(), dtype) >= p;
  return {x * kept * (p == 1 ? 0 : 1 / (1 - p)), kept};
}

std::vector<Value> rrelu(const Context& context, const Value& key, const Value& x,
                         const Value& noise, double lower, double upper, bool training) {
  if (!training) {
    return {call("leaky_relu", x, (lower + upper) / 2), noise};
  }
  const Value slopes = where(x <= 0, fractions_like(key, x) * (upper - lower) + lower, 1);
  return {x * slopes, cast(slopes, context.results[1].dtype)};
}

}  // namespace

std::vector<Decomposition> distribution_decompositions() {
  return {
      {"bernoulli", decomposition<bernoulli>},
      {"uniform", decomposition<uniform>},
      {"normal", decomposition<normal>},
      {"normal_functional", decomposition<normal_functional>},
      {"log_normal", decomposition<log_normal>},
      {"exponential", decomposition<exponential>},
      {"cauchy", decomposition<cauchy>},
      {"geometric", decomposition<geometric>},
      {"native_dropout", decomposition<dropout>, Decomposition::Operands::as_given},
      {"rrelu_with_noise_functional", decomposition<rrelu>},
  };
}

}  // namespace frit::passes
