#include <frit/frit.h>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

Tensor at(const Sizes& sizes, const std::vector<double>& indices) {
  return make(sizes, indices, DType::i64);
}

TEST_CASE("gather reads along one axis") {
  const Tensor x = counting({2, 3});
  check_values(gather(x, 1, at({2, 2}, {2, 0, 1, 1})), {2, 2}, {2, 0, 4, 4});
  check_values(gather(x, 0, make({1, 2}, {1, 0}, DType::i32)), {1, 2}, {3, 1});
  check_values(gather(transpose(x, 0, 1), -1, at({3, 1}, {1, 0, 1})), {3, 1}, {3, 1, 5});
  check_values(gather(make({}, {7}), 0, at({2}, {0, 0})), {2}, {7, 7});
  check_values(gather(counting({3}), 0, at({}, {2})), {}, {2});
  check_values(gather(x, 1, counting({0}, DType::u8)), {0}, {});
  check_error(Kind::shape, "no larger", [&] { return gather(x, 1, at({3, 1}, {0, 0, 0})); });
  check_error(Kind::dtype, "i64 or i32", [&] { return gather(x, 1, make({1, 1}, {0})); });
}

TEST_CASE("index_select and embedding take whole slices") {
  const Tensor x = counting({2, 3});
  check_values(index_select(x, 1, at({2}, {2, 2})), {2, 2}, {2, 2, 5, 5});
  check_values(index_select(x, 0, at({}, {1})), {1, 3}, {3, 4, 5});
  check_values(index_select(make({}, {7}), 0, at({1}, {0})), {}, {7});
  check_values(embedding(at({2, 1}, {1, 0}), x), {2, 1, 3}, {3, 4, 5, 0, 1, 2});
  check_values(embedding(at({0}, {}), x), {0, 3}, {});
  check_error(Kind::shape, "vector", [&] { return index_select(x, 0, at({1, 1}, {0})); });
  check_error(Kind::shape, "matrix", [] { return embedding(at({1}, {0}), counting({3})); });
}

TEST_CASE("embedding_bag combines the rows of each bag") {
  const Tensor weight = make({3, 2}, {1, 2, 3, 4, 5, 8});
  const Tensor chosen = make({4}, {0, 2, 1, 2}, DType::i64);
  const Tensor offsets = make({3}, {0, 3, 3}, DType::i64);
  check_values(embedding_bag(view(chosen, {2, 2}), weight), {2, 2}, {3, 5, 4, 6});
  check_values(embedding_bag(chosen, weight, offsets, "max"), {3, 2}, {5, 8, 0, 0, 5, 8});
  check_values(embedding_bag(chosen, weight, offsets, "sum", make({4}, {1, 1, 2, 1}), true, -1),
               {2, 2}, {7, 10, 0, 0});
}

TEST_CASE("take_along_dim broadcasts, and wraps negative indices") {
  const Tensor x = counting({2, 3});
  check_values(take_along_dim(x, at({1, 2}, {-1, 0}), 1), {2, 2}, {2, 0, 5, 3});
  check_values(take_along_dim(counting({1, 3}), at({2, 1}, {1, 2}), 1), {2, 1}, {1, 2});
  check_values(take_along_dim(transpose(x, 0, 1), at({1, 2}, {1, 4})), {2}, {3, 2});
}

TEST_CASE("index puts adjacent indexed axes in place, and others first") {
  const Tensor x = counting({2, 3, 2});
  const Tensor pair = at({2}, {-1, 0});
  check_values(index(x, {pair, at({}, {1})}), {2, 2}, {8, 9, 2, 3});
  check_values(index(x, {pair}, 1), {2, 2, 2}, {4, 5, 0, 1, 10, 11, 6, 7});
  check_values(index(x, {pair, pair}, {0, 2}), {2, 3}, {7, 9, 11, 0, 2, 4});
  check_values(index(x, {at({2, 1}, {0, 2}), pair}, {1, 2}), {2, 2, 2}, {1, 0, 5, 4, 7, 6, 11, 10});
  check_error(Kind::index, "2 index tensors", [&] { return index(counting({3}), {pair, pair}); });
  CHECK_THROWS_AS(index(x, {pair, at({3}, {0, 0, 0})}), Error);
}

using Lookup = Tensor (*)(const Tensor& x, const Tensor& indices);

struct Refusal {
  Lookup lookup;
  double index;
  std::string message;
};

/// For an input of three rows.
std::vector<Refusal> refusals() {
  const Lookup gathers = [](const Tensor& x, const Tensor& i) {
    return gather(x, 0, unsqueeze(i, 1));
  };
  const Lookup selects = [](const Tensor& x, const Tensor& i) { return index_select(x, 0, i); };
  const Lookup embeds = [](const Tensor& x, const Tensor& i) { return embedding(i, x); };
  const Lookup takes = [](const Tensor& x, const Tensor& i) {
    return take_along_dim(x, unsqueeze(i, 1), 0);
  };
  const Lookup indexes = [](const Tensor& x, const Tensor& i) { return index(x, {i}); };
  const Lookup selects_nothing = [](const Tensor& x, const Tensor& i) {
    return index_select(narrow(x, 1, 0, 0), 0, i);
  };
  return {{gathers, -1, "gather: index -1 is out of range for size 3"},
          {selects, 3, "index_select: index 3 is out of range for size 3"},
          {selects_nothing, 3, "index_select: index 3 is out of range for size 3"},
          {embeds, 1e12, "embedding: index 1000000000000 is out of range for size 3"},
          {takes, 3, "take_along_dim: index 3 is out of range for size 3"},
          {indexes, -4, "index: index -4 is out of range for size 3"}};
}

TEST_CASE("an index out of range raises, naming the op, the value and the limit") {
  for (const Refusal& refusal : refusals()) {
    check_error(Kind::index, refusal.message,
                [&] { return refusal.lookup(counting({3, 2}), at({2}, {0, refusal.index})); });
  }
}

TEST_CASE("compiled: an index out of range raises as in eager") {
  for (const Refusal& refusal : refusals()) {
    const auto compiled = compile(refusal.lookup, {.dynamic = true});
    check_error(Kind::index, refusal.message,
                [&] { return compiled(counting({3, 2}), at({2}, {0, refusal.index})); });
  }
}

TEST_CASE("compiled: an index is checked even if the element does not depend on it") {
  const auto lookup = compile(
      [](const Tensor& x, const Tensor& i) { return index_select(expand(x, {3, 2}), 0, i); });
  check_values(lookup(counting({2}), at({2}, {2, 0})), {2, 2}, {0, 1, 0, 1});
  check_error(Error::Kind::index, "index 3",
              [&] { return lookup(counting({2}), at({2}, {0, 3})); });
}

TEST_CASE("compiled: lookups") {
  const auto lookups = [](const Tensor& x, const Tensor& i) {
    const Tensor row = select(i, 0, 0);
    return std::vector{gather(x, 1, i),      index_select(x, 1, row),
                       embedding(i, x),      take_along_dim(x, unsqueeze(row, 0) - 2, 1),
                       take_along_dim(x, i), index(x, {i - 2, row})};
  };
  check_compiled(lookups, counting({4, 5}), remainder(counting({3, 19}, DType::i64), 4));
  check_compiled(lookups, counting({4, 5}, DType::u8), counting({3, 0}, DType::i32));
  check_compiled([](const Tensor& x, const Tensor& i) { return index(x, {i, i}, {0, 2}); },
                 counting({2, 3, 2}), at({2}, {-1, 0}));
  check_compiled(
      [](const Tensor& x, const Tensor& i) { return gather(x, 0, i) + index_select(x, 0, i); },
      make({}, {7}), at({}, {0}));
}

}  // namespace
}  // namespace frit::testing
