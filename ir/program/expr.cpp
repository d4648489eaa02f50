#include "ir/program/expr.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "ir/base/halves.h"
#include "ir/base/hash.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

using Kind = ExprNode::Kind;

bool is_constant(Expr value) {
  return value->kind == Kind::constant;
}

/// Constants up to here join the index algebra, whose arithmetic must not wrap.
constexpr std::int64_t largest_index_constant = std::int64_t{1} << 24;
/// A product of two sizes leaves fewer bits to spare.
constexpr std::int64_t largest_product_coefficient = 64;

std::optional<SymInt> index_form(Expr value) {
  if (value->kind == Kind::index) {
    return value->index;
  }
  const bool is_small =
      value->bits > -largest_index_constant && value->bits < largest_index_constant;
  if (is_constant(value) && value->dtype == DType::i64 && is_small) {
    return value->bits;
  }
  return std::nullopt;
}

/// Whether the product of two indices is as tame as an offset: small coefficients, and no power of
/// a loop index.
bool multiplies_safely(const SymInt& left, const SymInt& right) {
  const auto largest = [](const SymInt& value) {
    std::int64_t magnitude = std::abs(value.constant());
    for (const Term& term : value.terms()) {
      magnitude = std::max(magnitude, std::abs(term.coefficient));
    }
    return static_cast<double>(magnitude);
  };
  const auto is_plain_size = [](const SymInt& value) {
    const Atom* atom = value.as_atom();
    return value.is_constant() || (atom && atom->kind != Atom::Kind::axis && atom->bounds.low >= 0);
  };
  const auto degree = [](const SymInt& value) {
    std::size_t highest = 0;
    for (const Term& term : value.terms()) {
      highest = std::max(highest, term.factors.size());
    }
    return highest;
  };
  const std::size_t total_degree = degree(left) + degree(right);
  const double limit = total_degree < 2 ? largest_index_constant : largest_product_coefficient;
  return (is_plain_size(left) || is_plain_size(right)) && total_degree <= 2 &&
         largest(left) * largest(right) < limit;
}

/// Keeps arithmetic on loop indices in the index algebra, where strides and bounds can be seen.
Expr fold_indices(Primitive primitive, const SymInt& left, const SymInt& right, ExprPool& pool) {
  if (!multiplies_safely(left, 1) || !multiplies_safely(right, 1)) {
    return {};
  }
  const auto divides_down = [&] { return provably_nonnegative(left) && provably_less(0, right); };
  switch (primitive) {
    case Primitive::add:
      return pool.index(left + right);
    case Primitive::sub:
      return pool.index(left - right);
    case Primitive::mul:
      return multiplies_safely(left, right) ? pool.index(left * right) : Expr();
    case Primitive::div:
      return divides_down() ? pool.index(floor_div(left, right)) : Expr();
    case Primitive::rem:
      return divides_down() ? pool.index(mod(left, right)) : Expr();
    case Primitive::min:
      return pool.index(min(left, right));
    case Primitive::max:
      return pool.index(max(left, right));
    case Primitive::eq:
    case Primitive::ne:
      return (left - right).is_constant()
                 ? pool.truth((left == right) == (primitive == Primitive::eq))
                 : Expr();
    case Primitive::lt:
      return pool.nonnegative(right - left - 1);
    case Primitive::le:
      return pool.nonnegative(right - left);
    default:
      return {};
  }
}

Expr fold_logic(Primitive primitive, Expr left, Expr right) {
  if (primitive != Primitive::bit_and && primitive != Primitive::bit_or) {
    return {};
  }
  if (is_constant(right)) {
    std::swap(left, right);
  }
  if (is_constant(left)) {
    return is_true(left) == (primitive == Primitive::bit_and) ? right : left;
  }
  return left.is(right) ? left : Expr();
}

bool is_cast_from(Expr value, DType dtype) {
  return value->kind == Kind::apply && value->primitive == Primitive::cast &&
         value->operands[0]->dtype == dtype;
}

/// Whether an f32 is a half's value but for its sign, or one of two such, or zero.
bool needs_no_rounding(Expr value, DType half) {
  const auto fits = [half](Expr each) {
    return is_cast_from(each, half) || (is_constant(each) && each->bits == 0);
  };
  constexpr std::array choices{Primitive::neg, Primitive::abs, Primitive::min, Primitive::max};
  return fits(value) ||
         (value->kind == Kind::apply && std::ranges::count(choices, value->primitive) > 0 &&
          std::ranges::all_of(value->operands, fits));
}

bool applies(Expr value, Primitive primitive) {
  return value->kind == Kind::apply && value->primitive == primitive;
}

/// Finds x in `x < bound ? x : bound`, or in the same with `>` if it is not the upper bound. The
/// bound is a constant.
Expr bounded_by_select(Expr value, bool is_upper) {
  if (!applies(value, Primitive::select) || !applies(value->operands[0], Primitive::lt)) {
    return {};
  }
  const std::vector<Expr>& sides = value->operands[0]->operands;
  const bool matches = is_constant(value->operands[2]) &&
                       sides[is_upper ? 0 : 1].is(value->operands[1]) &&
                       sides[is_upper ? 1 : 0].is(value->operands[2]);
  return matches ? value->operands[1] : Expr();
}

/// `quantize` clamps an f32, adds a constant that leaves a whole number in its low bits, and takes
/// the low byte. That byte as an f32, less a constant, is one subtraction from the sum.
Expr fold_dequantized(Expr integer) {
  constexpr double whole_origin = 0x1.8p23;
  std::int64_t zero = 0;
  if (integer->dtype == DType::i32 && applies(integer, Primitive::sub) &&
      is_constant(integer->operands[1]) && std::abs(integer->operands[1]->bits) < 256) {
    zero = integer->operands[1]->bits;
    integer = integer->operands[0];
  }
  const bool widens = integer->dtype == DType::i32 && applies(integer, Primitive::cast);
  const Expr byte = widens ? integer->operands[0] : integer;
  if ((byte->dtype != DType::u8 && byte->dtype != DType::i8) || !is_cast_from(byte, DType::i32) ||
      !applies(byte->operands[0], Primitive::bitcast)) {
    return {};
  }
  const Expr sum = byte->operands[0]->operands[0];
  if (sum->dtype != DType::f32 || !applies(sum, Primitive::add) || !is_constant(sum->operands[1])) {
    return {};
  }
  const Expr clamped = sum->operands[0];
  const Expr raised = bounded_by_select(clamped, /*is_upper=*/true);
  if (!raised || !bounded_by_select(raised, /*is_upper=*/false)) {
    return {};
  }
  const auto fits_byte = [&](Expr select) {
    const double bound =
        real_value(select->operands[2]) + real_value(sum->operands[1]) - whole_origin;
    const double least = byte->dtype == DType::u8 ? 0 : -128;
    return bound >= least && bound <= least + 255;
  };
  if (!fits_byte(clamped) || !fits_byte(raised)) {
    return {};
  }
  return apply(Primitive::sub,
               {sum, sum->pool->real(DType::f32, whole_origin + static_cast<double>(zero))});
}

/// The steps of `rounded_to_odd`, for an f64.
Expr round_to_odd(Expr value) {
  ExprPool& pool = *value->pool;
  if (is_constant(value)) {
    return pool.real(DType::f64, rounded_to_odd(real_value(value)));
  }
  const Expr bits = bitcast(value, DType::i64);
  const Expr below = pool.integer(DType::i64, bits_below_halves);
  const Expr kept = pool.integer(DType::i64, ~bits_below_halves);
  const Expr carry = apply(Primitive::add, {apply(Primitive::bit_and, {bits, below}), below});
  return bitcast(apply(Primitive::bit_and, {apply(Primitive::bit_or, {bits, carry}), kept}),
                 DType::f64);
}

Expr fold_cast(Expr value, DType dtype) {
  if (value->dtype == dtype) {
    return value;
  }
  // Code generators round to a half through f32, so they never see this cast.
  if (value->dtype == DType::f64 && is_half(dtype)) {
    return cast(cast(round_to_odd(value), DType::f32), dtype);
  }
  if (const Expr simpler = dtype == DType::f32 ? fold_dequantized(value) : Expr()) {
    return simpler;
  }
  if (dtype == DType::f32 && is_half(value->dtype) && is_cast_from(value, dtype) &&
      needs_no_rounding(value->operands[0], value->dtype)) {
    return value->operands[0];
  }
  if (!is_constant(value) || is_half(dtype)) {
    return {};
  }
  ExprPool& pool = *value->pool;
  if (!is_floating(dtype)) {
    return is_floating(value->dtype) ? Expr() : pool.integer(dtype, value->bits);
  }
  if (is_floating(value->dtype)) {
    return pool.real(dtype, real_value(value));
  }
  // Straight to f32, as going through f64 would round twice.
  const auto rounded = [dtype](auto integer) {
    return dtype == DType::f32 ? static_cast<float>(integer) : static_cast<double>(integer);
  };
  return pool.real(dtype, is_signed(value->dtype)
                              ? rounded(value->bits)
                              : rounded(static_cast<std::uint64_t>(value->bits)));
}

/// Whether `condition` is a conjunction that has `test`, or its negation if not `holds`, in it.
bool implies(Expr condition, Expr test, bool holds, int depth = 8) {
  if (condition->kind == Kind::apply && condition->primitive == Primitive::bit_and && depth > 0) {
    return std::ranges::any_of(condition->operands,
                               [&](Expr part) { return implies(part, test, holds, depth - 1); });
  }
  if (holds) {
    return condition.is(test);
  }
  return condition->kind == Kind::nonnegative && test->kind == Kind::nonnegative &&
         condition->index == -test->index - 1;
}

/// A load gives 0 where its condition fails, so padding with zeros needs no select.
bool is_zero_unless(Expr value, Expr test, bool holds) {
  const bool widens = is_cast_from(value, DType::bf16) || is_cast_from(value, DType::f16);
  const Expr load = widens ? value->operands[0] : value;
  return load->kind == Kind::load && implies(load->operands[0], test, holds);
}

Expr fold_select(std::span<const Expr> operands) {
  for (const bool holds : {true, false}) {
    const Expr chosen = operands[holds ? 1 : 2];
    const Expr other = operands[holds ? 2 : 1];
    if (is_constant(other) && other->bits == 0 && is_zero_unless(chosen, operands[0], holds)) {
      return chosen;
    }
  }
  if (is_constant(operands[0])) {
    return is_true(operands[0]) ? operands[1] : operands[2];
  }
  return operands[1].is(operands[2]) ? operands[1] : Expr();
}

Expr fold_primitive(const ExprNode& node, ExprPool& pool) {
  const std::vector<Expr>& operands = node.operands;
  if (node.primitive == Primitive::select) {
    return fold_select(operands);
  }
  if (node.primitive == Primitive::cast) {
    return fold_cast(operands[0], node.dtype);
  }
  const bool negates = node.primitive == Primitive::neg || node.primitive == Primitive::abs;
  if (negates && operands[0]->kind == Kind::index && multiplies_safely(operands[0]->index, 1)) {
    const SymInt& index = operands[0]->index;
    return pool.index(node.primitive == Primitive::neg ? -index : max(index, -index));
  }
  if (operands.size() == 1) {
    const bool inverts = node.primitive == Primitive::bit_not && node.dtype == DType::boolean;
    if (inverts && operands[0]->kind == Kind::nonnegative) {
      return pool.nonnegative(-operands[0]->index - 1);
    }
    return inverts && is_constant(operands[0]) ? pool.truth(!is_true(operands[0])) : Expr();
  }
  if (operands[0]->dtype == DType::boolean) {
    return fold_logic(node.primitive, operands[0], operands[1]);
  }
  const auto left = index_form(operands[0]);
  const auto right = index_form(operands[1]);
  return left && right ? fold_indices(node.primitive, *left, *right, pool) : Expr();
}

/// Null if there is nothing simpler.
Expr fold(const ExprNode& node, ExprPool& pool) {
  switch (node.kind) {
    case Kind::index:
      return node.index.is_constant() ? pool.integer(DType::i64, node.index.constant()) : Expr();
    case Kind::nonnegative:
      if (provably_nonnegative(node.index)) {
        return pool.truth(true);
      }
      return provably_less(node.index, 0) ? pool.truth(false) : Expr();
    case Kind::load:
      if (is_constant(node.operands[0]) && !is_true(node.operands[0])) {
        return cast(pool.truth(false), node.dtype);
      }
      return {};
    case Kind::apply:
      return fold_primitive(node, pool);
    case Kind::rarely:
      return fold_select(node.operands);
    case Kind::check:
      return is_true(node.operands[1]) ? node.operands[0] : Expr();
    default:
      return {};
  }
}

Expr make_node(Kind kind, DType dtype, Primitive primitive, std::vector<Expr> operands) {
  ExprPool& pool = *operands.front()->pool;
  return pool.make(
      {.kind = kind, .dtype = dtype, .primitive = primitive, .operands = std::move(operands)});
}

}  // namespace

std::size_t ExprPool::Hash::operator()(const ExprNode* node) const {
  std::size_t hash =
      hash_of(node->kind, node->dtype, node->primitive, node->slot, node->bits, node->index);
  for (const Expr operand : node->operands) {
    hash = hash_of(hash, operand->id);
  }
  return hash;
}

bool ExprPool::Equal::operator()(const ExprNode* left, const ExprNode* right) const {
  return left->kind == right->kind && left->dtype == right->dtype &&
         left->primitive == right->primitive && left->slot == right->slot &&
         left->bits == right->bits && left->index == right->index &&
         std::ranges::equal(left->operands, right->operands, &Expr::is);
}

Expr ExprPool::make(ExprNode node) {
  if (const Expr simpler = fold(node, *this)) {
    return simpler;
  }
  if (node.kind == Kind::index || node.kind == Kind::nonnegative || node.kind == Kind::load) {
    node.operands.resize(node.kind == Kind::load ? 1 : 0);
    for_each_atom(node.index, [&](const SymInt& atom) {
      if (atom.as_atom()->kind == Atom::Kind::indirect) {
        node.operands.push_back(at(atom.as_atom()->id));
      }
    });
  }
  if (const auto found = interned_.find(&node); found != interned_.end()) {
    return Expr(*found);
  }
  node.id = static_cast<int>(nodes_.size());
  node.pool = this;
  const ExprNode& stored = nodes_.emplace_back(std::move(node));
  interned_.insert(&stored);
  return Expr(&stored);
}

Expr ExprPool::integer(DType dtype, std::int64_t value) {
  ensure(category_of(dtype) <= Category::integer, "an integer constant has an integer dtype");
  return make({.kind = Kind::constant, .dtype = dtype, .bits = wrapped(value, dtype)});
}

Expr ExprPool::real(DType dtype, double value) {
  ensure(dtype == DType::f32 || dtype == DType::f64, "a real constant is f32 or f64");
  const std::int64_t bits = dtype == DType::f32
                                ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                                : std::bit_cast<std::int64_t>(value);
  return make({.kind = Kind::constant, .dtype = dtype, .bits = bits});
}

Expr ExprPool::index(const SymInt& value) {
  return make({.kind = Kind::index, .dtype = DType::i64, .index = value});
}

Expr ExprPool::nonnegative(const SymInt& value) {
  return make({.kind = Kind::nonnegative, .dtype = DType::boolean, .index = value});
}

Expr ExprPool::load(DType dtype, BufferId buffer, const SymInt& offset, Expr condition) {
  return make({.kind = Kind::load,
               .dtype = dtype,
               .slot = buffer,
               .index = offset,
               .operands = {condition}});
}

Expr ExprPool::accumulator(DType dtype, std::uint32_t id) {
  return make({.kind = Kind::accumulator, .dtype = dtype, .slot = id});
}

SymInt ExprPool::as_index(Expr value, const SymInt& extent) {
  if (is_constant(value)) {
    return value->bits;
  }
  return value->kind == Kind::index ? value->index : SymInt::indirect(value->id, extent);
}

Expr apply(Primitive primitive, std::vector<Expr> operands) {
  const DType dtype = is_comparison(primitive) ? DType::boolean : operands.back()->dtype;
  return make_node(Kind::apply, dtype, primitive, std::move(operands));
}

Expr cast(Expr value, DType dtype) {
  return make_node(Kind::apply, dtype, Primitive::cast, {value});
}

Expr bitcast(Expr value, DType dtype) {
  return make_node(Kind::apply, dtype, Primitive::bitcast, {value});
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  return apply(Primitive::select, {condition, if_true, if_false});
}

Expr rarely(Expr condition, Expr slow, Expr fast) {
  return make_node(Kind::rarely, fast->dtype, Primitive::select, {condition, slow, fast});
}

Expr check(Expr value, Expr valid, std::uint32_t number) {
  return value->pool->make(
      {.kind = Kind::check, .dtype = value->dtype, .slot = number, .operands = {value, valid}});
}

double real_value(Expr constant) {
  return constant->dtype == DType::f32
             ? std::bit_cast<float>(static_cast<std::uint32_t>(constant->bits))
             : std::bit_cast<double>(constant->bits);
}

std::vector<Expr> reachable(std::span<const Expr> roots) {
  std::vector<Expr> order;
  std::unordered_set<int> seen;
  std::vector<std::pair<Expr, std::size_t>> path;
  const auto enter = [&](Expr value) {
    if (seen.insert(value->id).second) {
      path.emplace_back(value, 0);
    }
  };
  for (const Expr root : roots) {
    enter(root);
    while (!path.empty()) {
      auto& [value, next] = path.back();
      if (next < value->operands.size()) {
        enter(value->operands[next++]);
      } else {
        order.push_back(value);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace frit::ir
