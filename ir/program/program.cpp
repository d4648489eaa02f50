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

void for_each_leaf(const Steps& steps, const std::function<void(const Step&)>& visit) {
  for (const Step& step : steps) {
    if (const auto* choice = std::get_if<If>(&step)) {
      for_each_leaf(choice->if_true, visit);
      for_each_leaf(choice->if_false, visit);
    } else {
      visit(step);
    }
  }
}

std::size_t count_leaves(const Steps& steps) {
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
