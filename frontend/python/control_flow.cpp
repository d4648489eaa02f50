// Branches and loops on flat lists of frit's tensors, and what `frit._tracing.nesting` asks of a
// trace.

#include "frontend/trace/control_flow.h"

#include <frit/control_flow.h>

#include "frontend/dispatch/generator.h"
#include "frontend/python/values.h"

namespace frit::python {
namespace {

using detail::Leaves;
using frontend::Trace;

Leaves leaves_from(nb::handle tensors) {
  Leaves leaves;
  for (const nb::handle tensor : tensors) {
    leaves.tensors.push_back(nb::cast<const Tensor&>(tensor));
  }
  return leaves;
}

nb::list list_of(const Leaves& leaves) {
  nb::list tensors;
  for (const Tensor& tensor : leaves.tensors) {
    tensors.append(wrap_tensor(tensor));
  }
  return tensors;
}

Operand operand_from(nb::handle bound) {
  const std::optional<Scalar> number = import_scalar(bound);
  return number ? Operand(*number) : Operand(nb::cast<const Tensor&>(bound));
}

nb::list cond(const Tensor& pred, nb::handle if_true, nb::handle if_false) {
  return list_of(detail::cond_on_leaves(
      pred, [&] { return leaves_from(if_true()); }, [&] { return leaves_from(if_false()); }));
}

nb::list while_loop(nb::handle keep_going, nb::handle body, nb::handle carry) {
  const auto test = [&](const Leaves& given) {
    return nb::cast<Tensor>(keep_going(list_of(given)));
  };
  const auto step = [&](const Leaves& given) { return leaves_from(body(list_of(given))); };
  return list_of(detail::while_on_leaves(test, step, leaves_from(carry)));
}

nb::list fori_loop(nb::handle lower, nb::handle upper, nb::handle body, nb::handle carry) {
  const auto step = [&](const Tensor& index, const Leaves& given) {
    return leaves_from(body(wrap_tensor(index), list_of(given)));
  };
  return list_of(
      detail::fori_on_leaves(operand_from(lower), operand_from(upper), step, leaves_from(carry)));
}

nb::tuple scan(nb::handle body, nb::handle carry, nb::handle xs, nb::handle length, bool reverse) {
  const auto step = [&](const Leaves& given, const Leaves& x) {
    const nb::object results = body(list_of(given), list_of(x));
    return std::pair(leaves_from(results[0]), leaves_from(results[1]));
  };
  const ScanOptions options{reverse, operand_from(length).scalar().to_size()};
  const auto [last, ys] =
      detail::scan_on_leaves(step, leaves_from(carry), leaves_from(xs), options);
  return nb::make_tuple(list_of(last), list_of(ys));
}

/// Calls `step` on each index until it returns false, with the random keys of that iteration.
void iterate(nb::handle indices, nb::handle step) {
  frontend::IterationKeys keys(frontend::next_key(frontend::KeyStream::flows));
  for (const nb::handle index : indices) {
    keys.begin(nb::cast<std::int64_t>(index));
    if (!nb::cast<bool>(step(index))) {
      return;
    }
  }
}

/// Calls the function in the trace around the present one, or in the outermost.
nb::object run_outside(nb::handle function, bool in_outermost) {
  Trace& trace = *Trace::current();
  const bool has_one_step = !in_outermost && trace.enclosing() != nullptr;
  const frontend::Mode::Entered entered(has_one_step ? *trace.enclosing() : trace.outermost());
  return function();
}

/// Each tensor that the present trace has captured, and whether it has written that tensor.
nb::list captures() {
  const Trace& trace = *Trace::current();
  const std::vector<bool> is_written = frontend::written_inputs_of(trace.graph());
  nb::list pairs;
  for (std::size_t input = 0; input < is_written.size(); ++input) {
    if (const Tensor& tensor = trace.sources()[input].captured; tensor.defined()) {
      pairs.append(nb::make_tuple(wrap_tensor(tensor), is_written[input]));
    }
  }
  return pairs;
}

}  // namespace

void bind_control_flow(nb::module_& module) {
  module.def("cond", cond);
  module.def("while_loop", while_loop);
  module.def("fori_loop", fori_loop);
  module.def("scan", scan);
  module.def("iterate", iterate);
  module.def("is_tracing", frontend::is_tracing);
  module.def("is_in_nested_trace", [] {
    return Trace::current() != nullptr && Trace::current()->enclosing() != nullptr;
  });
  module.def("run_outside", run_outside);
  module.def("captures", captures);
}

}  // namespace frit::python
