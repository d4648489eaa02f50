#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <vector>

namespace frit::fuzz {

/// Avoids the standard distributions, so that a seed means one program with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// SplitMix64.
  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % (high - low + 1));
  }
  bool one_in(std::int64_t chances) { return between(1, chances) == 1; }

  template <class Choices>
  auto among(const Choices& choices) {
    return *std::next(std::begin(choices), between(0, std::ssize(choices) - 1));
  }
  template <class Choice>
  Choice among(std::initializer_list<Choice> choices) {
    return among<std::initializer_list<Choice>>(choices);
  }

  std::vector<std::int64_t> permutation(std::int64_t count) {
    std::vector<std::int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t last = count - 1; last > 0; --last) {
      std::swap(order[last], order[between(0, last)]);
    }
    return order;
  }

 private:
  std::uint64_t state_;
};

}  // namespace frit::fuzz
