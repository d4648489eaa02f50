#pragma once

#include <frit/frit.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace frit::fuzz {

/// The dtypes of inputs and casts. One that is listed twice is chosen twice as often.
inline constexpr std::array dtypes = {DType::f32, DType::f32,  DType::f32, DType::f32,
                                      DType::f32, DType::f64,  DType::f16, DType::bf16,
                                      DType::c64, DType::c128, DType::i8,  DType::i16,
                                      DType::i32, DType::i64,  DType::u8,  DType::boolean};

bool is_floating(DType dtype);
bool is_complex(DType dtype);
inline bool is_inexact(DType dtype) {
  return is_floating(dtype) || is_complex(dtype);
}

/// The elements in row-major order, with the parts of a complex one side by side.
std::vector<double> parts_of(const Tensor& tensor);

using Tensors = std::vector<Tensor>;
using Integers = std::vector<std::int64_t>;
/// Numbers a program's tensors: first the inputs, then the result of each step.
using Slot = std::size_t;

/// What a step is applied to.
struct Operands : Tensors {
  /// The program's scalar argument.
  Scalar number;
};

/// One eager run of a step.
struct Trial {
  Tensors operands;
  /// For each operand, how far its compiled elements may be from these.
  std::vector<double> errors;
  Tensor result;
};

/// How far the compiled result may be from the eager one, with 0 for "the same bits". If no bound
/// is known for this data there is none, and the step is not used.
using ErrorBound = std::optional<double> (*)(const Trial& trial);

struct Step {
  std::string name;
  std::vector<Slot> operands;
  std::function<Tensor(const Operands&)> apply;
  ErrorBound bound;
  bool writes = false;
  /// Its values depend on the random ops that came before it.
  bool draws = false;
  /// A view of a captured tensor that all programs share, so only its own recipe may use it.
  bool is_parameter = false;
};

/// How to make one tensor argument.
struct Input {
  DType dtype = DType::f32;
  Integers sizes;
  /// The axes as they lie in memory, outermost first.
  Integers order;
  /// An axis along which only every other element is used, after an offset.
  std::optional<std::int64_t> spaced_axis;
  /// An axis with stride 0.
  std::optional<std::int64_t> repeated_axis;
  /// Whether this is the first argument again, instead.
  bool repeats_first = false;
};

struct Call {
  std::vector<Input> inputs;
  double number = 0;
  std::uint64_t data_seed = 0;
  /// The data are small integers, whose sums are exact in any order. Unless this is 0, one in so
  /// many is NaN, infinite, -0, a fraction or an extreme integer instead.
  std::int64_t special_rarity = 0;
};

struct Arguments {
  Tensors tensors;
  /// The whole memory that the tensors are views of.
  Tensors storages;
};

/// Fresh tensors, which hold the same values each time.
Arguments make_arguments(const Call& call, Device device = {});

struct Program {
  std::vector<Step> steps;
  std::vector<Slot> outputs;
  /// For each slot, the most by which compiled and eager elements may differ.
  std::vector<double> errors;
  std::vector<Call> calls;
  bool dynamic = false;

  /// The tensor in every slot.
  [[nodiscard]] Tensors run(Tensors inputs, const Scalar& number) const;
  [[nodiscard]] Tensors results(const Tensors& inputs, const Scalar& number) const;
};

Operands operands_of(const Step& step, const Tensors& slots, const Scalar& number);

/// The arguments of each call, and the steps.
std::string to_string(const Program& program);

}  // namespace frit::fuzz
