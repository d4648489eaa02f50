#include "passes/loops/sweeps.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::passes {
namespace {

using ir::AxisMap;
using ir::BufferId;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// A member that has its place in a sweep.
struct Placed {
  Stage stage;
  std::size_t sweep = 0;
  /// The axes other than the kernel's that its address depends on.
  Shape stored_axes;
  /// Its value at the current iteration, or for the row if it has no stored axes.
  Expr result;
  /// Where it starts in scratch, in elements, once a later sweep reads it from there.
  std::optional<SymInt> scratch_start;
};

class KernelBuilder {
 public:
  KernelBuilder(Shape outer, LoopContext& context, std::function<bool(BufferId)> leaves_kernel)
      : kernel_{.outer = std::move(outer)},
        context_(context),
        leaves_kernel_(std::move(leaves_kernel)) {}

  void add(Stage stage) {
    stage.axes = without(stage.axes, kernel_.outer);
    const std::size_t index = place(stage);
    Sweep& sweep = kernel_.sweeps[index];
    Placed placed{.stage = stage,
                  .sweep = index,
                  .stored_axes = stage.kind == Stage::Kind::scan ? stage.all_axes() : stage.axes};
    ir::Rewriter resolve(context_.pool, {}, [&](ir::ExprNode& node) { return read(node, index); });
    placed.result = resolve(stage.value);
    if (stage.kind == Stage::Kind::reduce || stage.kind == Stage::Kind::scan) {
      placed.result = accumulate(sweep, stage, placed.result);
    }
    ir::Block& block = stage.kind == Stage::Kind::reduce ? sweep.after : sweep.body;
    if (leaves_kernel_(stage.buffer())) {
      const auto combine = stage.kind == Stage::Kind::update ? stage.reduction : std::nullopt;
      block.emplace_back(ir::Store{stage.address, placed.result, combine});
    } else if (stage.kind == Stage::Kind::map) {
      block.emplace_back(ir::Evaluate{placed.result});
    }
    // Tracing a load back to its iteration needs every axis of the address.
    placed.stage.axes.insert(placed.stage.axes.begin(), kernel_.outer.begin(), kernel_.outer.end());
    placed_.emplace(stage.buffer(), std::move(placed));
  }

  Kernel finish() { return std::move(kernel_); }

 private:
  Expr accumulate(Sweep& sweep, const Stage& stage, Expr value) {
    const bool is_scan = stage.kind == Stage::Kind::scan;
    const std::uint32_t id = accumulator_count_++;
    sweep.accumulators.push_back({.id = id,
                                  .reduction = stage.reduction.value_or(ir::Reduction::sum),
                                  .dtype = value->dtype,
                                  .is_scan = is_scan});
    // A scan's value changes along its axis, and the index records that.
    const Expr accumulator = context_.pool.make({.kind = ir::ExprNode::Kind::accumulator,
                                                 .dtype = stage.address->dtype,
                                                 .slot = id,
                                                 .index = is_scan ? stage.ordered[0] : 0});
    sweep.body.emplace_back(ir::Accumulate{accumulator, value, stage.position});
    return accumulator;
  }

  /// Finds the stage a sweep, and gives it that sweep's axes.
  std::size_t place(Stage& stage) {
    std::vector<Expr> loads = stage.loads();
    std::erase_if(loads, [&](Expr load) { return !placed_.contains(load->slot); });
    std::size_t earliest = 0;
    for (const Expr load : loads) {
      earliest = std::max(earliest, placed_.at(load->slot).sweep);
    }
    for (std::size_t index = earliest; index < kernel_.sweeps.size(); ++index) {
      const auto axes = pair_axes(stage, loads, index);
      if (axes && adopt(kernel_.sweeps[index], stage, *axes)) {
        return index;
      }
    }
    kernel_.sweeps.push_back({.axes = stage.axes, .ordered = stage.ordered});
    return kernel_.sweeps.size() - 1;
  }

  /// Pairs each axis of the stage with one of the sweep's, such that whatever the stage reads from
  /// that sweep was made in the same iteration.
  [[nodiscard]] std::optional<AxisMap> pair_axes(const Stage& stage, const std::vector<Expr>& loads,
                                                 std::size_t index) const {
    const Shape theirs = kernel_.sweeps[index].all_axes();
    const Shape own = stage.all_axes();
    std::optional<Shape> partners;
    for (const Expr load : loads) {
      const Placed& producer = placed_.at(load->slot);
      if (producer.sweep != index) {
        continue;
      }
      const auto iteration = writing_iteration(producer.stage, load->index);
      if (!iteration || producer.stage.kind == Stage::Kind::reduce) {
        return std::nullopt;
      }
      Shape read_at = ir::Rewriter(context_.pool, ir::replacing(*iteration))(theirs);
      if (partners && *partners != read_at) {
        return std::nullopt;
      }
      partners = std::move(read_at);
    }
    const Shape paired = partners.value_or(own);
    if (own.size() != theirs.size() || !std::ranges::is_permutation(paired, own)) {
      return std::nullopt;
    }
    AxisMap axes;
    for (std::size_t axis = 0; axis < theirs.size(); ++axis) {
      if (!ir::known_equal(ir::extent_of(paired[axis]), ir::extent_of(theirs[axis]))) {
        return std::nullopt;
      }
      axes.emplace_back(paired[axis], theirs[axis]);
    }
    return axes;
  }

  /// All that accumulate in one sweep must do so along the same axes, and in the same way.
  bool adopt(Sweep& sweep, Stage& stage, const AxisMap& axes) {
    ir::Rewriter rewrite(context_.pool, ir::replacing(axes));
    if (stage.kind != Stage::Kind::map) {
      const Shape ordered = rewrite(stage.ordered);
      if (sweep.accumulators.empty()) {
        sweep.axes = without(sweep.axes, ordered);
        sweep.ordered = ordered;
      } else if (sweep.ordered != ordered ||
                 sweep.accumulators[0].is_scan != (stage.kind == Stage::Kind::scan)) {
        return false;
      }
    }
    rename(stage, rewrite);
    return true;
  }

  /// The register or scratch element that replaces a load in sweep `index`. Null keeps the load.
  Expr read(const ir::ExprNode& node, std::size_t index) {
    const auto found = placed_.find(node.slot);
    if (node.kind != ir::ExprNode::Kind::load || found == placed_.end()) {
      return {};
    }
    Placed& producer = found->second;
    if (producer.sweep == index || producer.stored_axes.empty()) {
      // As the load would, this gives 0 where its condition fails.
      return ir::select(node.operands[0], producer.result,
                        context_.pool.make({.dtype = node.dtype}));
    }
    if (leaves_kernel_(node.slot)) {
      return {};
    }
    const auto iteration = writing_iteration(producer.stage, node.index);
    ensure(iteration.has_value(), "fusion has traced this load");
    const SymInt offset = ir::substitute(scratch_offset(producer), ir::replacing(*iteration));
    return context_.pool.load(node.dtype, ir::scratch_buffer, offset, node.operands[0]);
  }

  /// Where the producer's current iteration goes in scratch. The first call adds the store.
  SymInt scratch_offset(Placed& producer) {
    constexpr std::int64_t alignment = 64;
    Sweep& sweep = kernel_.sweeps[producer.sweep];
    const DType dtype = producer.stage.address->dtype;
    const auto layout = ir::TensorType::contiguous(dtype, extents_of(producer.stored_axes));
    const SymInt within = dot(producer.stored_axes, layout.strides);
    if (!producer.scratch_start) {
      producer.scratch_start = ir::floor_div(kernel_.scratch_bytes, size_of(dtype));
      kernel_.scratch_bytes = kernel_.scratch_bytes +
                              ir::ceil_div(layout.numel() * size_of(dtype), alignment) * alignment;
      const Expr address = context_.pool.load(
          dtype, ir::scratch_buffer, *producer.scratch_start + within, context_.pool.truth(true));
      ir::Block& block = producer.stage.kind == Stage::Kind::reduce ? sweep.after : sweep.body;
      block.emplace_back(ir::Store{address, producer.result});
    }
    return *producer.scratch_start + within;
  }

  Kernel kernel_;
  LoopContext& context_;
  std::function<bool(BufferId)> leaves_kernel_;
  std::unordered_map<BufferId, Placed> placed_;
  std::uint32_t accumulator_count_ = 0;
};

/// For each buffer, the last operation that reads or writes it.
std::vector<std::size_t> last_users(const std::vector<FusedOperation>& operations,
                                    std::size_t buffer_count) {
  std::vector<std::size_t> last(buffer_count);
  for (std::size_t index = 0; index < operations.size(); ++index) {
    if (const auto* library_call = std::get_if<ir::LibraryCall>(&operations[index])) {
      for (const BufferId buffer : library_call->reads()) {
        last[buffer] = index;
      }
      continue;
    }
    for (const Stage& member : std::get<Group>(operations[index]).members) {
      last[member.buffer()] = index;
      for (const Expr load : member.loads()) {
        last[load->slot] = index;
      }
    }
  }
  return last;
}

}  // namespace

std::vector<KernelStep> form_kernels(std::vector<FusedOperation> operations, LoopContext& context) {
  const std::vector<std::size_t> last = last_users(operations, context.storages.size());
  std::vector<KernelStep> steps;
  for (FusedOperation& operation : operations) {
    if (auto* library_call = std::get_if<ir::LibraryCall>(&operation)) {
      steps.emplace_back(std::move(*library_call));
      continue;
    }
    auto& group = std::get<Group>(operation);
    const bool updates = group.members[0].kind == Stage::Kind::update;
    KernelBuilder builder(group.outer, context, [&](BufferId buffer) {
      return updates || context.storages[buffer].is_result || last[buffer] > steps.size();
    });
    for (Stage& member : group.members) {
      builder.add(std::move(member));
    }
    steps.emplace_back(builder.finish());
  }
  return steps;
}

Kernel kernel_of(Stage stage, LoopContext& context) {
  KernelBuilder builder(stage.axes, context, [](BufferId) { return true; });
  builder.add(std::move(stage));
  return builder.finish();
}

}  // namespace frit::passes
