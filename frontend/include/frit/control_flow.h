#pragma once

// Branches and loops that a compiled function does not unroll. Outside one, they run as a plain
// `if` or loop would.
//
// Carries and results are tensors, or containers of them. A loop works on its own copy of the
// carry, so its body may write that in place. The callables may capture, and write, other tensors.
// Inside a compiled function each is called only once, so it must have no other effects.

#include <frit/detail/leaves.h>
#include <frit/tensor.h>

#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace frit {

struct ScanOptions {
  /// Whether to go from the last row to the first. The outputs keep the order of the rows.
  bool reverse = false;
  /// The number of steps. It is needed only if `xs` holds no tensor.
  std::optional<Size> length = {};
};

namespace detail {

using Branch = std::function<Leaves()>;
/// Takes a carry and an x, and gives a carry and a y.
using ScanStep = std::function<std::pair<Leaves, Leaves>(Leaves carry, Leaves x)>;

Leaves cond_on_leaves(const Tensor& pred, const Branch& if_true, const Branch& if_false);
Leaves while_on_leaves(const std::function<Tensor(Leaves)>& keep_going,
                       const std::function<Leaves(Leaves)>& body, const Leaves& carry);
Leaves fori_on_leaves(const Operand& lower, const Operand& upper,
                      const std::function<Leaves(const Tensor&, Leaves)>& body,
                      const Leaves& carry);
std::pair<Leaves, Leaves> scan_on_leaves(const ScanStep& body, const Leaves& carry,
                                         const Leaves& xs, const ScanOptions& options);

/// Calls a branch. As in PyTorch, one tuple may stand for all the operands.
template <class Callable, class... Operands>
auto call_branch(Callable& branch, const Operands&... operands) {
  if constexpr (std::invocable<Callable&, const Operands&...>) {
    return branch(operands...);
  } else {
    return std::apply(branch, operands...);
  }
}

}  // namespace detail

/// `pred ? if_true(operands...) : if_false(operands...)`, where `pred` has one element. The
/// branches must give results of the same types, or nothing.
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Tensor& pred, IfTrue if_true, IfFalse if_false, const Operands&... operands) {
  using Result = decltype(detail::call_branch(if_true, operands...));
  const auto on_leaves = [&](auto& branch) -> detail::Branch {
    return [&] {
      if constexpr (std::is_void_v<Result>) {
        detail::call_branch(branch, operands...);
        return detail::Leaves();
      } else {
        return detail::leaves_of<Result>(detail::call_branch(branch, operands...));
      }
    };
  };
  return detail::from_leaves<Result>(
      detail::cond_on_leaves(pred, on_leaves(if_true), on_leaves(if_false)));
}

/// `while (keep_going(carry)) carry = body(carry);`, where `keep_going` gives a tensor of one
/// element. The body must keep the carry's dtypes and sizes.
template <class KeepGoing, class Body, class Carry>
Carry while_loop(KeepGoing keep_going, Body body, const Carry& carry) {
  const auto test = [&](detail::Leaves leaves) -> Tensor {
    return keep_going(detail::from_leaves<Carry>(std::move(leaves)));
  };
  const auto step = [&](detail::Leaves leaves) {
    return detail::leaves_of<Carry>(body(detail::from_leaves<Carry>(std::move(leaves))));
  };
  return detail::from_leaves<Carry>(detail::while_on_leaves(test, step, detail::leaves_of(carry)));
}

/// `for (i = lower; i < upper; ++i) carry = body(i, carry);`, where `i` is an i64 tensor of rank 0.
/// Each bound is an integer, a `Size`, or an integer tensor of one element.
template <class Body, class Carry>
Carry fori_loop(const Operand& lower, const Operand& upper, Body body, const Carry& carry) {
  const auto step = [&](const Tensor& index, detail::Leaves leaves) {
    return detail::leaves_of<Carry>(body(index, detail::from_leaves<Carry>(std::move(leaves))));
  };
  return detail::from_leaves<Carry>(
      detail::fori_on_leaves(lower, upper, step, detail::leaves_of(carry)));
}

/// `std::tie(carry, ys[i]) = body(carry, xs[i])` for each row `i` of the tensors in `xs`. The body
/// gives a pair or a tuple. The result is a pair of the last carry and the stacked ys.
template <class Body, class Carry, class Xs>
auto scan(Body body, const Carry& carry, const Xs& xs, const ScanOptions& options = {}) {
  using Ys = std::remove_cvref_t<std::tuple_element_t<1, std::invoke_result_t<Body&, Carry, Xs>>>;
  const auto step = [&](detail::Leaves before, detail::Leaves x) {
    const auto [after, y] =
        body(detail::from_leaves<Carry>(std::move(before)), detail::from_leaves<Xs>(std::move(x)));
    return std::pair(detail::leaves_of<Carry>(after), detail::leaves_of<Ys>(y));
  };
  auto [last, ys] =
      detail::scan_on_leaves(step, detail::leaves_of(carry), detail::leaves_of(xs), options);
  return std::pair(detail::from_leaves<Carry>(std::move(last)),
                   detail::from_leaves<Ys>(std::move(ys)));
}

}  // namespace frit
