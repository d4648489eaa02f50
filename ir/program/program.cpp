#include "ir/program/program.h"

#include <algorithm>

namespace frit::ir {

bool Condition::holds(std::span<const std::int64_t> symbols) const {
  return std::ranges::all_of(guards, [&](const Guard& guard) { return guard.holds(symbols); });
}

bool Slot::is_needed(std::span<const std::int64_t> symbols) const {
  return std::ranges::all_of(only_if, [&](const Outcome& outcome) {
    return outcome.condition.holds(symbols) == outcome.holds;
  });
}

bool is_control_flow(const Step& step) {
  const auto* choice = std::get_if<If>(&step);
  return choice != nullptr ? choice->flag.has_value() : std::holds_alternative<While>(step);
}

bool has_control_flow(const Steps& steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    const auto* choice = std::get_if<If>(&step);
    return is_control_flow(step) || (choice != nullptr && (has_control_flow(choice->if_true) ||
                                                           has_control_flow(choice->if_false)));
  });
}

void for_each_leaf(std::span<const Step> steps, const std::function<void(const Step&)>& visit) {
  for (const Step& step : steps) {
    if (const auto* choice = std::get_if<If>(&step)) {
      for_each_leaf(choice->if_true, visit);
      for_each_leaf(choice->if_false, visit);
    } else if (const auto* loop = std::get_if<While>(&step)) {
      for_each_leaf(loop->body, visit);
    } else {
      visit(step);
    }
  }
}

std::size_t count_leaves(std::span<const Step> steps) {
  std::size_t count = 0;
  for_each_leaf(steps, [&count](const Step& /*step*/) { ++count; });
  return count;
}

std::size_t count_taken(const Steps& steps, std::span<const std::int64_t> symbols) {
  std::size_t count = 0;
  for_each_taken(steps, symbols, [&count](const Step& /*step*/) { ++count; });
  return count;
}

}  // namespace frit::ir
