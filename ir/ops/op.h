#pragma once

#include <frit/dtype.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/ops/primitive.h"
#include "ir/ops/subgraph.h"
#include "ir/sizes/sym_int.h"
#include "ir/types/tensor_type.h"

namespace frit::ir {

// Defined in ir/ops/primitives/primitives.h. Their zeros stand for an op that is not a primitive.
namespace prim {
enum class Kind : std::uint8_t;
enum class Role : std::uint8_t;
}  // namespace prim

/// Where the tensors given for one parameter sit among a call's operands.
struct OperandRange {
  std::uint32_t first = 0;
  std::uint32_t count = 1;
  bool operator==(const OperandRange&) const = default;
};

using None = std::monostate;

/// What a call gives for one parameter.
using Argument =
    std::variant<None, OperandRange, bool, SymInt, double, Shape, DType, std::string, Subgraph>;

/// Equality that tells -0.0 from 0.0 and holds for NaN.
bool identical(const Argument& left, const Argument& right);

struct Parameter {
  /// The comments give the spelling in a schema.
  enum class Kind : std::uint8_t {
    tensor,    ///< Tensor
    operand,   ///< Operand: a tensor, or a number, which arrives as a rank-0 tensor.
    tensors,   ///< Tensor[]
    integer,   ///< int
    integers,  ///< int[]
    axis,      ///< axis
    axes,      ///< axis[]
    real,      ///< float
    literal,   ///< literal: a bool, an int or a float, kept as given.
    boolean,   ///< bool
    dtype,     ///< dtype
    text,      ///< str
    graph,     ///< Graph
  };
  std::string name;
  Kind kind;
  bool accepts_none = false;  ///< A "?" after the kind.
  bool keyword_only = false;  ///< After a "*".
  std::optional<Argument> default_value;
};

/// What a rule infers.
struct Results {
  std::vector<TensorType> types;
  /// Whether they are views of the first operand, with offsets from the start of its storage.
  bool are_views = false;

  Results(TensorType type) : types{std::move(type)} {}
  Results(std::vector<TensorType> types) : types(std::move(types)) {}
  static Results views(std::vector<TensorType> types);
};

template <class Operand>
struct Call;
using Rule = Results (*)(const Call<TensorType>& call);
/// Names the axes of one result of a call in which some operand has names.
using NamesRule = Names (*)(const Call<TensorType>& call, const TensorType& result);

struct OpTraits {
  /// Users also get `name_`, which copies the result into the first operand.
  bool has_in_place_form = false;
  /// Gives a view or a copy, depending on the layout of the first operand.
  bool may_copy = false;
  /// Writes its first operand and returns it.
  bool writes = false;
  /// Its first parameter is a key, an i64 number that the front end draws for each call.
  bool random = false;
  /// May raise at run time, so it stays even when its result is unused.
  bool may_raise = false;
  /// The scalar operation that a primitive applies to each element, if that is all that it does.
  std::optional<Primitive> primitive;
  /// An op without one refuses operands that have names.
  NamesRule names = nullptr;

  // Only primitives have these.
  prim::Kind kind = {};
  prim::Role role = {};
  /// It only moves or adds the elements of its floating operands, if any reduction is a sum.
  bool is_linear = false;
  /// Its result can be stored only in row-major order.
  bool is_row_major = false;
};

/// One op, as it is written in the table.
struct OpRow {
  /// Such as "sum(Tensor input, axis[]? dim=None, bool keepdim=False) -> Tensor". The result is
  /// "Tensor", "Tensor[]" or a tuple such as "(Tensor values, Tensor indices)".
  std::string schema;
  Rule rule;
  OpTraits traits = {};
};

/// A row with its schema parsed.
struct OpInfo {
  std::string name;
  std::string schema;
  std::vector<Parameter> parameters;
  std::vector<std::string> result_names;  ///< Of a tuple; otherwise empty.
  bool returns_list = false;
  Rule rule;
  OpTraits traits;

  /// Primitives, which are named "prim.*", are what decomposition leaves. Users cannot call them.
  [[nodiscard]] bool is_primitive() const { return traits.kind != prim::Kind{}; }
};

using Op = const OpInfo*;

std::span<const OpInfo> all_ops();
/// Null if there is no such op.
Op find_op(std::string_view name);
/// Raises if there is no such op.
Op op_named(std::string_view name);

/// Appends defaults, converts what may be converted (an int for a float or for a list of ints) and
/// raises, naming the op and the parameter, on anything else that does not fit.
void complete_arguments(Op op, std::vector<Argument>& arguments, std::size_t operand_count);

/// Runs the op's rule. Eager and tracing both come through here, so they raise the same errors:
/// "unsafe_chunk: chunks must be at least 1, got 0 (input f32[3])".
Results infer(const Call<TensorType>& call);

}  // namespace frit::ir
