// einsum as matmuls, in a cheap order, and the other products that are not matmuls.

#include "ir/ops/linalg/contractions.h"

#include <bit>
#include <limits>
#include <map>
#include <set>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using Labels = std::set<std::int64_t>;

/// A value with a different label on each axis.
struct Term {
  Value value;
  Axes labels;

  [[nodiscard]] bool has(std::int64_t label) const { return std::ranges::count(labels, label) > 0; }

  /// With its axes in this order, which names them all.
  [[nodiscard]] Value ordered(const Axes& wanted) const {
    Axes order;
    for (const std::int64_t label : wanted) {
      order.push_back(std::ranges::find(labels, label) - labels.begin());
    }
    return permute(value, order);
  }
};

Axes concatenated(std::initializer_list<Axes> lists) {
  Axes all;
  for (const Axes& list : lists) {
    all.insert(all.end(), list.begin(), list.end());
  }
  return all;
}

/// Drops the axes that broadcast, and takes the diagonals.
Term term_of(Value value, Axes labels, const Shape& sizes) {
  for (std::int64_t axis = std::ssize(labels) - 1; axis >= 0; --axis) {
    const std::int64_t label = labels[axis];
    const std::int64_t first = std::ranges::find(labels, label) - labels.begin();
    if (first < axis) {
      value = call("movedim", call("diagonal", value, 0, first, axis), -1, first);
    } else if (ir::canonical(value.size(axis)) == 1
                   ? sizes[label] != 1
                   : !ir::guard_equal(value.size(axis), sizes[label])) {
      value = call("select", value, axis, 0);
    } else {
      continue;
    }
    labels.erase(labels.begin() + axis);
  }
  return {value, labels};
}

/// Sums over the labels that are not needed.
Term reduced(const Term& term, const Labels& needed) {
  Axes summed;
  Axes kept;
  for (std::int64_t axis = 0; const std::int64_t label : term.labels) {
    needed.contains(label) ? kept.push_back(label) : summed.push_back(axis);
    ++axis;
  }
  return {summed.empty() ? term.value : call("sum", term.value, summed, false, term.value.dtype()),
          kept};
}

Term multiplied(const Term& left, const Term& right, const Labels& needed, const Shape& sizes) {
  Axes batch;
  Axes rows;
  Axes depth;
  Axes columns;
  for (const std::int64_t label : left.labels) {
    (!right.has(label) ? rows : needed.contains(label) ? batch : depth).push_back(label);
  }
  std::ranges::copy_if(right.labels, std::back_inserter(columns),
                       [&](std::int64_t label) { return !left.has(label); });
  const auto matrices = [&](const Term& term, const Axes& first, const Axes& second) {
    const Shape own{ir::product(ir::sizes_along(sizes, first)),
                    ir::product(ir::sizes_along(sizes, second))};
    return reshape(term.ordered(concatenated({batch, first, second})),
                   ir::joined(ir::sizes_along(sizes, batch), own));
  };
  const Axes labels = concatenated({batch, rows, columns});
  const Shape result = ir::sizes_along(sizes, labels);
  // Products that are not really matmuls stay pointwise, so that they fuse.
  if (depth.empty()) {
    return {reshape(matrices(left, rows, {}) * matrices(right, {}, columns), result), labels};
  }
  if (rows.empty() && columns.empty()) {
    const Axes all = concatenated({batch, depth});
    return reduced({left.ordered(all) * right.ordered(all), all}, needed);
  }
  return {reshape(matmul(matrices(left, rows, depth), matrices(right, depth, columns)), result),
          labels};
}

/// Chooses the order in which terms are multiplied, two at a time, for the fewest multiplications.
/// Symbolic sizes count as their examples.
class Planner {
 public:
  Planner(std::vector<Term> terms, const ir::Contraction& contraction)
      : terms_(std::move(terms)), contraction_(contraction) {}

  Term run() && {
    // The best order takes 3^n steps to find, so longer lists are shortened greedily first.
    constexpr std::size_t most_searched = 8;
    while (terms_.size() > most_searched) {
      merge_greedily();
    }
    const unsigned all = (1U << terms_.size()) - 1;
    plans_.resize(all + 1);
    for (unsigned subset = 1; subset <= all; ++subset) {
      plan(subset);
    }
    return product_of(all);
  }

 private:
  /// For a subset of the terms, which is a mask.
  struct Plan {
    /// Those of the subset's product.
    Labels labels;
    double cost = 0;
    /// The terms of its left factor.
    unsigned left = 0;
  };

  /// The labels that the product of the chosen terms must keep, for the others or the result.
  [[nodiscard]] Labels labels_kept(const auto& is_chosen) const {
    Labels inside;
    Labels outside(contraction_.result.begin(), contraction_.result.end());
    for (std::size_t index = 0; index < terms_.size(); ++index) {
      const Axes& labels = terms_[index].labels;
      (is_chosen(index) ? inside : outside).insert(labels.begin(), labels.end());
    }
    std::erase_if(inside, [&](std::int64_t label) { return !outside.contains(label); });
    return inside;
  }

  [[nodiscard]] double elements_of(const auto& labels) const {
    double count = 1;
    for (const std::int64_t label : labels) {
      count *= static_cast<double>(ir::estimate(contraction_.sizes[label]));
    }
    return count;
  }

  void plan(unsigned subset) {
    Plan& best = plans_[subset];
    best.labels = labels_kept([subset](std::size_t index) { return (subset >> index & 1U) != 0; });
    // The left factor has the first term. Among equal plans, the one from left to right wins.
    const unsigned first = 1U << std::countr_zero(subset);
    for (unsigned right = 1; right < subset; ++right) {
      if ((right & ~(subset - first)) != 0) {
        continue;
      }
      const Plan& left = plans_[subset - right];
      Labels both = left.labels;
      both.insert(plans_[right].labels.begin(), plans_[right].labels.end());
      const double cost = left.cost + plans_[right].cost + elements_of(both);
      if (best.left == 0 || cost < best.cost || (cost == best.cost && std::has_single_bit(right))) {
        best.cost = cost;
        best.left = subset - right;
      }
    }
  }

  [[nodiscard]] Term product_of(unsigned subset) const {
    const Plan& best = plans_[subset];
    if (best.left == 0) {
      return reduced(terms_[std::countr_zero(subset)], best.labels);
    }
    const Term left = product_of(best.left);
    return multiplied(left, product_of(subset - best.left), best.labels, contraction_.sizes);
  }

  /// Of the pairs that share a label, multiplies the one that shrinks most.
  void merge_greedily() {
    std::map<std::int64_t, int> uses;
    for (const Term& term : terms_) {
      std::ranges::for_each(term.labels, [&](std::int64_t label) { ++uses[label]; });
    }
    std::ranges::for_each(contraction_.result, [&](std::int64_t label) { ++uses[label]; });
    std::pair<std::size_t, std::size_t> best{0, 1};
    double least_growth = std::numeric_limits<double>::infinity();
    for (std::size_t second = 1; second < terms_.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const Term& left = terms_[first];
        const Term& right = terms_[second];
        if (std::ranges::none_of(left.labels, [&](auto label) { return right.has(label); })) {
          continue;
        }
        Labels kept(left.labels.begin(), left.labels.end());
        kept.insert(right.labels.begin(), right.labels.end());
        std::erase_if(
            kept, [&](auto label) { return uses[label] == left.has(label) + right.has(label); });
        const double growth =
            elements_of(kept) - elements_of(left.labels) - elements_of(right.labels);
        if (growth < least_growth) {
          least_growth = growth;
          best = {first, second};
        }
      }
    }
    const auto alone = [this](std::size_t chosen) {
      return reduced(terms_[chosen],
                     labels_kept([=](std::size_t index) { return index == chosen; }));
    };
    const Labels kept =
        labels_kept([&](std::size_t index) { return index == best.first || index == best.second; });
    const Term left = alone(best.first);
    terms_[best.first] = multiplied(left, alone(best.second), kept, contraction_.sizes);
    terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(best.second));
  }

  std::vector<Term> terms_;
  const ir::Contraction& contraction_;
  std::vector<Plan> plans_;
};

std::vector<Value> contract(const Context& context, const ir::Call<Value>& given) {
  const ir::Contraction contraction =
      ir::contraction_of(given.map([](const Value& x) { return x.type(); }));
  std::vector<Term> terms;
  terms.reserve(given.operands.size());
  for (const Value& operand : given.operands) {
    terms.push_back(term_of(cast(operand, ir::widened(context.result().dtype)),
                            contraction.operands[terms.size()], contraction.sizes));
  }
  return {Planner(std::move(terms), contraction).run().ordered(contraction.result)};
}

Value trace(const Value& matrix) {
  return sum(diagonal_of(matrix), {0});
}

Value kron(const Context& context, const Value& left, const Value& right) {
  const std::int64_t rank = context.result().rank();
  const auto spread = [rank](const Value& x, std::int64_t position) {
    Shape sizes(2 * rank, 1);
    for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
      sizes[(2 * (rank - x.rank() + axis)) + position] = x.size(axis);
    }
    return reshape(x, sizes);
  };
  return reshape(spread(left, 0) * spread(right, 1), context.result().sizes);
}

Value vecdot(const Value& x, const Value& y, std::int64_t dim) {
  return sum(conjugate(x) * y, {dim});
}

Value cross(const Value& x, const Value& y, std::int64_t dim) {
  const auto term = [&](int first, int second) {
    return call("narrow", x, dim, first % 3, 1) * call("narrow", y, dim, second % 3, 1);
  };
  std::vector<Value> components;
  components.reserve(3);
  for (int index = 0; index < 3; ++index) {
    components.push_back(term(index + 1, index + 2) - term(index + 2, index + 1));
  }
  return call("cat", components, dim);
}

Value vander(const Context& context, const Value& x) {
  Shape sizes = context.result().sizes;
  const Value is_first = context.builder.iota(sizes.back()) == 0;
  sizes.back() = 1;
  return call("cumprod", where(is_first, 1, reshape(x, sizes)), -1);
}

}  // namespace

std::vector<Decomposition> contraction_decompositions() {
  return {
      {"einsum", contract},
      {"tensordot", contract},
      {"linalg_multi_dot", contract},
      {"trace", decomposition<trace>},
      {"kron", decomposition<kron>},
      {"linalg_vecdot", decomposition<vecdot>},
      {"linalg_cross", decomposition<cross>},
      {"linalg_vander", decomposition<vander>},
  };
}

}  // namespace frit::passes
