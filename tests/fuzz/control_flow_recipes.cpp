// Branches and loops with random bodies. All tensors of a body have one type, so any of them can be
// any operand or carry, and the ops are exact.

#include <algorithm>
#include <memory>

#include "fuzz/bounds.h"
#include "fuzz/generator.h"

namespace frit::fuzz {
namespace {

constexpr int deepest_nesting = 2;

/// What a body can reach.
struct Scope {
  Tensors values;
  /// The values from this position on are the body's own, so it may write them.
  std::size_t first_own = 0;
  /// Captured by every body, and by nothing else.
  Tensor total;
  Tensor index;
  Size count;
};

/// Makes the same calls each time that it runs with the same seed.
class Writer {
 public:
  Writer(std::uint64_t seed, Scope scope, int depth)
      : random_(seed), scope_(std::move(scope)), depth_(depth) {}

  /// Runs a few statements, and gives any of the values.
  Tensors body(std::size_t results) {
    for (std::int64_t count = random_.between(0, 3); count > 0; --count) {
      statement();
    }
    return some(results);
  }

  Tensors control_flow() {
    const std::uint64_t seed = random_.bits();
    const Tensors carry = some(random_.between(1, 3));
    const auto run = [&, outer = scope_](const Tensor& index, const Tensors& own,
                                         std::size_t results, std::uint64_t salt = 0) {
      Scope inner = outer;
      inner.first_own = inner.values.size();
      inner.values.insert(inner.values.end(), own.begin(), own.end());
      inner.index = index;
      return Writer(seed + salt, std::move(inner), depth_ + 1).body(results);
    };
    const Size trips = random_.one_in(2) ? Size(random_.between(0, 5)) : few_trips();
    const auto step = [&](const Tensor& index, const Tensors& given) {
      return run(index, given, carry.size());
    };
    switch (random_.between(0, 4)) {
      case 0: {
        const auto branch = [&](int salt) {
          return [&, salt] { return run(scope_.index, {}, carry.size(), salt); };
        };
        return cond(remainder(positives(any()) + scope_.index, 2) == 0, branch(0), branch(1));
      }
      case 1:
        return fori_loop(1, trips, step, carry);
      case 2:
        return fori_loop(0, remainder(positives(any()), 4), step, carry);
      case 3:
        return while_positives_last(carry, step);
      default:
        return scan_rows(carry, trips, run);
    }
  }

 private:
  /// From 0 to 4, whatever the program's integer is.
  [[nodiscard]] Size few_trips() const { return sym_min(sym_max(scope_.count, 0), 4); }

  static Tensor positives(const Tensor& x) { return sum(x > 0); }

  Tensor any() { return random_.one_in(2) ? scope_.values.back() : random_.among(scope_.values); }

  Tensors some(std::size_t count) {
    Tensors chosen(count);
    std::ranges::generate(chosen, [this] { return any(); });
    return chosen;
  }

  Tensors while_positives_last(const Tensors& carry, const auto& step) {
    using State = std::pair<Tensor, Tensors>;
    const auto keep_going = [](const State& state) {
      return state.first < 2 + remainder(positives(state.second.front()), 3);
    };
    const auto body = [&](const State& state) {
      return State(state.first + 1, step(state.first, state.second));
    };
    return while_loop(keep_going, body, State(zeros({}, DType::i64), carry)).second;
  }

  Tensors scan_rows(const Tensors& carry, const Size& trips, const auto& run) {
    const Tensor xs = narrow(stack(some(6), 0), 0, 1, sym_min(trips, 4) + 1);
    const auto body = [&](Tensors given, const Tensor& x) {
      given.insert(given.begin(), x);
      Tensors results = run(scope_.index, given, carry.size() + 1);
      return std::pair(Tensors(results.begin() + 1, results.end()), results.front());
    };
    auto [results, ys] = scan(body, carry, xs, {.reverse = random_.one_in(3)});
    results.push_back(select(ys, 0, random_.one_in(2) ? 0 : -1));
    return results;
  }

  Tensor expression() {
    const Tensor x = any();
    const Tensor y = any();
    const std::int64_t choice = random_.between(0, x.rank() > 0 ? 7 : 5);
    switch (choice) {
      case 0:
        return x + y;
      case 1:
        return x * y;
      case 2:
        return where(x > y, x, y);
      case 3:
        return x - to(scope_.index, x.dtype());
      case 4:
        return x + to(positives(y), x.dtype());
      case 5:
        return full_like(x, 1);
      case 6:
        return x - flip(y, -1);
      default:
        return roll(x, {1}, 0);
    }
  }

  void write() {
    const Tensor value = expression();
    const bool has_own = scope_.first_own < scope_.values.size() && !random_.one_in(3);
    const Tensor target =
        has_own ? scope_.values[random_.between(scope_.first_own, std::ssize(scope_.values) - 1)]
                : scope_.total;
    if (target.rank() > 0 && random_.one_in(2)) {
      const Size length = sym_min(target.size(0), 1);
      copy_(narrow(target, 0, 0, length), narrow(value, 0, target.size(0) - length, length));
    } else {
      add_(target, value);
    }
  }

  void statement() {
    if (depth_ < deepest_nesting && random_.one_in(5)) {
      std::ranges::copy(control_flow(), std::back_inserter(scope_.values));
    } else if (random_.one_in(4)) {
      write();
    } else {
      scope_.values.push_back(random_.one_in(10) ? clone(scope_.total) : expression());
    }
  }

  Random random_;
  Scope scope_;
  int depth_;
};

}  // namespace

Step control_flow(Draft& draft) {
  const Slot first = draft.pick([](const Tensor& x) {
    return x.dtype() != DType::boolean && !is_complex(x.dtype()) && x.rank() < 4;
  });
  const Slot second = draft.pick_with(first, [](const Tensor& x, const Tensor& y) {
    return x.dtype() == y.dtype() && x.sizes() == y.sizes();
  });
  const std::uint64_t seed = draft.random().bits();
  const bool gives_all = draft.random().one_in(2);
  const auto apply = [=](const Operands& x) {
    const Tensors values = {x[0].with_names({}), x[1].with_names({})};
    const Tensor total = zeros_like(values[0]);
    const Scope scope{values, values.size(), total, zeros({}, DType::i64), x.count};
    Tensors results = Writer(seed, scope, 0).control_flow();
    results.push_back(total);
    return gives_all ? stack(results, 0) : results.front();
  };
  return {"control flow " + std::to_string(seed), {first, second}, apply, bounds::exact};
}

}  // namespace frit::fuzz
