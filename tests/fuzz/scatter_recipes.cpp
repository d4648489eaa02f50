// Steps that scatter, sort and follow running extremes. All give eager's bits, as values that meet
// are combined in one order and ties keep theirs.

#include <algorithm>

#include "fuzz/bounds.h"
#include "fuzz/generator.h"

namespace frit::fuzz {
namespace {

using Axis = std::int64_t;

bool has_real_rows(const Tensor& x) {
  return x.rank() > 0 && !is_complex(x.dtype());
}

/// Indices that are not much longer than their target choose few enough slices to run quickly.
bool is_alike(const Tensor& target, const Tensor& data) {
  const auto is_near = [](const Size& own, const Size& other) { return other <= (2 * own) + 8; };
  return has_real_rows(data) && std::ranges::equal(target.sizes(), data.sizes(), is_near);
}

struct Scattering {
  Tensor target;
  Axis axis;
  /// Of one shape, and in the target's dtype.
  Tensor indices;
  Tensor values;

  /// The indices of one row along the axis.
  [[nodiscard]] Tensor vector() const {
    Tensor row = movedim(indices, axis, -1);
    while (row.rank() > 1) {
      row = select(row, 0, 0);
    }
    return row;
  }

  /// The target's slices at those indices, in another order.
  [[nodiscard]] Tensor slices() const { return index_select(target, axis, flip(vector(), 0)); }
};

struct ScatterChoice {
  const char* name;
  Tensor (*function)(const Scattering& s);
  bool writes = false;
};

/// Which of two zeros is the extreme is not specified.
Tensor without_negative_zero(const Tensor& x) {
  return is_floating(x.dtype()) ? x + 0 : x;
}

const std::vector<ScatterChoice>& scatter_choices() {
  using S = const Scattering&;
  static const std::vector<ScatterChoice> choices = {
      {"scatter", [](S s) { return scatter(s.target, s.axis, s.indices, s.values); }},
      {"scatter_add", [](S s) { return scatter_add(s.target, s.axis, s.indices, s.values); }},
      {"scatter_mean",
       [](S s) { return scatter_reduce(s.target, s.axis, s.indices, s.values, "mean", false); }},
      {"scatter_amax",
       [](S s) {
         return without_negative_zero(
             scatter_reduce(s.target, s.axis, s.indices, s.values, "amax", false));
       }},
      {"index_add", [](S s) { return index_add(s.target, s.axis, s.vector(), s.slices(), 2); }},
      {"index_amin",
       [](S s) {
         return without_negative_zero(
             index_reduce(s.target, s.axis, s.vector(), s.slices(), "amin"));
       }},
      {"select_scatter",
       [](S s) { return select_scatter(s.target, select(s.values, s.axis, 0), s.axis, -1); }},
      {"diagonal_scatter",
       [](S s) { return diagonal_scatter(s.target, diagonal(s.values, 1, 0, -1), 1, 0, -1); }},
      {"index_fill", [](S s) { return index_fill(s.target, s.axis, s.vector() - 1, 1); }},
      {"index_put", [](S s) { return index_put(s.target, {s.vector()}, 1, true, s.axis); }},
      {"masked_scatter", [](S s) { return masked_scatter(s.target, s.indices > 0, s.values); }},
      {"slice_scatter",
       [](S s) {
         return slice_scatter(s.target, slice(s.values, s.axis, 0, -1, 2), s.axis, 1, {}, 2);
       }},
      {"scatter_", [](S s) { return scatter_(s.target, s.axis, s.indices, s.values); }, true},
      {"scatter_add_", [](S s) { return scatter_add_(s.target, s.axis, s.indices, s.values); },
       true},
      {"index_copy_", [](S s) { return index_copy_(s.target, s.axis, s.vector(), s.slices()); },
       true},
      {"index_put_mask_", [](S s) { return index_put_(s.target, {s.indices > 0}, 1, true); }, true},
  };
  return choices;
}

}  // namespace

Step scattering(Draft& draft) {
  Random& random = draft.random();
  const ScatterChoice choice = random.among(scatter_choices());
  const Slot target = draft.pick(has_real_rows);
  const Slot data = random.one_in(3) ? target : draft.pick_with(target, is_alike);
  const Axis axis = draft.pick_axis(target);
  const bool may_stray = random.one_in(6);
  const auto apply = [=](const Operands& x) {
    const Tensor whole = to(x[1], DType::i64);
    const Tensor indices = may_stray ? whole : whole % sym_max(x[0].size(axis), 1);
    // Values that follow from their indices would hide the order of the writes.
    return choice.function({x[0], axis, indices, to(flip(x[1], axis), x[0].dtype())});
  };
  return {choice.name, {target, data}, apply, bounds::exact, choice.writes};
}

Step ordering(Draft& draft) {
  struct Choice {
    const char* name;
    std::tuple<Tensor, Tensor> (*function)(const Tensor& x, Axis axis);
  };
  using X = const Tensor&;
  static const Choice choices[] = {
      {"sort", [](X x, Axis a) { return sort(x, a); }},
      {"sort_descending", [](X x, Axis a) { return sort(x, a, true); }},
      {"topk", [](X x, Axis a) { return topk(x, sym_min(x.size(a), 2), a); }},
      {"cummax", [](X x, Axis a) { return cummax(x, a); }},
      {"cummin", [](X x, Axis a) { return cummin(x, a); }},
  };
  const Choice choice = draft.random().among(choices);
  const Slot sorted = draft.pick(has_real_rows);
  const Axis axis = draft.pick_axis(sorted);
  const bool gives_indices = draft.random().one_in(2);
  const auto apply = [=](const Operands& x) {
    const auto [values, indices] = choice.function(x[0], axis);
    return gives_indices ? indices : values;
  };
  return {choice.name, {sorted}, apply, bounds::exact};
}

}  // namespace frit::fuzz
