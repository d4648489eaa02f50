#include "passes/loops/assemble.h"
#include "passes/loops/backend.h"

#include <algorithm>

namespace frit::passes {
namespace {

using ir::SymInt;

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

/// Gives a symbol to each long polynomial of sizes in an index, so that the launch evaluates it and
/// the kernel's code does not depend on it. The pieces of a concatenation then share one kernel.
///
///     (s0 + ... + s99)*i + j + s0 + ... + s41  ->  t0*i + j + t1
class Abbreviations {
 public:
  SymInt shortened(const SymInt& index) {
    constexpr std::size_t most_terms = 16;
    if (index.terms().size() <= most_terms) {
      return index;
    }
    ir::Shape variables;
    std::vector<std::vector<ir::Term>> coefficients;
    SymInt result = index.constant();
    for (const ir::Term& term : index.terms()) {
      ir::Term sizes{term.coefficient, {}};
      ir::Term rest;
      for (const auto& factor : term.factors) {
        (factor->kind == ir::Atom::Kind::symbol ? sizes : rest).factors.push_back(factor);
      }
      if (sizes.factors.empty()) {
        result = result + SymInt(0, {term});
        continue;
      }
      const std::size_t number = number_of(variables, rest.factors.empty() ? 1 : SymInt(0, {rest}));
      coefficients.resize(variables.size());
      coefficients[number].push_back(std::move(sizes));
    }
    for (std::size_t number = 0; number < variables.size(); ++number) {
      result = result + (variables[number] * symbol_for({0, std::move(coefficients[number])}));
    }
    return result;
  }

  /// What a symbol stands for, which is itself unless it is one of these.
  [[nodiscard]] SymInt meaning_of(const ir::Atom& symbol) const {
    return symbol.id < 0 ? meanings_[-1 - symbol.id]
                         : SymInt::symbol(symbol.id, symbol.bounds.low < 0);
  }

 private:
  /// Their numbers are negative, to keep them apart from the program's symbols.
  SymInt symbol_for(const SymInt& sizes) {
    const auto number = static_cast<int>(number_of(meanings_, sizes));
    return SymInt::symbol(-1 - number, sizes.bounds().low < 0);
  }

  ir::Shape meanings_;
};

Numbered renumbered(const Schedule& schedule, const Abbreviations& abbreviations,
                    const LoopContext& context, Offsets offsets) {
  ir::Launch launch{.items = ir::product(extents_of(schedule.parallel)),
                    .item_cost = schedule.item_cost,
                    .scratch_bytes = schedule.scratch_bytes};
  std::vector<int> axes;
  std::vector<std::uint32_t> checks;
  std::optional<ir::Rewriter> rewriter;
  const ir::Replacer renumber = [&](const ir::Atom& variable) {
    if (variable.kind == ir::Atom::Kind::axis) {
      const auto id = static_cast<int>(number_of(axes, variable.id));
      return SymInt::axis(id, rewriter.value()(variable.left));
    }
    const auto id = number_of(launch.sizes, abbreviations.meaning_of(variable));
    return SymInt::symbol(static_cast<int>(id), variable.bounds.low < 0);
  };
  // What is added to each index into a buffer.
  ir::Shape shifts;
  bool has_offsets = false;
  const auto shift_for = [&](std::int64_t offset) -> SymInt {
    offset -= offset % context.backend.traits.shared_offset_multiple;
    has_offsets = has_offsets || offset != 0;
    if (offsets == Offsets::constants || offset == 0) {
      return 0;
    }
    launch.sizes.emplace_back(offset);
    return SymInt::symbol(static_cast<int>(launch.sizes.size() - 1), true) - offset;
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
  ir::for_each_statement(nest->body, [&](const ir::Statement& statement) {
    nest->has_recurrence |= std::holds_alternative<ir::Recurrence>(statement);
  });
  for (const std::uint32_t check : checks) {
    launch.failures.push_back(context.failures[check]);
  }
  std::string text = ir::to_string(*nest);
  return {std::move(launch), std::move(nest), std::move(text), has_offsets};
}

}  // namespace

ir::Launch KernelTable::launch_of(Schedule schedule) {
  Abbreviations abbreviations;
  schedule.body = ir::Rewriter(context_.pool, {}, [&](ir::ExprNode& node) {
    node.index = abbreviations.shortened(node.index);
    return ir::Expr();
  })(schedule.body);
  Numbered kernel = renumbered(schedule, abbreviations, context_, Offsets::constants);
  // The steps of an unrolled loop differ only in where they start.
  if (kernel.has_offsets && !numbers_.contains(kernel.text)) {
    Numbered general = renumbered(schedule, abbreviations, context_, Offsets::arguments);
    const std::size_t arguments = general.launch.buffers.size() + general.launch.sizes.size();
    if (arguments <= context_.backend.traits.most_arguments &&
        !general_forms_.insert(general.text).second) {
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
