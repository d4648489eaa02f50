#pragma once

// What one run of a function's body did, in a form that is quick to write and to compare.

#include <frit/detail/leaves.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "frontend/dispatch/mode.h"
#include "ir/ops/call.h"

namespace frit::frontend::live {

using Word = std::int64_t;

/// A tensor on a tape. Those from 0 up are the results of its steps, in order, and `~position` is
/// one of its input tensors.
using Ref = std::int32_t;

/// How the body computed a number from its arguments and from sizes. The compiler repeats that on
/// symbols, so that `x.size(0) * 2` stays tied to `x`.
struct Derivation {
  using Kind = DerivationKind;
  Kind kind = Kind::constant;
  /// The positions of the operands among the derivations.
  std::uint32_t left = 0;
  std::uint32_t right = 0;
  Word subject = 0;
  /// An integer, or the bits of a float.
  Word value = 0;
};

/// An integer or a float that an op was given, and that compiled code can take as an input.
struct Number {
  static constexpr std::uint32_t underived = UINT32_MAX;
  /// An integer, or the bits of a float.
  Word value = 0;
  std::uint32_t derivation = underived;
  bool is_float = false;
};

/// The sizes of a tape's lists once a step is complete.
struct Extent {
  std::uint32_t words = 0;
  std::uint32_t numbers = 0;
  std::uint32_t inputs = 0;
  std::uint32_t derivations = 0;
  std::uint32_t results = 0;
};

/// One step, decoded. A step with no op draws a random key.
struct Instruction {
  ir::Call<Ref> call;
  /// Where the results are.
  Device device;
};

struct Tape {
  /// The call's own arguments, then the tensors that the body captured, in the order of their first
  /// use, and the numbers that a variant takes as inputs.
  detail::Leaves arguments;
  std::size_t own_tensors = 0;
  std::size_t own_scalars = 0;
  /// How many of the own tensors, at their end, only receive results.
  std::size_t destinations = 0;

  /// All of each step but its numbers: two tapes with the same words make the same graph.
  std::vector<Word> words;
  std::vector<Number> numbers;
  std::vector<Derivation> derivations;
  std::vector<Extent> steps;
  /// For the steps that have one, the line of the program that made them.
  std::vector<std::string> sources;
  /// The tensors that the body returned, then those that it left behind in other handles.
  std::vector<Ref> outputs;
  /// How many of the outputs it returned.
  std::size_t returned = 0;
  bool writes = false;

  /// The sizes of the lists before a step, which may be the one past the last.
  [[nodiscard]] Extent before(std::size_t step) const {
    return step == 0 ? Extent{.inputs = static_cast<std::uint32_t>(own_tensors)} : steps[step - 1];
  }

  [[nodiscard]] ir::Op op_of(std::size_t step) const;
  /// The source line of a step. It is empty if the step has none.
  [[nodiscard]] std::string source_of(std::size_t step) const {
    return step < sources.size() ? sources[step] : std::string();
  }
  /// Each is a Ref.
  [[nodiscard]] std::span<const Word> operands_of(std::size_t step) const;

  // A step is written in this order. Where it has no results yet, they are counted later.
  void begin_step(ir::Op op, Device device, std::size_t operand_count);
  void add_operand(Ref operand) { words.push_back(operand); }
  void add_argument(const ir::Argument& argument);
  /// The argument of a step whose op is `number`.
  void add_number(Number number);
  void end_step();

  /// Forgets the steps from `step` on, and any that is half written.
  void truncate(std::size_t step);
  /// Empties the tape, but keeps its capacity for the next call.
  void clear();

  /// `integer` gives what stands for each integer, by its position among the numbers. By default,
  /// that is its value.
  [[nodiscard]] Instruction decode(
      std::size_t step, const std::function<ir::SymInt(std::size_t number)>& integer = {}) const;
};

/// The op that turns a number into an operand.
ir::Op number_op();

}  // namespace frit::frontend::live
