#include "passes/serial/body.h"

#include <algorithm>
#include <array>

#include "ir/base/dtypes.h"
#include "ir/program/combine.h"
#include "ir/sizes/loop_index.h"
#include "passes/lowering/materialize.h"
#include "passes/serial/control_flow.h"

namespace frit::passes::serial {
namespace {

namespace prim = ir::prim;
using ir::Expr;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;
using ir::ValueId;

/// The most terms of one unrolled reduction or matmul.
constexpr std::int64_t most_terms = 256;
constexpr std::size_t most_elements_gathered_at_once = 4;
/// How long a chain of large values may be, as each link takes some of the stack.
constexpr int deepest_recursion = 200;

/// The index of the element at `offset` of a layout. Declines unless the layout is dense.
Shape index_at(SymInt offset, const ir::TensorType& layout) {
  const ir::Axes order = ir::stride_order(layout);
  const Shape dense = ir::TensorType::dense(layout.dtype, layout.sizes, order).strides;
  Shape index(layout.sizes.size());
  for (const std::int64_t axis : order) {
    if (layout.sizes[axis] != 1) {
      decline_unless(ir::known_equal(layout.strides[axis], dense[axis]));
      index[axis] = ir::floor_div(offset, dense[axis]);
      offset = offset - (index[axis] * dense[axis]);
    }
  }
  return index;
}

DType accumulator_dtype(ir::Reduction reduction, DType dtype) {
  return reduction <= ir::Reduction::prod && ir::is_floating(dtype) ? DType::f64 : dtype;
}

}  // namespace

Body::Body(const ir::Graph& graph, std::vector<Tensor> inputs, Expr active, KernelWriter& kernel)
    : Elements(graph, kernel.context()),
      graph_(graph),
      kernel_(kernel),
      active_(active),
      tensors_(graph) {
  leave_unexplained();
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    tensors_[graph.inputs()[input]] = std::move(inputs[input]);
  }
  for (std::uint32_t node = 0; node < graph.nodes().size(); ++node) {
    if (graph.nodes()[node].kind == ir::Node::Kind::call) {
      add({node});
    }
  }
}

Tensor Body::tensor_of(ValueId value) {
  if (tensors_[value] && std::holds_alternative<InMemory>(*tensors_[value])) {
    return *tensors_[value];
  }
  return Reader(
      [this, value](const Shape& index, Expr condition) { return at(value, index, condition); });
}

Table Body::table_of(ValueId value) {
  return kernel_.table_of(tensor_of(value), sizes_of(value));
}

std::vector<Tensor> Body::outputs() {
  std::vector<Tensor> outputs;
  for (const ValueId value : graph_.outputs()) {
    const Tensor tensor = tensor_of(value);
    outputs.push_back(std::holds_alternative<InMemory>(tensor) ? tensor : table_of(value));
  }
  return outputs;
}

void Body::add(ValueId value) {
  const ir::Node& node = graph_.node_of(value);
  if (ir::role_of(node.call) == prim::Role::control_flow) {
    const auto call = node.call.map([this](ValueId operand) { return tensor_of(operand); });
    for (Tensor& result : add_control_flow(call, node.types, active_, kernel_)) {
      tensors_[value] = std::move(result);
      ++value.result;
    }
  } else if (const auto scatter = ir::match<prim::Scatter>(node.call)) {
    tensors_[value] = scattered(*scatter);
  } else if (const auto update = ir::match<prim::Update>(node.call)) {
    tensors_[value] = updated(*update);
  } else if (node.call.may_raise()) {
    // Every element must be checked, even those that nothing reads.
    Table table = table_of(value);
    for (const Expr element : table.elements) {
      kernel_.add(ir::Evaluate{element});
    }
    tensors_[value] = std::move(table);
  } else if (is_worth_a_table(value)) {
    decline_unless(node.types.size() == 1);
    tensors_[value] = table_of(value);
  }
}

/// What only moves indices about is left to its readers. Of a row of a large matrix, a reader at an
/// index from data then loads one element, and does not select among all of them.
bool Body::is_worth_a_table(ValueId value) const {
  const ir::Call<ValueId>& call = graph_.node_of(value).call;
  const std::optional<Table> table = Table::blank(sizes_of(value), kernel_.batch());
  if (!table || ir::role_of(call) == prim::Role::view || ir::kind_of(call) == prim::Kind::iota) {
    return false;
  }
  const auto gather = ir::match<prim::Gather>(call);
  return !gather || table->points.size() <= most_elements_gathered_at_once ||
         Table::blank(sizes_of(gather->input), kernel_.batch());
}

Expr Body::compute(ValueId value, Site& site) {
  kernel_.charge();
  const ir::Node& node = graph_.node_of(value);
  if (site.condition->kind == ir::ExprNode::Kind::constant && !ir::is_true(site.condition)) {
    return kernel_.context().pool.make({.dtype = graph_.type_of(value).dtype});
  }
  if (const std::optional<Tensor>& tensor = tensors_[value]) {
    // A value that merely has the size of a batch axis, such as a lookup table, is computed again
    // where it is read at another position.
    const auto* table = std::get_if<Table>(&*tensor);
    if (table == nullptr || table->holds(site.index) || node.kind != ir::Node::Kind::call ||
        node.call.may_raise()) {
      return kernel_.read(*tensor, site.index, site.condition);
    }
  }
  decline_unless(++depth_ <= deepest_recursion);
  const Expr element = defined(value, site);
  --depth_;
  return element;
}

/// The element by its node's definition.
Expr Body::defined(ValueId value, Site& site) {
  const ir::Node& node = graph_.node_of(value);
  switch (ir::kind_of(node.call)) {
    case prim::Kind::check: {
      // The runtime words the error, and does not know in which iteration it arose.
      const std::optional<SymInt> limit = ir::as<prim::Check>(node.call).limit;
      decline_unless(!limit || !ir::has_loop_index(*limit));
      return when_active(Elements::compute(value, site));
    }
    case prim::Kind::contiguous:
      return at(node.call.operands.front(), site.index, site.condition);
    case prim::Kind::matmul:
      return multiplied(value, site);
    case prim::Kind::scan:
      return scanned(ir::as<prim::Scan>(node.call), site);
    case prim::Kind::reduce:
      return reduced(value, site);
    case prim::Kind::concat:
      return Elements::compute(value, site);
    default:
      decline_unless(!fills_own_buffer(graph_, node));
      return Elements::compute(value, site);
  }
}

/// In a branch that is not taken, a check still gives 0 for a bad element, but does not fail.
Expr Body::when_active(Expr checked) const {
  if (ir::is_true(active_) || checked->kind != ir::ExprNode::Kind::check) {
    return checked;
  }
  const Expr valid = checked->operands[1];
  const Expr passes =
      ir::apply(Primitive::bit_or, {valid, ir::apply(Primitive::bit_not, {active_})});
  return ir::select(valid, ir::check(checked->operands[0], passes, checked->slot),
                    checked->pool->make({.dtype = checked->dtype}));
}

std::int64_t Body::unrolled_length(ValueId value, std::int64_t axis) const {
  const SymInt size = sizes_of(value)[axis];
  decline_unless(size.is_constant() && size != 0 && size.constant() <= most_terms);
  return size.constant();
}

/// Whether the value is one element that combines a short but varying number of terms, as the
/// product of two rows of a triangle does.
bool Body::needs_own_loop(ValueId value, const SymInt& terms) const {
  return !terms.is_constant() && terms.bounds().high <= most_terms && kernel_.batch().empty() &&
         ir::product(sizes_of(value)) == 1;
}

/// Adds a recurrence that combines the terms in order, and gives its result.
Expr Body::folded(ir::Reduction reduction, DType dtype, const SymInt& terms,
                  const std::function<Expr(const SymInt& position, DType wide)>& term_at) {
  const DType wide = accumulator_dtype(reduction, dtype);
  const Expr total = kernel_.new_variable(wide, {});
  const SymInt axis = kernel_.context().new_axis(terms);
  ir::Recurrence loop{
      .axis = axis,
      .variables = {{total, ir::identity_of(reduction, wide, kernel_.context().pool)}}};
  loop.body = kernel_.block_of(
      [&] { kernel_.add(ir::Assign{total, ir::combined(reduction, total, term_at(axis, wide))}); });
  kernel_.add(std::move(loop));
  return ir::cast(total, dtype);
}

Expr Body::reduced(ValueId value, Site& site) {
  const auto reduce = ir::as<prim::Reduce>(graph_.node_of(value).call);
  if (reduce.axes.size() == 1 && !ir::finds_position(reduce.reduction)) {
    const std::int64_t axis = reduce.axes.front();
    const auto term_at = [&](const SymInt& position, DType wide) {
      Shape index = site.index;
      index.insert(index.begin() + axis, position);
      return ir::cast(at(reduce.input, std::move(index), site.condition), wide);
    };
    if (const SymInt terms = sizes_of(reduce.input)[axis]; needs_own_loop(value, terms)) {
      return folded(reduce.reduction, graph_.type_of(value).dtype, terms, term_at);
    }
  }
  std::int64_t terms = 1;
  for (const std::int64_t axis : reduce.axes) {
    terms *= unrolled_length(reduce.input, axis);
    decline_unless(terms <= most_terms);
  }
  return Elements::compute(value, site);
}

Expr Body::multiplied(ValueId value, const Site& site) {
  constexpr std::int64_t fewest_terms_for_two_sums = 4;
  const auto matmul = ir::as<prim::Matmul>(graph_.node_of(value).call);
  const DType dtype = graph_.type_of(value).dtype;
  decline_unless(ir::is_floating(dtype));
  Shape row = site.index;
  Shape column = site.index;
  const auto factors_at = [&](const SymInt& position, DType wide) {
    row.back() = column.end()[-2] = position;
    return std::array{ir::cast(at(matmul.left, row, site.condition), wide),
                      ir::cast(at(matmul.right, column, site.condition), wide)};
  };
  if (const SymInt terms = sizes_of(matmul.left).back(); needs_own_loop(value, terms)) {
    return folded(ir::Reduction::sum, dtype, terms, [&](const SymInt& position, DType wide) {
      const auto [left, right] = factors_at(position, wide);
      return ir::apply(Primitive::mul, {left, right});
    });
  }
  const std::int64_t terms = unrolled_length(matmul.left, std::ssize(site.index) - 1);
  // The even and the odd terms are summed apart, which halves the latency of a step.
  std::array<Expr, 2> sums{kernel_.context().pool.real(dtype, 0), Expr()};
  for (std::int64_t term = 0; term < terms; ++term) {
    const auto [left, right] = factors_at(term, dtype);
    Expr& sum = sums.at(terms < fewest_terms_for_two_sums ? 0 : term % 2);
    sum = sum ? ir::apply(Primitive::fma, {left, right, sum})
              : ir::apply(Primitive::mul, {left, right});
  }
  return sums[1] ? ir::apply(Primitive::add, {sums[0], sums[1]}) : sums[0];
}

Expr Body::scanned(const prim::Scan<ValueId>& scan, const Site& site) {
  const auto [input, reduction, axis] = scan;
  decline_unless(site.index[axis].is_constant());
  const DType dtype = graph_.type_of(input).dtype;
  const DType wide = accumulator_dtype(reduction, dtype);
  Expr total = ir::identity_of(reduction, wide, kernel_.context().pool);
  Shape index = site.index;
  const std::int64_t last = std::min(index[axis].constant(), unrolled_length(input, axis) - 1);
  for (std::int64_t position = 0; position <= last; ++position) {
    index[axis] = position;
    total = ir::combined(reduction, total, ir::cast(at(input, index, site.condition), wide));
  }
  return ir::cast(total, dtype);
}

// Writes.

/// A copy of the base, to which the values are about to be written.
Tensor Body::writable(ValueId base, const Table& values) {
  if (Tensor tensor = tensor_of(base); std::holds_alternative<InMemory>(tensor)) {
    return tensor;
  }
  Table table = table_of(base);
  // Otherwise, several positions of the batch would write to one element.
  decline_unless(without(axes_in(values.origin), table.origin).empty());
  return table;
}

void Body::write(Tensor& tensor, const Write& write) const {
  if (auto* in_memory = std::get_if<InMemory>(&tensor)) {
    const Expr condition = ir::apply(Primitive::bit_and, {write.condition, active_});
    in_memory->pending.push_back({write.index, write.value, condition});
    return;
  }
  auto& table = std::get<Table>(tensor);
  decline_unless(table.holds(write.index));
  for (std::size_t number = 0; number < table.points.size(); ++number) {
    kernel_.charge();
    table.elements[number] = write.applied(table.points[number], table.elements[number]);
  }
}

Tensor Body::scattered(const prim::Scatter<ValueId>& scatter) {
  const Table values = table_of(scatter.values);
  const Expr is_filled = has_elements(scatter.base);
  Tensor result = writable(scatter.base, values);
  for (std::size_t number = 0; number < values.points.size(); ++number) {
    const Shape index = indirect_index(scatter.base, scatter.indices, values.points[number]);
    Expr value = values.elements[number];
    if (scatter.reduction) {
      value = ir::combined(*scatter.reduction, kernel_.read(result, index, is_filled), value);
    }
    write(result, {index, value, is_filled});
  }
  return result;
}

Tensor Body::updated(const prim::Update<ValueId>& update) {
  const Table values = table_of(update.values);
  const ir::TensorType layout{graph_.type_of(update.base).dtype, sizes_of(update.base),
                              ir::canonical_sizes(update.base_strides)};
  const Shape strides = ir::canonical_sizes(update.strides);
  Tensor result = writable(update.base, values);
  for (std::size_t number = 0; number < values.points.size(); ++number) {
    const SymInt offset = ir::canonical(update.offset) + dot(values.points[number], strides);
    write(result,
          {index_at(offset, layout), values.elements[number], kernel_.context().pool.truth(true)});
  }
  return result;
}

}  // namespace frit::passes::serial
