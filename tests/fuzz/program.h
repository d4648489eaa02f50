#pragma once

#include <frit/frit.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/guarded_memory.h"

namespace frit::fuzz {

/// The dtypes of inputs and casts. One that is listed twice is chosen twice as often.
inline constexpr std::array dtypes = {
    DType::f32, DType::f32,  DType::f32, DType::f32,  DType::f32, DType::f32,    DType::f64,
    DType::f16, DType::bf16, DType::c64, DType::c128, DType::i8,  DType::i16,    DType::i32,
    DType::i64, DType::u8,   DType::u16, DType::u32,  DType::u64, DType::boolean};

bool is_floating(DType dtype);
bool is_complex(DType dtype);
inline bool is_inexact(DType dtype) {
  return is_floating(dtype) || is_complex(dtype);
}

/// A view with no names, and with a last axis for the parts of a complex number.
Tensor plain_view(const Tensor& tensor);
/// The elements in row-major order, with the parts of a complex one side by side.
std::vector<double> parts_of(const Tensor& tensor);

using Tensors = std::vector<Tensor>;
using Integers = std::vector<std::int64_t>;
/// Numbers a program's tensors: first the inputs, then the result of each step.
using Slot = std::size_t;

/// A program's scalar arguments.
struct Numbers {
  Scalar number = 0.0;
  Size count;
};

/// What a step is applied to.
struct Operands : Tensors, Numbers {};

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
  /// Empty for a step that has been cut out of a failing program.
  std::function<Tensor(const Operands&)> apply;
  ErrorBound bound;
  bool writes = false;
  /// Its values depend on the random ops that came before it.
  bool draws = false;
  /// A view of a captured tensor that all programs share, so only its own recipe may use it.
  bool is_parameter = false;
};

/// Memory that some of a call's tensors are views of. They reach both of its ends.
struct Storage {
  DType dtype = DType::f32;
  std::int64_t elements = 0;
  /// By how many bytes it is misaligned, where the device allows that.
  std::size_t skew = 0;
};

/// One tensor argument.
struct Input {
  Integers sizes;
  Integers strides;
  std::size_t storage = 0;
  std::int64_t offset = 0;
};

struct Call {
  std::vector<Storage> storages;
  std::vector<Input> inputs;
  Numbers numbers;
  std::uint64_t data_seed = 0;
  /// The data are small integers, whose sums are exact in any order. Unless this is 0, one in so
  /// many is NaN, infinite, -0, a fraction or an extreme integer instead.
  std::int64_t special_rarity = 0;
  /// Floats use all of their bits instead, so that each rounding shows.
  bool is_rough = false;
  /// The end of each block of memory that touches a guard page.
  Edge edge = Edge::end;
};

struct Arguments {
  Tensors tensors;
  Tensors storages;
};

/// Fresh tensors, which hold the same values each time. On the CPU they lie between guard pages.
Arguments make_arguments(const Call& call, Device device = {});

struct Program {
  std::vector<Step> steps;
  std::vector<Slot> outputs;
  /// For each slot, the most by which compiled and eager elements may differ.
  std::vector<double> errors;
  std::vector<Call> calls;
  Options options;
  /// If there are any, a variant is first prepared for these tensors, which have no memory. The
  /// schedules that are made for large tensors then run on small ones.
  Tensors examples;

  /// The tensor in every slot.
  [[nodiscard]] Tensors run(Tensors inputs, const Numbers& numbers) const;
  [[nodiscard]] Tensors results(const Tensors& inputs, const Numbers& numbers) const;
};

Operands operands_of(const Step& step, const Tensors& slots, const Numbers& numbers);

/// The options, the arguments of each call, and the steps.
std::string to_string(const Program& program);

}  // namespace frit::fuzz
