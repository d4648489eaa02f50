// The draws must give eager's bits, so they use only exact primitives.

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/base/dtypes.h"
#include "ir/ops/promotion.h"
#include "ir/sizes/guards.h"
#include "ir/types/layout.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using ir::SymInt;

/// 64 bits as two i32, which fill twice as many vector lanes as one i64.
struct Words {
  Value low;
  Value high;
};

Words split(const Value& bits) {
  return {cast(bits, DType::i32), cast(bits >> 32, DType::i32)};
}

Value as_unsigned(const Value& word) {
  return cast(word, DType::i64) & UINT32_MAX;
}

Value join(const Words& words) {
  const Value high = cast(words.high, DType::i64) << 32;
  return as_unsigned(words.low) | high;
}

Value rotate_left(const Value& word, int count) {
  const Value wrapped = (word >> (32 - count)) & ((1 << count) - 1);
  return (word << count) | wrapped;
}

Words threefry(const Value& key, const Shape& sizes) {
  constexpr std::array rotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const Words halves = split(key);
  const std::array keys = {halves.low, halves.high, halves.low ^ halves.high ^ 0x1BD11BDA};

  Words state = split(reshape(key.builder().iota(ir::product(sizes)), sizes));
  const auto inject = [&](int count) {
    state = {state.low + keys[count % 3], state.high + (keys[(count + 1) % 3] + count)};
  };
  inject(0);
  for (int round = 0; round < 20; ++round) {
    state.low = state.low + state.high;
    state.high = rotate_left(state.high, rotations[round % 8]) ^ state.low;
    if (round % 4 == 3) {
      inject(round / 4 + 1);
    }
  }
  return state;
}

Value random_bits(const Value& key, const Shape& sizes) {
  return join(threefry(key, sizes));
}

// No more bits are drawn than the dtype holds, or rounding could reach 1.
Value uniform(const Value& key, const ir::TensorType& type) {
  const int bits = ir::significand_bits(type.dtype);
  const Words words = threefry(key, type.sizes);
  const Value drawn = (bits > 32 ? join(words) : words.low) & ((std::int64_t{1} << bits) - 1);
  return cast(drawn, ir::widened(type.dtype)) * std::ldexp(1.0, -bits);
}

/// By the series for atanh, on a mantissa between sqrt(1/2) and sqrt(2).
Value logarithm(const Value& x) {
  constexpr auto lowest = std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2);
  const Value bits = emit(prim::Bitcast{x, DType::i64});
  const Value exponent = (bits - lowest) >> 52;
  const Value mantissa = emit(prim::Bitcast{bits - (exponent << 52), DType::f64});
  const Value ratio = (mantissa - 1) / (mantissa + 1);
  const Value square = ratio * ratio;
  Value series = square * (2.0 / 19) + 2.0 / 17;
  for (int power = 15; power > 0; power -= 2) {
    series = series * square + 2.0 / power;
  }
  return cast(cast(exponent, DType::i32), DType::f64) * std::numbers::ln2 + ratio * series;
}

/// By Taylor's series, within a quarter turn of zero.
Value sine(const Value& angle) {
  const Value square = angle * angle;
  Value series = square * (-1.0 / (20 * 21)) + 1;
  for (int power = 19; power > 1; power -= 2) {
    series = series * (square * (-1.0 / (power * (power - 1)))) + 1;
  }
  return angle * series;
}

// The Box-Muller transform.
Value normal(const Value& key, const ir::TensorType& type, double variance) {
  const auto fraction = [](const Value& word) {
    return (cast(word, DType::f64) + (0x1p31 + 0.5)) * 0x1p-32;
  };
  const Words words = threefry(key, type.sizes);
  const Value radius = sqrt(logarithm(fraction(words.low)) * (-2 * variance));
  const Value turns = abs(fraction(words.high) - 0.5) - 0.25;
  return cast(cast(radius * sine(turns * (2 * std::numbers::pi)), ir::widened(type.dtype)),
              type.dtype);
}

Value from_parts(const Value& parts) {
  return call("complex", call("select", parts, -1, 0), call("select", parts, -1, 1));
}

Value rand(const Context& context, const Value& key) {
  const ir::TensorType& type = context.result();
  return ir::is_complex(type.dtype) ? from_parts(uniform(key, ir::as_parts(type)))
                                    : uniform(key, type);
}

Value randn(const Context& context, const Value& key) {
  const ir::TensorType& type = context.result();
  return ir::is_complex(type.dtype) ? from_parts(normal(key, ir::as_parts(type), 0.5))
                                    : normal(key, type, 1);
}

Value upper_word(const Value& bits) {
  return (bits >> 32) & UINT32_MAX;
}

/// The upper 64 bits of the product of two unsigned integers.
Value multiply_high(const Value& left, const Value& right) {
  const Value left_low = left & UINT32_MAX;
  const Value right_low = right & UINT32_MAX;
  const Value first = upper_word(left) * right_low + upper_word(left_low * right_low);
  const Value second = left_low * upper_word(right) + (first & UINT32_MAX);
  return upper_word(left) * upper_word(right) + upper_word(first) + upper_word(second);
}

/// Scales a random fraction of 128 bits by an unsigned count, and rounds down.
Value scaled_draw(const Value& key, const Value& count) {
  const Value bits = random_bits(key, count.sizes());
  const Value addend = multiply_high(random_bits(~key, count.sizes()), count);
  const Value carries = ((bits * count + addend) ^ INT64_MIN) < (addend ^ INT64_MIN);
  return multiply_high(bits, count) + cast(carries, DType::i64);
}

Value randint(const Context& context, const Value& key, const SymInt& low, const SymInt& high,
              const Shape& sizes) {
  // A remainder of 63 bits is even enough only for a range that is far narrower.
  if (ir::guard_less(low, INT32_MIN) || ir::guard_less(INT32_MAX, high)) {
    const Value count = context.builder.full(sizes, high, DType::i64) - low;
    return cast(scaled_draw(key, count) + low, context.result().dtype);
  }
  const Value drawn = random_bits(key, sizes) & INT64_MAX;
  const Value count = context.builder.full(sizes, high - low, DType::i64);
  return cast(emit(ir::Primitive::rem, {drawn, count}) + low, context.result().dtype);
}

// Among draws of 64 bits, ties are too rare to bias the order.
Value randperm(const Context& context, const Value& key, const SymInt& count) {
  return call("to", call("argsort", call("random_bits", key, count)), context.result().dtype);
}

Value multinomial(const Context& context, const Value& key, const Value& weights,
                  const SymInt& count, bool replacement) {
  const Value are_chances = call("all", call("isfinite", weights) & (weights >= 0), -1);
  call("require", are_chances & call("any", weights > 0, -1),
       "multinomial: weights must be finite, not negative and not all 0");
  if (replacement) {
    const Value totals = call("cumsum", weights, -1, DType::f64);
    const Value fractions = call("rand", key, context.result().sizes, DType::f64);
    return call("searchsorted", totals, fractions * call("slice", totals, -1, -1), false, true);
  }
  // The first to arrive win, when each comes at the rate of its weight. No wait may be 0.
  const double half_step = std::ldexp(1.0, -ir::significand_bits(weights.dtype()) - 1);
  const Value fractions = maximum(half_step, call("rand", key, weights.sizes(), weights.dtype()));
  return call_many("topk", weights / -call("log1p", -fractions), count).back();
}

}  // namespace

std::vector<Decomposition> random_decompositions() {
  using enum Decomposition::Operands;
  return {
      {"random_bits", decomposition<random_bits>, as_given},
      {"rand", decomposition<rand>, as_given},
      {"rand_like", decomposition<rand>, as_given},
      {"randn", decomposition<randn>, as_given},
      {"randn_like", decomposition<randn>, as_given},
      {"randint", decomposition<randint>, as_given},
      {"randperm", decomposition<randperm>, as_given},
      {"multinomial", decomposition<multinomial>},
  };
}

}  // namespace frit::passes
