#include "ir/ops/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "ir/ops/axes.h"

namespace frit::ir {
namespace {

using TypedCall = Call<TensorType>;

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
  };
  return !is_digit(name.front()) && std::ranges::all_of(name, is_allowed);
}

const TensorType& input_of(const TypedCall& call) {
  return *std::ranges::find(call.operands, false, &TensorType::is_number);
}

/// None stands for every axis.
std::optional<Axes> dim_of(const TypedCall& call) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const Parameter::Kind kind = call.op->parameters[index].kind;
    if (kind == Parameter::Kind::axes) {
      return call.get<std::optional<Axes>>(index);
    }
    if (kind == Parameter::Kind::axis) {
      const auto axis = call.get<std::optional<std::int64_t>>(index);
      return axis ? std::optional(Axes{*axis}) : std::nullopt;
    }
  }
  return std::nullopt;
}

Names padded_in_front(Names names, std::size_t rank) {
  std::ranges::reverse(names);
  names.resize(rank);
  std::ranges::reverse(names);
  return names;
}

Names unify_operands(const TypedCall& call) {
  Names names;
  for (const TensorType& operand : call.operands) {
    names = unify(names, names_of(operand));
  }
  return names;
}

}  // namespace

std::int64_t axis_named(const TensorType& type, std::string_view name, std::string_view op) {
  const auto found = std::ranges::find(type.names, name);
  if (name.empty() || found == type.names.end()) {
    fail(Error::Kind::index, "{}: no axis is named '{}' in {}", op, name, to_string(type));
  }
  return found - type.names.begin();
}

Names names_of(const TensorType& type) {
  return type.names.empty() ? Names(type.sizes.size()) : type.names;
}

Names checked_names(Names names, std::int64_t rank) {
  if (!names.empty() && std::ssize(names) != rank) {
    fail(Error::Kind::shape, "got {} names for {} axes", names.size(), rank);
  }
  for (const std::string& name : names) {
    if (!name.empty() && !is_identifier(name)) {
      fail(Error::Kind::argument, "the name {:?} is not an identifier in ASCII", name);
    }
    if (!name.empty() && std::ranges::count(names, name) > 1) {
      fail(Error::Kind::shape, "two axes would be named '{}'", name);
    }
  }
  return std::ranges::all_of(names, &std::string::empty) ? Names() : names;
}

std::string join_names(const Names& names) {
  return fmt::to_string(fmt::join(names, ","));
}

Names split_names(std::string_view text) {
  Names names;
  for (const auto name : std::views::split(text, ',')) {
    names.emplace_back(name.begin(), name.end());
  }
  return names;
}

void name_results(const TypedCall& call, std::vector<TensorType>& results) {
  if (std::ranges::all_of(call.operands, &Names::empty, &TensorType::names)) {
    return;
  }
  const NamesRule names_rule = call.op->traits.names;
  if (names_rule == nullptr) {
    fail(Error::Kind::unsupported, "does not take named axes; remove the names with with_names");
  }
  for (TensorType& result : results) {
    result.names = checked_names(names_rule(call, result), result.rank());
  }
}

std::vector<OpRow> with_names_rule(NamesRule rule, std::vector<OpRow> rows) {
  for (OpRow& row : rows) {
    row.traits.names = row.traits.names != nullptr ? row.traits.names : rule;
  }
  return rows;
}

Names leading_names(const TypedCall& call, const TensorType& result) {
  Names names = input_of(call).names;
  names.resize(result.sizes.size());
  return names;
}

Names trailing_names(const TypedCall& call, const TensorType& result) {
  return padded_in_front(input_of(call).names, result.sizes.size());
}

Names unified_names(const TypedCall& call, const TensorType& result) {
  return padded_in_front(unify_operands(call), result.sizes.size());
}

Names reduced_names(const TypedCall& call, const TensorType& result) {
  const TensorType& input = input_of(call);
  if (result.rank() == input.rank()) {
    return input.names;
  }
  return names_along(input, other_axes(reduced_axes(dim_of(call), input.rank()), input.rank()));
}

Names inserted_names(const TypedCall& call, const TensorType& result) {
  Names names = unify_operands(call);
  names.emplace(names.begin() + wrap_axis(dim_of(call).value().front(), result.rank()));
  return names;
}

Names unify(const Names& left, const Names& right) {
  const std::size_t rank = std::max(left.size(), right.size());
  Names names = padded_in_front(left, rank);
  const Names others = padded_in_front(right, rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (names[axis].empty()) {
      names[axis] = others[axis];
    } else if (!others[axis].empty() && others[axis] != names[axis]) {
      fail(Error::Kind::shape, "the names '{}' and '{}' clash at axis -{}", names[axis],
           others[axis], rank - axis);
    }
  }
  return names;
}

Names names_along(const TensorType& type, const Axes& axes) {
  const Names all = names_of(type);
  Names names;
  for (const std::int64_t axis : axes) {
    names.push_back(all.at(axis));
  }
  return names;
}

}  // namespace frit::ir
