#include "fuzz/generator.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "fuzz/bounds.h"
#include "fuzz/calls.h"
#include "ir/ops/op.h"
#include "ir/ops/sized_by_data.h"

namespace frit::fuzz {
namespace {

constexpr std::int64_t max_rank = 5;
/// How often a recipe is tried for one op, as most draws of its arguments may be wrong.
constexpr int attempts_per_op = 30;

std::vector<std::string> ops_of(const Recipe& recipe) {
  std::istringstream words{std::string(recipe.ops)};
  return {std::istream_iterator<std::string>(words), {}};
}

Recipe recipe_for(const std::string& op) {
  for (const Recipe& recipe : recipes()) {
    if (recipe.ops.find(op) != std::string::npos && std::ranges::count(ops_of(recipe), op) > 0) {
      return recipe;
    }
  }
  return default_recipe();
}

const Recipe& draw_recipe(Random& random) {
  static const std::vector<const Recipe*> tickets = [] {
    std::vector<const Recipe*> all;
    for (const Recipe& recipe : recipes()) {
      all.insert(all.end(), recipe.weight, &recipe);
    }
    return all;
  }();
  return *random.among(tickets);
}

bool add_op(Draft& draft, const std::string& op, int attempts) {
  const Recipe recipe = recipe_for(op);
  for (; attempts > 0; --attempts) {
    if (draft.try_recipe(recipe, op)) {
      return true;
    }
  }
  return false;
}

void add_any(Draft& draft) {
  Random& random = draft.random();
  for (int attempts = 0; attempts < attempts_per_op; ++attempts) {
    const Recipe& recipe = draw_recipe(random);
    const bool is_added = random.one_in(8) ? add_op(draft, random.among(compilable_ops()), 3)
                          : recipe.ops.empty()
                              ? draft.try_recipe(recipe, {})
                              : draft.try_recipe(recipe, random.among(ops_of(recipe)));
    if (is_added) {
      return;
    }
  }
}

/// Most programs are short, as most faults show in a few ops and compiling takes the time.
std::int64_t draw_length(Random& random) {
  const std::int64_t draw = random.between(1, 100);
  if (draw <= 88) {
    return random.among({1, 1, 1, 2, 2, 3});
  }
  return draw <= 98 ? random.between(4, 7) : random.between(8, 20);
}

std::shared_ptr<std::byte> allocate_if_small(std::size_t bytes) {
  if (bytes > 64 * max_elements) {
    throw Draft::Unsuitable{};
  }
  constexpr std::align_val_t alignment{runtime::allocation_alignment};
  return {static_cast<std::byte*>(operator new(bytes, alignment)),
          [](std::byte* block) { operator delete(block, alignment); }};
}

/// An undefined tensor if the step raises as it may for a user.
Tensor attempt(const Step& step, const Operands& operands) {
  const AllocatorScope scope(allocate_if_small);
  try {
    return step.apply(operands);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) {
      throw;
    }
    return {};
  }
}

/// None if the result is too large, or the bound too loose to catch anything.
std::optional<double> useful_bound(const Step& step, const Trial& trial) {
  if (trial.result.numel() > max_elements || trial.result.rank() > max_rank) {
    return std::nullopt;
  }
  const std::optional<double> error = step.bound(trial);
  // What is written must have eager's bits, as it shows in other slots too.
  if (error > 0 && step.writes) {
    return std::nullopt;
  }
  if (error > 0 && error > 0.01 * std::max(bounds::magnitude_of(trial.result), 1.0)) {
    return std::nullopt;
  }
  return error;
}

}  // namespace

Draft::Draft(Random& random, Program empty) : random_(random), program_(std::move(empty)) {
  program_.errors.resize(program_.calls.front().inputs.size());
  replay();
}

void Draft::replay() {
  slots_.clear();
  for (const Call& call : program_.calls) {
    manual_seed(call.data_seed);
    slots_.push_back(program_.run(make_arguments(call).tensors, call.numbers));
  }
}

void Draft::roll_back() {
  program_.errors.resize(program_.errors.size() - (program_.steps.size() - committed_));
  program_.steps.resize(committed_);
  for (Tensors& slots : slots_) {
    slots.resize(program_.errors.size());
  }
  if (is_spoiled_) {
    replay();
  }
}

bool Draft::try_recipe(const Recipe& recipe, std::string op) {
  op_ = std::move(op);
  is_spoiled_ = false;
  const std::size_t before = committed_;
  try {
    keep(recipe.make(*this));
    commit();
  } catch (const Unsuitable&) {
    raises_ ? commit() : roll_back();
  }
  return committed_ > before;
}

Slot Draft::pick_slot(const std::function<bool(const Tensors&, Slot)>& suits) {
  std::vector<Slot> suitable;
  const Slot first_step = slots_[0].size() - program_.steps.size();
  for (Slot slot = 0; slot < slots_[0].size(); ++slot) {
    if (slot >= first_step && program_.steps[slot - first_step].is_parameter) {
      continue;
    }
    if (std::ranges::all_of(slots_, [&](const Tensors& slots) { return suits(slots, slot); })) {
      suitable.push_back(slot);
    }
  }
  if (suitable.empty()) {
    throw Unsuitable{};
  }
  return random_.one_in(2) ? suitable.back() : random_.among(suitable);
}

Slot Draft::pick(const std::function<bool(const Tensor&)>& suits) {
  return pick_slot([&](const Tensors& slots, Slot slot) { return !suits || suits(slots[slot]); });
}

Slot Draft::pick_with(Slot first, const std::function<bool(const Tensor&, const Tensor&)>& suits) {
  const bool may_repeat = random_.one_in(4);
  return pick_slot([&](const Tensors& slots, Slot slot) {
    return (may_repeat || slot != first) && suits(slots[first], slots[slot]);
  });
}

std::int64_t Draft::pick_axis(Slot slot) {
  const std::int64_t count = std::max<std::int64_t>(rank(slot), 1);
  return random_.between(-count, count - 1);
}

Slot Draft::keep(const Step& step) {
  Tensors results;
  double error = 0;
  for (std::size_t call = 0; call < slots_.size(); ++call) {
    const Operands operands = operands_of(step, slots_[call], program_.calls[call].numbers);
    Trial trial{operands, {}, attempt(step, operands)};
    if (!trial.result.defined()) {
      continue;
    }
    is_spoiled_ = is_spoiled_ || step.writes;
    for (const Slot slot : step.operands) {
      trial.errors.push_back(program_.errors[slot]);
    }
    results.push_back(trial.result);
    const std::optional<double> bound = useful_bound(step, trial);
    if (!bound || trial.result.rank() != results.front().rank()) {
      throw Unsuitable{};
    }
    error = std::max(error, *bound);
  }

  // An op that could meet inexact data in a call that raises has no certain outcome.
  const bool fails = results.size() < slots_.size();
  const bool is_certain =
      std::ranges::all_of(step.operands, [&](Slot slot) { return program_.errors[slot] == 0; });
  if (fails && !(is_certain && random_.one_in(results.empty() ? 300 : 12))) {
    throw Unsuitable{};
  }
  program_.steps.push_back(step);
  program_.errors.push_back(error);
  raises_ = fails;
  if (fails) {
    throw Unsuitable{};
  }
  for (std::size_t call = 0; call < slots_.size(); ++call) {
    slots_[call].push_back(results[call]);
  }
  if (step.draws) {
    replay();
  }
  return program_.errors.size() - 1;
}

Slot Draft::keep_as(Slot slot, DType dtype) {
  const auto cast = [=](const Operands& x) { return to(x[0], dtype); };
  return this->dtype(slot) == dtype ? slot : keep({"to", {slot}, cast, bounds::exact});
}

Program Draft::finish() {
  std::vector<bool> is_used(program_.errors.size());
  for (const Step& step : program_.steps) {
    for (const Slot slot : step.operands) {
      is_used[slot] = true;
    }
  }
  // Most ends of chains are returned, with a few tensors from their middles and a few inputs.
  for (Slot slot = 0; slot + 1 < is_used.size(); ++slot) {
    if (is_used[slot] ? random_.one_in(8) : !random_.one_in(5)) {
      program_.outputs.push_back(slot);
    }
  }
  program_.outputs.insert(program_.outputs.end(), random_.one_in(10) ? 2 : 1, is_used.size() - 1);
  // A call that raises in its trace would otherwise be refused before it is traced.
  program_.options.max_variants += raises_ ? 1 : 0;
  return program_;
}

const std::vector<std::string>& compilable_ops() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const ir::OpInfo& op : ir::all_ops()) {
      // No graph holds an op that is sized by data. Its parts are fuzzed, by `selecting`.
      if (!op.is_primitive() && op.rule != ir::sized_by_data && op.name != "bind_size") {
        all.push_back(op.name);
      }
    }
    return all;
  }();
  return names;
}

const std::string& featured_op(std::uint64_t seed) {
  // Three seeds in a row have an op, as the campaign gives each another vector width.
  return compilable_ops()[seed / 3 % compilable_ops().size()];
}

Program generate(std::uint64_t seed) {
  Random random(Random(seed).bits());
  Draft draft(random, draw_calls(random));
  const std::int64_t length = draw_length(random);
  const std::int64_t featured = random.between(0, length - 1);
  for (std::int64_t index = 0; index < length && !draft.raises(); ++index) {
    if (index != featured || !add_op(draft, featured_op(seed), attempts_per_op)) {
      add_any(draft);
    }
  }
  return draft.finish();
}

}  // namespace frit::fuzz
