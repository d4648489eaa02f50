#include "codegen/gpu/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/math/vector_math.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::codegen::gpu {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

std::string literal(Expr constant) {
  const std::string_view type = register_type(constant->dtype);
  if (constant->dtype == DType::boolean) {
    return ir::is_true(constant) ? "true" : "false";
  }
  if (!ir::is_floating(constant->dtype)) {
    return constant->bits == INT64_MIN ? fmt::format("{}(1ull << 63)", type)
                                       : fmt::format("{}({})", type, constant->bits);
  }
  const bool is_single = constant->dtype == DType::f32;
  const double real = ir::real_value(constant);
  const bool is_normal = is_single ? std::isnormal(static_cast<float>(real)) : std::isnormal(real);
  if (is_normal || constant->bits == 0) {
    const std::string digits = fmt::format("{:a}{}", real, is_single ? "f" : "");
    return real < 0 ? "(" + digits + ")" : digits;
  }
  return fmt::format("bitcast<{}>({:#x}{})", type, static_cast<std::uint64_t>(constant->bits),
                     is_single ? "u" : "ull");
}

std::string cast_text(std::string value, DType from, DType to) {
  if (ir::is_half(from)) {
    value = fmt::format("from_{}({})", name_of(from), value);
    from = DType::f32;
  }
  if (ir::is_half(to)) {
    return fmt::format("to_{}({})", name_of(to), cast_text(value, from, DType::f32));
  }
  if (to == DType::boolean) {
    return value + " != 0";
  }
  if (ir::is_floating(from) && !ir::is_floating(to)) {
    value = fmt::format("to_integer<{}>({})",
                        name_of(to == DType::u64 ? to : ir::truncation_dtype(to)), value);
  }
  return from == to ? value : fmt::format("{}({})", register_type(to), value);
}

/// The operator of C++ that means the same, if there is one.
std::string_view operator_for(Primitive primitive, DType dtype) {
  const bool is_real = ir::is_floating(dtype);
  switch (primitive) {
    case Primitive::add:
      return is_real ? "+" : "";
    case Primitive::neg:
    case Primitive::sub:
      return is_real ? "-" : "";
    case Primitive::mul:
      return is_real ? "*" : "";
    case Primitive::div:
      return is_real ? "/" : "";
    case Primitive::eq:
      return "==";
    case Primitive::ne:
      return "!=";
    case Primitive::lt:
      return "<";
    case Primitive::le:
      return "<=";
    case Primitive::bit_and:
      return "&";
    case Primitive::bit_or:
      return "|";
    case Primitive::bit_xor:
      return "^";
    case Primitive::bit_not:
      return dtype == DType::boolean ? "!" : "~";
    default:
      return "";
  }
}

std::string_view c_function_for(Primitive primitive) {
  switch (primitive) {
    case Primitive::abs:
      return "fabs";
    case Primitive::rem:
      return "fmod";
    case Primitive::round:
      return "rint";
    default:
      return ir::info_of(primitive).name;
  }
}

/// CUDA computes these f32 functions within 2 ULP. The commonest start from an instruction of the
/// hardware, and take half the time of a polynomial.
bool is_better_in_cuda(Primitive primitive) {
  using enum Primitive;
  constexpr std::array better{exp, exp2, log, log2, log10, log1p, tanh, erf, atan, cosh};
  return std::ranges::count(better, primitive) > 0;
}

std::string converted(const Index& index, bool to_wide) {
  return index.is_wide == to_wide ? index.text
                                  : fmt::format("{}({})", to_wide ? "i64" : "i32", index.text);
}

}  // namespace

std::string_view register_type(DType dtype) {
  ensure(!ir::is_complex(dtype), "complex values are split before code generation");
  return name_of(dtype);
}

std::string_view memory_type(DType dtype) {
  return dtype == DType::boolean ? "u8" : register_type(dtype);
}

Expr before_rounding(Expr half) {
  const bool is_rounding = half->kind == Kind::apply && half->primitive == Primitive::cast &&
                           half->operands[0]->dtype == DType::f32;
  return is_rounding ? half->operands[0] : Expr();
}

bool fits_32_bits(const SymInt& index) {
  double magnitude = std::abs(static_cast<double>(index.constant()));
  for (const ir::Term& term : index.terms()) {
    double part = std::abs(static_cast<double>(term.coefficient));
    for (const auto& factor : term.factors) {
      const auto [low, high] = factor->bounds;
      part *= std::max({-static_cast<double>(low), static_cast<double>(high), 1.0});
    }
    magnitude += part;
  }
  return magnitude <= INT32_MAX;
}

ValueWriter::Scope::Scope(ValueWriter& writer, std::string_view head)
    : writer_(writer), values_(writer.value_order_.size()), indices_(writer.index_order_.size()) {
  writer.line(fmt::format("{} {{", head));
  ++writer.depth_;
}

ValueWriter::Scope::~Scope() {
  for (; writer_.value_order_.size() > values_; writer_.value_order_.pop_back()) {
    writer_.values_.erase(writer_.value_order_.back());
  }
  for (; writer_.index_order_.size() > indices_; writer_.index_order_.pop_back()) {
    writer_.indices_.erase(writer_.index_order_.back());
  }
  --writer_.depth_;
  writer_.line("}");
}

void ValueWriter::line(std::string_view content) {
  text_.append(2 * depth_, ' ').append(content).push_back('\n');
}

std::string ValueWriter::new_name(std::string_view prefix) {
  return fmt::format("{}{}", prefix, names_++);
}

void ValueWriter::bind(Expr expression, std::string name) {
  values_[expression->id] = std::move(name);
  value_order_.push_back(expression->id);
}

void ValueWriter::bind(const SymInt& variable, Index index) {
  indices_[variable] = std::move(index);
  index_order_.push_back(variable);
}

bool ValueWriter::is_known(Expr expression) const {
  return expression->kind == Kind::constant || values_.contains(expression->id);
}

std::string ValueWriter::define(Expr expression, std::string_view definition) {
  std::string name = new_name("v");
  line(fmt::format("const {} {} = {};", register_type(expression->dtype), name, definition));
  bind(expression, name);
  return name;
}

std::string ValueWriter::value(Expr expression) {
  if (expression->kind == Kind::constant) {
    return literal(expression);
  }
  if (const auto found = values_.find(expression->id); found != values_.end()) {
    return found->second;
  }
  return expression->kind == Kind::rarely ? rarely(expression)
                                          : define(expression, definition_of(expression));
}

std::string ValueWriter::definition_of(Expr expression) {
  const std::vector<Expr>& operands = expression->operands;
  switch (expression->kind) {
    case Kind::index:
      return index(expression->index).text;
    case Kind::nonnegative:
      return index(expression->index).text + " >= 0";
    case Kind::load: {
      const std::string loaded = element(expression);
      return ir::is_true(operands[0]) ? loaded
                                      : fmt::format("{} ? {} : 0", value(operands[0]), loaded);
    }
    case Kind::check: {
      const std::string input = value(operands[0]);
      return fmt::format("checked({}, {}, fault, first_check + {})", input, value(operands[1]),
                         expression->slot + 1);
    }
    default:
      ensure(expression->kind == Kind::apply, "an accumulator is read after it is complete");
      return applied(expression);
  }
}

std::string ValueWriter::applied(Expr expression) {
  if (expression->primitive == Primitive::cast && expression->operands[0]->dtype == DType::bf16) {
    if (const Expr unrounded = before_rounding(expression->operands[0])) {
      return cast_text(fmt::format("rounded_to_bf16({})", value(unrounded)), DType::f32,
                       expression->dtype);
    }
  }
  std::vector<std::string> operands;
  for (const Expr operand : expression->operands) {
    operands.push_back(value(operand));
  }
  const Primitive primitive = expression->primitive;
  const DType dtype = expression->operands.back()->dtype;
  if (primitive == Primitive::select) {
    return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  }
  if (primitive == Primitive::cast) {
    return cast_text(operands[0], dtype, expression->dtype);
  }
  if (primitive == Primitive::bitcast) {
    return fmt::format("bitcast<{}>({})", memory_type(expression->dtype), operands[0]);
  }
  ensure(!ir::is_half(dtype), "halves are widened before arithmetic");
  if (const std::string_view sign = operator_for(primitive, dtype); !sign.empty()) {
    return operands.size() == 1 ? fmt::format("{}{}", sign, operands[0])
                                : fmt::format("{} {} {}", operands[0], sign, operands[1]);
  }
  const std::string arguments = fmt::format("{}", fmt::join(operands, ", "));
  if (dtype == DType::f32 && ir::is_transcendental(primitive) &&
      !(unit_.is_cuda && is_better_in_cuda(primitive))) {
    return transcendental(primitive, arguments);
  }
  if (ir::is_floating(dtype) && primitive != Primitive::min && primitive != Primitive::max) {
    return fmt::format("::{}{}({})", c_function_for(primitive), dtype == DType::f32 ? "f" : "",
                       arguments);
  }
  return fmt::format("{}({})", ir::info_of(primitive).name, arguments);
}

/// Uses the same polynomials as the CPU, and so gives the same bits. A function that has no
/// polynomial is computed in f64.
std::string ValueWriter::transcendental(Primitive primitive, std::string_view arguments) {
  const ir::PrimitiveInfo& info = ir::info_of(primitive);
  // The capital letter also sorts these ahead of their callers.
  const std::string name = fmt::format("{}{}", is_in_math_ ? "F64_" : "", info.name);
  if (!unit_.functions.contains(name)) {
    const bool is_binary = info.arity == 2;
    const std::string head = fmt::format("f32 {}(f32 x{})", name, is_binary ? ", f32 y" : "");
    ir::ExprPool pool;
    ValueWriter inner(pool, unit_);
    inner.is_in_math_ = true;
    std::vector<Expr> parameters;
    for (int number = 0; number < info.arity; ++number) {
      inner.bind(parameters.emplace_back(pool.accumulator(DType::f32, number)),
                 number == 0 ? "x" : "y");
    }
    if (is_in_math_) {
      unit_.functions[name] =
          fmt::format("static __device__ __noinline__ {} {{ return f32(::{}(f64(x){})); }}\n", head,
                      info.name, is_binary ? ", f64(y)" : "");
    } else {
      const auto expansion = expand_math(primitive, parameters);
      const std::string result = inner.value(expansion ? *expansion : apply(primitive, parameters));
      unit_.functions[name] =
          fmt::format("DEVICE {} {{\n{}  return {};\n}}\n", head, inner.text(), result);
    }
  }
  return fmt::format("{}({})", name, arguments);
}

std::string ValueWriter::rarely(Expr expression) {
  const std::string condition = value(expression->operands[0]);
  const std::string fast = value(expression->operands[2]);
  std::string name = new_name("v");
  line(fmt::format("{} {} = {};", register_type(expression->dtype), name, fast));
  {
    const Scope scope(*this, fmt::format("if ({})", condition));
    line(fmt::format("{} = {};", name, value(expression->operands[1])));
  }
  bind(expression, name);
  return name;
}

std::string ValueWriter::base_of(Expr address) {
  const Pointer& pointer = pointers.at(address->slot);
  return pointer.dtype == address->dtype
             ? pointer.name
             : fmt::format("(({}*){})", memory_type(address->dtype), pointer.name);
}

std::string ValueWriter::element(Expr address) {
  return fmt::format("{}[{}]", base_of(address), index(address->index).text);
}

/// The unrolled copies of a statement differ only in an index's constant, so the rest of the index
/// is computed once and named.
Index ValueWriter::index(const SymInt& index) {
  const std::int64_t constant = index.constant();
  const bool is_wide = !fits_32_bits(index);
  if (index.is_constant()) {
    return {fmt::format("{}{}", constant, is_wide ? "ll" : ""), is_wide};
  }
  const SymInt terms = index - constant;
  Index sum;
  if (const auto found = indices_.find(terms); found != indices_.end()) {
    sum = found->second;
  } else {
    const ir::Atom* single = terms.as_atom();
    sum = name_index(terms, single != nullptr ? atom(*single) : sum_of(terms));
  }
  std::string text = converted(sum, is_wide);
  if (constant != 0) {
    text += fmt::format(" {} {}", constant < 0 ? '-' : '+', std::abs(constant));
  }
  return {text, is_wide};
}

Index ValueWriter::name_index(const SymInt& key, const Index& definition) {
  Index named{new_name("n"), !fits_32_bits(key)};
  line(fmt::format("const {} {} = {};", named.type(), named.text,
                   converted(definition, named.is_wide)));
  bind(key, named);
  return named;
}

Index ValueWriter::sum_of(const SymInt& terms) {
  Index sum{.is_wide = !fits_32_bits(terms)};
  for (const ir::Term& term : terms.terms()) {
    std::vector<std::string> factors;
    factors.reserve(term.factors.size() + 1);
    for (const auto& factor : term.factors) {
      factors.push_back(converted(index(SymInt(0, {ir::Term{1, {factor}}})), sum.is_wide));
    }
    if (std::abs(term.coefficient) != 1) {
      factors.push_back(std::to_string(std::abs(term.coefficient)));
    }
    const std::string_view plus = sum.text.empty() ? "" : " + ";
    const std::string_view minus = sum.text.empty() ? "-" : " - ";
    sum.text += fmt::format("{}{}", term.coefficient < 0 ? minus : plus, fmt::join(factors, " * "));
  }
  return sum;
}

Index ValueWriter::atom(const ir::Atom& atom) {
  if (atom.kind == ir::Atom::Kind::symbol) {
    return {fmt::format("s{}", atom.id), true};
  }
  if (atom.kind == ir::Atom::Kind::indirect) {
    return {value(pool_.at(atom.id)), true};
  }
  ensure(atom.kind != ir::Atom::Kind::axis, "an axis is used inside its loop");
  const Index left = index(atom.left);
  const Index right = index(atom.right);
  Index result{.is_wide = left.is_wide || right.is_wide};
  std::string_view function = atom.kind == ir::Atom::Kind::min ? "min" : "max";
  if (atom.kind == ir::Atom::Kind::quotient) {
    if (atom.right.bounds().low >= 0 && ir::provably_nonnegative(atom.left)) {
      const std::string_view word = result.is_wide ? "u64" : "u32";
      result.text = atom.right.bounds().low > 0
                        ? fmt::format("{0}({1}) / {0}({2})", word, left.text, right.text)
                        : fmt::format("{0}({1}) / max<{0}>({2}, 1)", word, left.text, right.text);
      return result;
    }
    function = "floor_div";
  }
  result.text = fmt::format("{}<{}>({}, {})", function, result.type(), left.text, right.text);
  return result;
}

}  // namespace frit::codegen::gpu
