#include "frontend/trace/float_guards.h"

#include <fmt/core.h>

#include <utility>

#include "ir/sizes/bound_symbols.h"

namespace frit::frontend {

std::size_t FloatGuards::add(Term term) {
  terms_.push_back(std::move(term));
  is_needed_.push_back(false);
  decides_result_.push_back(false);
  return terms_.size() - 1;
}

void FloatGuards::require(std::size_t comparison, bool outcome, Decides decides) {
  outcomes_.push_back({comparison, outcome});
  mark(comparison, is_needed_);
  if (decides == Decides::result) {
    mark(comparison, decides_result_);
  }
}

void FloatGuards::mark(std::size_t comparison, std::vector<bool>& marks) const {
  std::vector<std::size_t> unvisited = {comparison};
  while (!unvisited.empty()) {
    const std::size_t term = unvisited.back();
    unvisited.pop_back();
    if (const auto* operation = std::get_if<Operation>(&terms_[term]); operation && !marks[term]) {
      unvisited.insert(unvisited.end(), {operation->left, operation->right});
    }
    marks[term] = true;
  }
}

void FloatGuards::pin_sizes(std::span<const int> bound_symbols) {
  for (std::size_t index = 0; index < terms_.size(); ++index) {
    auto* size = std::get_if<ir::SymInt>(&terms_[index]);
    if (size != nullptr && is_needed_[index] && ir::last_needed({size, 1}, bound_symbols)) {
      *size = ir::guard_value(*size);
    }
  }
}

bool FloatGuards::hold(const detail::Leaves& arguments, std::span<const std::int64_t> symbols,
                       std::string* reason) const {
  // Comparisons are required as they are added, so the last is the last term that is needed.
  detail::SmallVector<double, 32> values(empty() ? 0 : outcomes_.back().comparison + 1);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Term& term = terms_[index];
    if (!is_needed_[index]) {
      continue;
    }
    if (const auto* operation = std::get_if<Operation>(&term)) {
      values[index] = operation->apply(values[operation->left], values[operation->right]);
    } else if (const auto* argument = std::get_if<Argument>(&term)) {
      values[index] = arguments.scalars[argument->position].to_double();
    } else if (const auto* size = std::get_if<ir::SymInt>(&term)) {
      values[index] = static_cast<double>(evaluate(*size, symbols));
    } else {
      values[index] = std::get<double>(term);
    }
  }
  for (const auto& [comparison, holds] : outcomes_) {
    if ((values[comparison] != 0) != holds) {
      if (reason != nullptr) {
        const auto& sides = std::get<Operation>(terms_[comparison]);
        *reason = fmt::format("a comparison of floats, now of {} with {}, changed from {} to {}",
                              values[sides.left], values[sides.right], holds, !holds);
      }
      return false;
    }
  }
  return true;
}

std::vector<std::size_t> FloatGuards::arguments() const {
  std::vector<std::size_t> positions;
  for (std::size_t index = 0; index < terms_.size(); ++index) {
    if (const auto* argument = std::get_if<Argument>(&terms_[index]);
        argument && decides_result_[index]) {
      positions.push_back(argument->position);
    }
  }
  return positions;
}

ir::Shape FloatGuards::sizes() const {
  ir::Shape sizes;
  for (std::size_t index = 0; index < terms_.size(); ++index) {
    if (const auto* size = std::get_if<ir::SymInt>(&terms_[index]);
        size && decides_result_[index]) {
      sizes.push_back(*size);
    }
  }
  return sizes;
}

}  // namespace frit::frontend
