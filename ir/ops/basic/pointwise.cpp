// Ops that promote and broadcast their operands, and compute each element on its own.

#include "ir/ops/basic/pointwise.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using TypedCall = Call<TensorType>;

/// The categories in which an op can compute.
struct Domain {
  Category lowest;
  Category highest;
};
constexpr Domain any_dtype{Category::boolean, Category::complex};
constexpr Domain ordered{Category::boolean, Category::floating};
constexpr Domain bit_patterns{Category::boolean, Category::integer};
constexpr Domain numeric{Category::integer, Category::complex};
constexpr Domain reals{Category::integer, Category::floating};
constexpr Domain integers{Category::integer, Category::integer};
constexpr Domain inexact{Category::floating, Category::complex};
constexpr Domain floats{Category::floating, Category::floating};

/// How an op treats one of its parameters.
struct Role {
  bool promotes = true;
  bool is_condition = false;
  /// With rank 0, it is not rounded to a half: `x * 0.1` multiplies by the f32 nearest to 0.1.
  bool stays_wide = false;
  bool must_fit = false;
  bool must_have_rank_0 = false;
  Limit limit = Limit::none;
};
constexpr Role plain{};
constexpr Role factor{.stays_wide = true};
constexpr Role bound{.must_fit = true};
constexpr Role lower_limit{.must_fit = true, .limit = Limit::lower};
constexpr Role upper_limit{.must_fit = true, .limit = Limit::upper};
constexpr Role condition{.promotes = false, .is_condition = true};
constexpr Role setting{.promotes = false, .must_fit = true, .must_have_rank_0 = true};
constexpr Role weight{.promotes = false, .stays_wide = true};
constexpr Role scale{
    .promotes = false, .stays_wide = true, .must_fit = true, .must_have_rank_0 = true};

enum class Yields : std::uint8_t { same, boolean, real };

struct Signature {
  /// Separated by spaces.
  std::string_view names;
  std::string_view parameters;
  Domain domain;
  /// Makes the op's own checks, and may change the promoted dtype.
  DType (*refine)(const TypedCall& call, DType promoted) = nullptr;
  /// By parameter; the rest are plain.
  std::vector<Role> roles = {};
  Yields yields = Yields::same;
  bool has_in_place_form = true;
  bool may_raise = false;
  bool is_contiguous = false;
};

bool all_numbers(const TypedCall& call) {
  return std::ranges::all_of(call.operands, &TensorType::is_number);
}

DType to_float(const TypedCall& call, DType promoted) {
  if (category_of(promoted) >= Category::floating) {
    return promoted;
  }
  return all_numbers(call) ? DType::f64 : default_float;
}

DType to_bool(const TypedCall& /*call*/, DType /*promoted*/) {
  return DType::boolean;
}

DType bool_to_integer(const TypedCall& /*call*/, DType promoted) {
  return promoted == DType::boolean ? DType::i64 : promoted;
}

DType refine_add(const TypedCall& call, DType promoted) {
  if (const auto alpha = call.get<std::optional<TensorType>>(2)) {
    const bool too_wide =
        category_of(alpha->dtype) > std::max(category_of(promoted), Category::integer);
    if (too_wide || (alpha->dtype == DType::boolean && promoted != DType::boolean)) {
      fail(Error::Kind::dtype, "an alpha of {} cannot scale {}", name_of(alpha->dtype),
           name_of(promoted));
    }
  }
  return promoted;
}

DType refine_sub(const TypedCall& call, DType promoted) {
  if (call.operands[0].dtype == DType::boolean || call.operands[1].dtype == DType::boolean) {
    fail(Error::Kind::dtype, "does not take bool; use logical_xor or logical_not");
  }
  return refine_add(call, promoted);
}

DType refine_div(const TypedCall& call, DType promoted) {
  const auto mode = call.get<std::optional<std::string>>(2);
  if (!mode) {
    return to_float(call, promoted);
  }
  if (mode != "trunc" && mode != "floor") {
    fail(Error::Kind::argument, "rounding_mode must be 'trunc' or 'floor', got '{}'", *mode);
  }
  if (is_complex(promoted)) {
    fail(Error::Kind::dtype, "cannot round a quotient of {}", name_of(promoted));
  }
  return promoted;
}

DType refine_round(const TypedCall& call, DType promoted) {
  if (call.get<std::int64_t>(1) != 0 && !is_floating(promoted)) {
    fail(Error::Kind::dtype, "decimals applies to floats, not to {}", name_of(promoted));
  }
  return promoted;
}

DType refine_gelu(const TypedCall& call, DType promoted) {
  if (const auto form = call.get<std::string>(1); form != "none" && form != "tanh") {
    fail(Error::Kind::argument, "approximate must be 'none' or 'tanh', got '{}'", form);
  }
  return promoted;
}

DType refine_hardtanh(const TypedCall& call, DType promoted) {
  const auto low = call.get<double>(1);
  const auto high = call.get<double>(2);
  if (low > high) {
    fail(Error::Kind::argument, "min_val {} is greater than max_val {}", low, high);
  }
  if (const auto fitting = fitting_values(TensorType::number(DType::f64), promoted)) {
    const double lowest = is_signed(promoted) ? static_cast<double>(fitting->low) : 0;
    if (!(low >= lowest && high < fitting->end)) {
      fail(Error::Kind::argument, "bounds {} and {} do not fit {}", low, high, name_of(promoted));
    }
  }
  return promoted;
}

DType refine_clamp(const TypedCall& call, DType promoted) {
  if (call.operands.size() == 1) {
    fail(Error::Kind::argument, "at least one of min and max must be given");
  }
  return promoted;
}

DType refine_lerp(const TypedCall& call, DType promoted) {
  const DType dtype = call.operands[0].dtype;
  const TensorType& weights = call.operands[2];
  const bool weights_suit =
      weights.rank() > 0 ? weights.dtype == dtype : !is_complex(weights.dtype) || is_complex(dtype);
  if (call.operands[1].dtype != dtype || !weights_suit) {
    fail(Error::Kind::dtype, "end and weight must have the input's dtype");
  }
  return promoted;
}

DType refine_addcdiv(const TypedCall& call, DType promoted) {
  if (category_of(promote(call.operands[1].dtype, call.operands[2].dtype)) < Category::floating) {
    fail(Error::Kind::dtype, "tensor1 and tensor2 cannot both be integers");
  }
  return promoted;
}

DType refine_where(const TypedCall& call, DType promoted) {
  const bool picks_numbers = call.operands[1].is_number && call.operands[2].is_number;
  return picks_numbers && !all_numbers(call) ? default_dtype(promoted) : promoted;
}

DType refine_complex(const TypedCall& call, DType promoted) {
  const bool are_parts = promoted == DType::f32 || promoted == DType::f64;
  if (!are_parts || call.operands[0].dtype != call.operands[1].dtype) {
    fail(Error::Kind::dtype, "both operands must be f32, or both f64");
  }
  return promote(promoted, DType::c64);
}

DType refine_polygamma(const TypedCall& call, DType promoted) {
  if (const auto n = call.get<std::int64_t>(0); n < 0 || n > 8) {
    fail(n < 0 ? Error::Kind::argument : Error::Kind::unsupported, "n must be from 0 to 8, got {}",
         n);
  }
  return to_float(call, promoted);
}

Signature gradient(std::string_view name, std::string_view parameters, Domain domain) {
  return {.names = name, .parameters = parameters, .domain = domain, .has_in_place_form = false};
}

/// A function of torch.special.
Signature special(std::string_view names, std::string_view parameters) {
  return {.names = names,
          .parameters = parameters,
          .domain = floats,
          .refine = to_float,
          .has_in_place_form = false};
}

std::vector<Signature> list_signatures() {
  constexpr std::string_view unary = "Tensor input";
  constexpr std::string_view binary = "Operand input, Operand other";
  constexpr std::string_view scaled = "Operand input, Operand other, *, Operand? alpha=None";
  constexpr std::string_view ternary =
      "Tensor input, Tensor tensor1, Tensor tensor2, *, Operand? value=None";
  return {
      {"add", scaled, any_dtype, refine_add, {plain, plain, setting}},
      {"sub", scaled, numeric, refine_sub, {plain, plain, setting}},
      {"mul", binary, any_dtype, nullptr, {plain, factor}},
      {.names = "div",
       .parameters = "Operand input, Operand other, *, str? rounding_mode=None",
       .domain = numeric,
       .refine = refine_div,
       .roles = {plain, factor},
       .may_raise = true},
      {.names = "floor_divide",
       .parameters = binary,
       .domain = reals,
       .roles = {plain, factor},
       .may_raise = true},
      {.names = "remainder fmod", .parameters = binary, .domain = reals, .may_raise = true},
      {.names = "pow",
       .parameters = "Operand input, Operand exponent",
       .domain = numeric,
       .may_raise = true},
      {"lerp",
       "Tensor input, Tensor end, Operand weight",
       inexact,
       refine_lerp,
       {plain, plain, weight}},
      {"addcmul", ternary, numeric, nullptr, {plain, plain, plain, scale}},
      {"addcdiv", ternary, inexact, refine_addcdiv, {plain, plain, plain, scale}},

      {"neg", unary, numeric},
      {.names = "abs", .parameters = unary, .domain = numeric, .yields = Yields::real},
      {"sign", unary, ordered},
      {"square", unary, numeric, bool_to_integer},
      {"floor ceil trunc relu", unary, reals},
      {"round", "Tensor input, *, int decimals=0", reals, refine_round},
      {"reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sigmoid", unary, inexact,
       to_float},
      {"sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", unary, inexact, to_float},
      {"erf erfc", unary, floats, to_float},
      {"atan2 copysign", binary, floats, to_float},

      {"lgamma digamma erfinv i0", unary, floats, to_float},
      special("erfcx ndtri i0e i1 i1e airy_ai", unary),
      special("bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0", unary),
      special("modified_bessel_k0 modified_bessel_k1", unary),
      special("scaled_modified_bessel_k0 scaled_modified_bessel_k1", unary),
      special("zeta", binary),
      special("chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v "
              "chebyshev_polynomial_w shifted_chebyshev_polynomial_t "
              "shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v "
              "shifted_chebyshev_polynomial_w hermite_polynomial_h hermite_polynomial_he "
              "laguerre_polynomial_l legendre_polynomial_p",
              "Operand input, Operand n"),
      {"igamma igammac", "Tensor input, Tensor other", floats},
      {"gcd lcm", binary, integers},
      {.names = "polygamma",
       .parameters = "int n, Tensor input",
       .domain = floats,
       .refine = refine_polygamma,
       .has_in_place_form = false},
      {"hypot nextafter", "Tensor input, Tensor other", floats},
      {"ldexp", "Tensor input, Tensor other", inexact, to_float},

      {.names = "complex",
       .parameters = "Tensor real, Tensor imag",
       .domain = inexact,
       .refine = refine_complex,
       .has_in_place_form = false},
      {.names = "polar",
       .parameters = "Tensor abs, Tensor angle",
       .domain = inexact,
       .refine = refine_complex,
       .has_in_place_form = false},
      {.names = "angle",
       .parameters = unary,
       .domain = inexact,
       .refine = to_float,
       .yields = Yields::real,
       .has_in_place_form = false},
      {"sgn conj_physical", unary, any_dtype},

      {"silu", unary, inexact},
      {"gelu", "Tensor input, *, str approximate='none'", floats, refine_gelu},
      {"leaky_relu", "Tensor input, float negative_slope=0.01", floats},
      {"softplus", "Tensor input, float beta=1, float threshold=20", floats},
      {"elu", "Tensor input, float alpha=1, *, float scale=1, float input_scale=1", floats},
      {"hardtanh", "Tensor input, float min_val=-1, float max_val=1", reals, refine_hardtanh},

      gradient("threshold_backward", "Tensor grad_output, Tensor input, float threshold", reals),
      gradient("hardtanh_backward",
               "Tensor grad_output, Tensor input, float min_val, float max_val", reals),
      gradient("hardswish_backward", "Tensor grad_output, Tensor input", floats),
      gradient("logit_backward", "Tensor grad_output, Tensor input, float? eps=None", floats),
      gradient("elu_backward",
               "Tensor grad_output, float alpha, float scale, float input_scale, bool is_result, "
               "Tensor self_or_result",
               floats),

      {.names = "fmin fmax",
       .parameters = "Tensor input, Tensor other",
       .domain = ordered,
       .has_in_place_form = false},
      {.names = "signbit",
       .parameters = unary,
       .domain = ordered,
       .yields = Yields::boolean,
       .has_in_place_form = false},
      {.names = "minimum maximum",
       .parameters = binary,
       .domain = ordered,
       .roles = {bound, bound},
       .has_in_place_form = false},
      {"clamp",
       "Tensor input, Operand? min=None, Operand? max=None",
       ordered,
       refine_clamp,
       {plain, lower_limit, upper_limit}},

      {.names = "eq ne", .parameters = binary, .domain = any_dtype, .yields = Yields::boolean},
      {.names = "lt le gt ge", .parameters = binary, .domain = ordered, .yields = Yields::boolean},
      {.names = "isnan isinf isfinite",
       .parameters = unary,
       .domain = any_dtype,
       .yields = Yields::boolean,
       .has_in_place_form = false},
      {"logical_not", unary, any_dtype, to_bool},
      {"logical_and logical_or logical_xor", binary, any_dtype, to_bool},
      {"bitwise_not", unary, bit_patterns},
      {"bitwise_and bitwise_or bitwise_xor", binary, bit_patterns},
      {"bitwise_left_shift bitwise_right_shift", binary, integers},

      {.names = "where",
       .parameters = "Tensor condition, Operand input, Operand other",
       .domain = any_dtype,
       .refine = refine_where,
       .roles = {condition, bound, bound},
       .has_in_place_form = false},
      {.names = "masked_fill",
       .parameters = "Tensor input, Tensor mask, Operand value",
       .domain = any_dtype,
       .roles = {plain, condition, setting},
       .is_contiguous = true},
  };
}

/// One entry for each op.
const std::unordered_map<std::string_view, Signature>& signatures() {
  static const auto table = [] {
    std::unordered_map<std::string_view, Signature> by_name;
    for (const Signature& signature : list_signatures()) {
      for (std::string_view names = signature.names; !names.empty();) {
        const std::string_view name = names.substr(0, names.find(' '));
        by_name.emplace(name, signature);
        names.remove_prefix(std::min(name.size() + 1, names.size()));
      }
    }
    return by_name;
  }();
  return table;
}

/// Calls `visit(parameter, role, type)` for each operand.
template <class Visit>
void for_each_operand(const TypedCall& call, const Signature& signature, const Visit& visit) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    if (const auto* range = std::get_if<OperandRange>(&call.arguments[index])) {
      const Role& role = index < signature.roles.size() ? signature.roles[index] : plain;
      visit(call.op->parameters[index], role, call.operands[range->first]);
    }
  }
}

DType common_dtype(const TypedCall& call, const Signature& signature) {
  std::vector<TensorType> promoting;
  for_each_operand(call, signature, [&](const Parameter&, Role role, const TensorType& type) {
    if (role.promotes) {
      promoting.push_back(type);
    }
  });
  const DType promoted = result_type(promoting);
  return signature.refine != nullptr ? signature.refine(call, promoted) : promoted;
}

void check_operand(const Parameter& parameter, Role role, const TensorType& type, DType common) {
  if (role.is_condition && type.dtype != DType::boolean) {
    fail(Error::Kind::dtype, "{} must be bool, got {}", parameter.name, name_of(type.dtype));
  }
  if (role.must_have_rank_0 && type.rank() != 0) {
    fail(Error::Kind::shape, "{} must be a number or have rank 0", parameter.name);
  }
  if (!role.promotes && is_complex(type.dtype) && !is_complex(common)) {
    fail(Error::Kind::dtype, "{} is complex, but the result is {}", parameter.name,
         name_of(common));
  }
}

Results pointwise(const TypedCall& call) {
  const Signature& signature = signatures().at(call.op->name);
  const DType common = common_dtype(call, signature);
  if (category_of(common) < signature.domain.lowest ||
      category_of(common) > signature.domain.highest) {
    fail(Error::Kind::dtype, "does not take {}", name_of(common));
  }
  Shape sizes;
  for_each_operand(call, signature, [&](const Parameter& parameter, Role role, const auto& type) {
    check_operand(parameter, role, type, common);
    sizes = broadcast_shapes(sizes, type.sizes);
  });

  DType dtype = signature.yields == Yields::real ? real_dtype(common) : common;
  dtype = signature.yields == Yields::boolean ? DType::boolean : dtype;
  if (all_numbers(call)) {
    return TensorType::number(dtype);
  }
  if (signature.is_contiguous) {
    return TensorType::contiguous(dtype, std::move(sizes));
  }
  return laid_out_like(call.operands, dtype, std::move(sizes));
}

TensorType number(const Argument& value) {
  return TensorType::number(number_dtype(value));
}

TensorType as_number(const TensorType& input) {
  if (input.rank() != 0) {
    fail(Error::Kind::shape, "only a tensor of rank 0 can be a number");
  }
  if (input.dtype == DType::u64) {
    fail(Error::Kind::dtype, "a number cannot hold every u64");
  }
  constexpr std::array by_category = {DType::boolean, DType::i64, DType::f64, DType::c128};
  return TensorType::number(by_category.at(static_cast<std::size_t>(category_of(input.dtype))));
}

TensorType clone(const TensorType& input) {
  return laid_out_like({&input, 1}, input.dtype, input.sizes);
}

std::vector<TensorType> frexp(const TensorType& input) {
  require_floating(input.dtype);
  return {clone(input), laid_out_like({&input, 1}, DType::i32, input.sizes)};
}

Results to(TensorType input, DType dtype, bool copy) {
  if (input.dtype == dtype && !copy && !input.is_number) {
    return Results::views({input});
  }
  input.dtype = dtype;
  return clone(input);
}

}  // namespace

std::vector<Conversion> conversions_of(const Call<TensorType>& call) {
  const Signature& signature = signatures().at(call.op->name);
  const DType common = common_dtype(call, signature);
  std::vector<Conversion> conversions;
  for_each_operand(call, signature, [&](const Parameter&, Role role, const TensorType& type) {
    const DType dtype = role.stays_wide && type.rank() == 0 ? widened(common) : common;
    conversions.push_back({role.is_condition ? DType::boolean : dtype, role.must_fit, role.limit});
  });
  return conversions;
}

std::vector<OpRow> pointwise_rows() {
  std::vector<OpRow> rows = {
      // Pointwise ops whose operands are all numbers give a number, with Python's precision.
      {"number(literal value) -> Tensor", rule<number>},
      {"as_number(Tensor input) -> Tensor", rule<as_number>},
      {"clone(Tensor input) -> Tensor", rule<clone>},
      {"to(Tensor input, dtype dtype, *, bool copy=False) -> Tensor", rule<to>},
      {"frexp(Tensor input) -> (Tensor mantissa, Tensor exponent)", rule<frexp>},
  };
  for (const auto& [name, signature] : signatures()) {
    rows.push_back(
        {fmt::format("{}({}) -> Tensor", name, signature.parameters),
         pointwise,
         {.has_in_place_form = signature.has_in_place_form, .may_raise = signature.may_raise}});
  }
  return with_names_rule(unified_names, std::move(rows));
}

}  // namespace frit::ir
