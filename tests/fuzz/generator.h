#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "fuzz/program.h"
#include "fuzz/random.h"

namespace frit::fuzz {

inline constexpr std::int64_t max_steps = 32;
inline constexpr std::int64_t max_elements = 50'000;

/// With a lower `step_limit`, the program is a prefix of the one that the seed gives otherwise.
Program generate(std::uint64_t seed, std::int64_t step_limit = max_steps);

/// A program as it grows. Each step is tried eagerly on the arguments of every call, so a recipe
/// need not know when an op applies: a step that raises is nearly always dropped.
class Draft {
 public:
  /// Thrown when there are no operands to suit a recipe.
  struct Unsuitable {};

  Draft(Random& random, std::vector<Call> calls, std::int64_t step_limit);

  /// A slot whose tensor passes `suits` in every call. Recent ones are more likely.
  Slot pick(const std::function<bool(const Tensor&)>& suits = nullptr);
  /// The same for the second operand of an op.
  Slot pick_with(Slot first, const std::function<bool(const Tensor&, const Tensor&)>& suits);
  /// Counted from either end.
  std::int64_t pick_axis(Slot slot);

  [[nodiscard]] std::int64_t rank(Slot slot) const { return slots_[0][slot].rank(); }
  [[nodiscard]] DType dtype(Slot slot) const { return slots_[0][slot].dtype(); }
  [[nodiscard]] Random& random() const { return random_; }

  /// Keeps the step if its result can be compared, or now and then if it raises.
  void consider(const Step& step);
  /// The same for a step that others build on. Throws Unsuitable unless it is kept and succeeds.
  Slot keep(const Step& step);
  [[nodiscard]] std::int64_t step_count() const { return std::ssize(program_.steps); }
  /// Nothing may follow a step that raises, or the two sides could meet different errors first.
  [[nodiscard]] bool raises() const { return raises_; }
  Program finish();

 private:
  Slot pick_slot(const std::function<bool(const Tensors& slots, Slot slot)>& suits);
  void replay();

  Random& random_;
  std::int64_t step_limit_;
  Program program_;
  /// For each call, the eager tensor in every slot.
  std::vector<Tensors> slots_;
  bool raises_ = false;
};

/// A way to make a step, which may `keep` others on the way. They are listed in recipes.cpp.
struct Recipe {
  int weight;
  Step (*make)(Draft& draft);
};

const std::vector<Recipe>& recipes();

// In scatter_recipes.cpp.
Step scattering(Draft& draft);
Step ordering(Draft& draft);

// In layer_recipes.cpp.
Step dense_layer(Draft& draft);
Step attention(Draft& draft);
Step convolution(Draft& draft);
Step pooling(Draft& draft);
Step resampling(Draft& draft);

}  // namespace frit::fuzz
