#include "passes/loops/assemble.h"
#include "passes/loops/backend.h"

#include <algorithm>

namespace frit::passes {
namespace {

/// The position of `key` in `keys`, to which it is added if new.
template <class Key>
std::uint32_t number_of(std::vector<Key>& keys, const Key& key) {
  const auto position = std::ranges::find(keys, key) - keys.begin();
  if (position == std::ssize(keys)) {
    keys.push_back(key);
  }
  return static_cast<std::uint32_t>(position);
}

enum class Offsets : std::uint8_t { constants, arguments };

struct Numbered {
  ir::Launch launch;
  std::shared_ptr<ir::LoopNest> nest;
  std::string text;
  /// Whether the first access to some buffer has a constant offset.
  bool has_offsets = false;
};

Numbered renumbered(const Schedule& schedule, const LoopContext& context, Offsets offsets) {
  ir::Launch launch{.items = ir::product(extents_of(schedule.parallel)),
                    .item_cost = schedule.item_cost,
                    .scratch_bytes = schedule.scratch_bytes};
  std::vector<int> axes;
  std::vector<std::uint32_t> checks;
  std::optional<ir::Rewriter> rewriter;
  const ir::Replacer renumber = [&](const ir::Atom& variable) {
    if (variable.kind == ir::Atom::Kind::axis) {
      const auto id = static_cast<int>(number_of(axes, variable.id));
      return ir::SymInt::axis(id, rewriter.value()(variable.left));
    }
    const bool may_be_negative = variable.bounds.low < 0;
    const auto id = number_of(launch.sizes, ir::SymInt::symbol(variable.id, may_be_negative));
    return ir::SymInt::symbol(static_cast<int>(id), may_be_negative);
  };
  // What is added to each index into a buffer.
  ir::Shape shifts;
  bool has_offsets = false;
  const auto shift_for = [&](std::int64_t offset) -> ir::SymInt {
    has_offsets = has_offsets || offset != 0;
    if (offsets == Offsets::constants || offset == 0) {
      return 0;
    }
    launch.sizes.emplace_back(offset);
    return ir::SymInt::symbol(static_cast<int>(launch.sizes.size() - 1), true) - offset;
  };
  const auto renumber_slot = [&](ir::ExprNode& node) {
    if (node.kind == ir::ExprNode::Kind::load && node.slot < ir::shared_buffer) {
      node.slot = number_of(launch.buffers, node.slot);
      if (node.slot == shifts.size()) {
        shifts.push_back(shift_for(node.index.constant()));
      }
      if (shifts[node.slot] != 0) {
        node.index = node.index + shifts[node.slot];
      }
    } else if (node.kind == ir::ExprNode::Kind::check) {
      node.slot = number_of(checks, node.slot);
    }
    return ir::Expr();
  };

  auto nest = std::make_shared<ir::LoopNest>();
  nest->pool = std::make_unique<ir::ExprPool>();
  ir::Rewriter& rewrite = rewriter.emplace(context.pool, *nest->pool, renumber, renumber_slot);
  nest->parallel = rewrite(schedule.parallel);
  nest->body = rewrite(schedule.body);
  nest->shared_bytes = schedule.shared_bytes;
  for (const std::uint32_t check : checks) {
    launch.failures.push_back(context.failures[check]);
  }
  std::string text = ir::to_string(*nest);
  return {std::move(launch), std::move(nest), std::move(text), has_offsets};
}

}  // namespace

ir::Launch KernelTable::launch_of(const Schedule& schedule) {
  Numbered kernel = renumbered(schedule, context_, Offsets::constants);
  if (kernel.has_offsets && context_.backend.traits.shares_offset_kernels &&
      !numbers_.contains(kernel.text)) {
    Numbered general = renumbered(schedule, context_, Offsets::arguments);
    if (!general_forms_.insert(general.text).second) {
      kernel = std::move(general);
    }
  }
  const auto [entry, is_new] =
      numbers_.try_emplace(std::move(kernel.text), program_.kernels.size());
  if (is_new) {
    program_.kernels.push_back(std::move(kernel.nest));
  }
  kernel.launch.kernel = entry->second;
  return std::move(kernel.launch);
}

}  // namespace frit::passes
