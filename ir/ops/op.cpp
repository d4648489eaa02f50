#include "ir/ops/op.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/rows.h"
#include "ir/ops/schema.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

using Kind = Parameter::Kind;

constexpr std::array families = {
    linalg_primitive_rows,
    vendor_primitive_rows,
    linalg_rows,
    contraction_rows,
    fourier_rows,
    primitive_rows,
    view_rows,
    split_rows,
    copy_rows,
    pointwise_rows,
    factory_rows,
    random_rows,
    reduction_rows,
    norm_rows,
    indexing_rows,
    scatter_rows,
    matmul_rows,
    complex_rows,
    window_rows,
    resampling_rows,
    embedding_bag_rows,
    counting_rows,
    distribution_rows,
    quantization_rows,
    control_flow_rows,
    transform_rows,
    sequence_rows,
    histogram_rows,
    uneven_window_rows,
};

/// Sorted by name.
std::vector<OpInfo> build_table() {
  std::vector<OpInfo> ops;
  for (const auto rows : families) {
    for (const OpRow& row : rows()) {
      ops.push_back(parse_row(row));
    }
  }
  std::ranges::sort(ops, {}, &OpInfo::name);
  if (const auto twin = std::ranges::adjacent_find(ops, {}, &OpInfo::name); twin != ops.end()) {
    fail(Error::Kind::internal, "internal error: two ops are named '{}'", twin->name);
  }
  return ops;
}

std::unordered_map<std::string_view, Op> index_by_name() {
  std::unordered_map<std::string_view, Op> ops;
  for (const OpInfo& op : all_ops()) {
    ops.emplace(op.name, &op);
  }
  return ops;
}

/// Whether the argument suits the parameter, once it has been converted where that is allowed.
bool adapt(Argument& argument, const Parameter& parameter) {
  if (std::holds_alternative<None>(argument)) {
    return parameter.accepts_none;
  }
  const auto* integer = std::get_if<SymInt>(&argument);
  const auto* range = std::get_if<OperandRange>(&argument);
  switch (parameter.kind) {
    case Kind::tensor:
    case Kind::operand:
      return range != nullptr && range->count == 1;
    case Kind::tensors:
      return range != nullptr;
    case Kind::integer:
    case Kind::axis:
      return integer != nullptr;
    case Kind::integers:
    case Kind::axes:
      if (integer != nullptr) {
        argument = Shape(1, *integer);
      }
      return std::holds_alternative<Shape>(argument);
    case Kind::real:
      if (integer != nullptr) {
        argument = static_cast<double>(guard_value(*integer));
      }
      return std::holds_alternative<double>(argument);
    case Kind::literal:
      return integer != nullptr || std::holds_alternative<double>(argument) ||
             std::holds_alternative<bool>(argument);
    case Kind::boolean:
      return std::holds_alternative<bool>(argument);
    case Kind::dtype:
      return std::holds_alternative<DType>(argument);
    case Kind::text:
      return std::holds_alternative<std::string>(argument);
    case Kind::graph:
      return std::holds_alternative<Subgraph>(argument);
  }
  return false;
}

std::string describe(const Argument& argument) {
  constexpr std::array<std::string_view, std::variant_size_v<Argument>> names = {
      "None",           "a tensor", "a bool",   "an int", "a float",
      "a list of ints", "a dtype",  "a string", "a graph"};
  const auto* range = std::get_if<OperandRange>(&argument);
  if (range != nullptr && range->count != 1) {
    return fmt::format("{} tensors", range->count);
  }
  return std::string(names.at(argument.index()));
}

/// Such as " (input f32[3], other i64[2])", or nothing for a call without tensors.
std::string describe_operands(const Call<TensorType>& call) {
  constexpr std::uint32_t longest_list = 8;
  std::string text;
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const auto* range = std::get_if<OperandRange>(&call.arguments[index]);
    if (range == nullptr || range->count == 0 || call.operands.at(range->first).is_number) {
      continue;
    }
    text += (text.empty() ? " (" : ", ") + call.op->parameters.at(index).name;
    for (std::uint32_t item = 0; item < std::min(range->count, longest_list); ++item) {
      text += " " + example_text(call.operands.at(range->first + item));
    }
    text += range->count > longest_list ? " ..." : "";
  }
  return text.empty() ? text : text + ")";
}

void check_sizes(const TensorType& type) {
  if (type.rank() > max_rank) {
    fail(Error::Kind::resource, "a tensor has at most {} axes, got {}", max_rank, type.rank());
  }
  auto bytes = static_cast<std::int64_t>(size_of(type.dtype));
  for (const SymInt& size : type.sizes) {
    if (size.is_constant() ? size.constant() < 0 : guard_less(size, 0)) {
      fail(Error::Kind::shape, "sizes must not be negative, got {}", example_text(type));
    }
    // Strides multiply the other sizes, so a 0 does not excuse them.
    const std::int64_t factor = size.is_constant() ? std::max<std::int64_t>(size.constant(), 1) : 1;
    if (__builtin_mul_overflow(bytes, factor, &bytes)) {
      fail(Error::Kind::resource, "{} would take more than 2^63 bytes", example_text(type));
    }
  }
}

}  // namespace

bool identical(const Argument& left, const Argument& right) {
  const auto* left_real = std::get_if<double>(&left);
  const auto* right_real = std::get_if<double>(&right);
  if (left_real != nullptr && right_real != nullptr) {
    return std::bit_cast<std::uint64_t>(*left_real) == std::bit_cast<std::uint64_t>(*right_real);
  }
  return left == right;
}

Results Results::views(std::vector<TensorType> types) {
  Results results(std::move(types));
  results.are_views = true;
  return results;
}

std::span<const OpInfo> all_ops() {
  static const std::vector<OpInfo> table = build_table();
  return table;
}

Op find_op(std::string_view name) {
  // Each op of each call comes through here. It is never destroyed, since destructors may call ops.
  static const auto& by_name = *new auto(index_by_name());
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

Op op_named(std::string_view name) {
  const Op op = find_op(name);
  if (op == nullptr) {
    fail(Error::Kind::unsupported, "there is no op named '{}'", name);
  }
  return op;
}

void complete_arguments(Op op, std::vector<Argument>& arguments, std::size_t operand_count) {
  if (arguments.size() > op->parameters.size()) {
    fail(Error::Kind::argument, "{}: takes at most {} arguments, got {}", op->name,
         op->parameters.size(), arguments.size());
  }
  std::size_t next_operand = 0;
  for (std::size_t index = 0; index < op->parameters.size(); ++index) {
    const Parameter& parameter = op->parameters[index];
    if (index == arguments.size()) {
      if (!parameter.default_value) {
        fail(Error::Kind::argument, "{}: {} is missing", op->name, parameter.name);
      }
      arguments.push_back(*parameter.default_value);
    }
    if (!adapt(arguments[index], parameter)) {
      fail(Error::Kind::argument, "{}: {} must be of type {}, got {}", op->name, parameter.name,
           spelling_of(parameter), describe(arguments[index]));
    }
    if (const auto* range = std::get_if<OperandRange>(&arguments[index])) {
      ensure(range->first == next_operand, "operands are in the order of their parameters");
      next_operand += range->count;
    }
  }
  ensure(next_operand == operand_count, "every operand belongs to a parameter");
}

Results infer(const Call<TensorType>& call) {
  try {
    Results results = call.op->rule(call);
    std::ranges::for_each(results.types, check_sizes);
    name_results(call, results.types);
    return results;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}{}", call.op->name, error.what(), describe_operands(call));
  }
}

}  // namespace frit::ir
