#include "fuzz/generator.h"

#include <algorithm>

#include "fuzz/bounds.h"

namespace frit::fuzz {
namespace {

constexpr std::int64_t call_count = 3;
constexpr std::int64_t varying_sizes = 3;
constexpr std::int64_t max_rank = 5;

/// The sizes that a call's shapes are made of: first those that vary, then some that never do.
Integers draw_sizes(Random& random) {
  Integers sizes;
  const bool is_long = random.one_in(8);
  for (int index = 0; index < varying_sizes; ++index) {
    sizes.push_back(is_long ? random.between(1, 3)
                            : random.among({0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17}));
  }
  if (is_long || random.one_in(3)) {
    const int size =
        is_long ? random.among({4096, 4099, 5000}) : random.among({31, 64, 67, 128, 130});
    sizes[random.between(0, varying_sizes - 1)] = size;
  }
  sizes.insert(sizes.end(), {1, 2, 4});
  return sizes;
}

/// Which of a call's sizes each axis of an input has. Later inputs mostly resemble the first.
Integers draw_axes(Random& random, const Integers& first) {
  if (!first.empty() && !random.one_in(3)) {
    Integers axes(first.begin() + (random.one_in(2) ? 0 : random.between(0, std::ssize(first))),
                  first.end());
    if (!axes.empty() && random.one_in(4)) {
      axes[random.between(0, std::ssize(axes) - 1)] = varying_sizes;
    }
    return axes;
  }
  Integers axes = random.permutation(varying_sizes);
  axes.resize(random.among({0, 1, 2, 2, 2, 3, 3}));
  if (random.one_in(3)) {
    const std::int64_t position = random.between(0, std::ssize(axes));
    axes.insert(axes.begin() + position, random.between(varying_sizes, varying_sizes + 2));
  }
  return axes;
}

void draw_layout(Random& random, Input& input, std::int64_t rank) {
  input.order = random.permutation(rank);
  if (!random.one_in(3)) {
    std::ranges::sort(input.order);
  }
  const auto rare_axis = [&](int chances) {
    return rank > 0 && random.one_in(chances) ? std::optional(random.between(0, rank - 1))
                                              : std::nullopt;
  };
  input.spaced_axis = rare_axis(5);
  input.repeated_axis = rare_axis(15);
}

std::vector<Call> draw_calls(Random& random) {
  std::vector<Input> inputs(random.between(1, 4));
  std::vector<Integers> axes;
  for (Input& input : inputs) {
    input.dtype = random.among(dtypes);
    axes.push_back(draw_axes(random, axes.empty() ? Integers{} : axes.front()));
    draw_layout(random, input, std::ssize(axes.back()));
  }
  // Rare special values leave most of a sum or a product finite.
  const std::int64_t special_rarity = random.among({0, 0, 0, 0, 0, 8, 8, 150});
  std::vector<Call> calls;
  for (int number = 0; number < call_count; ++number) {
    const Integers sizes = draw_sizes(random);
    Call call{inputs, random.among({-2.0, 0.0, 0.5, 1.0, 3.0}), random.bits(), special_rarity};
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      Input& input = call.inputs[index];
      for (const std::int64_t axis : axes[index]) {
        input.sizes.push_back(sizes[axis]);
      }
      if (random.one_in(10)) {
        draw_layout(random, input, std::ssize(input.sizes));
      }
      const bool is_like_first = axes[index] == axes[0] && input.dtype == inputs[0].dtype;
      input.repeats_first = index > 0 && is_like_first && random.one_in(4);
    }
    calls.push_back(call);
  }
  return calls;
}

const Recipe& draw_recipe(Random& random) {
  std::vector<const Recipe*> tickets;
  for (const Recipe& recipe : recipes()) {
    tickets.insert(tickets.end(), recipe.weight, &recipe);
  }
  return *random.among(tickets);
}

/// An undefined tensor if the step raises as it may for a user.
Tensor attempt(const Step& step, const Operands& operands) {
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
  if (error > 0 && error > 0.01 * std::max(bounds::magnitude_of(trial.result), 1.0)) {
    return std::nullopt;
  }
  return error;
}

}  // namespace

Draft::Draft(Random& random, std::vector<Call> calls, std::int64_t step_limit)
    : random_(random), step_limit_(step_limit) {
  program_.calls = std::move(calls);
  program_.dynamic = random.one_in(2);
  program_.errors.resize(program_.calls.front().inputs.size());
  replay();
}

void Draft::replay() {
  slots_.clear();
  for (const Call& call : program_.calls) {
    manual_seed(call.data_seed);
    slots_.push_back(program_.run(make_arguments(call).tensors, call.number));
  }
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

void Draft::consider(const Step& step) {
  if (step_count() == step_limit_) {
    return;
  }
  Tensors results;
  double error = 0;
  bool is_usable = true;
  for (std::size_t call = 0; call < slots_.size() && is_usable; ++call) {
    const Operands operands = operands_of(step, slots_[call], program_.calls[call].number);
    Trial trial{operands, {}, attempt(step, operands)};
    if (!trial.result.defined()) {
      continue;
    }
    for (const Slot slot : step.operands) {
      trial.errors.push_back(program_.errors[slot]);
    }
    results.push_back(trial.result);
    const std::optional<double> bound = useful_bound(step, trial);
    is_usable = bound && trial.result.rank() == results.front().rank();
    error = std::max(error, bound.value_or(0));
  }

  // An op that could meet inexact data in a call that raises has no certain outcome.
  const bool fails = results.size() < slots_.size();
  const bool is_certain =
      std::ranges::all_of(step.operands, [&](Slot slot) { return program_.errors[slot] == 0; });
  if (!is_usable || (fails && !(is_certain && random_.one_in(results.empty() ? 100 : 8)))) {
    if (step.writes) {
      replay();
    }
    return;
  }
  program_.steps.push_back(step);
  program_.errors.push_back(error);
  raises_ = fails;
  for (std::size_t call = 0; call < slots_.size() && !fails; ++call) {
    slots_[call].push_back(results[call]);
  }
  if (step.draws && !fails) {
    replay();
  }
}

Slot Draft::keep(const Step& step) {
  const Slot slot = program_.errors.size();
  consider(step);
  if (program_.errors.size() == slot || raises_) {
    throw Unsuitable{};
  }
  return slot;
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
  return program_;
}

Program generate(std::uint64_t seed, std::int64_t step_limit) {
  constexpr int max_attempts = 300;
  Random random(seed);
  Draft draft(random, draw_calls(random), step_limit);
  const std::int64_t wanted = std::min(random.between(2, max_steps / 2), step_limit);
  for (int attempts = 0; attempts < max_attempts; ++attempts) {
    if (draft.step_count() >= wanted || draft.raises()) {
      break;
    }
    try {
      draft.consider(draw_recipe(random).make(draft));
    } catch (const Draft::Unsuitable&) {
      continue;
    }
  }
  return draft.finish();
}

}  // namespace frit::fuzz
