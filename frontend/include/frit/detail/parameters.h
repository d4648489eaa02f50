#pragma once

// How `Compiled` passes arguments to the user's function. Not for direct use.

#include <frit/detail/leaves.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace frit::detail {

using Body = std::function<Leaves(const Leaves& arguments)>;

/// A parameter through which a function can assign to its caller's variable.
template <class Parameter>
concept Assignable =
    std::is_lvalue_reference_v<Parameter> && !std::is_const_v<std::remove_reference_t<Parameter>>;

/// A parameter as the signature of `Compiled` spells it, and as it is passed on.
template <class Parameter>
using Held = std::conditional_t<Assignable<Parameter>, Parameter, std::remove_cvref_t<Parameter>>;
template <class Parameter>
using Reference = std::conditional_t<Assignable<Parameter>, Parameter, const Held<Parameter>&>;

/// Binds to a variable, or to a temporary such as a view that the function writes in place.
template <class Type>
struct Variable {
  Variable(Type& variable) : value(variable) {}
  // NOLINTNEXTLINE(cppcoreguidelines-rvalue-reference-param-not-moved)
  Variable(Type&& temporary) : value(temporary) {}
  Type& value;
};

/// What a caller gives for a parameter.
template <class Parameter>
using Given = std::conditional_t<Assignable<Parameter>, Variable<std::remove_cvref_t<Parameter>>,
                                 Reference<Parameter>>;

template <class Type>
const Type& given_value(const Type& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it lasts for the call.
}
template <class Type>
Type& given_value(const Variable<Type>& variable) {
  return variable.value;
}

/// Whether the tensors in [first, end) are the same handles in both.
bool have_same_tensors(const Leaves& left, const Leaves& right, std::size_t first, std::size_t end);
/// Whether all of the leaves are the same. It records no guard.
bool are_same(const Leaves& left, const Leaves& right);

/// One argument of a live call: the caller's own object, unless the call has stand-ins for it.
template <class Parameter>
class Passed {
 public:
  Passed(Reference<Parameter> original, const Leaves& originals, const Leaves& stand_ins,
         LeafReader& reader)
      : original_(original) {
    const LeafReader before{reader.leaves, reader.tensors, reader.scalars};
    auto copy = unflatten<std::remove_cvref_t<Parameter>>(reader);
    if (!Assignable<Parameter> &&
        (reader.scalars != before.scalars ||
         !have_same_tensors(originals, stand_ins, before.tensors, reader.tensors))) {
      copy_.emplace(std::move(copy));
    }
  }

  Reference<Parameter> get() { return copy_ ? *copy_ : original_; }

 private:
  Reference<Parameter> original_;
  std::optional<std::remove_cvref_t<Parameter>> copy_;
};

/// The ways to call a user's function as a `Body`.
template <class Result, class... Parameters>
struct Invoker {
  using Plain = std::function<Result(Reference<Parameters>...)>;
  static constexpr bool has_references = (Assignable<Parameters> || ...);

  template <class Callable>
  static std::shared_ptr<const Plain> erase(Callable callable) {
    // std::function needs something that it can copy.
    const auto shared = std::make_shared<Callable>(std::move(callable));
    return std::make_shared<const Plain>([shared](Reference<Parameters>... arguments) {
      if constexpr (takes_references<Callable>()) {
        return static_cast<Result>(std::invoke(*shared, arguments...));
      } else {
        std::tuple<Held<Parameters>...> copies(arguments...);
        return static_cast<Result>(std::apply(*shared, copies));
      }
    });
  }

  /// Calls it on the caller's own objects, whose leaves are `originals`.
  static auto on_originals(const Plain& plain, const Leaves& originals,
                           Reference<Parameters>... arguments) {
    return [&](const Leaves& stand_ins) {
      if (&stand_ins == &originals) {
        return call(plain, arguments...);
      }
      Leaves unread = stand_ins;
      [[maybe_unused]] LeafReader reader{unread};
      // Braces fix the order of evaluation.
      std::tuple<Passed<Parameters>...> passed{
          Passed<Parameters>(arguments, originals, stand_ins, reader)...};
      return std::apply([&](auto&... each) { return call(plain, each.get()...); }, passed);
    };
  }

  /// Calls it on objects that are made from the leaves. If it assigns any of its reference
  /// parameters, they all follow the results.
  static Body on_copies(std::shared_ptr<const Plain> plain) {
    return [plain = std::move(plain)](const Leaves& given) {
      const auto run = [&](std::remove_cvref_t<Parameters>&... copies) {
        Leaves results = call(*plain, copies...);
        if (has_references && !are_same(given, leaves_of(copies...))) {
          results.assigned_from = results.tensors.size();
          flatten(true, results);
          ((Assignable<Parameters> ? flatten(copies, results) : void()), ...);
        }
        return results;
      };
      Leaves unread = given;
      LeafReader reader{unread};
      auto copies = unflatten<std::tuple<std::remove_cvref_t<Parameters>...>>(reader);
      return std::apply(run, copies);
    };
  }

  /// The result, from what `on_copies` gave. It passes assignments on to the caller's objects.
  static Result unpack(Leaves leaves, Reference<Parameters>... arguments) {
    LeafReader reader{leaves};
    const auto assign_all = [&] {
      if (has_references && reader.structure < leaves.structure.size() && unflatten<bool>(reader)) {
        (assign<Parameters>(arguments, reader), ...);
      }
    };
    if constexpr (std::is_void_v<Result>) {
      assign_all();
    } else {
      static_assert(!Span<Result>, "a span would outlive its items; return a std::vector");
      auto result = unflatten<Result>(reader);
      assign_all();
      return result;
    }
  }

 private:
  /// A generic lambda may not even compile for const arguments, so it is not asked.
  template <class Callable>
  static consteval bool takes_references() {
    if constexpr (requires(Callable callable) { std::function(callable); }) {
      return std::invocable<Callable&, Reference<Parameters>...>;
    } else {
      return false;
    }
  }

  static Leaves call(const Plain& plain, Reference<Parameters>... arguments) {
    if constexpr (std::is_void_v<Result>) {
      plain(arguments...);
      return {};
    } else {
      return leaves_of<Result>(plain(arguments...));
    }
  }

  template <class Parameter>
  static void assign([[maybe_unused]] Reference<Parameter> argument, LeafReader& reader) {
    if constexpr (Assignable<Parameter>) {
      argument = unflatten<std::remove_cvref_t<Parameter>>(reader);
    }
  }
};

}  // namespace frit::detail
