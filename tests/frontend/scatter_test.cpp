#include <frit/frit.h>

#include <limits>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Tensor at(const Sizes& sizes, const std::vector<double>& indices) {
  return make(sizes, indices, DType::i64);
}

/// Indices below `limit`, which repeat in no simple pattern.
Tensor colliding(const Sizes& sizes, int limit) {
  const Tensor count = counting(sizes, DType::i64);
  return remainder(floor_divide(count * count, 3), limit);
}

TEST_CASE("scatter writes along one axis, and the last value wins") {
  const Tensor x = zeros({2, 3});
  const Tensor src = counting({2, 4}, DType::f32, 1);
  check_values(scatter(x, 1, at({2, 2}, {2, 0, 1, 1}), src), {2, 3}, {2, 0, 1, 0, 6, 0});
  check_values(scatter(x, 0, at({1, 2}, {1, 0}), 7), {2, 3}, {0, 7, 0, 7, 0, 0});
  check_values(scatter(x + 1, 1, at({1, 2}, {1, 1}), 3, "multiply"), {2, 3}, {1, 9, 1, 1, 1, 1});
  check_values(scatter_add(make({}, {7}), 0, at({2}, {0, 0}), counting({2})), {}, {8});
  check_values(scatter(x, 1, counting({0}), src), {2, 3}, {0, 0, 0, 0, 0, 0});
  check_error(Kind::shape, "no larger", [&] { return scatter(x, 1, colliding({2, 5}, 3), src); });
  check_error(Kind::dtype, "input's dtype",
              [&] { return scatter(x, 1, at({1, 1}, {0}), to(src, DType::f64)); });
  check_error(Kind::arithmetic, "does not fit u8",
              [&] { return scatter(to(x, DType::u8), 1, at({1, 1}, {0}), 300); });
}

TEST_CASE("scatter_reduce leaves alone what no value reaches") {
  const Tensor x = make({3}, {10, 20, 30});
  const Tensor index = at({3}, {0, 0, 2});
  const Tensor src = make({3}, {2, 6, nan});
  check_values(scatter_reduce(x, 0, index, src, "sum"), {3}, {18, 20, nan});
  check_values(scatter_reduce(x, 0, index, src, "prod", false), {3}, {12, 20, nan});
  check_values(scatter_reduce(x, 0, index, src, "mean"), {3}, {6, 20, nan});
  check_values(scatter_reduce(x, 0, index, src, "mean", false), {3}, {4, 20, nan});
  check_values(scatter_reduce(x, 0, index, src, "amax", false), {3}, {6, 20, nan});
  check_values(scatter_reduce(x, 0, index, src, "amin"), {3}, {2, 20, nan});
  check_values(scatter_reduce(index, 0, index, at({3}, {-1, -2, 5}), "mean", false), {3},
               {-2, 0, 5});
  check_error(Kind::argument, "got 'max'", [&] { return scatter_reduce(x, 0, index, src, "max"); });
}

TEST_CASE("index_put takes the indices of index") {
  const Tensor x = zeros({2, 3});
  const Tensor twice = at({2}, {-1, 2});
  check_values(index_put(x, {at({2}, {0, 1}), twice}, 5), {2, 3}, {0, 0, 5, 0, 0, 5});
  check_values(index_put(x, {twice}, make({2}, {1, 2}), true, 1), {2, 3}, {0, 0, 3, 0, 0, 3});
  check_error(Kind::shape, "do not broadcast",
              [&] { return index_put(x, {twice}, ones({3}), false, 1); });
}

TEST_CASE("masks choose elements in row-major order") {
  const Tensor x = counting({2, 3});
  const Tensor odd = remainder(x, 2) == 1;
  const Tensor ends = make({3}, {1, 0, 1}, DType::boolean);
  check_values(nonzero(odd), {3, 2}, {0, 1, 1, 0, 1, 2});
  check_values(nonzero(make({}, {nan})), {1, 0}, {});
  check_values(masked_select(x, ends), {4}, {0, 2, 3, 5});
  check_values(index(x, {odd}), {3}, {1, 3, 5});
  check_values(index(x, {at({}, {1}), ends}), {2}, {3, 5});
  check_values(index(x, {ends}, 1), {2, 2}, {0, 2, 3, 5});
  check_values(index(x, {make({}, {0}, DType::boolean)}), {0, 2, 3}, {});
  check_values(index_put(x, {odd}, -1), {2, 3}, {0, -1, 2, -1, 4, -1});
  check_values(index_put(x, {odd}, make({3}, {7, 8, 9}), true), {2, 3}, {0, 8, 2, 11, 4, 14});
  check_values(index_put(x, {at({}, {1}), ends}, 9), {2, 3}, {0, 1, 2, 9, 4, 9});
  check_values(masked_scatter(x, ends, -x), {2, 3}, {0, 1, -1, -2, 4, -3});
  check_error(Kind::index, "index: a mask of shape [3]", [&] { return index(x, {ends}); });
}

TEST_CASE("compiled: a size may depend on values") {
  using Selection = Tensor (*)(const Tensor&);
  for (const Selection selection :
       std::vector<Selection>{nonzero, [](const Tensor& x) { return masked_select(x, x > 0); },
                              [](const Tensor& x) { return index(x, {x > 0}); }}) {
    const auto compiled = compile(selection);
    for (const Tensor& x : {counting({3}), counting({3}) * 0, counting({3}) + 1}) {
      CHECK(compiled(x).sizes()[0] == selection(x).sizes()[0]);
      CHECK(compiled(x).to_vector() == selection(x).to_vector());
    }
  }
}

TEST_CASE("whole slices are copied, added and filled") {
  const Tensor x = counting({3, 2});
  const Tensor source = counting({2, 2}, DType::f32, 10);
  check_values(index_copy(x, 0, at({2}, {2, 0}), source), {3, 2}, {12, 13, 2, 3, 10, 11});
  check_values(index_add(x, 0, at({2}, {1, 1}), source, 2), {3, 2}, {0, 1, 46, 51, 4, 5});
  check_values(index_reduce(x, 0, at({2}, {1, 1}), source, "mean", false), {3, 2},
               {0, 1, 11, 12, 4, 5});
  check_values(index_fill(x, 1, at({}, {-1}), 9), {3, 2}, {0, 9, 2, 9, 4, 9});
  check_values(slice_scatter(x, source, 0, 0, {}, 2), {3, 2}, {10, 11, 2, 3, 12, 13});
  check_values(select_scatter(x, at({3}, {7, 8, 9}), 1, -2), {3, 2}, {7, 1, 8, 3, 9, 5});
  check_values(diagonal_scatter(x, make({2}, {8, 9}), -1), {3, 2}, {0, 1, 8, 3, 4, 9});
  check_values(embedding_dense_backward(x, at({3}, {2, 1, 2}), 3, 1, true), {3, 2},
               {0, 0, 0, 0, 2, 3});
  check_error(Kind::shape, "one slice for each", [&] { return index_copy(x, 0, at({}, {0}), x); });
  check_error(Kind::shape, "shape [1, 2]", [&] { return slice_scatter(x, source, 0, 2); });
}

using Write = Tensor (*)(const Tensor& x, const Tensor& indices);

struct Refusal {
  Write write;
  double index;
  std::string message;
};

/// For an input of three rows and two columns, and two indices of which the first is 0.
std::vector<Refusal> refusals() {
  return {
      {[](const Tensor& x, const Tensor& i) { return scatter(x, 0, unsqueeze(i, 1), x); }, -1,
       "scatter: index -1 is out of range for size 3"},
      {[](const Tensor& x, const Tensor& i) { return index_put_(x, {i}, 1, true); }, 1e12,
       "index_put: index 1000000000000 is out of range for size 3"},
      {[](const Tensor& x, const Tensor& i) { return index_fill(narrow(x, 0, 0, 0), 0, i, 1); }, 0,
       "index_fill: index 0 is out of range for size 0"},
      {[](const Tensor& x, const Tensor& i) {
         return scatter_add(narrow(x, 0, 0, 0), 0, unsqueeze(i, 1), x);
       },
       0, "scatter_add: index 0 is out of range for size 0"},
      {[](const Tensor& x, const Tensor& i) { return embedding_dense_backward(t(x), i, 5); }, 5,
       "embedding_dense_backward: index 5 is out of range for size 5"},
      {[](const Tensor& x, const Tensor& i) { return masked_scatter(x, i == 0, select(x, 0, 0)); },
       1, "masked_scatter: the mask chooses 3 elements, but the source has only 2"},
      {[](const Tensor& x, const Tensor& i) { return index_put(x, {i == 0}, x, false, 1); }, 1,
       "index_put: the mask chooses 1 elements, but there are 2 values"}};
}

TEST_CASE("a bad index raises in the same words, eager or compiled") {
  for (const Refusal& refusal : refusals()) {
    const Tensor x = counting({3, 2});
    const Tensor indices = at({2}, {0, refusal.index});
    check_error(Kind::index, refusal.message, [&] { return refusal.write(x, indices); });
    for (const bool dynamic : {false, true}) {
      check_error(Kind::index, refusal.message,
                  [&] { return compile(refusal.write, {.dynamic = dynamic})(x, indices); });
    }
  }
}

TEST_CASE("compiled: no index is in range for an empty axis") {
  for (const Write write :
       std::vector<Write>{[](const Tensor& x, const Tensor& i) { return scatter(x, 0, i, 1); },
                          [](const Tensor& x, const Tensor& i) { return gather(x, 0, i); }}) {
    for (const bool dynamic : {false, true}) {
      check_error(Kind::index, "index 0 is out of range for size 0",
                  [&] { return compile(write, {.dynamic = dynamic})(zeros({0}), at({1}, {0})); });
    }
  }
}

TEST_CASE("compiled: colliding values are combined in order") {
  const auto scatters = [](const Tensor& x, const Tensor& i, const Tensor& src) {
    return std::vector{scatter(x, 1, i, src), scatter(x, 0, t(remainder(narrow(i, 1, 0, 3), 2)), 1),
                       scatter_add(x, 1, i, src), scatter_reduce(x, 1, i, src, "amax", false)};
  };
  const auto reductions = [](const Tensor& x, const Tensor& i, const Tensor& src) {
    return std::vector{scatter_reduce(x, 1, i, src, "mean", false),
                       scatter_reduce(x, 1, i, src, "prod"),
                       scatter_reduce(x, 1, i, src, "amin", false)};
  };
  const Tensor index = colliding({3, 19}, 5);
  check_compiled(scatters, counting({4, 5}) > 7, index, remainder(counting({3, 21}), 3) > 0);
  for (const DType dtype : {DType::f32, DType::bf16, DType::i8}) {
    CAPTURE(dtype);
    check_compiled(reductions, counting({4, 5}, dtype, -9), index, counting({3, 21}, dtype, -30));
  }
  check_compiled(reductions, counting({4, 0}), colliding({4, 0}, 1), counting({4, 2}));
  check_compiled(reductions, counting({0, 3}), colliding({0, 2}, 1), counting({4, 2}));
}

TEST_CASE("compiled: slices, in vectors and across threads") {
  const auto slices = [](const Tensor& x, const Tensor& i, const Tensor& source) {
    return std::vector{index_copy(x, 0, i, source), index_add(t(x), 1, i, t(source), 3),
                       index_put(x, {i - 2, i}, select(source, 1, 0), true),
                       index_fill(x, 1, -i, 7),
                       embedding_dense_backward(source, i, x.size(0), 1, true)};
  };
  check_compiled(slices, counting({7, 19}), colliding({23}, 7), counting({23, 19}));
  check_compiled(slices, counting({7, 19}, DType::f16), colliding({0}, 7),
                 counting({0, 19}, DType::f16));
  check_compiled(slices, counting({50, 300}), colliding({900}, 50), counting({900, 300}));
}

TEST_CASE("compiled: masks and views") {
  const auto masks = [](const Tensor& x, const Tensor& rows) {
    const Tensor chosen = remainder(select(x, 1, 0), 2) == 0;
    return std::vector{index_put(x, {x > 9}, -1), index_put(x, {chosen}, select(x, 0, 0), true),
                       index_put(t(x), {chosen}, t(rows), false, 1), masked_scatter(x, x > 20, -x)};
  };
  check_compiled(masks, counting({5, 11}), counting({3, 11}));
  const auto views = [](const Tensor& x) {
    return std::vector{slice_scatter(x, -slice(x, 1, 0, -1, 2), 1, 1, {}, 2),
                       select_scatter(t(x), select(x, 0, 0) > 3, 1, -1),
                       diagonal_scatter(x * 2, diagonal(x, 1), 1)};
  };
  check_compiled(views, counting({5, 11}));
  check_compiled(views, counting({1, 1}, DType::i16));
}

TEST_CASE("compiled: a scatter in place still reads its input as it was") {
  const auto writes = [](const Tensor& x, const Tensor& i) {
    const Tensor before = sum(x, 0);
    index_copy_(x, 0, i, flip(x, 0));
    scatter_add_(t(x), 1, expand(i, {3, -1}), t(x));
    index_put_(select(x, 1, 1), {i}, select(x, 1, 2), true);
    return before + sum(x, 0);
  };
  check_compiled(writes, counting({9, 19}), colliding({9}, 9));
  check_compiled([](const Tensor& i) { return scatter_(i, 0, i, i + 1); }, colliding({19}, 19));
  check_compiled([](const Tensor& x, const Tensor& i) { return index_add_(x, 0, i, x); },
                 counting({9, 19}), colliding({9}, 9));
  check_compiled([](const Tensor& x, const Tensor& i) { return index_add(x, 0, i, x) + x; },
                 make({}, {7}), at({}, {0}));
}

}  // namespace
}  // namespace frit::testing
