#include "passes/serial/control_flow.h"

#include <algorithm>

#include "ir/graph/interpret.h"
#include "ir/graph/match.h"
#include "ir/ops/primitives/control_flow.h"
#include "ir/ops/signatures.h"
#include "passes/serial/body.h"
#include "passes/serial/forward_stores.h"

namespace frit::passes::serial {
namespace {

namespace prim = ir::prim;
using ir::Expr;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;
using Tensors = std::vector<Tensor>;
using Types = std::span<const ir::TensorType>;

Expr both(Expr left, Expr right) {
  return ir::apply(Primitive::bit_and, {left, right});
}

// Branches.

Tensor selected(Expr pred, Tensor if_true, const Tensor& if_false) {
  decline_unless(if_true.index() == if_false.index());
  if (auto* table = std::get_if<Table>(&if_true)) {
    std::ranges::transform(table->elements, std::get<Table>(if_false).elements,
                           table->elements.begin(),
                           [&](Expr own, Expr other) { return ir::select(pred, own, other); });
    return if_true;
  }
  // The writes of each side already have that side's condition.
  auto& merged = std::get<InMemory>(if_true);
  const auto& other = std::get<InMemory>(if_false);
  decline_unless(merged.buffer == other.buffer && merged.state == other.state);
  const auto [own, rest] = std::ranges::mismatch(merged.pending, other.pending, &Write::is);
  merged.pending.insert(merged.pending.end(), rest, other.pending.end());
  return if_true;
}

Tensors add_branch(const prim::Cond<Tensor>& cond, Expr active, KernelWriter& kernel) {
  // Two versions of one buffer would differ by writes that have neither side's condition.
  std::vector<ir::BufferId> buffers;
  for (const Tensor& operand : cond.operands) {
    if (const auto* in_memory = std::get_if<InMemory>(&operand)) {
      decline_unless(std::ranges::count(buffers, in_memory->buffer) == 0);
      buffers.push_back(in_memory->buffer);
    }
  }
  const Expr pred = kernel.table_of(cond.pred, {}).elements.front();
  const auto side = [&](const ir::Subgraph& graph, Expr is_taken) {
    return Body(graph.graph(), cond.operands, both(active, is_taken), kernel).outputs();
  };
  Tensors results = side(cond.if_true, pred);
  const Tensors others = side(cond.if_false, ir::apply(Primitive::bit_not, {pred}));
  for (std::size_t number = 0; number < results.size(); ++number) {
    results[number] = selected(pred, std::move(results[number]), others[number]);
  }
  return results;
}

// Loops.

/// A recurrence while it is being written, and the tensors that it carries.
class Loop {
 public:
  explicit Loop(KernelWriter& kernel) : kernel_(kernel) {}

  /// As they are at the start of an iteration.
  [[nodiscard]] const Tensors& carry() const { return carry_; }

  void add_carry(const Tensor& first, const ir::TensorType& type) {
    if (const auto* in_memory = std::get_if<InMemory>(&first)) {
      carry_.emplace_back(*in_memory);
      return;
    }
    Table table = kernel_.table_of(first, ir::canonical_sizes(type.sizes));
    for (Expr& element : table.elements) {
      element = new_variable(element, table);
    }
    carry_.emplace_back(std::move(table));
  }

  /// The condition differs along the table's batch axes. Gives its variable.
  Expr add_condition(Expr first, const Table& table = {}) {
    return recurrence_.condition = new_variable(first, table);
  }

  /// `iterate` adds the statements of an iteration, and gives the next carry. This gives the last.
  /// The axis takes the place of the loop `index`, if there is one.
  Tensors finish(std::optional<SymInt> axis, const std::optional<SymInt>& index,
                 const std::function<Tensors()>& iterate) && {
    for (Tensor& tensor : carry_) {
      if (auto* in_memory = std::get_if<InMemory>(&tensor)) {
        *in_memory = kernel_.commit(*in_memory);
      }
    }
    recurrence_.axis = std::move(axis);
    recurrence_.body = kernel_.block_of([&] {
      const Tensors next = iterate();
      for (std::size_t number = 0; number < carry_.size(); ++number) {
        pass_on(carry_[number], next[number]);
      }
    });
    if (index && recurrence_.axis) {
      ir::Rewriter counted(kernel_.context().pool, ir::replacing({{*index, *recurrence_.axis}}));
      recurrence_.body = counted(recurrence_.body);
    }
    forward_stores(recurrence_, kernel_);
    kernel_.add(std::move(recurrence_));
    return std::move(carry_);
  }

 private:
  Expr new_variable(Expr first, const Table& table) {
    const Expr variable = kernel_.new_variable(first->dtype, table);
    recurrence_.variables.push_back({variable, first});
    return variable;
  }

  void pass_on(Tensor& own, const Tensor& next) {
    decline_unless(own.index() == next.index());
    if (auto* in_memory = std::get_if<InMemory>(&own)) {
      decline_unless(in_memory->buffer == std::get<InMemory>(next).buffer);
      *in_memory = kernel_.commit(std::get<InMemory>(next));
      return;
    }
    const std::vector<Expr>& variables = std::get<Table>(own).elements;
    for (std::size_t number = 0; number < variables.size(); ++number) {
      kernel_.add(ir::Assign{variables[number], std::get<Table>(next).elements[number]});
    }
  }

  KernelWriter& kernel_;
  ir::Recurrence recurrence_;
  Tensors carry_;
};

/// The table after y has become its row `step`.
Table with_row(Table rows, const SymInt& step, const Table& y) {
  for (std::size_t number = 0; number < rows.points.size(); ++number) {
    const Shape& point = rows.points[number];
    decline_unless(rows.origin.front() == 0);
    const Expr value = y.at({point.begin() + 1, point.end()});
    const Write write{{step}, value, value->pool->truth(true)};
    rows.elements[number] = write.applied({point.front()}, rows.elements[number]);
  }
  return rows;
}

Tensors add_for(const prim::For<Tensor>& given, Types results, Expr active, KernelWriter& kernel,
                std::span<const ir::BufferId> ys_buffers) {
  ir::ExprPool& pool = kernel.context().pool;
  const std::size_t carried = given.carry.size();
  const SymInt count = ir::canonical(given.count);
  const SymInt axis = kernel.context().new_axis(count);
  const SymInt step = given.reverse ? count - 1 - axis : axis;

  Loop loop(kernel);
  for (std::size_t number = 0; number < carried; ++number) {
    loop.add_carry(given.carry[number], results[number]);
  }
  // Ys that have no buffers are carried too, and are filled a row at a time.
  for (const ir::TensorType& ys : results.subspan(ys_buffers.empty() ? carried : results.size())) {
    const Expr zero = pool.make({.dtype = ys.dtype});
    loop.add_carry(Reader([zero](const Shape&, Expr) { return zero; }), ys);
  }
  if (!ir::is_true(active)) {
    loop.add_condition(active);
  }
  const auto iterate = [&] {
    Tensors inputs{Table{.points = {Shape()}, .elements = {pool.index(step)}}};
    std::ranges::copy(std::span(loop.carry()).first(carried), std::back_inserter(inputs));
    for (const Tensor& xs : given.xs) {
      inputs.emplace_back(Reader([&](const Shape& index, Expr condition) {
        return kernel.read(xs, ir::joined({step}, index), condition);
      }));
    }
    const ir::Graph& graph = given.body.graph();
    Tensors next =
        Body(graph, ir::joined(inputs, given.captured), pool.truth(true), kernel).outputs();
    for (std::size_t number = carried; number < next.size(); ++number) {
      const auto* y = std::get_if<Table>(&next[number]);
      decline_unless(y != nullptr);
      if (ys_buffers.empty()) {
        next[number] = with_row(std::get<Table>(loop.carry()[number]), step, *y);
      } else {
        kernel.store(*y, ys_buffers[number - carried], {step});
      }
    }
    return next;
  };
  return std::move(loop).finish(axis, given.index, iterate);
}

/// If a test is whether any of a batch of flags is set, the graph of those flags.
std::optional<ir::Graph> flags_behind(const ir::Graph& test, const Shape& batch) {
  const auto any = ir::made_by<prim::Reduce>(test, test.outputs().front());
  if (!any || any->reduction != ir::Reduction::max) {
    return std::nullopt;
  }
  const auto table = Table::blank(ir::canonical_sizes(test.type_of(any->input).sizes), batch);
  if (!table || axes_in(table->origin).empty()) {
    return std::nullopt;
  }
  ir::Graph flags(test.form());
  ir::rewrite(test, flags, [&](const ir::Node& node, const ir::Values<ir::ValueId>& values) {
    const bool is_last = &node == &test.node_of(test.outputs().front());
    return is_last ? std::vector{values(any->input)} : flags.add_copy(node, values);
  });
  return flags;
}

/// Whether an iteration changes nothing where `flag` is false. Each position of the batch may then
/// stop by itself, and need not go on for as long as the slowest.
bool is_idle_unless(Expr flag, const Tensors& carry, const Tensors& next) {
  ir::ExprPool& pool = *flag->pool;
  ir::Rewriter when_idle(pool, {}, [&](const ir::ExprNode& node) {
    return node.id == flag->id ? pool.truth(false) : Expr();
  });
  return std::ranges::equal(carry, next, [&](const Tensor& before, const Tensor& after) {
    return std::ranges::equal(std::get<Table>(before).elements, std::get<Table>(after).elements,
                              &Expr::is, std::ref(when_idle), std::ref(when_idle));
  });
}

Tensors add_while(const prim::While<Tensor>& given, Types results, Expr active,
                  KernelWriter& kernel) {
  const Expr always = kernel.context().pool.truth(true);
  const std::optional<ir::Graph> flags = flags_behind(given.keep_going.graph(), kernel.batch());
  const auto test = [&](const Tensors& carry, Expr is_active) {
    const ir::Graph& graph = flags ? *flags : given.keep_going.graph();
    Body body(graph, ir::joined(carry, given.captured), is_active, kernel);
    Table table = body.table_of(graph.outputs().front());
    decline_unless(table.elements.size() == 1);
    return table;
  };

  Loop loop(kernel);
  const Table first = test(given.carry, active);
  const Expr condition = loop.add_condition(both(active, first.elements.front()), first);
  for (std::size_t number = 0; number < given.carry.size(); ++number) {
    loop.add_carry(given.carry[number], results[number]);
  }
  const auto iterate = [&] {
    Tensors next =
        Body(given.body.graph(), ir::joined(loop.carry(), given.captured), always, kernel)
            .outputs();
    if (flags) {
      decline_unless(is_idle_unless(test(loop.carry(), always).elements[0], loop.carry(), next));
    }
    kernel.add(ir::Assign{condition, test(next, always).elements.front()});
    return next;
  };
  return std::move(loop).finish(std::nullopt, std::nullopt, iterate);
}

}  // namespace

Tensors add_control_flow(const ir::Call<Tensor>& call, Types results, Expr active,
                         KernelWriter& kernel, std::span<const ir::BufferId> ys_buffers) {
  switch (ir::kind_of(call)) {
    case prim::Kind::cond:
      return add_branch(ir::as<prim::Cond>(call), active, kernel);
    case prim::Kind::while_loop:
      return add_while(ir::as<prim::While>(call), results, active, kernel);
    default:
      return add_for(ir::as<prim::For>(call), results, active, kernel, ys_buffers);
  }
}

}  // namespace frit::passes::serial
