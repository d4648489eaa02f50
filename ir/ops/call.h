#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/base/fail.h"
#include "ir/ops/op.h"
#include "ir/sizes/guards.h"

namespace frit::ir {

/// An op with its arguments. `Operand` is whatever stands for a tensor in the layer at hand: a type
/// in a rule, a graph value in a decomposition, an array in an eager kernel.
template <class Operand>
struct Call {
  Op op = nullptr;
  std::vector<Operand> operands;
  std::vector<Argument> arguments;  ///< One for each parameter.

  /// The same call, with each operand passed through `convert`.
  template <class Convert>
  auto map(const Convert& convert) const {
    Call<std::decay_t<decltype(convert(operands.front()))>> mapped{op, {}, arguments};
    mapped.operands.reserve(operands.size());
    for (const Operand& operand : operands) {
      mapped.operands.push_back(convert(operand));
    }
    return mapped;
  }

  /// The graphs among its arguments.
  [[nodiscard]] std::vector<const Subgraph*> subgraphs() const {
    std::vector<const Subgraph*> found;
    for (const Argument& argument : arguments) {
      if (const auto* subgraph = std::get_if<Subgraph>(&argument)) {
        found.push_back(subgraph);
      }
    }
    return found;
  }

  /// Whether its op, or any op in its graphs, may raise an error at run time.
  [[nodiscard]] bool may_raise() const {
    return (op != nullptr && op->traits.may_raise) ||
           std::ranges::any_of(subgraphs(), &Subgraph::may_raise);
  }

  /// Gives the next parameter.
  template <class Given>
  void push(const Given& given);

  /// Reads parameter `index`. Asking for int64_t or Axes fixes a symbolic value with a guard.
  template <class Wanted>
  Wanted get(std::size_t index) const;
};

/// `make_call<Value>("sum", x, Axes{0}, true)`. Parameters left out take their defaults.
template <class Operand, class... Given>
Call<Operand> make_call(std::string_view name, const Given&... given) {
  Call<Operand> call{op_named(name)};
  (call.push(given), ...);
  complete_arguments(call.op, call.arguments, call.operands.size());
  return call;
}

/// Calls `function(leading..., parameters...)`, so that rules, decompositions and eager kernels are
/// plain functions whose parameters follow the schema. Those at the end may be left out.
template <class Result, class... Wanted, class Operand, class... Leading>
Result unpack(Result (*function)(Wanted...), const Call<Operand>& call, Leading&&... leading) {
  using Types = std::tuple<std::remove_cvref_t<Wanted>...>;
  constexpr std::size_t skipped = sizeof...(Leading);
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return function(std::forward<Leading>(leading)...,
                    call.template get<std::tuple_element_t<skipped + index, Types>>(index)...);
  }(std::make_index_sequence<sizeof...(Wanted) - skipped>());
}

/// Makes a `Rule` of a plain function over types.
template <auto function>
Results rule(const Call<TensorType>& call) {
  return unpack(function, call);
}

template <class Type>
inline constexpr bool is_optional = false;
template <class Type>
inline constexpr bool is_optional<std::optional<Type>> = true;

template <class Operand>
template <class Given>
void Call<Operand>::push(const Given& given) {
  const auto first = static_cast<std::uint32_t>(operands.size());
  if constexpr (std::same_as<Given, Operand>) {
    arguments.emplace_back(OperandRange{first, 1});
    operands.push_back(given);
  } else if constexpr (std::same_as<Given, std::vector<Operand>>) {
    arguments.emplace_back(OperandRange{first, static_cast<std::uint32_t>(given.size())});
    operands.insert(operands.end(), given.begin(), given.end());
  } else if constexpr (std::same_as<Given, std::nullopt_t>) {
    arguments.emplace_back(None{});
  } else if constexpr (is_optional<Given>) {
    given ? push(*given) : push(None{});
  } else if constexpr (std::same_as<Given, Axes>) {
    arguments.emplace_back(Shape(given.begin(), given.end()));
  } else if constexpr (std::same_as<Given, Reduction>) {
    push(name_of(given));
  } else if constexpr (std::integral<Given> && !std::same_as<Given, bool>) {
    arguments.emplace_back(SymInt(given));
  } else if constexpr (std::convertible_to<Given, std::string_view>) {
    arguments.emplace_back(std::string(given));
  } else {
    arguments.emplace_back(given);
  }
}

template <class Operand>
template <class Wanted>
Wanted Call<Operand>::get(std::size_t index) const {
  const Argument& argument = arguments.at(index);
  if constexpr (std::same_as<Wanted, Argument>) {
    return argument;
  } else if constexpr (is_optional<Wanted>) {
    if (std::holds_alternative<None>(argument)) {
      return std::nullopt;
    }
    return get<typename Wanted::value_type>(index);
  } else if constexpr (std::same_as<Wanted, Operand>) {
    return operands.at(get<OperandRange>(index).first);
  } else if constexpr (std::same_as<Wanted, std::vector<Operand>>) {
    const auto range = get<OperandRange>(index);
    return Wanted(operands.begin() + range.first, operands.begin() + range.first + range.count);
  } else if constexpr (std::same_as<Wanted, std::int64_t>) {
    return guard_value(get<SymInt>(index));
  } else if constexpr (std::same_as<Wanted, Reduction>) {
    return parse_reduction(get<std::string>(index));
  } else if constexpr (std::same_as<Wanted, Axes>) {
    Axes values;
    for (const SymInt& value : get<Shape>(index)) {
      values.push_back(guard_value(value));
    }
    return values;
  } else {
    const Wanted* value = std::get_if<Wanted>(&argument);
    ensure(value != nullptr, "a function's parameters follow its op's schema");
    return *value;
  }
}

}  // namespace frit::ir
