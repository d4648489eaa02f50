#pragma once

// How `Compiled` takes arguments and results apart and puts them together. Not for direct use.

#include <frit/detail/fields.h>
#include <frit/detail/small_vector.h>
#include <frit/generator.h>
#include <frit/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace frit::detail {

/// Nested values, flattened.
struct Leaves {
  SmallVector<Tensor, 8> tensors;
  SmallVector<Scalar, 4> scalars;
  /// Lengths of containers and plain values, as bytes. Compiled code is tied to all of it.
  std::string structure;
  /// Set among results that are followed by the reference parameters that the function assigned:
  /// how many of the tensors are true results.
  std::optional<std::size_t> assigned_from = {};
};

/// How much of some leaves has been put together again.
struct LeafReader {
  Leaves& leaves;
  std::size_t tensors = 0;
  std::size_t scalars = 0;
  std::size_t structure = 0;
  /// The items of the spans that have been put together.
  std::vector<std::shared_ptr<void>> spanned = {};
};

template <class Type>
concept Plain = std::is_enum_v<Type> || (std::is_arithmetic_v<Type> && sizeof(Type) <= 8);
template <class Type>
concept Optional = std::same_as<Type, std::optional<typename Type::value_type>>;
template <class Type>
concept TupleLike = requires { std::tuple_size<Type>::value; };
template <class Type>
concept Container =
    requires(Type items, typename Type::value_type item) { items.insert(items.end(), item); };
template <class Type>
concept Span = std::same_as<Type, std::span<typename Type::element_type, Type::extent>>;
/// A struct with public fields, no constructors and no base.
template <class Type>
concept Struct = std::is_class_v<Type> && std::is_aggregate_v<Type> && !TupleLike<Type>;
template <class Type>
concept TextKeyed =
    std::same_as<typename Type::key_type, std::string> && requires { typename Type::mapped_type; };

template <class Type>
void flatten(const Type& value, Leaves& leaves) {
  if constexpr (std::same_as<Type, Tensor>) {
    leaves.tensors.push_back(value);
  } else if constexpr (std::same_as<Type, Scalar> || std::same_as<Type, Size>) {
    leaves.scalars.emplace_back(value);
  } else if constexpr (Plain<Type>) {
    leaves.structure.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else if constexpr (Optional<Type>) {
    flatten(value.has_value(), leaves);
    if (value) {
      flatten(*value, leaves);
    }
  } else if constexpr (TupleLike<Type>) {
    std::apply([&](const auto&... items) { (flatten(items, leaves), ...); }, value);
  } else if constexpr (Struct<Type>) {
    flatten(fields_of(value), leaves);
  } else if constexpr (std::same_as<Type, Generator>) {
    flatten(value.state(), leaves);
  } else {
    static_assert(
        Container<Type> || Span<Type>,
        "a compiled function takes and returns tensors, numbers, strings, generators, and "
        "plain structs, standard containers, spans, tuples and optionals of them");
    flatten(value.size(), leaves);
    for (const typename Type::value_type& item : value) {
      flatten(item, leaves);
    }
  }
}

template <class Type>
Type unflatten(LeafReader& reader) {
  if constexpr (std::same_as<Type, Tensor>) {
    return std::move(reader.leaves.tensors[reader.tensors++]);
  } else if constexpr (std::same_as<Type, Scalar>) {
    return reader.leaves.scalars[reader.scalars++];
  } else if constexpr (std::same_as<Type, Size>) {
    return unflatten<Scalar>(reader).to_size();
  } else if constexpr (Plain<Type>) {
    Type value{};
    std::memcpy(&value, reader.leaves.structure.data() + reader.structure, sizeof(value));
    reader.structure += sizeof(value);
    return value;
  } else if constexpr (Optional<Type>) {
    return unflatten<bool>(reader) ? Type(unflatten<typename Type::value_type>(reader)) : Type();
  } else if constexpr (TupleLike<Type>) {
    // Braces fix the order of evaluation.
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return Type{unflatten<std::remove_cv_t<std::tuple_element_t<index, Type>>>(reader)...};
    }(std::make_index_sequence<std::tuple_size_v<Type>>());
  } else if constexpr (Struct<Type>) {
    return [&]<class... Fields>(std::tuple<Fields...>*) {
      return Type{unflatten<std::remove_cvref_t<Fields>>(reader)...};
    }(static_cast<decltype(fields_of(std::declval<const Type&>()))*>(nullptr));
  } else if constexpr (std::same_as<Type, Generator>) {
    return Generator(unflatten<Tensor>(reader));
  } else if constexpr (Span<Type>) {
    static_assert(std::is_const_v<typename Type::element_type>,
                  "a span's items must be const, since the function may be given copies of them");
    using Items = std::vector<typename Type::value_type>;
    const auto items = std::make_shared<Items>(unflatten<Items>(reader));
    reader.spanned.push_back(items);
    return Type(*items);
  } else {
    Type items;
    for (auto count = unflatten<std::size_t>(reader); count > 0; --count) {
      items.insert(items.end(), unflatten<typename Type::value_type>(reader));
    }
    return items;
  }
}

template <class... Types>
Leaves leaves_of(const Types&... values) {
  Leaves leaves;
  leaves.tensors.reserve((std::size_t{0} + ... + std::same_as<Types, Tensor>));
  (flatten(values, leaves), ...);
  return leaves;
}

template <class Type>
Type from_leaves(Leaves leaves) {
  LeafReader reader{leaves};
  if constexpr (!std::is_void_v<Type>) {
    Type value = unflatten<Type>(reader);
    if (!reader.spanned.empty()) {
      throw Error(Error::Kind::argument, "a span can only be an argument of a compiled function");
    }
    return value;
  }
}

/// One tensor or number among nested values, as a saved function knows it.
struct NamedLeaf {
  enum class Kind : std::uint8_t { tensor, scalar, plain };
  /// The positions and string keys that lead to it, each after a dot.
  std::string path;
  Kind kind;
  /// Of a plain number.
  Scalar value = {};
};
using NamedLeaves = std::vector<NamedLeaf>;

template <class Type>
void name_leaves(const Type& value, const std::string& path, NamedLeaves& named) {
  std::size_t position = 0;
  const auto name_item = [&](const auto& item) {
    name_leaves(item, path + "." + std::to_string(position++), named);
  };
  if constexpr (std::same_as<Type, Tensor>) {
    named.push_back({path, NamedLeaf::Kind::tensor});
  } else if constexpr (std::same_as<Type, Scalar> || std::same_as<Type, Size>) {
    named.push_back({path, NamedLeaf::Kind::scalar});
  } else if constexpr (std::is_enum_v<Type>) {
    name_leaves(static_cast<std::int64_t>(value), path, named);
  } else if constexpr (Plain<Type>) {
    named.push_back({path, NamedLeaf::Kind::plain, value});
  } else if constexpr (Optional<Type>) {
    if (value) {
      name_leaves(*value, path, named);
    }
  } else if constexpr (TupleLike<Type>) {
    std::apply([&](const auto&... items) { (name_item(items), ...); }, value);
  } else if constexpr (Struct<Type>) {
    name_leaves(fields_of(value), path, named);
  } else if constexpr (std::same_as<Type, Generator>) {
    name_leaves(value.state(), path, named);
  } else if constexpr (TextKeyed<Type>) {
    for (const auto& [key, item] : value) {
      name_leaves(item, std::string(path).append(".").append(key), named);
    }
  } else if constexpr (!std::same_as<Type, std::string>) {
    for (const typename Type::value_type& item : value) {
      name_item(item);
    }
  }
}

/// Puts the leaves together as a `Type`, and lists them in order.
template <class Type>
NamedLeaves named_leaves(const Leaves& outline) {
  NamedLeaves named;
  if constexpr (!std::is_void_v<Type>) {
    Leaves leaves = outline;
    LeafReader reader{leaves};
    name_leaves(unflatten<Type>(reader), "", named);
  }
  return named;
}
using LeafNamer = NamedLeaves (*)(const Leaves& outline);

}  // namespace frit::detail
