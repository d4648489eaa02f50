#include <frit/frit.h>

#include "frontend/dispatch/dispatch.h"
#include "support/tensors.h"

namespace frit {
namespace {

using namespace testing;
using Tensors = std::vector<Tensor>;

/// Checks the function on inputs of several shapes and layouts.
void check_on_layouts(const std::function<Tensors(Tensor)>& function) {
  check_compiled(function, counting({3, 4, 5}));
  check_compiled(function, permute(counting({5, 6, 1}, DType::i32), {2, 1, 0}));
  check_compiled(function, slice(counting({2, 4, 9}, DType::f64), 2, 1, {}, 2));
}

TEST_CASE("compiled views read what eager's read") {
  check_on_layouts([](const Tensor& x) {
    Tensors views = {reshape(x, {x.size(2), -1}),
                     unflatten(flatten(x, 1), 1, {2, -1}),
                     squeeze(unsqueeze(movedim(x, 0, 2), 1), 1),
                     expand(narrow(x, 1, -2, 1), {2, -1, 3, -1}),
                     slice(t(select(x, 0, -1)), 0, -4, {}, 2),
                     diagonal(x, -1, 2, 1),
                     unfold(x, 1, 2, 2),
                     tensor_split(x, 3, -1)[1],
                     unbind(x, 1)[2]};
    for (Tensor& view : views) {
      view = view + 1;
    }
    return views;
  });
}

TEST_CASE("compiled copies agree with eager") {
  check_on_layouts([](const Tensor& x) {
    return Tensors{flip(x, {0, 2}),
                   roll(x, {-1, 7}, {1, 2}),
                   roll(x, {3}),
                   repeat(x, {2, 1, 3, 2}),
                   cat({x, narrow(x, 1, 0, 0), x * 0.5}, 1),
                   stack({x, -x}, -1),
                   pad(x, {2, -1, -1, 1}, "constant", 7),
                   pad(x, {3, 1, -1, 2}, "reflect"),
                   pad(x, {2, -1}, "replicate"),
                   pad(x, {-1, 2, 4, 0}, "circular")};
  });
}

TEST_CASE("compiled writes through views agree with eager") {
  check_on_layouts([](const Tensor& x) {
    const Tensor before = x + 0;
    const Tensor row = select(x, 1, 1);
    copy_(narrow(x, 1, 1, 3), narrow(x, 1, 0, 3));
    copy_(diagonal(x, 1, 1, 2), 9);
    copy_(transpose(before, 0, 2), transpose(x * before, 0, 2));
    copy_(chunk(before, 2, 1)[1], unsqueeze(row, 1));
    return Tensors{row, before, select(before, 2, 0), row * 2};
  });
}

TEST_CASE("a compiled write to an expanded input reaches every repeat") {
  const auto bump = [](const Tensor& x) {
    copy_(select(select(x, 0, 1), 0, 2), 9);
    return x + 1;
  };
  const Tensor base = counting({3});
  check_values(compile(bump)(expand(base, {2, 3})), {2, 3}, {1, 2, 10, 1, 2, 10});
  check_values(base, {3}, {0, 1, 9});
}

TEST_CASE("a function that only chunks launches nothing, and one compile serves each count") {
  const auto halves =
      compile([](const Tensor& x) { return unsafe_chunk(x, 2); }, {.dynamic = true});
  for (const int size : {6, 0, 2, 3, 101}) {
    check_report(compare(halves, counting({size})));
  }
  CHECK_EQ(halves.stats().compiles, 1);
  CHECK_EQ(halves.stats().kernels, 0);
  const Tensor one = counting({1});
  const Tensors pieces = halves(one);
  REQUIRE_EQ(pieces.size(), 1);
  CHECK_EQ(pieces[0].data(), one.data());
  CHECK_EQ(halves.stats().compiles, 2);
}

TEST_CASE("a reshape that copies is compiled again for size 1 only if that can be seen") {
  const auto hidden = compile([](const Tensor& x) { return flatten(t(x)) + 1; }, {.dynamic = true});
  const auto seen = compile([](const Tensor& x) { copy_(flatten(t(x)), 7); }, {.dynamic = true});
  for (const int rows : {2, 1, 0, 5}) {
    check_report(compare(hidden, counting({rows, 3})));
    check_report(compare(seen, counting({rows, 3})));
  }
  CHECK_EQ(hidden.stats().compiles, 1);
}

TEST_CASE("a number that has been written still promotes as a number") {
  const auto compiled = compile([](const Tensor& x, const Scalar& half) {
    const Tensor count = frontend::dispatch("as_number", x);
    neg_(count);
    return count + half;
  });
  const Tensor result = compiled(full({}, 3, DType::i64), 0.5);
  CHECK_EQ(result.dtype(), DType::f64);
  CHECK_EQ(result.item(), -2.5);
}

}  // namespace
}  // namespace frit
