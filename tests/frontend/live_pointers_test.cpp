// A compiled function may mix its ops with plain pointers to its tensors' memory.

#include <dlpack/dlpack.h>
#include <frit/frit.h>

#include <array>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

TEST_CASE("memory that is wrapped inside the function is read when an op reads it") {
  float level = 1;
  const auto plain = [&](const Tensor& x) {
    std::vector<float> local(4, level);
    const Tensor wrapped = Tensor::wrap(local.data(), {2, 2});
    const Tensor column = select(wrapped, 1, 1);
    const Tensor before = x * column + tensor(std::vector{level, level});
    local[1] = 100;
    const Tensor result = before + column;
    std::ranges::fill(local, -1);
    return result;
  };
  const auto function = compile(plain);
  for (const float value : {1.F, 2.F, 3.F}) {
    level = value;
    check_same(function(ones({2})), plain(ones({2})));
  }
  CHECK(function.stats().compiles == 1);
  check_same(compile(plain, {.trace_once = true})(ones({2})), plain(ones({2})));
}

TEST_CASE("memory that is wrapped inside the function is written at once") {
  std::array<float, 2> kept = {1, 2};
  const auto function = compile([&](const Tensor& x) {
    const Tensor doubled = x * 2;
    Tensor::wrap(kept.data(), {2}) += doubled;
    std::vector<float> scratch(2);
    const Tensor local = Tensor::wrap(scratch.data(), {2});
    select(local, 0, 1) = kept[1];
    return local + doubled;
  });
  function.prepare(ones({2}));
  CHECK(compare(function, ones({2})).ok());
  check_values(function(ones({2})), {2}, {2, 6});
  check_values(function(ones({2})), {2}, {2, 8});
  CHECK(kept == std::array<float, 2>{5, 6});

  const auto store = compile([&](const Tensor& x) { Tensor::wrap(kept.data(), {2}) = x + 4; });
  store(tensor({1.F, 2.F}));
  CHECK(store.stats().compiles == 1);

  const Tensor argument = Tensor::wrap(kept.data(), {2});
  const auto aliases = compile([&](const Tensor& x) {
    x += 1;
    return Tensor::wrap(kept.data(), {2}) * 1;
  });
  check_values(aliases(argument), {2}, {6, 7});
}

TEST_CASE("changing captured memory through a pointer, after an op has used it, raises") {
  std::array<float, 2> buffer{};
  const Tensor staged = Tensor::wrap(buffer.data(), {2});
  int rounds = 1;
  const auto function = compile([&](Tensor x) {
    const Tensor first = select(staged, 0, 0);
    for (int round = 0; round < rounds; ++round) {
      buffer[0] += 1;
      x = x + first;
    }
    return x;
  });
  CHECK(function(zeros({})).item() == 1);
  CHECK(function(zeros({})).item() == 2);
  rounds = 3;
  check_error(Kind::trace, "through a pointer", [&] { return function(zeros({})); });
  CHECK(!compare(function, zeros({})).ok());
}

TEST_CASE("a warm call sees a change to any one element, even if it is undone") {
  for (const std::int64_t size : {1, 1000, 1 << 18}) {
    for (const std::int64_t stride : {1, 3, -2}) {
      std::vector<float> buffer(size * std::abs(stride));
      float* const first = stride > 0 ? buffer.data() : &buffer.back();
      const Tensor staged = Tensor::wrap(first, {size}, {.strides = {{stride}}});
      float unrelated = 0;
      float* changed = &unrelated;
      const auto difference = compile([&] {
        const Tensor before = sum(staged);
        *changed += 1;
        const Tensor after = sum(staged);
        *changed -= 1;
        return after - before;
      });
      CHECK(difference().item() == 0);
      for (const std::int64_t position : {std::int64_t{0}, size * 5 / 7, size - 1}) {
        changed = first + (position * stride);
        check_error(Kind::trace, "through a pointer", [&] { return difference(); });
      }
      // The gaps between the elements may belong to others.
      changed = stride == 3 ? first + 1 : &unrelated;
      CHECK(difference().item() == 0);
      CHECK(difference.stats().compiles == 1);
    }
  }
}

TEST_CASE("the body may fill each row through a pointer just before an op reads it") {
  const Tensor rows = zeros({3, 2});
  auto* const values = rows.data<float>();
  const auto function = compile([&](Tensor x) {
    for (std::int64_t row = 0; row < 3; ++row) {
      values[2 * row] += static_cast<float>(row);
      x = x + rows[row];
    }
    return x;
  });
  check_values(function(zeros({2})), {2}, {3, 0});
  check_values(function(zeros({2})), {2}, {6, 0});
  CHECK(function.stats().kernels == 1);
}

TEST_CASE("a pointer shows what an op has written at once, however the program got it") {
  std::vector<float> own(2);
  Tensor state = zeros({2});
  const float* values = nullptr;
  SUBCASE("wrap") {
    state = Tensor::wrap(std::span(own));
    values = own.data();
  }
  SUBCASE("data") {
    values = state.data<const float>();
  }
  SUBCASE("data of another view") {
    values = state[1].data<const float>() - 1;
  }
  SUBCASE("DLPack") {
    DLManagedTensor* const managed = state.to_dlpack();
    values = static_cast<const float*>(managed->dl_tensor.data);
    managed->deleter(managed);
  }
  std::vector<float> seen;
  const auto step = compile([&](const Tensor& x, const Tensor& written) {
    const Tensor before = written * 1;
    written += x;
    seen.push_back(values[0]);
    state[1] *= 2;
    seen.push_back(values[1]);
    fori_loop(
        0, 2,
        [&](const Tensor&, const Tensor& carry) {
          state[0] += 10;
          return carry;
        },
        x);
    seen.push_back(values[0]);
    return before + state;
  });
  check_values(step(ones({2}), state), {2}, {21, 2});
  check_values(step(ones({2}), state), {2}, {63, 8});
  CHECK(seen == std::vector<float>{1, 2, 21, 22, 6, 42});
}

TEST_CASE("more writes to wrapped memory than max_variants all compile") {
  std::vector<float> own(3, 1);
  const Tensor state = Tensor::wrap(std::span(own));
  const auto step = compile(
      [&] {
        state += 1;
        state *= state;
        state -= 2;
        own[0] = own[1] + own[2];
      },
      {.max_variants = 1, .raise_at_max_variants = true});
  step();
  step();
  check_values(state, {3}, {14, 7, 7});
}

TEST_CASE("rows that are picked from a large wrapped table are those of that moment") {
  std::vector<float> own(1 << 16);
  const Tensor table = Tensor::wrap(own.data(), {1 << 14, 4});
  const auto lookup = compile([&](const Tensor& ids) {
    const Tensor before = index_select(table, 0, ids);
    own[4] += 1;
    return sum(before + (index_select(table, 0, ids) * 10));
  });
  CHECK(lookup(tensor<std::int64_t>({1})).item() == 10);
  CHECK(lookup(tensor<std::int64_t>({1})).item() == 21);
}

TEST_CASE("into, and no_pointer_access, leave wrapped memory in one kernel") {
  std::vector<float> own(4, 1);
  const Tensor state = Tensor::wrap(std::span(own));
  const auto doubled = compile([](const Tensor& x) { return (x * 2) + 1; });
  doubled.into(state, ones({4}));
  check_values(state, {4}, {3, 3, 3, 3});
  CHECK(doubled.stats().kernels == 1);

  bool breaks_promise = false;
  const auto step = compile(
      [&] {
        state *= 2;
        state += 1;
        own[0] += breaks_promise ? 1 : 0;
      },
      {.no_pointer_access = true});
  step();
  check_values(state, {4}, {7, 7, 7, 7});
  CHECK(step.stats().compiles == 1);
  CHECK(step.stats().kernels == 1);
  CHECK(compare(step).ok());
  breaks_promise = true;
  CHECK(!compare(step).ok());
}

}  // namespace
}  // namespace frit::testing
