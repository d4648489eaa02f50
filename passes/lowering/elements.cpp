#include "passes/lowering/elements.h"

#include <algorithm>
#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/program/combine.h"
#include "ir/sizes/guards.h"
#include "ir/types/reshape_groups.h"
#include "passes/loops/decisions.h"
#include "passes/lowering/sorting_network.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::Expr;
using ir::Primitive;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using ir::ValueId;

Expr both(Expr left, Expr right) {
  return ir::apply(Primitive::bit_and, {left, right});
}

/// The index algebra compares by subtracting, and so takes it that nothing wraps. That holds for
/// sizes, but an integer argument may be anything: it is guarded, or else kept out.
Expr integer_literal(ir::ExprPool& pool, const SymInt& value) {
  constexpr std::int64_t most = std::int64_t{1} << 32;
  bool has_argument = false;
  ir::for_each_atom(value, [&](const SymInt& atom) {
    has_argument = has_argument || (atom.as_atom()->kind == ir::Atom::Kind::symbol &&
                                    atom.as_atom()->bounds.low < 0);
  });
  const Expr index = pool.index(value);
  if (!has_argument || (ir::guard_at_most(-most, value) && ir::guard_at_most(value, most))) {
    return index;
  }
  return ir::apply(Primitive::bit_or, {index, pool.integer(DType::i64, 0)});
}

Expr literal(ir::ExprPool& pool, const ir::Argument& value) {
  if (const auto* integer = std::get_if<SymInt>(&value)) {
    return integer_literal(pool, ir::canonical(*integer));
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return pool.real(DType::f64, *real);
  }
  return pool.truth(std::get<bool>(value));
}

/// The position of the first of the values that equals `best`, or is NaN.
Expr first_position(const std::vector<Expr>& values, Expr best) {
  ir::ExprPool& pool = *best->pool;
  Expr position = pool.index(values.size() - 1);
  for (std::size_t candidate = values.size() - 1; candidate-- > 0;) {
    const Expr value = values[candidate];
    const Expr wins = ir::apply(Primitive::bit_or, {ir::apply(Primitive::eq, {value, best}),
                                                    ir::apply(Primitive::ne, {value, value})});
    position = ir::select(wins, pool.index(candidate), position);
  }
  return position;
}

}  // namespace

Expr Elements::at(ValueId value, const Shape& index) {
  return at(value, index, context_.pool.truth(true));
}

Expr Elements::at(ValueId value, Shape index, Expr condition) {
  Site site{std::move(index), condition, {}};
  return at(value, site);
}

Expr Elements::rereading_at(ValueId value, const Shape& index) {
  rereads_checked_inputs_ = true;
  const Expr element = at(value, index);
  rereads_checked_inputs_ = false;
  return element;
}

Expr Elements::at(ValueId value, Site& site) {
  if (const auto known = site.known.find(value); known != site.known.end()) {
    return known->second;
  }
  const auto buffer = buffers_[value];
  Expr element = buffer && rereads_checked_inputs_ ? reread(value, site) : Expr();
  if (!element) {
    element = buffer ? context_.element(*buffer, site.index, site.condition) : compute(value, site);
  }
  site.known.emplace(value, element);
  return element;
}

Expr Elements::compute(ValueId value, Site& site) {
  if (decisions_ != nullptr) {
    decisions_->evaluated.push_back(value.node);
  }
  const ir::Node& node = graph_.node_of(value);
  if (node.call.op->traits.primitive) {
    return scalar(node, site);
  }
  switch (ir::kind_of(node.call)) {
    case prim::Kind::constant: {
      const auto constant = ir::as<prim::Constant>(node.call);
      return ir::cast(literal(context_.pool, constant.value), constant.dtype);
    }
    case prim::Kind::iota:
      return context_.pool.index(site.index[0]);
    case prim::Kind::check:
      return checked(value, site);
    case prim::Kind::concat:
      return concatenated(ir::as<prim::Concat>(node.call), site);
    case prim::Kind::reduce:
      return unrolled(ir::as<prim::Reduce>(node.call), site);
    case prim::Kind::sort:
      return sorted(ir::as<prim::Sort>(node.call), site);
    case prim::Kind::gather:
      return gathered(ir::as<prim::Gather>(node.call), site);
    default:
      return at(node.call.operands.front(), viewed_index(value, site.index), site.condition);
  }
}

Expr Elements::scalar(const ir::Node& node, Site& site) {
  std::vector<Expr> operands;
  operands.reserve(node.call.operands.size());
  for (const ValueId operand : node.call.operands) {
    operands.push_back(at(operand, site));
  }
  return context_.pool.make({.kind = ir::ExprNode::Kind::apply,
                             .dtype = node.types[0].dtype,
                             .primitive = node.call.op->traits.primitive.value_or(Primitive::cast),
                             .operands = std::move(operands)});
}

Expr Elements::reread(ValueId value, Site& site) {
  const auto check = ir::made_by<prim::Check>(graph_, value);
  if (!check) {
    return {};
  }
  // Earlier checks stay stored. Looking through them too would double the work with each of a
  // chain.
  rereads_checked_inputs_ = false;
  const Expr given = at(check->input, site);
  const Expr valid = at(check->valid, site);
  rereads_checked_inputs_ = true;
  const bool is_cast =
      given->kind == ir::ExprNode::Kind::apply && given->primitive == Primitive::cast;
  const Expr load = is_cast ? given->operands[0] : given;
  if (load->kind != ir::ExprNode::Kind::load || load->operands.size() > 1 ||
      context_.storages[load->slot].place.kind != ir::Buffer::Kind::input) {
    return {};
  }
  return ir::select(valid, given, context_.pool.integer(given->dtype, 0));
}

bool Elements::prove_check(ValueId value) {
  const auto check = ir::made_by<prim::Check>(graph_, value);
  if (!check) {
    return false;
  }
  const Shape index = context_.new_index(sizes_of(value));
  const Expr input = at(check->input, index);
  if (input->kind != ir::ExprNode::Kind::index || !input->operands.empty() ||
      !ir::is_true(at(check->valid, index))) {
    return false;
  }
  proven_checks_.emplace(value, Formula{index, input->index});
  return true;
}

Expr Elements::checked(ValueId value, Site& site) {
  if (const auto proven = proven_checks_.find(value); proven != proven_checks_.end()) {
    const Formula& formula = proven->second;
    ir::AxisMap place;
    for (std::size_t axis = 0; axis < site.index.size(); ++axis) {
      if (!formula.index[axis].is_constant()) {
        place.emplace_back(formula.index[axis], site.index[axis]);
      }
    }
    return context_.pool.index(ir::substitute(formula.value, ir::replacing(place)));
  }
  const auto check = ir::as<prim::Check>(graph_.node_of(value).call);
  const auto [entry, is_new] = check_numbers_.try_emplace(value.node, context_.failures.size());
  const std::uint32_t number = entry->second;
  if (is_new) {
    context_.failures.push_back({check.message, check.limit});
  }
  const Expr input = at(check.input, site);
  return ir::check(input, at(check.valid, site), number);
}

Expr Elements::gathered(const prim::Gather<ValueId>& gather, Site& site) {
  const ValueId source = gather.input;
  const Shape sizes = sizes_of(source);
  Shape index = indirect_index(source, gather.indices, site);
  // An empty tensor must not be read. An axis needs no test if its index is a loop of the same
  // length, which would not run.
  Expr condition = site.condition;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const ir::Atom* atom = index[axis].as_atom();
    if (atom == nullptr || atom->kind != ir::Atom::Kind::axis || atom->left != sizes[axis]) {
      condition = both(condition, context_.pool.nonnegative(sizes[axis] - 1));
    }
  }
  return at(source, std::move(index), condition);
}

Shape Elements::viewed_index(ValueId view, const Shape& index) const {
  const auto& call = graph_.node_of(view).call;
  Shape source;
  switch (ir::kind_of(call)) {
    case prim::Kind::reshape:
      return ir::source_index(sizes_of(call.operands.front()), sizes_of(view), index);
    case prim::Kind::permute: {
      const ir::Axes order = ir::as<prim::Permute>(call).order;
      source.resize(order.size());
      for (std::size_t axis = 0; axis < order.size(); ++axis) {
        source[order[axis]] = index[axis];
      }
      return source;
    }
    case prim::Kind::broadcast:
      for (const std::int64_t axis : ir::as<prim::Broadcast>(call).axes) {
        source.push_back(index[axis]);
      }
      return source;
    default: {
      const auto slice = ir::as<prim::Slice>(call);
      source = index;
      source[slice.axis] =
          ir::canonical(slice.start) + index[slice.axis] * ir::canonical(slice.step);
      return source;
    }
  }
}

Expr Elements::concatenated(const prim::Concat<ValueId>& concat, const Site& site) {
  ir::ExprPool& pool = context_.pool;
  const auto& [pieces, axis] = concat;
  std::vector<std::pair<Expr, Expr>> choices;
  Shape index = site.index;
  for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
    const SymInt length = sizes_of(pieces[piece])[axis];
    const bool is_last = piece + 1 == pieces.size();
    const Expr has_begun = piece == 0 ? pool.truth(true) : pool.nonnegative(index[axis]);
    const Expr before_end = is_last ? pool.truth(true) : pool.nonnegative(length - 1 - index[axis]);
    choices.emplace_back(
        before_end, at(pieces[piece], index, both(site.condition, both(has_begun, before_end))));
    index[axis] = index[axis] - length;
  }
  Expr value = choices.back().second;
  for (const auto& [is_chosen, piece] : std::views::reverse(choices)) {
    value = ir::select(is_chosen, piece, value);
  }
  return value;
}

Expr Elements::unrolled(const prim::Reduce<ValueId>& reduce, const Site& site) {
  const auto& [input, reduction, axes] = reduce;
  const Shape sizes = sizes_of(input);
  std::vector<Shape> points{site.index};
  for (const std::int64_t axis : axes) {
    std::vector<Shape> extended;
    for (const Shape& point : points) {
      for (std::int64_t position = 0; position < sizes[axis].constant(); ++position) {
        Shape& index = extended.emplace_back(point);
        index.insert(index.begin() + axis, position);
      }
    }
    points = std::move(extended);
  }
  std::vector<Expr> values;
  // A sum starts from +0, as in eager, so that negative zeros alone do not give -0.
  const DType dtype = graph_.type_of(input).dtype;
  const bool starts_from_zero = reduction == Reduction::sum && ir::is_floating(dtype);
  Expr total = starts_from_zero ? context_.pool.real(dtype, 0) : Expr();
  for (Shape& point : points) {
    values.push_back(at(input, std::move(point), site.condition));
    total = total ? ir::combined(reduction, total, values.back()) : values.back();
  }
  return ir::finds_position(reduction) ? first_position(values, total) : total;
}

Expr Elements::sorted(const prim::Sort<ValueId>& sort, const Site& site) {
  const std::int64_t length = sizes_of(sort.keys).back().constant();
  std::vector<Expr> keys;
  Shape index = site.index;
  for (std::int64_t position = 0; position < length; ++position) {
    index.back() = position;
    keys.push_back(at(sort.keys, index, site.condition));
  }
  return sorted_position(keys, site.index.back(), ir::canonical(sort.count));
}

Expr Elements::has_elements(ValueId value) {
  Expr condition = context_.pool.truth(true);
  for (const SymInt& size : sizes_of(value)) {
    condition = both(condition, context_.pool.nonnegative(size - 1));
  }
  return condition;
}

Shape Elements::indirect_index(ValueId indexed, const std::vector<ValueId>& indices,
                               const Shape& index) {
  Site site{index, context_.pool.truth(true), {}};
  rereads_checked_inputs_ = true;
  Shape found = indirect_index(indexed, indices, site);
  rereads_checked_inputs_ = false;
  return found;
}

Shape Elements::indirect_index(ValueId indexed, const std::vector<ValueId>& indices, Site& site) {
  const Shape sizes = sizes_of(indexed);
  Shape index;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    index.push_back(ir::ExprPool::as_index(at(indices[axis], site), sizes[axis]));
  }
  return index;
}

}  // namespace frit::passes
