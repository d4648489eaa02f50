// Random ops that transform uniform and normal draws. Most take only the sizes and the dtype of
// their input.

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

/// Checks the key as `rand_like` does.
TensorType drawn_like(const TensorType& key, const TensorType& input, DType dtype) {
  TensorType result = infer(make_call<TensorType>("rand_like", key, input, DType::f32)).types.at(0);
  result.dtype = dtype;
  return result;
}

void require_real(DType dtype) {
  if (is_complex(dtype)) {
    fail(Error::Kind::dtype, "does not take {}", name_of(dtype));
  }
}

void require_setting(bool holds, std::string_view condition, double got) {
  if (!holds) {
    fail(Error::Kind::argument, "{}, got {}", condition, got);
  }
}

TensorType bernoulli(const TensorType& key, const TensorType& input,
                     const std::optional<TensorType>& p) {
  require_real(input.dtype);
  const TensorType chances = p.value_or(input);
  chances.is_number ? require_real(chances.dtype) : require_floating(chances.dtype);
  if (!std::ranges::equal(broadcast_shapes(chances.sizes, input.sizes), input.sizes, guard_equal)) {
    fail(Error::Kind::shape, "p must broadcast to the input");
  }
  return drawn_like(key, input, input.dtype);
}

TensorType uniform(const TensorType& key, const TensorType& input, double low, double high) {
  require_floating_or_complex(input.dtype);
  require_setting(low <= high, "high must be at least low", high);
  return drawn_like(key, input, input.dtype);
}

TensorType normal(const TensorType& key, const TensorType& mean, const TensorType& deviation) {
  if (mean.is_number && deviation.is_number) {
    fail(Error::Kind::argument, "mean or std must be a tensor");
  }
  const DType dtype = mean.is_number ? deviation.dtype : mean.dtype;
  require_floating_or_complex(dtype);
  require_real(deviation.dtype);
  if (mean.is_number) {
    require_real(mean.dtype);
  }
  const Shape sizes = broadcast_shapes(mean.sizes, deviation.sizes);
  return drawn_like(key, TensorType::contiguous(dtype, sizes), dtype);
}

TensorType normal_functional(const TensorType& key, const TensorType& input, double /*mean*/,
                             double deviation) {
  require_floating_or_complex(input.dtype);
  require_setting(deviation >= 0, "std must not be negative", deviation);
  return drawn_like(key, input, input.dtype);
}

/// For the distributions whose last parameter is a scale or a rate.
Results scaled(const Call<TensorType>& call) {
  const TensorType& input = call.operands[1];
  require_floating(input.dtype);
  const auto scale = call.get<double>(call.arguments.size() - 1);
  require_setting(scale > 0, call.op->parameters.back().name + " must be positive", scale);
  return drawn_like(call.operands[0], input, input.dtype);
}

TensorType geometric(const TensorType& key, const TensorType& input, double p) {
  require_real(input.dtype);
  require_setting(p > 0 && p < 1, "p must lie strictly between 0 and 1", p);
  return drawn_like(key, input, input.dtype);
}

std::vector<TensorType> dropout(const TensorType& key, const TensorType& input, double p) {
  require_floating_or_complex(input.dtype);
  require_setting(p >= 0 && p <= 1, "p must be from 0 to 1", p);
  return {drawn_like(key, input, input.dtype), drawn_like(key, input, DType::boolean)};
}

std::vector<TensorType> rrelu(const TensorType& key, const TensorType& input,
                              const TensorType& noise, double /*lower*/, double /*upper*/,
                              bool training) {
  require_floating(input.dtype);
  require_floating(noise.dtype);
  return {drawn_like(key, input, input.dtype),
          drawn_like(key, training ? input : noise, noise.dtype)};
}

}  // namespace

std::vector<OpRow> distribution_rows() {
  constexpr OpTraits keyed{.random = true};
  constexpr OpTraits checked{.random = true, .may_raise = true};
  constexpr OpTraits fills{.has_in_place_form = true, .random = true};
  std::vector<OpRow> rows = {
      {"bernoulli(Operand key, Tensor input, Operand? p=None) -> Tensor", rule<bernoulli>, checked},
      {"uniform(Operand key, Tensor input, float low=0, float high=1) -> Tensor",
       rule<uniform>,
       {.has_in_place_form = true, .random = true, .may_raise = true}},
      {"normal(Operand key, Operand mean, Operand std) -> Tensor",
       rule<normal>,
       {.random = true, .may_raise = true, .names = unified_names}},
      {"normal_functional(Operand key, Tensor input, float mean=0, float std=1) -> Tensor",
       rule<normal_functional>, keyed},
      {"log_normal(Operand key, Tensor input, float mean=1, float std=2) -> Tensor", scaled, fills},
      {"exponential(Operand key, Tensor input, float lambd=1) -> Tensor", scaled, fills},
      {"cauchy(Operand key, Tensor input, float median=0, float sigma=1) -> Tensor", scaled, fills},
      {"geometric(Operand key, Tensor input, float p) -> Tensor", rule<geometric>, fills},
      {"native_dropout(Operand key, Tensor input, float p, bool? train)"
       " -> (Tensor output, Tensor mask)",
       rule<dropout>, keyed},
      {"rrelu_with_noise_functional(Operand key, Tensor input, Tensor noise, float lower=0.125, "
       "float upper=0.3333333333333333, bool training=False) -> (Tensor output, Tensor noise)",
       rule<rrelu>, keyed},
  };
  return with_names_rule(leading_names, std::move(rows));
}

}  // namespace frit::ir
