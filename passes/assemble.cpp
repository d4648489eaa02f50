#include "passes/assemble.h"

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

}  // namespace

ir::Launch KernelTable::launch_of(const Schedule& schedule) {
  ir::Launch launch{.items = ir::product(extents_of(schedule.parallel)),
                    .item_cost = schedule.item_cost,
                    .scratch_bytes = schedule.scratch_bytes};
  std::vector<int> axes;
  std::vector<std::uint32_t> checks;
  const ir::Replacer renumber = [&](const ir::Atom& variable) {
    if (variable.kind == ir::Atom::Kind::axis) {
      const auto id = static_cast<int>(number_of(axes, variable.id));
      return ir::SymInt::axis(id, ir::substitute(variable.left, renumber));
    }
    const bool may_be_negative = variable.bounds.low < 0;
    const auto id = number_of(launch.sizes, ir::SymInt::symbol(variable.id, may_be_negative));
    return ir::SymInt::symbol(static_cast<int>(id), may_be_negative);
  };
  const auto renumber_slot = [&](ir::ExprNode& node) {
    if (node.kind == ir::ExprNode::Kind::load && node.slot < ir::shared_buffer) {
      node.slot = number_of(launch.buffers, node.slot);
    } else if (node.kind == ir::ExprNode::Kind::check) {
      node.slot = number_of(checks, node.slot);
    }
    return ir::Expr();
  };

  auto nest = std::make_shared<ir::LoopNest>();
  nest->pool = std::make_unique<ir::ExprPool>();
  ir::Rewriter rewrite(context_.pool, *nest->pool, renumber, renumber_slot);
  nest->parallel = rewrite(schedule.parallel);
  nest->body = rewrite(schedule.body);
  nest->shared_bytes = schedule.shared_bytes;
  for (const std::uint32_t check : checks) {
    launch.failures.push_back(context_.failures[check]);
  }

  const auto [entry, is_new] = numbers_.try_emplace(ir::to_string(*nest), program_.kernels.size());
  if (is_new) {
    program_.kernels.push_back(std::move(nest));
  }
  launch.kernel = entry->second;
  return launch;
}

}  // namespace frit::passes
