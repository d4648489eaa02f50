// The checks that `cond` and the loops make in every mode, and their forms on flat tensors.

#include "frontend/trace/control_flow.h"

#include <frit/control_flow.h>
#include <frit/detail/parameters.h>

#include <algorithm>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/base/dtypes.h"

namespace frit::detail {
namespace {

using frontend::Comparison;
using frontend::dispatch;
using frontend::Tensors;
using TensorSpan = std::span<const Tensor>;

Tensors run(frontend::ControlFlow flow) {
  flow.takes_key = true;
  return run_control_flow(flow);
}

Tensors tensors_in(const Leaves& leaves) {
  return {leaves.tensors.begin(), leaves.tensors.end()};
}

Leaves with_tensors(const Leaves& leaves, TensorSpan tensors) {
  return {{tensors.begin(), tensors.end()}, leaves.scalars, leaves.structure};
}

/// What some leaves must keep: the types of their tensors, and all else exactly.
class Form {
 public:
  Form(const Comparison& words, const Leaves& leaves)
      : words_(words),
        types_(frontend::types_of(leaves.tensors)),
        rest_(with_tensors(leaves, {})) {}

  /// The tensors of other leaves of this form.
  [[nodiscard]] Tensors tensors_of(const Leaves& leaves) const {
    check_same_types(words_, types_, leaves.tensors);
    if (!are_same(rest_, with_tensors(leaves, {}))) {
      fail(Error::Kind::argument,
           "{}: the {} has other numbers, keys or lengths {} than {}; only tensors may differ, so "
           "keep a number that changes in a tensor of rank 0",
           words_.function, words_.item, words_.in_second, words_.in_first);
    }
    return tensors_in(leaves);
  }

  [[nodiscard]] Leaves join(TensorSpan tensors) const { return with_tensors(rest_, tensors); }

 private:
  Comparison words_;
  std::vector<ir::TensorType> types_;
  Leaves rest_;
};

Form form_of_carry(std::string_view function, const Leaves& carry) {
  return {{function, "carry", "before the body", "after it"}, carry};
}

/// The tensor's only element, as a tensor of rank 0. `what` names it in an error.
Tensor only_element(const Tensor& tensor, std::string_view what) {
  if (tensor.rank() == 0) {
    return tensor;
  }
  if (tensor.numel() != 1) {
    fail(Error::Kind::shape, "{} must have one element, got {}", what,
         to_string(frontend::type_of(tensor)));
  }
  return dispatch("reshape", tensor.with_names({}), Sizes());
}

Tensor as_flag(const Tensor& tensor, std::string_view what) {
  return only_element(tensor, what).to(DType::boolean);
}

void check_bound(const Operand& bound) {
  const bool is_integer = bound.is_tensor() ? ir::is_integer(bound.tensor().dtype())
                                            : bound.scalar().kind() == Scalar::Kind::integer;
  if (!is_integer) {
    fail(Error::Kind::dtype, "fori_loop: the bounds must be integers");
  }
}

/// A tensor of its own, which no write of the body changes.
Tensor bound_as_tensor(const Operand& bound) {
  const Tensor given = bound.is_tensor() ? only_element(bound.tensor(), "fori_loop: a bound")
                                         : frontend::number_of(bound.scalar());
  return frontend::contiguous_copy(given.to(DType::i64));
}

Size length_of(const Leaves& xs, std::optional<Size> length) {
  for (const Tensor& x : xs.tensors) {
    if (x.rank() == 0) {
      fail(Error::Kind::shape, "scan: each of xs needs an axis to go along, got {}",
           to_string(frontend::type_of(x)));
    }
    if (length && *length != x.size(0)) {
      fail(Error::Kind::shape, "scan: the lengths differ: {} and {}",
           ir::example_of(frontend::sym_int_of(*length)),
           ir::example_of(frontend::sym_int_of(x.size(0))));
    }
    length = length.value_or(x.size(0));
  }
  if (!length || *length < 0) {
    fail(Error::Kind::argument, "scan: needs a tensor in xs, or a length that is not negative");
  }
  return *length;
}

}  // namespace

Leaves cond_on_leaves(const Tensor& pred, const Branch& if_true, const Branch& if_false) {
  // The form of whichever branch is called first. A mode that calls both calls them in order.
  std::optional<Form> form;
  const auto block_of = [&form](const Branch& branch) -> frontend::Block {
    return [&form, &branch](TensorSpan /*parameters*/) {
      const Leaves results = branch();
      if (!form) {
        form.emplace(Comparison{"cond", "result", "in if_true", "in if_false"}, results);
      }
      return form->tensors_of(results);
    };
  };
  const Tensors results =
      run(frontend::Cond{as_flag(pred, "cond: pred"), block_of(if_true), block_of(if_false)});
  return form.value().join(results);
}

Leaves while_on_leaves(const std::function<Tensor(Leaves)>& keep_going,
                       const std::function<Leaves(Leaves)>& body, const Leaves& carry) {
  const Form form = form_of_carry("while_loop", carry);
  const auto test = [&](TensorSpan given) -> Tensors {
    return {as_flag(keep_going(form.join(given)), "while_loop: the result of keep_going")};
  };
  const auto step = [&](TensorSpan given) { return form.tensors_of(body(form.join(given))); };
  return form.join(run(frontend::While{test, step, tensors_in(carry)}));
}

Leaves fori_on_leaves(const Operand& lower, const Operand& upper,
                      const std::function<Leaves(const Tensor&, Leaves)>& body,
                      const Leaves& carry) {
  check_bound(lower);
  check_bound(upper);
  const Form form = form_of_carry("fori_loop", carry);
  const auto run_body = [&](const Tensor& index, TensorSpan given) {
    return form.tensors_of(body(index, form.join(given.subspan(1))));
  };
  if (!lower.is_tensor() && !upper.is_tensor()) {
    const Size first = lower.scalar().to_size();
    const auto step = [&](TensorSpan given) {
      return run_body(dispatch("add", given.front(), first), given);
    };
    const Size count = sym_max(upper.scalar().to_size() - first, 0);
    return form.join(run(frontend::For{step, count, tensors_in(carry)}));
  }

  const Tensor end = bound_as_tensor(upper);
  const auto test = [&](TensorSpan given) -> Tensors { return {dispatch("lt", given[0], end)}; };
  const auto step = [&](TensorSpan given) {
    const Tensor next = dispatch("add", given.front(), 1);
    Tensors results = run_body(given.front(), given);
    results.insert(results.begin(), next);
    return results;
  };
  Tensors counted = tensors_in(carry);
  counted.insert(counted.begin(), bound_as_tensor(lower));
  const Tensors results = run(frontend::While{test, step, counted});
  return form.join(std::span(results).subspan(1));
}

std::pair<Leaves, Leaves> scan_on_leaves(const ScanStep& body, const Leaves& carry,
                                         const Leaves& xs, const ScanOptions& options) {
  const Form form = form_of_carry("scan", carry);
  const std::size_t carried = carry.tensors.size();
  std::optional<Form> form_of_y;
  const auto step = [&](TensorSpan given) {
    const auto [next, y] =
        body(form.join(given.subspan(1, carried)), with_tensors(xs, given.subspan(1 + carried)));
    if (!form_of_y) {
      form_of_y.emplace(Comparison{"scan", "output", "in one iteration", "in another"}, y);
    }
    Tensors results = form.tensors_of(next);
    std::ranges::move(form_of_y->tensors_of(y), std::back_inserter(results));
    return results;
  };
  const Tensors results = run(frontend::For{step, length_of(xs, options.length), tensors_in(carry),
                                            tensors_in(xs), options.reverse, /*has_ys=*/true});
  return {form.join(std::span(results).first(carried)),
          form_of_y.value().join(std::span(results).subspan(carried))};
}

}  // namespace frit::detail
