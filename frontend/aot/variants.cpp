#include "frontend/aot/variants.h"

#include <frit/ops/views.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/subgraph.h"
#include "ir/graph/bound_sizes.h"
#include "ir/sizes/bound_symbols.h"

namespace frit::frontend::aot {
namespace {

using detail::Leaves;
/// A value for each of the file's symbols.
using Sizes = std::vector<std::int64_t>;

constexpr std::size_t most_plans = 16;
/// No tensor has this many elements.
constexpr std::int64_t largest_probe = std::int64_t{1} << 40;

bool all_hold(std::span<const ir::Guard> guards, std::span<const std::int64_t> symbols) {
  return std::ranges::all_of(guards, [&](const ir::Guard& guard) { return guard.holds(symbols); });
}

/// The values on both sides of which a plan's guards are likely to change their answers.
std::set<std::int64_t> probes_for(const Plan& plan, std::int64_t example) {
  std::set<std::int64_t> values{0, 3};
  // These find where a guard on a product of sizes changes, whatever its constants are.
  for (std::int64_t power = 1; power < largest_probe; power *= 2) {
    values.insert({power, -power});
  }
  const auto add_near = [&](std::int64_t value) {
    if (value > -largest_probe && value < largest_probe) {
      values.insert({value - 1, value, value + 1, 2 * value, -value - 1});
    }
  };
  add_near(example);
  for (const ir::Guard& guard : plan.variant.guards) {
    add_near(guard.left.constant());
    add_near(guard.right.constant());
  }
  return values;
}

class Planner {
 public:
  Planner(detail::ModelState& model, const ir::Target& target, bool fixes_sizes)
      : model_(model),
        target_(target),
        fixes_sizes_(fixes_sizes),
        bound_symbols_(ir::bound_symbols_of(model.saved.graph)) {}

  Plans run(const Sizes& examples) && {
    add(plan_for(examples), examples);
    for (std::size_t next = 0; next < examples_.size() && plans_.warning.empty(); ++next) {
      probe_around(next);
    }
    return std::move(plans_);
  }

 private:
  void add(Plan plan, const Sizes& sizes) {
    plans_.all.push_back(std::move(plan));
    examples_.push_back(sizes);
  }

  /// Changes one symbol at a time. Each new plan is probed in turn, which reaches combinations.
  void probe_around(std::size_t plan) {
    for (std::size_t symbol = 0; symbol < model_.saved.symbols.size(); ++symbol) {
      if (fixes_sizes_ && !std::ranges::binary_search(bound_symbols_, static_cast<int>(symbol))) {
        continue;
      }
      Sizes sizes = examples_[plan];
      for (const std::int64_t value : probes_for(plans_.all[plan], sizes[symbol])) {
        sizes[symbol] = value;
        if (value >= 0 || model_.saved.symbols[symbol].may_be_negative) {
          probe(sizes);
        }
      }
    }
  }

  void probe(const Sizes& sizes) try {
    if (!all_hold(model_.saved.guards, sizes)) {
      return;
    }
    const Leaves arguments = arguments_for(sizes);
    const auto serves = [&](const Plan& plan) { return !failure(plan, arguments, sizes); };
    if (std::ranges::any_of(plans_.all, serves)) {
      return;
    }
    if (plans_.all.size() == most_plans) {
      plans_.warning = fmt::format(
          "the program will refuse some calls that the model allows, because each would need its "
          "own code. For one of them, {}",
          failure(plans_.all.front(), arguments, sizes).value());
    } else if (Plan plan = plan_for(sizes); serves(plan) && is_like_first(plan.variant)) {
      add(std::move(plan), sizes);
    }
  } catch (const Error& error) {
    // The JIT would raise the same error for such a call.
    if (error.kind() == Error::Kind::internal) {
      throw;
    }
  }

  [[nodiscard]] bool is_like_first(const Variant& variant) const {
    const Variant& first = plans_.all.front().variant;
    return std::ranges::equal(variant.signature.tensors, first.signature.tensors, {},
                              &TensorPattern::type, &TensorPattern::type);
  }

  /// Why the plan does not serve the call, if it does not.
  [[nodiscard]] std::optional<std::string> failure(const Plan& plan, const Leaves& arguments,
                                                   const Sizes& sizes) const {
    const Variant& variant = plan.variant;
    Symbols symbols(variant.traced.symbols.size());
    std::ranges::transform(variant.traced.symbols, symbols.begin(), &ir::SavedSymbol::example);
    if (variant.bound_symbols.size() == bound_symbols_.size()) {
      for (std::size_t index = 0; index < bound_symbols_.size(); ++index) {
        symbols[variant.bound_symbols[index]] = sizes[bound_symbols_[index]];
      }
    }
    std::string reason = "a size that depends on data fails a guard";
    const bool passes =
        variant.accepts(arguments, symbols, &reason) && all_hold(variant.guards, symbols);
    return passes ? std::nullopt : std::optional(reason);
  }

  /// The tensors have no memory. They are contiguous, unless the file fixes their layouts.
  [[nodiscard]] Leaves arguments_for(const Sizes& sizes) const {
    detail::ModelState::Given given;
    for (const ir::Interface::Input& input : model_.arguments) {
      std::optional<Operand>& value = given.emplace_back();
      if (const ir::SymInt* integer = varying_integer(input)) {
        value = evaluate(*integer, sizes);
      } else if (!input.value) {
        value = meta_tensor(model_.type_of(input), sizes);
      }
    }
    return model_.leaves_of(given);
  }

  [[nodiscard]] Tensor meta_tensor(const ir::TensorType& declared, const Sizes& sizes) const {
    ir::TensorType type = declared;
    for (ir::Shape* shape : {&type.sizes, &type.strides}) {
      std::ranges::transform(*shape, shape->begin(),
                             [&](const ir::SymInt& form) { return evaluate(form, sizes); });
    }
    type = model_.saved.interface->fixed_layouts
               ? ir::TensorType::dense(type.dtype, type.sizes, stride_order(type))
               : ir::TensorType::contiguous(type.dtype, type.sizes);
    type.is_number = declared.is_number;
    runtime::Array layout = runtime::Array().view(type);
    // Raises if a size is negative.
    byte_range(layout);
    return meta_like(std::move(layout));
  }

  Plan plan_for(const Sizes& sizes) {
    // These are what a trace takes for the sizes that depend on data.
    for (std::size_t symbol = 0; symbol < sizes.size(); ++symbol) {
      model_.saved.symbols[symbol].example = sizes[symbol];
    }
    const Leaves arguments = arguments_for(sizes);
    std::vector<std::size_t> integers(fixes_sizes_ ? 0 : arguments.scalars.size());
    std::iota(integers.begin(), integers.end(), 0);
    const Options options = fixes_sizes_ ? Options() : model_.function.cache().options();
    std::vector<runtime::aot::FileGuard> file_guards;
    const auto body = [&](const Leaves& given) {
      Leaves results;
      ir::Shape symbols;
      for (const Tensor& output : model_.outputs_of(model_.replay(given, symbols))) {
        results.tensors.push_back(contiguous(output));
      }
      file_guards = file_guards_in(symbols);
      return results;
    };

    Variant variant = trace_variant(body, arguments, {options, integers});
    for (const InputSource& source : variant.sources) {
      variant.may_freeze.push_back(source.kind == InputSource::Kind::captured);
    }
    const GraphScope scope(variant.traced.symbols, variant.guards, variant.traced.exact_layouts);
    const bool freezes = model_.function.cache().options().freeze;
    passes::Compilation compilation = passes::run_pipeline(
        variant.traced.graph, target_, {},
        freezes ? variant.may_freeze : std::vector<bool>(variant.may_freeze.size()));
    variant.guards = scope.guards();
    return {std::move(variant), std::move(compilation), std::move(file_guards)};
  }

  /// `symbols` has the trace's form of each of the file's symbols. A guard that the trace itself
  /// breaks is on strides, which the model was free to ignore.
  [[nodiscard]] std::vector<runtime::aot::FileGuard> file_guards_in(
      const ir::Shape& symbols) const {
    std::vector<runtime::aot::FileGuard> guards;
    for (const ir::Guard& saved : model_.saved.guards) {
      if (ir::last_needed(saved, bound_symbols_)) {
        continue;
      }
      const ir::Guard guard{bound(saved.left, symbols), saved.relation,
                            bound(saved.right, symbols)};
      if (guard.holds(ir::SymbolScope::current()->examples())) {
        guards.push_back({guard, std::string(model_.saved.interface->source_of(saved))});
      }
    }
    return guards;
  }

  detail::ModelState& model_;
  const ir::Target& target_;
  bool fixes_sizes_;
  /// The file's symbols that depend on data.
  std::vector<int> bound_symbols_;
  Plans plans_;
  /// For each plan.
  std::vector<Sizes> examples_;
};

}  // namespace

Plans make_plans(detail::ModelState& model, const std::vector<std::int64_t>& examples,
                 const ir::Target& target, bool fixes_sizes) {
  return Planner(model, target, fixes_sizes).run(examples);
}

}  // namespace frit::frontend::aot
