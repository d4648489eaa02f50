#include "passes/serial/lower_serial.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "ir/ops/primitives/control_flow.h"
#include "passes/loops/assemble.h"
#include "passes/loops/estimates.h"
#include "passes/lowering/elements.h"
#include "passes/serial/control_flow.h"
#include "passes/serial/indexed_carry.h"

namespace frit::passes::serial {
namespace {

namespace prim = ir::prim;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// A larger kernel is slow to compile, and gains little over a launch for each op.
constexpr int most_instructions = 4000;
/// A shorter axis would leave most of a vector's lanes idle.
constexpr std::int64_t shortest_batch_axis = 8;
/// Every vector of a batch repeats the work that all positions share. That is worth it if the batch
/// is no larger than this, or if the shared work is at most so many times a vector's own.
constexpr double largest_batch_that_repeats_freely = 256;
constexpr int most_shared_work_ratio = 8;

/// The sizes of the largest tensor that an iteration gives.
Shape largest_output(const ir::Graph& body) {
  Shape largest;
  for (const ir::ValueId output : body.outputs()) {
    if (typical(body.type_of(output).numel()) > typical(ir::product(largest))) {
      largest = ir::canonical_sizes(body.type_of(output).sizes);
    }
  }
  return largest;
}

/// The extents of the batch axes to try, in order: all of the long sizes, then ever fewer of the
/// leading ones, then the last alone, and at last none.
std::vector<Shape> batches_to_try(Shape sizes) {
  std::erase_if(sizes, [](const SymInt& size) { return size.bounds().high < shortest_batch_axis; });
  std::vector<Shape> batches;
  for (Shape leading = sizes; !leading.empty(); leading.pop_back()) {
    batches.push_back(leading);
  }
  if (!sizes.empty() && sizes.back() != sizes.front()) {
    batches.push_back({sizes.back()});
  }
  batches.emplace_back();
  return batches;
}

/// The scalar instructions that take as long as one run of the call's graphs would as steps. Those
/// have vectors, and so overtake scalar code on a body of a few wide ops.
int instructions_to_match_steps(const ir::Call<ir::ValueId>& call) {
  constexpr int for_launch = 900;
  constexpr int for_matmul = 1500;
  constexpr int for_node = 10;
  int instructions = 0;
  for (const ir::Subgraph* inner : call.subgraphs()) {
    instructions += for_launch;
    for (const ir::Node& node : inner->graph().nodes()) {
      instructions += ir::kind_of(node.call) == prim::Kind::matmul ? for_matmul : for_node;
      instructions =
          std::min(instructions + instructions_to_match_steps(node.call), most_instructions);
    }
  }
  return instructions;
}

bool is_affordable(const UnrolledLoop& loop, const ir::Node& node) {
  std::unordered_set<int> batched;
  std::unordered_set<int> changing;
  int total = 0;
  int own = 0;
  int shared = 0;
  for (const Expr value : ir::expressions_in(loop.body)) {
    const auto inherits = [&](const std::unordered_set<int>& ids) {
      return std::ranges::any_of(value->operands,
                                 [&](Expr each) { return ids.contains(each->id); });
    };
    const auto moves = [&](const SymInt& axis) { return ir::depends_on(value->index, axis); };
    if (inherits(changing) || value->kind == ir::ExprNode::Kind::accumulator ||
        !value->index.is_constant()) {
      changing.insert(value->id);
    }
    total += instructions_for(value);
    if (inherits(batched) || std::ranges::any_of(loop.batch, moves)) {
      batched.insert(value->id);
      own += instructions_for(value);
    } else if (changing.contains(value->id)) {
      shared += instructions_for(value);
    }
  }
  if (loop.batch.empty()) {
    return total <= instructions_to_match_steps(node.call);
  }
  return total <= most_instructions &&
         (typical_points(loop.batch) <= largest_batch_that_repeats_freely ||
          shared <= most_shared_work_ratio * own);
}

/// An empty batch runs nothing. So it is ruled out, by a guard if need be, where a result or an
/// error does not depend on the batch.
bool runs_whenever_needed(const UnrolledLoop& loop, bool may_raise) {
  const std::vector<Expr> stores = ir::stores_in(loop.body);
  return std::ranges::all_of(loop.batch, [&](const SymInt& axis) {
    const auto moves = [&](Expr store) { return ir::depends_on(store->index, axis); };
    return (!may_raise && std::ranges::all_of(stores, moves)) ||
           ir::guard_less(0, ir::extent_of(axis));
  });
}

class SerialLowering {
 public:
  SerialLowering(const ir::Graph& graph, const ir::Node& node, OuterLowering& outer,
                 LoopContext& context)
      : node_(node),
        position_(static_cast<std::uint32_t>(graph.position_of(node))),
        outer_(outer),
        context_(context) {
    const auto counted = ir::match<prim::For>(node.call);
    carried_ = counted ? counted->carry.size() : node.types.size();
    for (std::uint32_t number = 0; number < node.types.size(); ++number) {
      results_.push_back(outer.buffer_for({position_, number}, std::nullopt));
      if (is_indexed_carry(node, number)) {
        indexed_.insert(number);
      }
    }
  }

  /// From now on, every carry that fits in registers goes there. Gives whether that changes any.
  bool prefer_registers() {
    return std::ranges::any_of(std::exchange(indexed_, {}),
                               [this](std::size_t carry) { return is_in_registers(carry, {}); });
  }

  /// The loop with batch axes of these extents, if it fits. The graph around it is left as it was.
  [[nodiscard]] std::optional<UnrolledLoop> unrolled(const Shape& extents) const {
    UnrolledLoop loop{.batch = context_.new_index(extents)};
    KernelWriter kernel(loop.batch, context_);
    try {
      loop.body = kernel.block_of([&] { write(kernel); });
    } catch (const Declined&) {
      return std::nullopt;
    }
    const bool fits =
        is_affordable(loop, node_) && runs_whenever_needed(loop, node_.call.may_raise());
    return fits ? std::optional(std::move(loop)) : std::nullopt;
  }

  void finish(UnrolledLoop loop, Scheduler schedule) && {
    // A carry that stays in memory needs a buffer that starts with its first value.
    std::map<ir::BufferId, ir::BufferId> filled;
    for (std::uint32_t number = 0; number < carried_; ++number) {
      if (!is_in_registers(number, loop.batch)) {
        const ir::BufferId buffer =
            outer_.buffer_for({position_, number}, node_.call.operands[number]);
        filled[std::exchange(results_[number], buffer)] = buffer;
      }
    }
    loop.body = ir::Rewriter(context_.pool, {}, [&](ir::ExprNode& node) {
      if (node.kind == ir::ExprNode::Kind::load && filled.contains(node.slot)) {
        node.slot = filled.at(node.slot);
      }
      return Expr();
    })(loop.body);

    ir::LibraryCall work{.result = results_.front()};
    std::set<ir::BufferId> reads;
    for (const Expr value : ir::expressions_in(loop.body)) {
      if (value->kind == ir::ExprNode::Kind::load && reads.insert(value->slot).second) {
        work.operands.push_back({value->slot});
      }
    }
    for (const auto& [unused, buffer] : filled) {
      work.operands.push_back({buffer});
    }
    const ir::Steps steps{context_.kernels->launch_of(schedule(std::move(loop), context_))};
    work.work = ir::Compound{std::make_shared<ir::Steps>(steps), results_};
    outer_.finish(node_, std::move(work), results_);
  }

 private:
  [[nodiscard]] bool is_in_registers(std::size_t carry, const Shape& batch) const {
    return !(batch.empty() && indexed_.contains(carry)) &&
           Table::blank(ir::canonical_sizes(node_.types[carry].sizes), batch).has_value();
  }

  void write(KernelWriter& kernel) const {
    ir::Call<Tensor> call = node_.call.map([this](ir::ValueId operand) -> Tensor {
      return Reader([this, operand](const Shape& index, Expr condition) {
        return outer_.elements().at(operand, index, condition);
      });
    });
    // In both kinds of loop, the carry comes first among the operands and among the results.
    for (std::size_t number = 0; number < carried_; ++number) {
      if (!is_in_registers(number, kernel.batch())) {
        decline_unless(kernel.batch().empty());
        call.operands[number] = kernel.contents_of(results_[number]);
      }
    }
    const std::vector<Tensor> carry =
        add_control_flow(call, node_.types, context_.pool.truth(true), kernel,
                         std::span(results_).subspan(carried_));
    for (std::size_t number = 0; number < carried_; ++number) {
      if (const auto* table = std::get_if<Table>(&carry[number])) {
        kernel.store(*table, results_[number]);
      }
    }
  }

  const ir::Node& node_;
  std::uint32_t position_;
  OuterLowering& outer_;
  LoopContext& context_;
  std::size_t carried_ = 0;
  std::vector<ir::BufferId> results_;
  std::set<std::size_t> indexed_;
};

}  // namespace

bool lower_to_one_kernel(const ir::Graph& graph, const ir::Node& node, OuterLowering& outer,
                         LoopContext& context, Scheduler schedule) {
  SerialLowering lowering(graph, node, outer, context);
  const ir::Graph& body = node.call.subgraphs().back()->graph();
  for (const Shape& extents : batches_to_try(largest_output(body))) {
    std::optional<UnrolledLoop> loop = lowering.unrolled(extents);
    if (!loop && extents.empty() && lowering.prefer_registers()) {
      loop = lowering.unrolled(extents);
    }
    if (loop) {
      std::move(lowering).finish(*std::move(loop), schedule);
      return true;
    }
  }
  return false;
}

}  // namespace frit::passes::serial
