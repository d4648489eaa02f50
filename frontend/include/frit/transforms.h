#pragma once

// Derivatives and vectorisation, as in torch.func. Each transform takes a function of tensors, or
// of containers of them, and traces it when it is called. So the function cannot read the values of
// its tensors, and branches on them with `cond`. Transforms nest in any order, inside and outside
// `compile`.

#include <frit/detail/leaves.h>
#include <frit/detail/transforms.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace frit {

struct VmapOptions {
  /// For each argument, the axis along which its tensors are sliced, or nothing if the whole batch
  /// shares it. A single entry serves every argument.
  std::vector<std::optional<std::int64_t>> in_dims = {0};
  /// Where the results get the batch's axis.
  std::int64_t out_dim = 0;
  Randomness randomness = Randomness::error;
  /// If set, the batch is computed in pieces of this size, which needs less memory.
  std::optional<std::int64_t> chunk_size = {};
};

namespace detail {

template <class Tree>
Tensors tensors_of(const Tree& tree) {
  const Leaves leaves = leaves_of(tree);
  return {leaves.tensors.begin(), leaves.tensors.end()};
}

/// A value without its tensors, so that others can be put in their places.
template <class Tree>
class Outline {
 public:
  /// Gives the tensors that it takes out.
  Tensors take(const Tree& tree) {
    leaves_ = leaves_of(tree);
    Tensors tensors(leaves_.tensors.begin(), leaves_.tensors.end());
    size_ = tensors.size();
    leaves_.tensors.clear();
    return tensors;
  }

  [[nodiscard]] Tree filled(const Tensors& tensors, std::size_t first = 0) const {
    Leaves leaves = leaves_;
    for (std::size_t index = 0; index < size_; ++index) {
      leaves.tensors.push_back(tensors.at(first + index));
    }
    return from_leaves<Tree>(std::move(leaves));
  }

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  Leaves leaves_;
  std::size_t size_ = 0;
};

template <class Function, class... Arguments>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<const Function&, Arguments&...>>;

template <class Generic, class Result, class... Parameters>
auto with_parameters(Generic generic, const std::function<Result(Parameters...)>* /*like*/) {
  return [generic = std::move(generic)](const std::remove_cvref_t<Parameters>&... arguments) {
    return generic(arguments...);
  };
}

/// Gives a generic lambda the parameters of `Function`, if those are known, as `compile` needs.
template <class Function, class Generic>
auto with_parameters_of(Generic generic) {
  if constexpr (requires(Function function) { std::function(function); }) {
    using Known = decltype(std::function(std::declval<Function>()));
    return with_parameters(std::move(generic), static_cast<const Known*>(nullptr));
  } else {
    return generic;
  }
}

/// The arguments that are differentiated: one alone, or a tuple of several. By default, the first.
template <std::size_t first = 0, std::size_t... rest, class Arguments>
decltype(auto) primals_among(Arguments& arguments) {
  if constexpr (sizeof...(rest) == 0) {
    return std::get<first>(arguments);
  } else {
    return std::tie(std::get<first>(arguments), std::get<rest>(arguments)...);
  }
}

/// A function with all of its arguments, as a function of the tensors in some of them.
template <class Function, class Arguments, std::size_t... argnums>
class Partial {
  template <class Type>
  static Type values_of(const Type& one);
  template <class... Types>
  static std::tuple<Types...> values_of(std::tuple<Types&...> several);

 public:
  using Primals = decltype(values_of(primals_among<argnums...>(std::declval<Arguments&>())));

  Partial(const Function& function, Arguments arguments)
      : function_(function),
        arguments_(std::move(arguments)),
        tensors_(outline_.take(primals_among<argnums...>(arguments_))) {}

  auto operator()(const Tensors& parameters) const {
    Arguments arguments = arguments_;
    primals_among<argnums...>(arguments) = outline_.filled(parameters);
    return std::apply(function_, arguments);
  }

  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  [[nodiscard]] Primals like_primals(const Tensors& others) const {
    return outline_.filled(others);
  }

 private:
  const Function& function_;
  Arguments arguments_;
  Outline<Primals> outline_;
  Tensors tensors_;
};

template <std::size_t... argnums, class Function, class... Arguments>
auto partial(const Function& function, const Arguments&... arguments) {
  return Partial<Function, std::tuple<Arguments...>, argnums...>(function, {arguments...});
}

/// A function of containers as one of tensors. Each call notes the outline of its result.
template <class Function, class... Arguments, class Result>
FlatFunction flat(const Function& function, const Outline<std::tuple<Arguments...>>& arguments,
                  Outline<Result>& result) {
  return [&](const Tensors& parameters) {
    auto filled = arguments.filled(parameters);
    return Outputs{result.take(std::apply(function, filled))};
  };
}

template <std::size_t... argnums, class Function>
auto jacobian(Function function, JacobianOptions options) {
  return with_parameters_of<Function>([=](const auto&... arguments) {
    const auto of_primals = partial<argnums...>(function, arguments...);
    using Result = decltype(of_primals({}));
    Outline<Result> result;
    const auto body = [&](const Tensors& given) { return Outputs{result.take(of_primals(given))}; };
    const Tensors blocks = jacobian_on_tensors(body, of_primals.tensors(), options).derivatives;
    if constexpr (std::same_as<Result, Tensor>) {
      return of_primals.like_primals(blocks);
    } else {
      static_assert(std::same_as<typename decltype(of_primals)::Primals, Tensor>,
                    "either the result or the differentiated argument must be one tensor");
      return result.filled(blocks);
    }
  });
}

/// For each of the leaves of some arguments, the entry of `in_dims` that applies to it.
std::vector<std::optional<std::int64_t>> dims_of_tensors(
    const std::vector<std::optional<std::int64_t>>& in_dims,
    const std::vector<std::size_t>& counts);

}  // namespace detail

/// Gives a function that returns `{value, gradient}`, for a `function` that returns a real tensor
/// of rank 0. The gradient is with respect to the first argument, and has its type.
/// `value_and_grad<0, 2>(function)` chooses other arguments, and gives a tuple if it names several.
///
/// If `function` returns a pair, the first is differentiated, and the value is the whole pair.
template <std::size_t... argnums, class Function>
auto value_and_grad(Function function) {
  return detail::with_parameters_of<Function>([function](const auto&... arguments) {
    const auto of_primals = detail::partial<argnums...>(function, arguments...);
    using Result = decltype(of_primals({}));
    detail::Outline<Result> result;
    const auto body = [&](const detail::Tensors& given) {
      const detail::Tensors all = result.take(of_primals(given));
      return detail::Outputs{{all.at(0)}, {all.begin() + 1, all.end()}};
    };
    auto [outputs, gradients] = detail::grad_on_tensors(body, of_primals.tensors());
    outputs.aux.insert(outputs.aux.begin(), outputs.values.front());
    return std::pair(result.filled(outputs.aux), of_primals.like_primals(gradients));
  });
}

/// The same without the value. If `function` returns a pair, this gives `{gradient, second}`.
template <std::size_t... argnums, class Function>
auto grad(Function function) {
  const auto both = value_and_grad<argnums...>(std::move(function));
  return detail::with_parameters_of<Function>([both](const auto&... arguments) {
    auto [value, gradient] = both(arguments...);
    if constexpr (std::same_as<decltype(value), Tensor>) {
      return gradient;
    } else {
      return std::pair(std::move(gradient), std::get<1>(std::move(value)));
    }
  });
}

/// Gives `{function(primals...), pullback}`. The pullback takes a cotangent with the type of that
/// result, and gives a tuple with a gradient for each primal.
template <class Function, class... Primals>
auto vjp(const Function& function, const Primals&... primals) {
  using Result = detail::ResultOf<Function, Primals...>;
  detail::Outline<std::tuple<Primals...>> arguments;
  detail::Outline<Result> result;
  const detail::Linearized linearized = detail::vjp_on_tensors(
      detail::flat(function, arguments, result), arguments.take({primals...}));
  const auto pullback = [arguments, backward = linearized.pullback](const Result& cotangent) {
    return arguments.filled(backward(detail::tensors_of(cotangent)));
  };
  return std::pair(result.filled(linearized.outputs.values), pullback);
}

/// Gives `function(primals...)`, and its derivative along the tangents.
template <class Function, class... Primals>
auto jvp(const Function& function, const std::tuple<Primals...>& primals,
         const std::type_identity_t<std::tuple<Primals...>>& tangents) {
  detail::Outline<std::tuple<Primals...>> arguments;
  detail::Outline<detail::ResultOf<Function, Primals...>> result;
  const auto [outputs, pushed] =
      detail::jvp_on_tensors(detail::flat(function, arguments, result), arguments.take(primals),
                             detail::tensors_of(tangents));
  return std::pair(result.filled(outputs.values), result.filled(pushed));
}

/// The Jacobian by reverse mode, which suits few results. Each block has the sizes of a result and
/// then those of an argument. `argnums` is as for `value_and_grad`.
template <std::size_t... argnums, class Function>
auto jacrev(Function function, std::optional<std::int64_t> chunk_size = {}) {
  return detail::jacobian<argnums...>(std::move(function), {true, chunk_size});
}

/// The same by forward mode, which suits few arguments.
template <std::size_t... argnums, class Function>
auto jacfwd(Function function) {
  return detail::jacobian<argnums...>(std::move(function), {.is_reverse = false});
}

template <std::size_t argnum = 0, class Function>
auto hessian(Function function) {
  return jacfwd<argnum>(jacrev<argnum>(std::move(function)));
}

/// Gives a function that applies `function` to each slice of its arguments, and stacks the results.
template <class Function>
auto vmap(Function function, const VmapOptions& options = {}) {
  return detail::with_parameters_of<Function>(
      [function, options]<class... Arguments>(const Arguments&... arguments) {
        detail::Outline<std::tuple<Arguments...>> outline;
        const detail::Tensors all = outline.take({arguments...});
        const auto dims =
            detail::dims_of_tensors(options.in_dims, {detail::tensors_of(arguments).size()...});
        detail::Tensors mapped;
        detail::BatchAxes axes{.in = {},
                               .out = [&](std::size_t /*result*/) { return options.out_dim; }};
        for (std::size_t index = 0; index < all.size(); ++index) {
          if (const std::optional<std::int64_t> dim = dims[index]) {
            mapped.push_back(all[index]);
            axes.in.push_back(*dim);
          }
        }
        detail::Outline<detail::ResultOf<Function, Arguments...>> result;
        const auto body = [&](const detail::Tensors& slices) {
          detail::Tensors given = all;
          for (std::size_t index = 0, next = 0; index < all.size(); ++index) {
            if (dims[index]) {
              given[index] = slices[next++];
            }
          }
          return detail::flat(function, outline, result)(given);
        };
        return result.filled(
            detail::vmap_on_tensors(body, mapped, axes, options.randomness, options.chunk_size));
      });
}

/// Gives a function that computes the same, but whose backward pass computes the values inside it
/// again, instead of keeping them.
template <class Function>
auto checkpoint(Function function) {
  return detail::with_parameters_of<Function>([function](const auto&... arguments) {
    if (!detail::is_differentiating()) {
      return function(arguments...);
    }
    detail::Outline<decltype(function(arguments...))> result;
    return result.filled(
        detail::checkpoint_on_tensors([&] { return result.take(function(arguments...)); }));
  });
}

/// Gives `function` a backward pass of your own. `forward(arguments...)` returns a pair of the
/// function's result and any residuals. `backward(residuals, cotangent)` returns a gradient for
/// each tensor among the arguments, in any container. An undefined tensor stands for zeros.
template <class Function, class Forward, class Backward>
auto custom_vjp(Function function, Forward forward, Backward backward) {
  return detail::with_parameters_of<Function>(
      [=]<class... Arguments>(const Arguments&... arguments) {
        if (!detail::is_differentiating()) {
          return function(arguments...);
        }
        detail::Outline<std::tuple<Arguments...>> outline;
        detail::Outline<detail::ResultOf<Function, Arguments...>> result;
        detail::Outline<std::tuple_element_t<1, detail::ResultOf<Forward, Arguments...>>> residuals;
        const auto run_forward = [&](const detail::Tensors& given) {
          const auto [value, saved] = std::apply(forward, outline.filled(given));
          return detail::Outputs{result.take(value), residuals.take(saved)};
        };
        const auto run_backward = [&](const detail::Tensors& given) {
          return detail::Outputs{detail::tensors_of(
              backward(residuals.filled(given), result.filled(given, residuals.size())))};
        };
        return result.filled(
            detail::custom_vjp_on_tensors(run_forward, run_backward, outline.take({arguments...})));
      });
}

/// Gives `function` a derivative of your own. `rule(arguments..., tangents...)` returns the tangent
/// of the result, and must be linear in the tangents. Reverse mode transposes it.
template <class Function, class Rule>
auto custom_jvp(Function function, Rule rule) {
  return detail::with_parameters_of<Function>(
      [=]<class... Arguments>(const Arguments&... arguments) {
        if (!detail::is_differentiating()) {
          return function(arguments...);
        }
        detail::Outline<std::tuple<Arguments...>> outline;
        detail::Outline<detail::ResultOf<Function, Arguments...>> result;
        const auto run_rule = [&](const detail::Tensors& given) {
          const auto both =
              std::tuple_cat(outline.filled(given), outline.filled(given, outline.size()));
          return detail::Outputs{detail::tensors_of(std::apply(rule, both))};
        };
        return result.filled(detail::custom_jvp_on_tensors(detail::flat(function, outline, result),
                                                           run_rule, outline.take({arguments...})));
      });
}

}  // namespace frit
