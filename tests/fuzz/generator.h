#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/program.h"
#include "fuzz/random.h"

namespace frit::fuzz {

inline constexpr std::int64_t max_elements = 50'000;

/// The rows of the op table that a compiled function can hold.
const std::vector<std::string>& compilable_ops();

/// The op that a seed's program is built around, if the op takes its tensors. Seeds go through the
/// ops in turn.
const std::string& featured_op(std::uint64_t seed);

Program generate(std::uint64_t seed);

class Draft;

/// A way to make a step, which may `keep` others on the way. They are listed in recipes.cpp.
struct Recipe {
  int weight;
  Step (*make)(Draft& draft);
  /// The ops that it can be asked for, separated by spaces. One with none chooses for itself.
  std::string_view ops = {};
};

const std::vector<Recipe>& recipes();
/// Serves the ops that no recipe names.
Recipe default_recipe();

/// A program as it grows. Each step is tried eagerly on the arguments of every call, so a recipe
/// need not know when an op applies: a step that raises is nearly always dropped.
class Draft {
 public:
  /// Thrown when there are no operands to suit a recipe.
  struct Unsuitable {};

  Draft(Random& random, Program empty);

  /// Adds the recipe's step and those that it builds on, or else none of them.
  bool try_recipe(const Recipe& recipe, std::string op);
  /// What the recipe at work has been asked for.
  [[nodiscard]] const std::string& op() const { return op_; }

  /// A slot whose tensor passes `suits` in every call. Recent ones are more likely.
  Slot pick(const std::function<bool(const Tensor&)>& suits = nullptr);
  /// The same for the second operand of an op.
  Slot pick_with(Slot first, const std::function<bool(const Tensor&, const Tensor&)>& suits);
  /// Counted from either end.
  std::int64_t pick_axis(Slot slot);

  [[nodiscard]] std::int64_t rank(Slot slot) const { return slots_[0][slot].rank(); }
  [[nodiscard]] DType dtype(Slot slot) const { return slots_[0][slot].dtype(); }
  [[nodiscard]] Random& random() const { return random_; }

  /// Adds a step if its result can be compared, or now and then if it raises. Throws Unsuitable
  /// unless it is added and succeeds.
  Slot keep(const Step& step);
  /// The same slot if it has the dtype, and otherwise a cast of it.
  Slot keep_as(Slot slot, DType dtype);
  /// The steps so far stay, whatever becomes of the recipe.
  void commit() { committed_ = program_.steps.size(); }

  /// Nothing may follow a step that raises, or the two sides could meet different errors first.
  [[nodiscard]] bool raises() const { return raises_; }
  Program finish();

 private:
  Slot pick_slot(const std::function<bool(const Tensors& slots, Slot slot)>& suits);
  void roll_back();
  void replay();

  Random& random_;
  Program program_;
  /// For each call, the eager tensor in every slot.
  std::vector<Tensors> slots_;
  std::string op_;
  std::size_t committed_ = 0;
  /// Whether a step past those has written a tensor.
  bool is_spoiled_ = false;
  bool raises_ = false;
};

// In control_flow_recipes.cpp.
Step control_flow(Draft& draft);

// In index_recipes.cpp.
Step lookup(Draft& draft);
Step bagging(Draft& draft);
Step segmenting(Draft& draft);
Step scattering(Draft& draft);
Step view_scattering(Draft& draft);
Step counting(Draft& draft);
Step histogram(Draft& draft);

// In layer_recipes.cpp.
Step dense_layer(Draft& draft);
Step experts(Draft& draft);
Step attention(Draft& draft);
Step normalisation(Draft& draft);
Step renormalising(Draft& draft);
Step loss(Draft& draft);
Step probability_loss(Draft& draft);
Step loss_gradient(Draft& draft);

// In window_recipes.cpp.
Step convolution(Draft& draft);
Step pooling(Draft& draft);
Step resampling(Draft& draft);
Step resampling_gradient(Draft& draft);

// In quantization_recipes.cpp.
Step quantization(Draft& draft);
Step quantized_layer(Draft& draft);

}  // namespace frit::fuzz
