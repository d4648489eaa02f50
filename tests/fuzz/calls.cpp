#include "fuzz/calls.h"

#include <algorithm>
#include <ranges>

namespace frit::fuzz {
namespace {

/// All shapes of a call are made of so many sizes that may vary, and then of 1, 2 and 4.
constexpr std::int64_t varying_sizes = 3;

/// How sizes become symbolic.
enum class Dynamism : std::uint8_t { never, on_change, marked, all };

/// Where the schedules change: around whole vectors, whole tiles, and long rows.
Integers draw_sizes(Random& random, bool may_be_empty) {
  const auto small = [&] { return random.among({1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17}); };
  const auto tiny = [&] { return random.between(1, 3); };
  const auto medium = [&] { return random.among({24, 31, 32, 33, 40, 48, 64, 67}); };
  Integers sizes;
  if (const std::int64_t draw = random.between(1, 100); draw <= 50) {
    sizes = {small(), small(), small()};
  } else if (draw <= 78) {
    sizes = {random.one_in(2) ? medium() : random.between(18, 140), small(), tiny() * tiny()};
  } else if (draw <= 90) {
    sizes = {medium(), medium(), tiny()};
  } else if (draw <= 96) {
    sizes = {random.among({255, 256, 300, 513, 1030}), small(), 1};
  } else {
    sizes = {random.among({4096, 4099, 5000, 11000}), tiny(), 1};
  }
  Integers shuffled;
  for (const std::int64_t index : random.permutation(varying_sizes)) {
    shuffled.push_back(may_be_empty && random.one_in(5) ? 0 : sizes[index]);
  }
  shuffled.insert(shuffled.end(), {1, 2, 4});
  return shuffled;
}

/// The same, but with the first call's where they do not vary.
Integers draw_later_sizes(Random& random, const Integers& first, const std::vector<bool>& varies,
                          bool may_be_empty) {
  while (true) {
    Integers sizes = draw_sizes(random, may_be_empty);
    std::int64_t elements = 1;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      sizes[index] = varies[index] ? sizes[index] : first[index];
      elements *= index < varying_sizes ? sizes[index] : 1;
    }
    if (elements <= 35'000) {
      return sizes;
    }
  }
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
  axes.resize(random.among({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3}));
  if (random.one_in(4)) {
    const std::int64_t position = random.between(0, std::ssize(axes));
    axes.insert(axes.begin() + position, random.between(varying_sizes, varying_sizes + 2));
  }
  return axes;
}

struct Layout {
  /// The axes as they lie in memory, outermost first.
  Integers order;
  /// An axis that uses one element in every few, and one that is cut from a longer one.
  std::optional<std::int64_t> spaced;
  std::optional<std::int64_t> narrowed;
  /// An axis with a negative stride, and one with stride 0.
  std::optional<std::int64_t> reversed;
  std::optional<std::int64_t> repeated;
  std::int64_t spacing = 2;
};

Layout draw_layout(Random& random, std::int64_t rank) {
  const auto rare_axis = [&](int chances) {
    return rank > 0 && random.one_in(chances) ? std::optional(random.between(0, rank - 1))
                                              : std::nullopt;
  };
  Layout layout{random.permutation(rank), rare_axis(8), rare_axis(8), rare_axis(10), rare_axis(15),
                random.between(2, 5)};
  if (!random.one_in(3)) {
    std::ranges::sort(layout.order);
  }
  return layout;
}

/// What stays the same of an input from call to call, as a rule.
struct InputKind {
  DType dtype;
  Integers axes;
  Layout layout;
};

Integers shape_of(const InputKind& kind, const Integers& sizes) {
  Integers shape;
  for (const std::int64_t axis : kind.axes) {
    shape.push_back(sizes[axis]);
  }
  return shape;
}

std::vector<InputKind> draw_input_kinds(Random& random) {
  std::vector<InputKind> kinds;
  for (std::int64_t left = random.among({1, 2, 2, 2, 3, 3, 4}); left > 0; --left) {
    const bool is_first = kinds.empty();
    InputKind kind{is_first || random.one_in(2) ? random.among(dtypes) : kinds[0].dtype,
                   draw_axes(random, is_first ? Integers{} : kinds[0].axes)};
    const bool is_twin = !is_first && kind.axes == kinds[0].axes && random.one_in(2);
    kind.layout = is_twin ? kinds[0].layout : draw_layout(random, std::ssize(kind.axes));
    kinds.push_back(kind);
  }
  return kinds;
}

/// Sets the strides and the offset, and gives the number of elements from the first to the last.
std::int64_t lay_out(Input& input, const Layout& layout) {
  input.strides.resize(input.sizes.size());
  std::int64_t step = 1;
  std::int64_t span = 1;
  for (const std::int64_t axis : std::views::reverse(layout.order)) {
    if (axis == layout.repeated) {
      continue;
    }
    const std::int64_t size = std::max<std::int64_t>(input.sizes[axis], 1);
    step *= axis == layout.spaced ? layout.spacing : 1;
    input.strides[axis] = axis == layout.reversed ? -step : step;
    input.offset += axis == layout.reversed ? step * (size - 1) : 0;
    span += step * (size - 1);
    step *= size + (axis == layout.narrowed ? layout.spacing : 0);
  }
  const bool is_empty = std::ranges::count(input.sizes, 0) > 0;
  input.offset = is_empty ? 0 : input.offset;
  return is_empty ? 0 : span;
}

/// Some inputs share the first one's storage: they may coincide with it, overlap it, lie in its
/// gaps or follow it.
void add_input(Random& random, Call& call, DType dtype, Input input, const Layout& layout) {
  const std::int64_t span = lay_out(input, layout);
  if (!call.storages.empty() && call.storages[0].dtype == dtype && random.one_in(5)) {
    std::int64_t& elements = call.storages[0].elements;
    const auto shift = random.among<std::int64_t>({0, 0, 1, elements / 2, elements});
    input.offset += shift;
    elements = std::max(elements, shift + span);
  } else {
    input.storage = call.storages.size();
    call.storages.push_back({dtype, span, random.one_in(8) ? 1U : 0U});
  }
  call.inputs.push_back(input);
}

Call draw_call(Random& random, const std::vector<InputKind>& kinds, const Integers& sizes,
               bool strides_vary) {
  Call call{.numbers = {random.among({-2.0, 0.0, 0.5, 1.0, 3.0}), random.between(-1, 4)},
            .data_seed = random.bits(),
            .edge = random.one_in(3) ? Edge::start : Edge::end};
  for (const InputKind& kind : kinds) {
    Layout layout = random.one_in(25) ? draw_layout(random, std::ssize(kind.axes)) : kind.layout;
    layout.spacing = strides_vary ? random.between(2, 5) : layout.spacing;
    add_input(random, call, kind.dtype, {shape_of(kind, sizes)}, layout);
  }
  return call;
}

std::vector<DynamicAxes> marks_for(const std::vector<InputKind>& kinds,
                                   const std::vector<bool>& varies) {
  std::vector<DynamicAxes> marks;
  for (const InputKind& kind : kinds) {
    marks.push_back({.tensor = marks.size()});
    for (std::int64_t axis = 0; axis < std::ssize(kind.axes); ++axis) {
      if (varies[kind.axes[axis]]) {
        marks.back().axes.push_back(axis);
      }
    }
  }
  return marks;
}

/// Contiguous, as the inputs then become.
Tensors draw_large_examples(Random& random, std::vector<InputKind>& kinds, Integers sizes,
                            const std::vector<bool>& varies) {
  for (int index = 0; index < varying_sizes; ++index) {
    sizes[index] =
        varies[index] ? random.among({3, 8, 64, 200, 1024, 1024, 5000, 70'000}) : sizes[index];
  }
  Tensors examples;
  for (InputKind& kind : kinds) {
    std::ranges::sort(kind.layout.order);
    kind.layout = {kind.layout.order};
    examples.push_back(Tensor::meta(shape_of(kind, sizes), kind.dtype));
  }
  return examples;
}

}  // namespace

Program draw_calls(Random& random) {
  using enum Dynamism;
  const Dynamism dynamism =
      random.among({never, never, never, on_change, marked, marked, all, all});
  std::vector<InputKind> kinds = draw_input_kinds(random);
  std::vector<bool> varies(varying_sizes + 3);
  for (int index = 0; index < varying_sizes; ++index) {
    varies[index] = dynamism == all || (dynamism != never && !random.one_in(3));
  }

  Program program;
  program.options.dynamic = dynamism == all;
  if (dynamism == marked) {
    program.options.dynamic_axes = marks_for(kinds, varies);
  }
  program.options.threads = random.among({1, 1, 2, 3});
  program.options.freeze = random.one_in(6);
  // A compile costs far more than a call. The calls that one variant refuses still test its guards.
  program.options.max_variants = dynamism == on_change ? random.among({2, 2, 3}) : 1;
  program.options.raise_at_max_variants = true;

  // Rare special values leave most of a sum or a product finite.
  const std::int64_t special_rarity = random.among({0, 0, 0, 0, 0, 8, 8, 150});
  const bool is_rough = random.one_in(6);
  const bool may_be_empty = random.one_in(5);
  const Integers first = draw_sizes(random, may_be_empty);
  if ((dynamism == marked || dynamism == all) && random.one_in(3)) {
    program.examples = draw_large_examples(random, kinds, first, varies);
  }
  for (int number = 0; number < (dynamism == never ? 2 : 4); ++number) {
    const Integers sizes =
        number == 0 ? first : draw_later_sizes(random, first, varies, may_be_empty);
    Call call = draw_call(random, kinds, sizes, dynamism != never);
    if (number > 0 && (dynamism == never || dynamism == marked)) {
      call.numbers.count = program.calls[0].numbers.count;
    }
    call.special_rarity = special_rarity;
    call.is_rough = is_rough;
    program.calls.push_back(call);
  }
  return program;
}

}  // namespace frit::fuzz
