#include "ir/types/reshape_groups.h"

#include <algorithm>
#include <span>

#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::ir {
namespace {

bool is_one(const SymInt& size) {
  return known_equal(size, 1);
}

bool can_be_one(const SymInt& size) {
  const Interval bounds = canonical(size).bounds();
  return bounds.low <= 1 && bounds.high >= 1;
}

/// The numbers of elements on each side of a boundary between two axes.
struct Cut {
  SymInt outer;
  SymInt inner;
};

/// Cut k lies before axis k.
std::vector<Cut> cuts_of(std::span<const SymInt> sizes) {
  std::vector<Cut> cuts;
  cuts.reserve(sizes.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    cuts.push_back({product(sizes.first(axis)), product(sizes.subspan(axis))});
  }
  return cuts;
}

/// The totals are equal, so one side settles it, unless that side is empty.
bool coincide(const Cut& left, const Cut& right) {
  return (left.outer != 0 && known_equal(left.outer, right.outer)) ||
         (left.inner != 0 && known_equal(left.inner, right.inner));
}

/// Splits both shapes at every boundary that they share. Neither has rank 0.
std::vector<ReshapeGroup> finest_groups(const Shape& source_sizes, const Shape& target_sizes) {
  const std::vector<Cut> source_cuts = cuts_of(source_sizes);
  const std::vector<Cut> target_cuts = cuts_of(target_sizes);
  std::vector<ReshapeGroup> groups;
  std::size_t source_begin = 0;
  std::size_t target_begin = 0;
  for (std::size_t source = 1; source < source_cuts.size(); ++source) {
    for (std::size_t target = target_begin + 1; target < target_cuts.size(); ++target) {
      if (coincide(source_cuts[source], target_cuts[target])) {
        groups.push_back({{source_begin, source}, {target_begin, target}});
        source_begin = source;
        target_begin = target;
        break;
      }
    }
  }
  groups.push_back({{source_begin, source_sizes.size()}, {target_begin, target_sizes.size()}});
  return groups;
}

/// The axes of the range that are not units.
std::vector<std::size_t> wide_axes(const Shape& sizes, AxisRange range) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = range.begin; axis < range.end; ++axis) {
    if (!is_one(sizes[axis])) {
      axes.push_back(axis);
    }
  }
  return axes;
}

}  // namespace

std::optional<std::vector<ReshapeGroup>> reshape_groups(const Shape& source_sizes,
                                                        const Shape& target_sizes) {
  if (source_sizes.empty() || target_sizes.empty()) {
    if (!std::ranges::all_of(source_sizes.empty() ? target_sizes : source_sizes, can_be_one)) {
      return std::nullopt;
    }
    return std::vector<ReshapeGroup>{};
  }
  const SymInt surplus = canonical(product(source_sizes) - product(target_sizes));
  if (surplus.is_constant() && surplus != 0) {
    return std::nullopt;
  }
  std::vector<ReshapeGroup> groups = finest_groups(source_sizes, target_sizes);
  for (const ReshapeGroup& group : groups) {
    if (wide_axes(source_sizes, group.source).size() > 1 &&
        wide_axes(target_sizes, group.target).size() > 1) {
      return std::nullopt;
    }
  }
  return groups;
}

Shape source_index(const Shape& source_sizes, const Shape& target_sizes,
                   const Shape& target_index) {
  ensure(target_index.size() == target_sizes.size(), "there is an index for every axis");
  Shape index(source_sizes.size());
  const bool no_elements = std::ranges::find(source_sizes, SymInt(0)) != source_sizes.end();
  if (no_elements || source_sizes.empty() || target_sizes.empty()) {
    return index;
  }
  for (const ReshapeGroup& group : finest_groups(source_sizes, target_sizes)) {
    SymInt position = 0;
    for (const std::size_t axis : wide_axes(target_sizes, group.target)) {
      position = position * target_sizes[axis] + target_index[axis];
    }
    const std::vector<std::size_t> axes = wide_axes(source_sizes, group.source);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      if (*axis == axes.front()) {
        index[*axis] = position;  // What is left is in range.
      } else {
        index[*axis] = mod(position, source_sizes[*axis]);
        position = floor_div(position, source_sizes[*axis]);
      }
    }
  }
  return index;
}

}  // namespace frit::ir
