#include "passes/loops/text.h"

#include <fmt/format.h>

#include <array>
#include <set>

#include "ir/program/accesses.h"

namespace frit::passes {
namespace {

std::string buffer_name(ir::BufferId buffer) {
  return fmt::format("b{}", buffer);
}

ir::Block loops_of(const Sweep& sweep) {
  ir::Block body = ir::nested(sweep.ordered, sweep.body);
  if (!sweep.accumulators.empty()) {
    body = {ir::Reduce{sweep.accumulators, std::move(body)}};
  }
  ir::append(body, sweep.after);
  return ir::nested(sweep.axes, std::move(body));
}

/// The stage as a sweep over all of its axes but `outer`.
Sweep sweep_of(const Stage& stage, const ir::Shape& outer) {
  Sweep sweep{.axes = without(stage.axes, outer), .ordered = stage.ordered};
  if (stage.kind == Stage::Kind::map || stage.kind == Stage::Kind::update) {
    sweep.body = {ir::Store{stage.address, stage.value, stage.reduction}};
    return sweep;
  }
  const ir::Expr accumulator = stage.value->pool->accumulator(stage.address->dtype, 0);
  const bool is_scan = stage.kind == Stage::Kind::scan;
  sweep.accumulators = {{.reduction = stage.reduction.value_or(ir::Reduction::sum),
                         .dtype = stage.value->dtype,
                         .is_scan = is_scan}};
  sweep.body = {ir::Accumulate{accumulator, stage.value, stage.position}};
  (is_scan ? sweep.body : sweep.after).emplace_back(ir::Store{stage.address, accumulator});
  return sweep;
}

class Printer {
 public:
  explicit Printer(const LoopContext& context) : context_(context) {}

  template <class Item>
  std::string print_all(const std::vector<Item>& items) {
    std::string operations;
    for (const Item& item : items) {
      operations += '\n' + std::visit([this](const auto& kind) { return text_of(kind); }, item);
    }
    std::string buffers;
    for (const ir::BufferId buffer : buffers_) {
      buffers += declaration_of(buffer);
    }
    return buffers + operations;
  }

 private:
  [[nodiscard]] std::string declaration_of(ir::BufferId buffer) const {
    const Storage& storage = context_.storages[buffer];
    std::string text = fmt::format("{}: {} by {}", buffer_name(buffer), to_string(storage.layout),
                                   to_string(storage.layout.strides));
    if (storage.place.kind != ir::Buffer::Kind::temporary) {
      const bool is_input = storage.place.kind == ir::Buffer::Kind::input;
      text += fmt::format(", {}{}", is_input ? "input" : "output", storage.place.index);
    }
    if (storage.replaces) {
      text += ", the new value of " + buffer_name(*storage.replaces);
    }
    if (storage.home != buffer) {
      text += ", in place over " + buffer_name(storage.home);
    }
    return text + '\n';
  }

  /// Copies expressions into a nest's own pool, so that printing adds nothing to the context's, and
  /// the values of each nest are numbered from 0.
  ir::Rewriter copier_into(ir::LoopNest& nest) {
    nest.pool = std::make_unique<ir::ExprPool>();
    return {context_.pool, *nest.pool, {}, [this](const ir::ExprNode& node) {
              if (node.kind == ir::ExprNode::Kind::load && node.slot != ir::scratch_buffer) {
                buffers_.insert(node.slot);
              }
              return ir::Expr();
            }};
  }

  std::string text_of(const ir::LibraryCall& call) {
    return ir::to_string(call,
                         [this](ir::BufferId buffer) {
                           buffers_.insert(buffer);
                           return buffer_name(buffer);
                         }) +
           '\n';
  }

  std::string stages_text(std::span<const Stage> stages, const ir::Shape& outer) {
    ir::LoopNest nest{.parallel = outer};
    ir::Rewriter copy = copier_into(nest);
    for (Stage stage : stages) {
      rename(stage, copy);
      ir::append(nest.body, loops_of(sweep_of(stage, outer)));
    }
    return ir::to_string(nest);
  }

  std::string text_of(const Stage& stage) {
    constexpr std::array kinds{"map", "reduce", "scan", "update"};
    return fmt::format("stage {}: {}\n{}", buffer_name(stage.buffer()),
                       kinds.at(static_cast<std::size_t>(stage.kind)),
                       stages_text({&stage, 1}, stage.axes));
  }

  std::string text_of(const Group& group) {
    std::vector<std::string> names;
    names.reserve(group.members.size());
    for (const Stage& member : group.members) {
      names.push_back(buffer_name(member.buffer()));
    }
    return fmt::format("group {}\n{}", fmt::join(names, ", "),
                       stages_text(group.members, group.outer));
  }

  std::string text_of(const Kernel& kernel) {
    ir::LoopNest nest{.parallel = kernel.outer};
    ir::Rewriter copy = copier_into(nest);
    for (const Sweep& sweep : kernel.sweeps) {
      ir::append(nest.body, copy(loops_of(sweep)));
    }
    return fmt::format("kernel with {} bytes of scratch\n{}", to_string(kernel.scratch_bytes),
                       ir::to_string(nest));
  }

  const LoopContext& context_;
  std::set<ir::BufferId> buffers_;
};

}  // namespace

std::string to_string(const std::vector<Operation>& stages, const LoopContext& context) {
  return Printer(context).print_all(stages);
}

std::string to_string(const std::vector<FusedOperation>& groups, const LoopContext& context) {
  return Printer(context).print_all(groups);
}

std::string to_string(const std::vector<KernelStep>& kernels, const LoopContext& context) {
  return Printer(context).print_all(kernels);
}

}  // namespace frit::passes
