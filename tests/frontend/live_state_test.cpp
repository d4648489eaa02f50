// A compiled function follows what it captures, as the plain one does.

#include <frit/frit.h>

#include <array>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <thread>

#include "support/files.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

double total(const Tensor& x) {
  return sum(x).item();
}

TEST_CASE("captured tensors may be assigned and swapped, inside the function and between calls") {
  Tensor current = ones({2});
  Tensor next = zeros({2});
  Tensor weight = ones({2});
  int calls = 0;
  const auto step = compile([&](const Tensor& x) {
    ++calls;
    next = current * weight + x;
    std::swap(current, next);
  });
  step(ones({2}));
  weight = full({2}, 10.F);
  step(ones({2}));
  check_values(current, {2}, {21, 21});
  check_values(next, {2}, {2, 2});
  std::swap(current, next);
  step(zeros({2}));
  check_values(current, {2}, {20, 20});
  CHECK(calls == 3);
  CHECK(step.stats().compiles == 1);
}

TEST_CASE("two variables may hold one tensor for a while, at no further compile") {
  Tensor previous = zeros({1});
  const auto change = compile([&](const Tensor& x) { return x - std::exchange(previous, x); });
  const Tensor x = ones({1});
  CHECK(change(x).item() == 1);
  CHECK(change(x).item() == 0);
  CHECK(change(x * 3).item() == 2);
  CHECK(change.stats().compiles == 1);

  const auto subtract = compile([](const Tensor& a, const Tensor& b) { return a - b; });
  CHECK(subtract(x, x).item() == 0);
  CHECK(subtract(x * 3, x).item() == 2);
  CHECK(subtract.stats().compiles == 1);
}

TEST_CASE("a const reference parameter may be a variable that the function assigns") {
  Tensor state = ones({1});
  const auto step = compile([&](const Tensor& x, const Scalar& rate) {
    state = x * rate;
    return x + 0;
  });
  CHECK(step(state, 3.0).item() == 3);
}

TEST_CASE("a captured number that changes becomes an input") {
  double dt = 0.5;
  std::int64_t position = 0;
  const Tensor rows = zeros({40, 2});
  const auto step = compile([&](Tensor x) {
    for (int repeat = 0; repeat < 3; ++repeat) {
      x = x + dt;
    }
    slice(rows, 0, position, position + 1) = x * position;
    ++position;
  });
  for (int call = 0; call < 40; ++call) {
    dt = 1.0 / (1 << (call % 4));
    step(zeros({1, 2}));
    CHECK(total(select(rows, 0, call)) == 2 * 3 * dt * call);
  }
  CHECK(step.stats().compiles == 2);
  CHECK(step.stats().eager_calls == 0);
  CHECK(step.dump("graph").find("number2") == std::string::npos);
}

TEST_CASE("numbers that changed together may part") {
  double a = 1;
  double b = 1;
  int low = 0;
  int high = 1;
  const auto function = compile([&](const Tensor& x) { return slice(x, 0, low, high) * a + b; });
  const Tensor x = counting({9});
  for (const auto& values : {std::tuple(1, 1, 0, 1), {2, 2, 1, 2}, {3, 4, 2, 6}, {5, 5, 7, 20}}) {
    std::tie(a, b, low, high) = values;
    check_same(function(x), slice(x, 0, low, high) * a + b);
  }
}

TEST_CASE("captured branches and loop counts may change, and the body runs once for each call") {
  bool negates = false;
  int count = 1;
  int calls = 0;
  const auto plain = [&](Tensor x) {
    ++calls;
    const Size rows = x.size(0);
    for (int index = 0; index < count; ++index) {
      x = x * 2;
    }
    return reshape(negates ? -x : x + 1, {rows * 2}) / rows;
  };
  const auto function = compile(plain, {.dynamic = true});
  for (int call = 0; call < 24; ++call) {
    negates = call % 2 == 1;
    count = call % 3;
    const Tensor x = counting({call + 2, 2});
    check_same(function(x), plain(x));
  }
  CHECK(calls == 48);
  CHECK(function.stats().compiles == 6);
  CHECK(function.stats().recompile_reason.find("where it had") != std::string::npos);
}

TEST_CASE("captured state may grow") {
  Tensor cache = zeros({0, 2});
  std::deque<Tensor> history;
  const auto step = compile([&](const Tensor& x) {
    cache = cat({cache, x});
    history.push_back(sum(cache) * (1.0 / cache.size(0)));
  });
  for (int call = 0; call < 30; ++call) {
    step(full({1, 2}, 2.F * static_cast<float>(call)));
  }
  CHECK(cache.size(0) == 30);
  for (int call = 0; call < 30; ++call) {
    CHECK(history[call].item() == doctest::Approx(2 * call));
  }
  CHECK(step.stats().compiles <= 3);
}

TEST_CASE("the body sees right sizes and errors when a number leaves the range of a variant") {
  int end = 1;
  std::int64_t seen = 0;
  const auto function = compile([&](const Tensor& x) {
    const Tensor part = slice(x, 0, 0, end);
    seen = part.size(0);
    try {
      return part + select(x, 0, end);
    } catch (const Error&) {
      return part * 0;
    }
  });
  for (const int value : {1, 2, 3, 9, -1, 0, -9, 2}) {
    end = value;
    const Tensor result = function(ones({4}));
    CHECK(seen == slice(ones({4}), 0, 0, end).size(0));
    CHECK(total(result) == (std::abs(end) < 4 ? 2 * seen : 0));
  }
}

TEST_CASE("reference parameters are assigned") {
  for (const bool trace_once : {false, true}) {
    CAPTURE(trace_once);
    const Options options{.trace_once = trace_once};
    const auto step = compile(
        [](std::vector<Tensor>& weights, std::map<std::string, Tensor>& log, Size& steps,
           const Tensor& gradient) {
          for (Tensor& weight : weights) {
            weight = weight - gradient;
          }
          std::swap(weights.front(), weights.back());
          log = {{"first", weights.front() * 2}};
          steps += 1;
          return gradient * 2;
        },
        options);
    std::vector<Tensor> weights = {full({1}, 10.F), full({1}, 20.F)};
    std::map<std::string, Tensor> log;
    Size steps = 0;
    step.prepare(weights, log, steps, ones({1}));
    CHECK(compare(step, weights, log, steps, ones({1})).ok());
    for (int call = 0; call < 20; ++call) {
      CHECK(step(weights, log, steps, ones({1})).item() == 2);
    }
    const Tensor result = zeros({1});
    step.into(result, weights, log, steps, ones({1}));
    CHECK(result.item() == 2);
    CHECK(weights[0].item() == -1);
    CHECK(weights[1].item() == -11);
    CHECK(log.at("first").item() == -2);
    CHECK(steps == 21);
    CHECK(step.stats().eager_calls == 0);

    const auto grow =
        compile([](std::vector<Tensor>& list) { list.push_back(list[0] + 1); }, options);
    grow(weights);
    CHECK(weights.at(2).item() == 0);
    check_error(Kind::unsupported, "reference parameter", [&] { grow.save("unwritten.frit"); });

    compile([](Tensor& view) { view += 1; }, options)(select(result, 0, 0));
    CHECK(result.item() == 3);
  }
}

TEST_CASE("a reference parameter may start undefined, or be a plain counter") {
  const auto step = compile([](Tensor& state, int& count, const Tensor& x) {
    state = (state.defined() ? state : zeros_like(x)) + x * ++count;
  });
  Tensor state;
  int count = 0;
  while (count < 20) {
    step(state, count, ones({1}));
  }
  CHECK(state.item() == 210);
  CHECK(step.stats().eager_calls == 0);
}

TEST_CASE("an inlined function follows its own state") {
  Tensor weight = ones({1});
  const auto inner = compile([&](Tensor& x) { x = x * weight; });
  const auto outer = compile([&](Tensor x) {
    inner(x);
    inner(x);
    return x;
  });
  outer(ones({1}));
  weight = full({1}, 3.F);
  CHECK(outer(ones({1})).item() == 9);
  CHECK(inner.stats().compiles == 0);
}

TEST_CASE("assigning to a view writes it, and assigning to a copy raises") {
  const auto fill = [](const Tensor& x) {
    slice(x, 0, 1, 3) = ones({2});
    select(x, 0, 0) = 5;
  };
  const auto lose = [](const Tensor& x) { index(x, {tensor({0})}) = 1; };
  const auto check = [](const auto& fills, const auto& loses) {
    const Tensor x = zeros({4});
    fills(x);
    check_values(x, {4}, {5, 1, 1, 0});
    check_error(Kind::argument, "would be lost", [&] { loses(x); });
  };
  check(fill, lose);
  check(compile(fill), compile(lose));
  check(compile(fill, {.trace_once = true}), compile(lose, {.trace_once = true}));
}

TEST_CASE("an exception leaves state as the plain function would") {
  Tensor before = zeros({1});
  Tensor after = zeros({1});
  bool throws = false;
  const auto step = compile([&](const Tensor& table, const Tensor& position) {
    before = before + 1;
    if (throws) {
      table += 1;
      throw std::runtime_error("stop");
    }
    after = after + index_select(table, 0, position);
  });
  const Tensor table = ones({2});
  step(table, tensor({0}));
  check_error(Kind::index, "index_select", [&] { step(table, tensor({7})); });
  CHECK(before.item() == 2);
  CHECK(after.item() == 1);
  throws = true;
  CHECK_THROWS_AS(step(table, tensor({0})), std::runtime_error);
  CHECK(before.item() == 3);
  CHECK(total(table) == 4);

  const auto reads = compile([&] {
    before = before + 1;
    return before.item();
  });
  check_error(Kind::trace, "cannot read", reads);
  CHECK(before.item() == 3);
}

TEST_CASE("past max_variants, state is still followed") {
  Tensor state = zeros({1});
  int count = 0;
  const auto plain = [&] {
    for (int index = 0; index <= count; ++index) {
      state = state + 1;
    }
    ++count;
  };
  const auto step = compile(plain, {.max_variants = 1});
  step();
  step();
  step();
  CHECK(state.item() == 6);
  CHECK(step.stats().eager_calls == 2);
  const Report report = compare(step);
  CHECK(report.ok());
  CHECK(report.rows.at(0).name == "assigned 0");
  CHECK(profile(step).steps.size() == 1);
  CHECK(state.item() == 6);

  const auto strict = compile(plain, {.max_variants = 1, .raise_at_max_variants = true});
  count = 0;
  strict();
  check_error(Kind::resource, "max_variants", strict);
  CHECK(state.item() == 7);
}

TEST_CASE("prepare, compare and profile leave captured tensors and variables as they were") {
  Tensor a = ones({2});
  Tensor b = zeros({2});
  Tensor unset;
  const Tensor counter = zeros({});
  std::vector<Tensor> history;
  int calls = 0;
  const auto step = compile([&](const Tensor& x) {
    counter += 1;
    a = a * x + counter;
    std::swap(a, b);
    unset = std::move(a);
    a = x * ++calls;
    history.push_back(b * 2);
    return b + 1;
  });
  const void* const data = a.data();
  step.prepare(ones({2}));
  const Report report = compare(step, ones({2}));
  CHECK(report.ok());
  CHECK(std::ranges::count(report.rows, "assigned 0", &Report::Row::name) == 1);
  CHECK(profile(step, ones({2})).calls > 0);
  CHECK(a.data() == data);
  CHECK(total(b) == 0);
  CHECK(!unset.defined());
  CHECK(counter.item() == 0);
  REQUIRE(history.size() == 3);
  check_values(history[0], {2}, {4, 4});

  const int compiles = step.stats().compiles;
  check_values(step(ones({2})), {2}, {3, 3});
  CHECK(step.stats().compiles == compiles);
}

TEST_CASE("trace_once runs the body once, and compare tells when that is wrong") {
  int calls = 0;
  double scale = 2;
  const auto function = compile(
      [&](const Tensor& x) {
        ++calls;
        return x * scale;
      },
      {.trace_once = true});
  function(ones({1}));
  function(ones({1}));
  CHECK(calls == 1);
  scale = 3;
  CHECK(!compare(function, ones({1})).ok());

  Tensor state = zeros({1});
  const auto step = compile([&](const Tensor& x) { state = state + x; }, {.trace_once = true});
  CHECK(!compare(step, ones({1})).ok());
  CHECK(state.item() == 0);
}

TEST_CASE("a saved function holds its present state") {
  Tensor weight = ones({2});
  double scale = 1;
  const auto function =
      compile([&](const Tensor& x,
                  const Scalar& rate) { return x * weight * scale / x.size(0) * (1 - rate); },
              {.dynamic = true});
  function(ones({3, 2}), 0.5);
  weight = full({2}, 3.F);
  scale = 4;
  const ScratchFolder folder;
  function.save(folder / "model.frit");
  check_values(load(folder / "model.frit")({ones({2, 2}), 0.0}).at(0), {2, 2}, {6, 6, 6, 6});

  const auto step = compile([&](const Tensor& x) { weight = weight + x; });
  step(ones({2}));
  check_error(Kind::unsupported, "captured tensor", [&] { step.save(folder / "step.frit"); });
  CHECK(total(weight) == 8);

  std::vector<Tensor> cache = {ones({1})};
  const auto replace = compile([&] { cache = std::vector{cache[0] + 1}; });
  replace();
  check_error(Kind::unsupported, "captured tensor", [&] { replace.save(folder / "step.frit"); });
  CHECK(replace.dump("json").find("add") != std::string::npos);
  CHECK(cache[0].item() == 2);
}

TEST_CASE("freeze follows a weight that is assigned, and no variant keeps a tensor alive") {
  std::array<float, 4> memory = {1, 1, 1, 1};
  bool is_freed = false;
  Tensor weight = Tensor::wrap(memory.data(), {2, 2}, {.deleter = [&] { is_freed = true; }});
  Tensor state = ones({1, 2});
  const auto step = compile([&] { state = matmul(state, weight * 2); }, {.freeze = true});
  step();
  weight = eye(2);
  CHECK(is_freed);
  step();
  check_values(state, {1, 2}, {8, 8});
  CHECK(step.stats().compiles == 1);
}

TEST_CASE("threads follow state of their own through one function") {
  const auto step = compile([](Tensor& state, int& count) {
    ++count;
    state = count % 3 == 0 ? state - count : state + count;
  });
  std::array<double, 3> results{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (double& result : results) {
      threads.emplace_back([&] {
        Tensor state = zeros({1});
        for (int count = 0; count < 99;) {
          step.prepare(state, count);
          step(state, count);
        }
        result = state.item();
      });
    }
  }
  CHECK(results == std::array<double, 3>{1584, 1584, 1584});
}

/// A program whose ops, numbers and variables all come from state that changes between calls.
class RandomMachine {
 public:
  explicit RandomMachine(unsigned seed) : random_(seed) {
    std::ranges::generate(variables_, [this] { return vector(); });
    std::ranges::generate(code_, [this] { return std::array{below(9), below(3), below(3)}; });
  }

  Tensor step(const Tensor& x) {
    for (const auto& [op, first, second] : std::span(code_).first(length_)) {
      Tensor& target = variables_[first];
      const Tensor other = variables_[second];
      const Size both = sym_min(target.size(0), other.size(0));
      switch (op) {
        case 0:
          target = clamp(target * scale_ + sum(x), -9, 9);
          break;
        case 1:
          target = other;
          break;
        case 2:
          std::swap(target, variables_[second]);
          break;
        case 3:
          target -= shift_;
          break;
        case 4:
          slice(target, 0, 0, both) = clone(slice(other, 0, 0, both));
          break;
        case 5:
          target = slice(cat({x, other}), 0, shift_, shift_ + 3);
          break;
        case 6:
          target = target.size(0) > 2 ? -target : target + other.numel();
          break;
        case 7:
          target = slice(other, 0, shift_ - 1);
          break;
        default:
          shift_ = (shift_ + 1) % 3;
      }
    }
    return cat({variables_[0], x * (0.5 * x.size(0))});
  }

  /// Changes something, and gives the next argument.
  Tensor disturb() {
    switch (below(6)) {
      case 0:
        scale_ = below(4) - 1;
        break;
      case 1:
        variables_[below(3)] = vector();
        break;
      case 2:
        length_ = code_.size() - below(2);
        break;
      default:
        break;
    }
    return vector();
  }

  [[nodiscard]] const auto& variables() const { return variables_; }

 private:
  int below(unsigned limit) { return static_cast<int>(random_() % limit); }
  Tensor vector() { return counting({below(5)}); }

  std::mt19937 random_;
  std::array<Tensor, 3> variables_;
  std::array<std::array<int, 3>, 5> code_{};
  std::size_t length_ = code_.size();
  double scale_ = 2;
  int shift_ = 1;
};

TEST_CASE("random programs with changing state do what the plain ones do") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    RandomMachine plain(seed);
    RandomMachine wrapped(seed);
    const auto step =
        compile([&](const Tensor& x) { return wrapped.step(x); }, {.dynamic = seed % 2 == 0});
    for (int call = 0; call < 14; ++call) {
      CAPTURE(call);
      check_same(step(wrapped.disturb()), plain.step(plain.disturb()));
      for (std::size_t index = 0; index < 3; ++index) {
        check_same(wrapped.variables()[index], plain.variables()[index]);
      }
    }
  }
}

}  // namespace
}  // namespace frit::testing
