#include "ir/ops/primitive.h"

#include <algorithm>
#include <array>

#include "ir/base/fail.h"

namespace frit::ir {
namespace {

using enum Primitive;
constexpr auto primitives = std::to_array<PrimitiveInfo>({
    {neg, "neg", 1, 1},
    {abs, "abs", 1, 1},
    {add, "add", 2, 1},
    {sub, "sub", 2, 1},
    {mul, "mul", 2, 1},
    {div, "div", 2, 6},
    {rem, "rem", 2, 40},
    {min, "min", 2, 3},
    {max, "max", 2, 3},
    {fma, "fma", 3, 1},
    {sqrt, "sqrt", 1, 8},
    {floor, "floor", 1, 1},
    {ceil, "ceil", 1, 1},
    {trunc, "trunc", 1, 1},
    {round, "round", 1, 1},
    {copysign, "copysign", 2, 2},
    {eq, "eq", 2, 1},
    {ne, "ne", 2, 1},
    {lt, "lt", 2, 1},
    {le, "le", 2, 1},
    {bit_and, "bit_and", 2, 1},
    {bit_or, "bit_or", 2, 1},
    {bit_xor, "bit_xor", 2, 1},
    {bit_not, "bit_not", 1, 1},
    {shift_left, "shift_left", 2, 1},
    {shift_right, "shift_right", 2, 1},
    {select, "select", 3, 1},
    {cast, "cast", 1, 1},
    {bitcast, "bitcast", 1, 0},
    {exp, "exp", 1, 15},
    {exp2, "exp2", 1, 13},
    {expm1, "expm1", 1, 20},
    {log, "log", 1, 22},
    {log2, "log2", 1, 22},
    {log10, "log10", 1, 22},
    {log1p, "log1p", 1, 28},
    {sin, "sin", 1, 25},
    {cos, "cos", 1, 25},
    {tan, "tan", 1, 35},
    {asin, "asin", 1, 30},
    {acos, "acos", 1, 30},
    {atan, "atan", 1, 28},
    {atan2, "atan2", 2, 40},
    {hypot, "hypot", 2, 14},
    {sinh, "sinh", 1, 30},
    {cosh, "cosh", 1, 25},
    {tanh, "tanh", 1, 22},
    {asinh, "asinh", 1, 45},
    {acosh, "acosh", 1, 45},
    {atanh, "atanh", 1, 38},
    {erf, "erf", 1, 22},
    {erfc, "erfc", 1, 40},
    {pow, "pow", 2, 70},
});
static_assert(primitives.size() == static_cast<std::size_t>(pow) + 1);
static_assert(std::ranges::is_sorted(primitives, {}, &PrimitiveInfo::primitive));

constexpr auto reduction_names =
    std::to_array<std::string_view>({"sum", "prod", "min", "max", "argmin", "argmax"});

}  // namespace

std::span<const PrimitiveInfo> all_primitives() {
  return primitives;
}

const PrimitiveInfo& info_of(Primitive primitive) {
  return primitives.at(static_cast<std::size_t>(primitive));
}

std::string_view name_of(Reduction reduction) {
  return reduction_names.at(static_cast<std::size_t>(reduction));
}

Reduction parse_reduction(std::string_view name) {
  const auto* found = std::ranges::find(reduction_names, name);
  if (found == reduction_names.end()) {
    fail(Error::Kind::argument, "there is no reduction named '{}'", name);
  }
  return static_cast<Reduction>(found - reduction_names.begin());
}

}  // namespace frit::ir
